// RUN: linfuse-opt %s --lift-memrefs --simplify --split-input-file --verify-diagnostics | FileCheck %s

// A written argument becomes a result. Slices of slices are one slice.
// CHECK-LABEL: @slices(
// CHECK-SAME:    %[[X:.+]]: tensor<8xf32>, %{{.+}}: f32) -> (tensor<8xf32> {linfuse.updates = 0
// CHECK:         %[[PART:.+]] = tensor.extract_slice %[[X]][4] [2] [2]
// CHECK:         %[[NEW:.+]] = linalg.generic {{.*}} outs(%[[PART]] :
// CHECK:         %[[WHOLE:.+]] = tensor.insert_slice %[[NEW]] into %[[X]][4] [2] [2]
// CHECK:         return %[[WHOLE]]
func.func @slices(%x: memref<8xf32>, %s: f32) {
  %a = memref.subview %x[2] [3] [2] : memref<8xf32> to memref<3xf32, strided<[2], offset: 2>>
  %b = memref.subview %a[1] [2] [1]
    : memref<3xf32, strided<[2], offset: 2>> to memref<2xf32, strided<[2], offset: 4>>
  linalg.fill ins(%s : f32) outs(%b : memref<2xf32, strided<[2], offset: 4>>)
  return
}

// -----

// A loop carries the buffers that it writes. An element of a view is one of the buffer.
// CHECK-LABEL: @in_order(
// CHECK-SAME:    %[[X:.+]]: tensor<4x4xf32> {bufferization.buffer_layout = strided<[?, 1]>}
// CHECK:         scf.for %[[I:.+]] = {{.*}} iter_args(%[[NOW:.+]] = %[[X]])
// CHECK:           memref.load on line
// CHECK:           %[[V:.+]] = tensor.extract %[[NOW]][%c0, %[[I]]]
// CHECK:           tensor.insert %[[V]] into %[[NOW]][%[[I]], %c0]
!rows = memref<4x4xf32, strided<[8, 1]>>
!columns = memref<4x4xf32, strided<[1, 8]>>
func.func @in_order(%x: !rows) {
  %t = memref.transpose %x (i, j) -> (j, i) : !rows to !columns
  %c0 = arith.constant 0 : index
  affine.for %i = 0 to 4 {
    %v = memref.load %t[%i, %c0] : !columns
    memref.store %v, %x[%i, %c0] : !rows
  }
  return
}

// -----

// Steps that each write their own element are a generic.
// CHECK-LABEL: @stencil(
// CHECK-DAG:     %[[LEFT:.+]] = tensor.extract_slice %arg0[0] [7] [1]
// CHECK-DAG:     %[[RIGHT:.+]] = tensor.extract_slice %arg0[1] [7] [1]
// CHECK:         linalg.generic {{.*}} ins(%[[LEFT]], %[[RIGHT]] :
// CHECK-NOT:     scf.for
func.func @stencil(%x: memref<8xf32>, %y: memref<8xf32>) {
  affine.for %i = 1 to 8 {
    %a = affine.load %x[%i - 1] : memref<8xf32>
    %b = affine.load %x[%i] : memref<8xf32>
    %s = arith.addf %a, %b : f32
    affine.store %s, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// A step reads what an earlier one wrote, so the generic runs as a loop.
// CHECK-LABEL: @overlap(
// CHECK-NOT:     linalg.generic
// CHECK:         scf.for
// CHECK-NOT:     linalg.generic
func.func @overlap(%x: memref<4x4xf32>) {
  linalg.transpose ins(%x : memref<4x4xf32>) outs(%x : memref<4x4xf32>) permutation = [1, 0]
  return
}

// -----

func.func @bytes(%x: memref<8xi8>, %at: index) -> memref<2xf32> {
  // expected-error @+1 {{memref.view must be the only use of an allocation}}
  %y = memref.view %x[%at][] : memref<8xi8> to memref<2xf32>
  return %y : memref<2xf32>
}
