# RUN: %python %s | FileCheck %s --implicit-check-not=" mod "
from printing import show

from linfuse import dialect


# The new loop lies outside the axis that it copies. A count of 1 adds no loop.
# CHECK-LABEL: @rows(
# CHECK:       %[[COPIES:.+]] = linalg.generic
# CHECK-SAME:    (d0, d1, d2) -> (d1, d2)>
# CHECK:       tensor.collapse_shape %[[COPIES]] {{\[}}[0, 1], [2]]
# CHECK-SAME:    tensor<4x?x5xf32> into tensor<?x5xf32>
@show("tensor<?x5xf32>")
def rows(x):
    return dialect.tile(x, (4, 1))


# CHECK-LABEL: @new_leading_axis(
# CHECK-SAME:    -> tensor<2x15xi16>
# CHECK:       (d0, d1, d2) -> (d2)>
@show("tensor<5xi16>")
def new_leading_axis(x):
    return dialect.tile(x, (2, 3))
