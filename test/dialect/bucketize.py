# RUN: %python %s | FileCheck %s
from printing import show

from linfuse import dialect


# The order is checked first. The search is a count, marked so that a pass may do better.
# CHECK-LABEL: @left(
# CHECK-SAME:    %[[X:.+]]: tensor<?xf32>, %[[EDGES:.+]]: tensor<15xf32>) -> tensor<?xi64>
# CHECK:       ["reduction"]{{.*}}linfuse.auxiliary
# CHECK:       @linfuse.check({{.*}}"ValueError"{{.*}}ascending order
# CHECK:       (d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0)>
# CHECK-SAME:    ["parallel", "reduction"]} ins(%[[EDGES]], %[[X]] :
# CHECK-SAME:    linfuse.max_size = 15 : i64, linfuse.sorted
# CHECK-NEXT:  ^bb0(%[[EDGE:.+]]: f32, %[[VALUE:.+]]: f32, %[[COUNT:.+]]: i64)
# CHECK-NEXT:    arith.cmpf ult, %[[EDGE]], %[[VALUE]]
# CHECK:         arith.addi %[[COUNT]],
@show("tensor<?xf32>", "tensor<15xf32>")
def left(x, edges):
    return dialect.bucketize(x, edges)


# CHECK-LABEL: @right_int32(
# CHECK-SAME:    -> tensor<?x?xi32>
# CHECK:       attrs = {linfuse.in_bounds, linfuse.sorted}
# CHECK-NEXT:  ^bb0(%[[EDGE:.+]]: i32, %[[VALUE:.+]]: i32, %{{.+}}: i32)
# CHECK-NEXT:    %[[ABOVE:.+]] = arith.cmpi slt, %[[VALUE]], %[[EDGE]]
# CHECK:         arith.xori %[[ABOVE]],
@show("tensor<?x?xi32>", "tensor<?xi32>")
def right_int32(x, edges):
    return dialect.bucketize(x, edges, out_int32=True, right=True)


# Only float64 holds every int32 and every float32.
# CHECK-LABEL: @mixed_dtypes(
# CHECK:       linfuse.sorted
# CHECK:         arith.extf %{{.+}} : f32 to f64
# CHECK:         arith.sitofp %{{.+}} : i32 to f64
@show("tensor<?xi32>", "tensor<3xf32>")
def mixed_dtypes(x, edges):
    return dialect.bucketize(x, edges)
