"""The state of the thread that builds IR: its scope, its MLIR context and its user's frames."""
