// RUN: linfuse-opt %s --write-routines | FileCheck %s

// Each task adds the count of its chunk to that of the row.
// CHECK-LABEL: func.func @main(
// CHECK:         call @memset
// CHECK:         scf.parallel
// CHECK:           call @linfuse.load_keys_f11e64
// CHECK:           llvm.atomicrmw add
func.func private @linfuse.routine0(memref<3x?xf64>, memref<3xi64>)

func.func @main(%x: memref<3x?xf64>, %y: memref<3xi64>) {
  call @linfuse.routine0(%x, %y) {linfuse.routine = {name = "count_numbers", inputs = 1}}
    : (memref<3x?xf64>, memref<3xi64>) -> ()
  return
}
