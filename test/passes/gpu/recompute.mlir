// RUN: linfuse-opt %s --fused --split-input-file | FileCheck %s --check-prefix=STORED
// RUN: linfuse-opt %s --fused --recompute --split-input-file | FileCheck %s

// STORED-LABEL:  @read_twice(
// STORED:        math.exp
// STORED-NOT:    math.exp
// STORED:        return

// CHECK-LABEL:   @read_twice(
// CHECK-COUNT-2: math.exp
// CHECK-NOT:     linalg.generic
// CHECK:         return
func.func @read_twice(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %e = math.exp %x : tensor<8xf32>
  %a = arith.addf %e, %x : tensor<8xf32>
  %b = arith.mulf %e, %x : tensor<8xf32>
  return %a, %b : tensor<8xf32>, tensor<8xf32>
}

// -----

// It would be computed again for each column.
// CHECK-LABEL: @factor(
// CHECK:       math.exp
// CHECK-NEXT:  linalg.yield
func.func @factor(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %e = math.exp %x : tensor<8x8xf32>
  %y = linalg.matmul ins(%e, %x : tensor<8x8xf32>, tensor<8x8xf32>) outs(%x : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}
