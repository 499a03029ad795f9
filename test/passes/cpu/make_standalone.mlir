// RUN: linfuse-opt %s --cpu-memref | FileCheck %s --implicit-check-not=memrefCopy --implicit-check-not=abort --implicit-check-not="llvm.func @linfuse_"

// The entry has the name and the scalars that were declared, and the runtime is hidden.
// CHECK:     module attributes {{.*}}linfuse.standalone
// CHECK-DAG:   llvm.func @scale(%{{[a-z0-9]+}}: !llvm.ptr, %{{[a-z0-9]+}}: !llvm.ptr, %{{[a-z0-9]+}}: i64, %{{[a-z0-9]+}}: i64, %{{[a-z0-9]+}}: i64, %{{[a-z0-9]+}}: f32) -> !llvm.struct<(struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>, i64)>
// CHECK-DAG:   llvm.func @_mlir_ciface_scale(%{{[a-z0-9]+}}: !llvm.ptr, %{{[a-z0-9]+}}: !llvm.ptr, %{{[a-z0-9]+}}: f32)
// CHECK-DAG:   llvm.func @_mlir_ciface_scale_error() -> !llvm.ptr
// CHECK-DAG:   llvm.func internal @linfuse.worker(
// CHECK-DAG:   llvm.fmul {{.*}} : vector<{{[0-9]+}}xf32>
// CHECK-DAG:   llvm.mlir.global_dtors dtors = [@linfuse.linfuse_unload]
func.func @scale(%x: tensor<?xf32>, %by: f32) -> (tensor<?xf32>, index) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %all = tensor.splat %by[%n] : tensor<?xf32>
  %y = arith.mulf %x, %all : tensor<?xf32>
  return %y, %n : tensor<?xf32>, index
}
