// RUN: linfuse-opt %s --flatten-globals | FileCheck %s

// CHECK: @weight(dense<[1, 0, 2, 0, 3, 0, 4, 0]> : tensor<8xi8>)
// CHECK-SAME: alignment = 64
// CHECK-SAME: !llvm.array<8 x i8>
llvm.mlir.global private constant @weight(dense_resource<w> : tensor<2x2xi16>)
  : !llvm.array<2 x array<2 x i16>>

// A small table keeps its numbers.
// CHECK: @table(dense<[5, 6]> : tensor<2xi32>)
llvm.mlir.global private constant @table(dense<[5, 6]> : tensor<2xi32>) : !llvm.array<2 x i32>

{-# dialect_resources: { builtin: { w: "0x020000000100020003000400" } } #-}
