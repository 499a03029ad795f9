// RUN: linfuse-opt %s --load-pass-plugin=%S/double_by_adding.py --double-by-adding | FileCheck %s

// CHECK-LABEL: @main
// CHECK-SAME:    (%[[X:.+]]: f32)
// CHECK:         %[[TWICE:.+]] = arith.addf %[[X]], %[[X]]
// CHECK:         arith.mulf %[[TWICE]]
func.func @main(%x: f32) -> f32 {
  %two = arith.constant 2.0 : f32
  %three = arith.constant 3.0 : f32
  %twice = arith.mulf %x, %two : f32
  %y = arith.mulf %twice, %three : f32
  return %y : f32
}
