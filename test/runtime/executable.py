# RUN: %python %s | FileCheck %s
import numpy as np
from mlir import ir
from printing import refused

from linfuse import passes, runtime

SOURCE = """
func.func @main(%x: tensor<?x2xi32> {linfuse.unsigned}, %y: i32) -> tensor<?x2xi32> {
  %zero = arith.constant 0 : index
  %rows = tensor.dim %x, %zero : tensor<?x2xi32>
  %ys = tensor.splat %y[%rows] : tensor<?x2xi32>
  %z = arith.divui %x, %ys : tensor<?x2xi32>
  return %z : tensor<?x2xi32>
}"""
x = np.uint32([[2**32 - 2, 8]])
module = ir.Module.parse(SOURCE, ir.Context())

# CHECK:      ValueError: module must be lowered first
refused(runtime.Executable, module)
passes.run(module, "cpu")
divide = runtime.Executable(module)
# CHECK-NEXT: <Executable (uint32[?, 2], int32[]) -> (int32[?, 2])>
# CHECK-NEXT: [2147483647, 4]
print(divide, divide(x, 2).ravel().tolist(), sep="\n")

# CHECK-NEXT: ValueError: arith.divui on line 6: cannot divide {{.+}} by 0
refused(divide, x, 0)
# CHECK-NEXT: TypeError: the function takes 2 arguments (uint32[?, 2], int32[]), got 1
refused(divide, x)
# CHECK-NEXT: TypeError: argument 0 must be uint32[?, 2], got dtype int64
refused(divide, x.astype("i8"), 1)
# CHECK-NEXT: ValueError: argument 0 must be uint32[?, 2], got shape (2, 1)
refused(divide, x.T, 1)
# CHECK-NEXT: RangeError: argument 1 must be int32[], which cannot hold 0.5
refused(divide, x, 0.5)
# CHECK-NEXT: ValueError: out must have the result's shape (1, 2), got (2, 2)
refused(divide, x, 1, out=np.empty((2, 2), "i4"))
