// RUN: linfuse-opt %s --check-weights --split-input-file --verify-diagnostics | FileCheck %s

// A small resource becomes plain, under each type that it has. Bools take a byte each.
// CHECK-LABEL: @small
// CHECK: arith.constant dense<[1, 256]> : tensor<2xi16>
// CHECK: arith.constant dense<[true, false, false, true]> : tensor<4xi1>
// CHECK-NOT: dense_resource
func.func @small() -> (tensor<2xi16>, tensor<4xi1>) {
  %sizes = arith.constant dense_resource<w> : tensor<2xi16>
  %mask = arith.constant dense_resource<w> : tensor<4xi1>
  %unused = arith.constant dense_resource<__elided__> : tensor<9xf32>
  return %sizes, %mask : tensor<2xi16>, tensor<4xi1>
}
{-# dialect_resources: { builtin: { w: "0x4000000001000001" } } #-}

// -----

func.func @too_short() -> tensor<2xf32> {
  // expected-error @+1 {{dense_resource<w> has 4 bytes, but tensor<2xf32> takes 8}}
  %w = arith.constant dense_resource<w> : tensor<2xf32>
  return %w : tensor<2xf32>
}
{-# dialect_resources: { builtin: { w: "0x040000000000803F" } } #-}

// -----

func.func @elided() -> tensor<2xf32> {
  // expected-error @+1 {{dense_resource<__elided__> has no data}}
  %w = arith.constant dense_resource<__elided__> : tensor<2xf32>
  return %w : tensor<2xf32>
}
