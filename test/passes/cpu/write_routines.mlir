// RUN: linfuse-opt %s --write-routines | FileCheck %s

// Two sorts share their functions.
// CHECK-LABEL: func.func @main(
// CHECK-NOT:     linfuse.routine =
// CHECK:         scf.parallel
// CHECK:           call @linfuse.sort_8_vectors_i32(
// CHECK:         scf.parallel
// CHECK:           call @linfuse.sort_8_vectors_i32(
// CHECK:       func.func private @linfuse.sort_8_vectors_i32(
// CHECK-NOT:   func.func private @linfuse.sort_8_vectors_i32(
func.func private @linfuse.routine0(memref<99xi32>, memref<99xi32>)

func.func @main(%x: memref<99xi32>, %y: memref<99xi32>) {
  call @linfuse.routine0(%x, %y) {linfuse.routine = {name = "sort", inputs = 1}}
    : (memref<99xi32>, memref<99xi32>) -> ()
  call @linfuse.routine0(%y, %x) {linfuse.routine = {name = "sort", inputs = 1, descending = 1}}
    : (memref<99xi32>, memref<99xi32>) -> ()
  return
}
