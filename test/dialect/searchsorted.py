# RUN: %python %s | FileCheck %s --implicit-check-not="ascending order"
from printing import show

from linfuse import dialect


# CHECK-LABEL: @batched(
# CHECK:       @linfuse.check({{.*}}values must match sorted_sequence
# CHECK:       (d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>
# CHECK-SAME:    ["parallel", "parallel", "reduction"]{{.*}}linfuse.sorted
@show("tensor<?x8xf32>", "tensor<?x?xf32>")
def batched(sequence, values):
    return dialect.searchsorted(sequence, values)


# CHECK-LABEL: @with_sorter(
# CHECK-SAME:    %[[SEQUENCE:.+]]: tensor<8xf32>, %{{.+}}: tensor<?xf32>, %[[SORTER:.+]]: tensor<8x
# CHECK:       @linfuse.check({{.*}}sorter must hold positions
# CHECK:       %[[ORDERED:.+]] = linalg.generic {{.*}} ins(%[[SORTER]] : {{.*}}linfuse.auxiliary
# CHECK:         tensor.extract %[[SEQUENCE]][
# CHECK:       ins(%[[ORDERED]], {{.*}}linfuse.sorted
@show("tensor<8xf32>", "tensor<?xf32>", "tensor<8xi64>")
def with_sorter(sequence, values, sorter):
    return dialect.searchsorted(sequence, values, sorter=sorter)
