// RUN: linfuse-opt %s --share-tables | FileCheck %s

// Only the small table is copied that is read at a position which comes from the data.
// CHECK:      @main(%[[TREE:.+]]: memref<16xi32>, %[[LARGE:.+]]: memref<9999xi32>, %[[AT:.+]]: memref<256xindex>,
// CHECK:      gpu.launch {{.*}} workgroup(%[[COPY:[a-z0-9]+]] : memref<16xi32, #gpu.address_space<workgroup>>) {
// CHECK:        scf.for %[[K:[a-z0-9]+]] =
// CHECK-NEXT:     %[[ENTRY:.+]] = memref.load %[[TREE]][%[[K]]]
// CHECK-NEXT:     memref.store %[[ENTRY]], %[[COPY]][%[[K]]]
// CHECK-NEXT:   }
// CHECK-NEXT:   gpu.barrier
// CHECK-NEXT:   %[[P:.+]] = memref.load %[[AT]]
// CHECK:        %[[C8:.+]] = arith.constant 8
// CHECK-NEXT:   %[[SHIFTED:.+]] = arith.addi %[[P]], %[[C8]]
// CHECK-NEXT:   memref.load %[[COPY]][%[[SHIFTED]]]
// CHECK-NEXT:   memref.load %[[LARGE]][%[[P]]]
func.func @main(%tree: memref<16xi32>, %large: memref<9999xi32>, %at: memref<256xindex>, %y: memref<256xi32>) {
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  %level = memref.subview %tree[8] [8] [1] : memref<16xi32> to memref<8xi32, strided<[1], offset: 8>>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1) {
    %p = memref.load %at[%tx] : memref<256xindex>
    %a = memref.load %level[%p] : memref<8xi32, strided<[1], offset: 8>>
    %b = memref.load %large[%p] : memref<9999xi32>
    %c = arith.addi %a, %b : i32
    memref.store %c, %y[%tx] : memref<256xi32>
    gpu.terminator
  }
  return
}
