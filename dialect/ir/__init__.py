"""Builders for linalg, tensors and checks, on plain MLIR values. This is all that passes need."""
