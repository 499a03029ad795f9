// RUN: linfuse-opt %s --write-routines | FileCheck %s

// One function counts around the brackets and then around the pivots. A last pass moves the positions.
// CHECK-LABEL: func.func @main(
// CHECK:         call @[[TALLY:linfuse.tally_i64]](
// CHECK:         call @linfuse.quickselect_i64(
// CHECK:         call @[[TALLY]](
// CHECK:         scf.parallel
// CHECK:           call @linfuse.load_keys_i64
func.func private @linfuse.routine0(memref<?xi64>, memref<1xi64>, memref<10xi64>)

func.func @main(%x: memref<?xi64>, %ranks: memref<1xi64>, %y: memref<10xi64>) {
  call @linfuse.routine0(%x, %ranks, %y)
    {linfuse.routine = {name = "partition", inputs = 2, positions = 1}}
    : (memref<?xi64>, memref<1xi64>, memref<10xi64>) -> ()
  return
}
