# RUN: %python %s | FileCheck %s
from printing import show

from linfuse import dialect


# CHECK-LABEL: @sum_of_columns(
# CHECK-SAME:    -> tensor<5xi64>
# CHECK:       (d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d0)>
# CHECK-SAME:    ["parallel", "reduction"]
# CHECK:         arith.extsi %{{.+}} : i8 to i64
@show("tensor<?x5xi8>")
def sum_of_columns(x):
    return dialect.sum(x, axis=0)


# CHECK-LABEL: @float16_sums_in_float32(
# CHECK:         arith.addf %{{.+}} : f32
# CHECK:         arith.truncf %{{.+}} : f32 to f16
@show("tensor<?xf16>")
def float16_sums_in_float32(x):
    return dialect.sum(x)


# CHECK-LABEL: @max_keeps_nan(
# CHECK:       @linfuse.check({{.*}}max needs at least one element
# CHECK:         arith.maximumf
@show("tensor<?xf32>")
def max_keeps_nan(x):
    return dialect.max(x)


# CHECK-LABEL: @matmul(
# CHECK-SAME:    -> tensor<?x3xf32>
# CHECK:       -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d2, d1)>
# CHECK-SAME:    affine_map<(d0, d1, d2) -> (d0, d1)>
# CHECK-SAME:    ["parallel", "parallel", "reduction"]
# CHECK:         arith.mulf
# CHECK-NEXT:    arith.addf
@show("tensor<?x8xf32>", "tensor<8x3xf32>")
def matmul(a, b):
    return dialect.matmul(a, b)
