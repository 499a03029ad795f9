"""Runs launch plans on a GPU, or on the simulator.

`driver`, `cuda`, `arithmetic` and `executor` need neither MLIR nor the rest of linfuse: the
hardware check takes copies of them.
"""
