// RUN: linfuse-opt %s --merge-argmax | FileCheck %s

// CHECK-LABEL: @main(
// CHECK:         linalg.generic {{.*}} outs(%{{.+}}, %{{.+}} : memref<?xi64>, memref<?xi32>)
// CHECK-SAME:      linfuse.best_step = "arith.maxsi"
// CHECK-NOT:     linalg.generic
// The second pair looks for the largest of one array in another.
// CHECK:         memref.dealloc
// CHECK:         linalg.generic
// CHECK:         linalg.generic {{.*}}linfuse.first
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#largest = {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
#first = {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
func.func @main(%x: memref<?x?xi32>, %y: memref<?x?xi32>, %p: memref<?xi64>, %q: memref<?xi64>) {
  %zero = arith.constant 0 : index
  %nowhere = arith.constant 9223372036854775807 : i64
  %rows = memref.dim %x, %zero : memref<?x?xi32>

  %m = memref.alloc(%rows) : memref<?xi32>
  linalg.generic #largest ins(%x : memref<?x?xi32>) outs(%m : memref<?xi32>)
      attrs = {linfuse.start = -2147483648 : i32} {
  ^bb0(%a: i32, %so_far: i32):
    %next = arith.maxsi %so_far, %a : i32
    linalg.yield %next : i32
  }
  linalg.generic #first ins(%x, %m : memref<?x?xi32>, memref<?xi32>) outs(%p : memref<?xi64>)
      attrs = {linfuse.first, linfuse.start = 9223372036854775807 : i64} {
  ^bb0(%a: i32, %best: i32, %so_far: i64):
    %j = linalg.index 1 : index
    %step = arith.index_cast %j : index to i64
    %is_best = arith.cmpi eq, %a, %best : i32
    %term = arith.select %is_best, %step, %nowhere : i64
    %next = arith.minsi %so_far, %term : i64
    linalg.yield %next : i64
  }
  memref.dealloc %m : memref<?xi32>

  %n = memref.alloc(%rows) : memref<?xi32>
  linalg.generic #largest ins(%x : memref<?x?xi32>) outs(%n : memref<?xi32>)
      attrs = {linfuse.start = -2147483648 : i32} {
  ^bb0(%a: i32, %so_far: i32):
    %next = arith.maxsi %so_far, %a : i32
    linalg.yield %next : i32
  }
  linalg.generic #first ins(%y, %n : memref<?x?xi32>, memref<?xi32>) outs(%q : memref<?xi64>)
      attrs = {linfuse.first, linfuse.start = 9223372036854775807 : i64} {
  ^bb0(%a: i32, %best: i32, %so_far: i64):
    %j = linalg.index 1 : index
    %step = arith.index_cast %j : index to i64
    %is_best = arith.cmpi eq, %a, %best : i32
    %term = arith.select %is_best, %step, %nowhere : i64
    %next = arith.minsi %so_far, %term : i64
    linalg.yield %next : i64
  }
  memref.dealloc %n : memref<?xi32>
  return
}

// The terms are the same, but the second reduction may stop before it meets the largest.
// CHECK-LABEL: @fewer_steps(
// CHECK-NOT:     linfuse.best_step
func.func private @fewer_steps(%x: memref<2x50xi32>, %fewer: memref<2x40xi32>, %p: memref<2xi64>) {
  %nowhere = arith.constant 9223372036854775807 : i64
  %m = memref.alloc() : memref<2xi32>
  linalg.generic #largest ins(%x : memref<2x50xi32>) outs(%m : memref<2xi32>)
      attrs = {linfuse.start = -2147483648 : i32} {
  ^bb0(%_: i32, %so_far: i32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %a = memref.load %x[%i, %j] : memref<2x50xi32>
    %next = arith.maxsi %so_far, %a : i32
    linalg.yield %next : i32
  }
  linalg.generic #first ins(%fewer, %m : memref<2x40xi32>, memref<2xi32>) outs(%p : memref<2xi64>)
      attrs = {linfuse.first, linfuse.start = 9223372036854775807 : i64} {
  ^bb0(%_: i32, %best: i32, %so_far: i64):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %a = memref.load %x[%i, %j] : memref<2x50xi32>
    %step = arith.index_cast %j : index to i64
    %is_best = arith.cmpi eq, %a, %best : i32
    %term = arith.select %is_best, %step, %nowhere : i64
    %next = arith.minsi %so_far, %term : i64
    linalg.yield %next : i64
  }
  memref.dealloc %m : memref<2xi32>
  return
}
