// RUN: linfuse-opt %s --write-routines | FileCheck %s

// A task for each row chooses brackets, one for each chunk counts, and one for some rows finishes.
// CHECK-LABEL: func.func @main(
// CHECK:         scf.parallel
// CHECK:           call @linfuse.quickselect_i32(
// CHECK:         scf.parallel
// CHECK:           call @linfuse.tally_f8e32
// CHECK:         scf.parallel
// CHECK:           call @linfuse.quickselect_i32(
// CHECK-NOT:     scf.parallel
// CHECK:         return
func.func private @linfuse.routine0(memref<?x?xf32>, memref<2xi64>, memref<?x2xf32>)

func.func @main(%x: memref<?x?xf32>, %ranks: memref<2xi64>, %y: memref<?x2xf32>) {
  call @linfuse.routine0(%x, %ranks, %y) {linfuse.routine = {name = "ranks", inputs = 2}}
    : (memref<?x?xf32>, memref<2xi64>, memref<?x2xf32>) -> ()
  return
}
