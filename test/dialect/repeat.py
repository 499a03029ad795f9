# RUN: %python %s | FileCheck %s --implicit-check-not=floordiv
from printing import show

from linfuse import dialect


# One count is a broadcast to a new inner axis, merged with the repeated one.
# CHECK-LABEL: @one_count(
# CHECK:       %[[COPIES:.+]] = linalg.generic
# CHECK-SAME:    (d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>
# CHECK:       tensor.collapse_shape %[[COPIES]] {{\[}}[0], [1, 2]]
# CHECK-SAME:    tensor<?x5x3xf32> into tensor<?x15xf32>
@show("tensor<?x5xf32>")
def one_count(x):
    return dialect.repeat(x, 3, axis=1)


# CHECK-LABEL: @flattens(
# CHECK-SAME:    -> tensor<12xi32>
@show("tensor<2x3xi32>")
def flattens(x):
    return dialect.repeat(x, 2)


# CHECK-LABEL: @run_time_count(
# CHECK:       %[[COUNT:.+]] = arith.index_cast
# CHECK:       @linfuse.check({{.*}}repeats must not be negative
# CHECK:       tensor.empty(%{{.+}}, %[[COUNT]]) : tensor<?x?xf32>
@show("tensor<?xf32>", "tensor<i64>")
def run_time_count(x, count):
    return dialect.repeat(x, count)


# A count for each element: checks, a scan, and a slice that each element fills.
# CHECK-LABEL: @count_each(
# CHECK-SAME:    %[[X:.+]]: tensor<?xf32>, %{{.+}}: tensor<?xi32>)
# CHECK:       @linfuse.check({{.*}}one count for each
# CHECK:       @linfuse.check({{.*}}must not be negative
# CHECK:       @linfuse.check({{.*}}MemoryError
# CHECK:       %[[ENDS:.+]]:2 = scf.for
# CHECK:       linfuse.scan}
# CHECK:       scf.forall (%[[I:.+]]) in
# CHECK:         tensor.extract %[[ENDS]]#1[%[[I]]]
# CHECK:         %[[VALUE:.+]] = tensor.extract %[[X]][%[[I]]]
# CHECK:           linalg.yield %[[VALUE]]
# CHECK:         tensor.parallel_insert_slice
@show("tensor<?xf32>", "tensor<?xi32>")
def count_each(x, counts):
    return dialect.repeat(x, counts)
