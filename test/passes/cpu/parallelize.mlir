// RUN: linfuse-opt %s --parallelize --canonicalize | FileCheck %s

// CHECK:       func.func private @main.task0(%[[TASK:[a-z0-9]+]]: index, {{.*}} {linfuse.task}
// CHECK:         arith.constant 7 : i32
// CHECK:         arith.remsi %[[TASK]], %[[COLUMNS:[a-z0-9]+]]
// CHECK:         arith.divsi %[[TASK]], %[[COLUMNS]]
// CHECK:         memref.store
// CHECK-LABEL: func.func @main(
// CHECK:         %[[COUNT:.+]] = arith.muli
// CHECK:         scf.parallel (%[[NUMBER:.+]]) = (%c0) to (%[[COUNT]]) step (%c1)
// CHECK-NEXT:      func.call @main.task0(%[[NUMBER]],
func.func @main(%y: memref<?x?xi32>, %rows: index, %columns: index) {
  %zero = arith.constant 0 : index
  %four = arith.constant 4 : index
  %seven = arith.constant 7 : i32
  scf.parallel (%i, %j) = (%zero, %zero) to (%rows, %columns) step (%four, %four) {
    memref.store %seven, %y[%i, %j] : memref<?x?xi32>
  }
  return
}
