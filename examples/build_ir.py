"""Builds a function with MLIR's Python API, lowers it in two steps, and calls it."""

from typing import Any

import numpy as np
from mlir import ir
from mlir.dialects import func

from linfuse import dialect, passes, runtime


def stretched_codes(ids: ir.Value) -> Any:
    return dialect.repeat(dialect.one_hot(ids, depth=3), 2, axis=0)


with ir.Context(), ir.Location.unknown():
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        func.func(ir.Type.parse("tensor<?xi64>"))(stretched_codes)

print(f"As built:\n{module}")
passes.run(module, "fused")
print(f"Fused:\n{module}")
passes.run(module, "cpu")

ids = np.array([2, 0])
codes = runtime.Executable(module)(ids)
np.testing.assert_array_equal(codes, np.eye(3)[ids].repeat(2, axis=0))
print(codes)
