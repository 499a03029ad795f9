// RUN: linfuse-opt %s --write-routines | FileCheck %s

// One loop serves the outputs before, among and after those that have all steps. A tile's eight
// sums are carried in registers, and each step's weight goes to all lanes.
// CHECK-LABEL: func.func @main(
// CHECK:         scf.for
// CHECK:           scf.parallel
// CHECK:             %{{.*}}:8 = scf.for
// CHECK:               %{{.*}}:8 = scf.for
// CHECK:                 %[[WEIGHT:.*]] = vector.broadcast
// CHECK-COUNT-8:         arith.muli %{{.*}}, %[[WEIGHT]] : vector
// The dot products near the ends read nothing beyond them.
// CHECK:             masked.load
// CHECK-NOT:     scf.parallel
// CHECK:         return
func.func private @linfuse.routine0(memref<?xi32>, memref<?xi32>, memref<i64>, memref<?xi32>)

func.func @main(%x: memref<?xi32>, %weights: memref<?xi32>, %shift: memref<i64>, %y: memref<?xi32>) {
  call @linfuse.routine0(%x, %weights, %shift, %y)
    {linfuse.routine = {name = "correlate", inputs = 3, reversed = 1}}
    : (memref<?xi32>, memref<?xi32>, memref<i64>, memref<?xi32>) -> ()
  return
}
