// RUN: linfuse-opt %s --write-routines | FileCheck %s

// The first tasks read each block of rows twice, in float64. The second merge the blocks' moments,
// and do not read the table.
// CHECK-LABEL: func.func @main(
// CHECK:         scf.parallel
// CHECK-COUNT-2:   arith.extf
// CHECK:         scf.parallel
// CHECK-NOT:       {{xf32>|scf.parallel}}
// CHECK:         return
func.func private @linfuse.routine0(memref<?x?xf32>, memref<?xf64>, memref<?xf64>, memref<?xf64>)

func.func @main(%x: memref<?x?xf32>, %counts: memref<?xf64>, %sums: memref<?xf64>, %squares: memref<?xf64>) {
  call @linfuse.routine0(%x, %counts, %sums, %squares)
    {linfuse.routine = {name = "nan_moments", inputs = 1}}
    : (memref<?x?xf32>, memref<?xf64>, memref<?xf64>, memref<?xf64>) -> ()
  return
}
