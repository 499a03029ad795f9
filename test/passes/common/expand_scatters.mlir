// RUN: linfuse-opt %s --expand-scatters | FileCheck %s
// RUN: linfuse-opt %s --select-gpu --expand-scatters | FileCheck %s --check-prefix=GPU

// Each step visits the row that it names, if there is one.
// CHECK:     @main(%[[ROWS:.+]]: memref<?xindex>, %[[COUNTS:.+]]: memref<8xi64>)
// CHECK-NOT: linalg.generic
// CHECK:     scf.for %[[N:.+]] = %c0
// CHECK:       %[[ROW:.+]] = memref.load %[[ROWS]][%[[N]]]
// CHECK:       %[[INSIDE:.+]] = arith.cmpi ult, %[[ROW]], %c8
// CHECK:       scf.if %[[INSIDE]]
// CHECK:         %[[OLD:.+]] = memref.load %[[COUNTS]][%[[ROW]]]
// CHECK:         %[[NEW:.+]] = arith.addi %[[OLD]], %c1_i64
// CHECK:         memref.store %[[NEW]], %[[COUNTS]][%[[ROW]]]

// GPU: scf.forall
// GPU:   scf.if
// GPU:     memref.atomic_rmw addi %c1_i64
func.func @main(%rows: memref<?xindex>, %counts: memref<8xi64>) {
  linalg.generic {
    indexing_maps = [affine_map<(row, n) -> (n)>, affine_map<(row, n) -> (row)>],
    iterator_types = ["parallel", "reduction"]
  } ins(%rows : memref<?xindex>) outs(%counts : memref<8xi64>) attrs = {linfuse.scatter} {
  ^bb0(%named: index, %count: i64):
    %row = linalg.index 0 : index
    %is_hit = arith.cmpi eq, %row, %named : index
    %term = arith.extui %is_hit : i1 to i64
    %sum = arith.addi %count, %term : i64
    linalg.yield %sum : i64
  }
  return
}
