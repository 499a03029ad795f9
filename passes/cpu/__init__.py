"""The passes that take fused linalg to the LLVM dialect."""
