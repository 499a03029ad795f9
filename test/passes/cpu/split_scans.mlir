// RUN: linfuse-opt %s --split-input-file --split-scans | FileCheck %s

// The first loop only reads. The second starts from the totals of the chunks before its own.
// CHECK-LABEL: @exact
// CHECK-SAME:  %[[Y:[^:]+]]: memref<?xi32>, %{{[^:]+}}: index)
// CHECK:       %[[TOTALS:.+]] = memref.alloca
// CHECK:       scf.parallel (%[[CHUNK:[^)]+]])
// CHECK:         %[[TOTAL:.+]] = scf.for
// CHECK-NOT:       memref.store
// CHECK:         } {linfuse.scan}
// CHECK-NEXT:    memref.store %[[TOTAL]], %[[TOTALS]][%[[CHUNK]]]
// CHECK:       scf.parallel
// CHECK:         %[[START:.+]] = scf.for
// CHECK-NEXT:      memref.load %[[TOTALS]]
// CHECK:         scf.for {{.*}} = %[[START]])
// CHECK:           memref.store %{{.+}}, %[[Y]]
func.func @exact(%x: memref<?xi32>, %y: memref<?xi32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %zero) -> i32 {
    %term = memref.load %x[%i] : memref<?xi32>
    %total = arith.addi %so_far, %term : i32
    memref.store %total, %y[%i] : memref<?xi32>
    scf.yield %total : i32
  } {linfuse.scan}
  return
}

// -----

// CHECK-LABEL: @floats_stay_in_order
// CHECK-NOT:   scf.parallel
func.func @floats_stay_in_order(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %zero) -> f32 {
    %term = memref.load %x[%i] : memref<?xf32>
    %total = arith.addf %so_far, %term : f32
    memref.store %total, %y[%i] : memref<?xf32>
    scf.yield %total : f32
  } {linfuse.scan}
  return
}

// -----

// CHECK-LABEL: @down_columns
// CHECK-NOT:   scf.forall
// CHECK:       scf.parallel
// CHECK:         %[[TOTALS:.+]] = memref.alloca
// CHECK:         %[[START:.+]] = memref.load %[[TOTALS]][%[[J:.+]]]
// CHECK-NEXT:    %[[TOTAL:.+]] = scf.for {{.*}} = %[[START]])
// CHECK:         memref.store %[[TOTAL]], %[[TOTALS]][%[[J]]]
// CHECK-NEXT:    } {linfuse.independent}
func.func @down_columns(%x: memref<90x40xf32>, %y: memref<90x40xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c90 = arith.constant 90 : index
  %zero = arith.constant 0.0 : f32
  scf.forall (%j) in (40) {
    %column = memref.subview %y[0, %j] [90, 1] [1, 1]
        : memref<90x40xf32> to memref<90x1xf32, strided<[40, 1], offset: ?>>
    scf.for %i = %c0 to %c90 step %c1 iter_args(%so_far = %zero) -> f32 {
      %term = memref.load %x[%i, %j] : memref<90x40xf32>
      %total = arith.addf %so_far, %term : f32
      memref.store %total, %column[%i, %c0] : memref<90x1xf32, strided<[40, 1], offset: ?>>
      scf.yield %total : f32
    } {linfuse.scan}
  }
  return
}

// -----

// RUN: linfuse-opt %s --split-input-file --vectorize-loops | FileCheck %s --check-prefix=LANES
// CHECK-LABEL: @narrow_counter
// CHECK-NOT:   scf.parallel
// LANES-LABEL: @narrow_counter
// LANES-NOT:   vector
func.func @narrow_counter(%y: memref<?xi32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %k = %c0 to %n step %c1 iter_args(%so_far = %c0) -> i32 : i32 {
    %i = arith.index_cast %k : i32 to index
    %total = arith.addi %so_far, %k : i32
    memref.store %total, %y[%i] : memref<?xi32>
    scf.yield %total : i32
  } {linfuse.scan}
  return
}
