// RUN: linfuse-opt %s --fused --fold-starts --split-input-file | FileCheck %s

// CHECK-LABEL: @constant(
// CHECK:       %[[BLANK:.+]] = tensor.empty
// CHECK-NEXT:  linalg.generic {{.*}} outs(%[[BLANK]] : {{.*}} linfuse.start = 7 : i32
// CHECK-NOT:   linalg.generic
func.func @constant(%x: tensor<4x?xi32>) -> tensor<4xi32> {
  %start = arith.constant dense<7> : tensor<4xi32>
  %y = linalg.reduce { arith.addi } ins(%x : tensor<4x?xi32>) outs(%start : tensor<4xi32>) dimensions = [1]
  return %y : tensor<4xi32>
}

// -----

// This reduction will be erased, and its start is the result.
// CHECK-LABEL: @no_steps(
// CHECK-NOT:   linfuse.start
func.func @no_steps(%x: tensor<4x0xi32>) -> tensor<4xi32> {
  %start = arith.constant dense<7> : tensor<4xi32>
  %y = linalg.reduce { arith.addi } ins(%x : tensor<4x0xi32>) outs(%start : tensor<4xi32>) dimensions = [1]
  return %y : tensor<4xi32>
}
