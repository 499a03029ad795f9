// RUN: linfuse-opt %s --split-input-file --verify-diagnostics --apply-schedule | FileCheck %s

// The sizes are compared before tiles hide them. The schedule has an include, and is erased.
// CHECK-LABEL: @tiled(
// CHECK:         call @linfuse.check{{.*}}sizes along loop 0 must be equal
// CHECK:         scf.forall
// CHECK:           linalg.copy
// CHECK-NOT:   transform.
func.func @tiled(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %r = linalg.copy ins(%x : tensor<?xf32>) outs(%y : tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @tile(%op: !transform.any_op {transform.consumed}) {
    %tile, %loop = transform.structured.tile_using_forall %op tile_sizes [4]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.copy"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.include @tile failures(propagate) (%op) : (!transform.any_op) -> ()
    transform.yield
  }
}

// -----

// A tile of a map with floordiv reads the whole input, at its own position.
// CHECK-LABEL: @thirds(
// CHECK-SAME:    %[[X:.+]]: tensor<2xf32>,
// CHECK:         scf.for
// CHECK:           tensor.extract %[[X]]
func.func @thirds(%x: tensor<2xf32>, %y: tensor<6xf32>) -> tensor<6xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 3)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]} ins(%x : tensor<2xf32>) outs(%y : tensor<6xf32>) {
  ^bb0(%a: f32, %unused: f32):
    linalg.yield %a : f32
  } -> tensor<6xf32>
  return %r : tensor<6xf32>
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.generic"]} in %root : (!transform.any_op) -> !transform.any_op
  %tile, %loop = transform.structured.tile_using_for %op tile_sizes [2]
    : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
}

// -----

module attributes {transform.with_named_sequence} {
  // expected-error @below {{needs exactly one transform.named_sequence @__transform_main}}
  transform.named_sequence @misnamed(%root: !transform.any_op {transform.readonly}) {
    transform.yield
  }
}
