# RUN: %python %s | FileCheck %s
from printing import show

from linfuse import dialect


# CHECK-LABEL: @permute(
# CHECK-SAME:    -> tensor<4x?x3xf32>
# CHECK:       (d0, d1, d2) -> (d1, d2, d0)>
@show("tensor<?x3x4xf32>")
def permute(x):
    return dialect.permute_dims(x, (2, 0, 1))


# An axis that keeps its size is left out of the reshape.
# CHECK-LABEL: @regroup(
# CHECK:       tensor.collapse_shape %{{.+}} {{\[}}[0], [1, 2]]
# CHECK:       tensor.expand_shape %{{.+}} {{\[}}[0], [1, 2]] output_shape [{{.+}}, 6, 2]
@show("tensor<?x3x4xf32>")
def regroup(x):
    return dialect.reshape(x, (-1, 6, 2))


# An axis of size 1 needs only a map.
# CHECK-LABEL: @new_axis(
# CHECK-NOT:   expand_shape
# CHECK:       (d0, d1) -> (d0)>
@show("tensor<?xf32>")
def new_axis(x):
    return dialect.reshape(x, (-1, 1))
