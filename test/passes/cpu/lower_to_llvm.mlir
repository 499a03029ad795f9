// REQUIRES: x86
// RUN: env LINFUSE_CPU=x86-64-v3 linfuse-opt %s --lower-to-llvm | FileCheck %s --implicit-check-not=abort

// The stride may be negative, so its product must carry no overflow flags.
// CHECK-LABEL: llvm.func @checked(
// CHECK-SAME:    %[[OK:[a-z0-9]+]]: i1
// CHECK-SAME:    ["target-cpu", "x86-64-v3"], ["target-features", "{{.*}}+avx2
// CHECK:         %[[ONE:.+]] = llvm.mlir.constant(1 : i32)
// CHECK:         llvm.cond_br %[[OK]], ^[[GO_ON:.+]], ^[[FAILED:.+]]
// CHECK:       ^[[GO_ON]]:
// CHECK:         llvm.mul %{{[a-z0-9]+}}, %{{[a-z0-9]+}} : i64
// CHECK:         llvm.getelementptr %
// CHECK:         llvm.load
// CHECK:       ^[[FAILED]]:
// CHECK-NEXT:    llvm.return %[[ONE]]
func.func @checked(%ok: i1, %x: memref<?xi32, strided<[?]>>, %i: index) -> i32 {
  cf.assert %ok, ""
  %value = memref.load %x[%i] : memref<?xi32, strided<[?]>>
  return %value : i32
}
