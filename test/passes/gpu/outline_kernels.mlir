// RUN: linfuse-opt %s --outline-kernels | FileCheck %s

// A memref arrives as a pointer and its dynamic numbers, and a constant is no parameter.
// CHECK:      gpu.launch_func @kernels::@fill_0 {{.*}} args(%{{.+}} : memref<f32>, %{{.+}} : index, %{{.+}} : index) {linfuse.auxiliary}
// CHECK:      gpu.launch_func @kernels::@kernel_1 {{.*}} args(%{{.+}} : memref<f32>)
// CHECK:      gpu.module @kernels {
// CHECK:        gpu.func @fill_0(%[[BASE:.+]]: memref<f32>, %[[SIZE:.+]]: index, %[[STRIDE:.+]]: index) kernel
// CHECK:          memref.reinterpret_cast %[[BASE]] to offset: [0], sizes: [%[[SIZE]]], strides: [%[[STRIDE]]]
// CHECK-NOT:  gpu.module
// CHECK:        gpu.func @kernel_1(
func.func @main(%x: memref<?xf32, strided<[?]>>, %y: memref<4xf32>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    memref.store %zero, %x[%tx] : memref<?xf32, strided<[?]>>
    gpu.terminator
  } {linfuse.auxiliary, linfuse.kernel = "fill"}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    memref.store %zero, %y[%tx] : memref<4xf32>
    gpu.terminator
  }
  return
}
