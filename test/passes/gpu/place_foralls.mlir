// RUN: linfuse-opt %s --place-foralls | FileCheck %s

// CHECK-LABEL: @bounded(
// CHECK:         %[[ALL:.+]] = memref.alloc({{.*}} memref<?xi8>
// CHECK:         scf.forall
// CHECK:           scf.for
// CHECK:             memref.view %[[ALL]]
// CHECK-NOT:         scf.forall (
func.func @bounded(%n: index, %y: memref<?xf32>) {
  %c4 = arith.constant 4 : index
  scf.forall (%i) in (%n) {
    %size = arith.minsi %i, %c4 : index
    %tile = memref.alloc(%size) : memref<?xf32>
    scf.forall (%j) in (%size) {
      %x = memref.load %tile[%j] : memref<?xf32>
      memref.store %x, %y[%i] : memref<?xf32>
    }
  }
  return
}

// CHECK-LABEL: @unbounded(
// CHECK-NOT:     scf.forall
// CHECK:         scf.for
// CHECK:           memref.alloc
func.func @unbounded(%n: index, %y: memref<?xf32>) {
  scf.forall (%i) in (%n) {
    %tile = memref.alloc(%i) : memref<?xf32>
    memref.copy %tile, %y : memref<?xf32> to memref<?xf32>
  }
  return
}
