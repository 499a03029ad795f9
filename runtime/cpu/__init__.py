"""Runs code on the CPU. The thread pool, the memory pool and the calls are in mlir/."""
