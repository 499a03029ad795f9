# RUN: %python %s | FileCheck %s
from printing import show

from linfuse import dialect


# The new axis is a loop that the indices' map leaves out, and the values are selected.
# CHECK-LABEL: @last_axis(
# CHECK-SAME:    %[[IDS:.+]]: tensor<?xi32>) -> tensor<?x4xf32>
# CHECK:       linalg.generic
# CHECK-SAME:    (d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>
# CHECK-SAME:    ["parallel", "parallel"]} ins(%[[IDS]] :
# CHECK:       ^bb0(%[[ID:.+]]: i32,
# CHECK:         linalg.index 1
# CHECK:         %[[HOT:.+]] = arith.cmpi eq, %[[ID]],
# CHECK:         %[[ON:.+]] = arith.constant 1.0
# CHECK:         %[[OFF:.+]] = arith.constant 0.0
# CHECK:         arith.select %[[HOT]], %[[ON]], %[[OFF]]
@show("tensor<?xi32>")
def last_axis(ids):
    return dialect.one_hot(ids, depth=4)


# CHECK-LABEL: @middle_axis(
# CHECK-SAME:    -> tensor<2x5x3xi8>
# CHECK:       (d0, d1, d2) -> (d0, d2)>
# CHECK:         linalg.index 1
@show("tensor<2x3xi64>")
def middle_axis(ids):
    return dialect.one_hot(ids, 5, axis=1, dtype="int8")


# A narrow index is widened, so that it cannot wrap against the depth.
# CHECK-LABEL: @narrow_index(
# CHECK:       ^bb0(%[[ID:.+]]: i8,
# CHECK:         arith.extsi %[[ID]] : i8 to i32
@show("tensor<?xi8>")
def narrow_index(ids):
    return dialect.one_hot(ids, 300)


# CHECK-LABEL: @run_time_values(
# CHECK-SAME:    %[[IDS:.+]]: tensor<i64>, %[[ON:.+]]: tensor<f32>, %{{.+}}: f32) -> tensor<3xf32>
# CHECK:       %[[OFF:.+]] = tensor.from_elements
# CHECK:       ins(%[[IDS]], %[[ON]], %[[OFF]] :
@show("tensor<i64>", "tensor<f32>", "f32")
def run_time_values(ids, on, off):
    return dialect.one_hot(ids, 3, on, off)
