# RUN: %python %s | FileCheck %s --implicit-check-not=fastmath
from printing import show

from linfuse import dialect


# An axis of size 1 is read at position 0, and int16 with float32 is float32.
# CHECK-LABEL: @broadcasts_and_promotes(
# CHECK-SAME:    -> tensor<?x4xf32>
# CHECK:       (d0, d1) -> (d0, 0)>, affine_map<(d0, d1) -> (d1)>
# CHECK:         arith.sitofp %{{.+}} : i16 to f32
# CHECK:         arith.addf
@show("tensor<?x1xi16>", "tensor<4xf32>")
def broadcasts_and_promotes(a, b):
    return dialect.add(a, b)


# CHECK-LABEL: @sizes_are_checked(
# CHECK-SAME:    -> tensor<?xi1>
# CHECK:       %[[SAME:.+]] = arith.cmpi eq
# CHECK:       @linfuse.check(%[[SAME]], {{.*}}cannot be broadcast
# CHECK:         arith.cmpf olt
@show("tensor<?xf64>", "tensor<?xf64>")
def sizes_are_checked(a, b):
    return dialect.less(a, b)


# CHECK-LABEL: @a_number_takes_the_dtype(
# CHECK:         %[[HALF:.+]] = arith.constant 5.000000e-01 : f16
# CHECK:         arith.mulf %{{.+}}, %[[HALF]] : f16
@show("tensor<?xf16>")
def a_number_takes_the_dtype(x):
    return dialect.multiply(x, 0.5)


# The mark carries the sign from one operator to the next.
# CHECK-LABEL: @unsigned(
# CHECK:       linalg.generic {{.*}}linfuse.unsigned
# CHECK:         arith.uitofp %{{.+}} : i8 to f32
@show("tensor<?xi32>")
def unsigned(x):
    return dialect.astype(dialect.astype(x, "uint8"), "float32")


# CHECK-LABEL: @where_exp_log(
# CHECK:         math.exp
# CHECK:         math.log
# CHECK:       ^bb0(%[[IF:.+]]: i1, %[[THEN:.+]]: f32, %[[ELSE:.+]]: f32, %{{.+}}: f32)
# CHECK-NEXT:    arith.select %[[IF]], %[[THEN]], %[[ELSE]]
@show("tensor<8xi1>", "tensor<8xf32>")
def where_exp_log(mask, x):
    return dialect.where(mask, dialect.exp(x), dialect.log(x))
