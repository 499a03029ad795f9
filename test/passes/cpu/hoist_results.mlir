// RUN: linfuse-opt %s --hoist-results | FileCheck %s

// CHECK:      %[[A:.+]] = memref.alloc(%[[N:.+]])
// CHECK:      %[[TWICE:.+]] = arith.addi %[[N]], %[[N]]
// CHECK-NEXT: memref.alloc(%[[TWICE]])
// CHECK-NEXT: memref.store
// CHECK-NEXT: %[[LOADED:.+]] = memref.load
// CHECK-NEXT: memref.alloc(%[[LOADED]])
// CHECK-NEXT: call @linfuse.check
// CHECK-NEXT: memref.alloc(%[[N]])
func.func private @linfuse.check(i1, index, index)
func.func @main(%n: index, %ok: i1) -> (memref<?xindex>, memref<?xf32>, memref<?xf32>, memref<?xf32>) {
  %zero = arith.constant 0 : index
  %a = memref.alloc(%n) : memref<?xindex>
  %view = memref.cast %a : memref<?xindex> to memref<4xindex>
  memref.store %n, %view[%zero] : memref<4xindex>
  %loaded = memref.load %a[%zero] : memref<?xindex>
  %counted = memref.alloc(%loaded) : memref<?xf32>
  %twice = arith.addi %n, %n : index
  %known = memref.alloc(%twice) : memref<?xf32>
  call @linfuse.check(%ok, %n, %n) {linfuse.error = "ValueError", linfuse.message = "no"} : (i1, index, index) -> ()
  %checked = memref.alloc(%n) : memref<?xf32>
  return %a, %counted, %known, %checked : memref<?xindex>, memref<?xf32>, memref<?xf32>, memref<?xf32>
}
