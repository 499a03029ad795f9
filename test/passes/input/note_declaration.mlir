// RUN: linfuse-opt %s --note-declaration --check-input --note-declaration --split-input-file | FileCheck %s

// The second run finds no scalars, and keeps the note. An update is no result.
// CHECK: linfuse.declared = {name = "_step", scalar_arguments = [1], scalar_results = [0]}
func.func @_step(%x: tensor<2xf32>, %s: f32) -> (tensor<2xf32> {linfuse.updates = 0}, f32) {
  return %x, %s : tensor<2xf32>, f32
}

// -----

// CHECK-NOT: linfuse.declared
// CHECK:     @main(
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}
