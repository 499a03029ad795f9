// RUN: linfuse-opt %s --check-input --bufferize --free-buffers | FileCheck %s

// CHECK-LABEL: @temporaries(
// CHECK:         %[[LARGE:.+]] = memref.alloc(%{{.+}}) {{.*}} : memref<?xf32>
// CHECK:         memref.load %[[LARGE]]
// CHECK-NEXT:    memref.dealloc %[[LARGE]]
// CHECK:         memref.alloca() {{.*}} : memref<4xf32>
func.func @temporaries(%x: tensor<?xf32>, %y: tensor<4xf32>, %i: index) -> (f32, f32) {
  %large = math.exp %x : tensor<?xf32>
  %a = tensor.extract %large[%i] : tensor<?xf32>
  %small = math.exp %y : tensor<4xf32>
  %b = tensor.extract %small[%i] : tensor<4xf32>
  return %a, %b : f32, f32
}
