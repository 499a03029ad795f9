// RUN: linfuse-opt %s --split-input-file --fuse-loops | FileCheck %s

// The loop moves into the body, through a reshape that only adds an axis of size 1.
// CHECK-LABEL: @squared
// CHECK-SAME:  (%[[X:.+]]: tensor<9xf32>)
// CHECK-NOT:   scf.for
// CHECK:       linalg.generic {{.*}} ins(%[[X]] : tensor<9xf32>)
// CHECK-NEXT:  ^bb0(%[[START:[a-z0-9]+]]: f32
// CHECK-NEXT:    scf.for {{.*}} iter_args(%[[T:.+]] = %[[START]])
// CHECK-NEXT:      arith.mulf %[[T]], %[[T]]
#same = affine_map<(i, j) -> (i, j)>
func.func @squared(%x: tensor<9xf32>) -> tensor<9xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %y = scf.for %k = %c0 to %c5 step %c1 iter_args(%t = %x) -> tensor<9xf32> {
    %column = tensor.expand_shape %t [[0, 1]] output_shape [9, 1] : tensor<9xf32> into tensor<9x1xf32>
    %empty = tensor.empty() : tensor<9x1xf32>
    %u = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
        ins(%column : tensor<9x1xf32>) outs(%empty : tensor<9x1xf32>) {
    ^bb0(%a: f32, %unused: f32):
      %square = arith.mulf %a, %a : f32
      linalg.yield %square : f32
    } -> tensor<9x1xf32>
    %next = tensor.collapse_shape %u [[0, 1]] : tensor<9x1xf32> into tensor<9xf32>
    scf.yield %next : tensor<9xf32>
  }
  return %y : tensor<9xf32>
}

// -----

// An element needs another one of the step before, so the loop stays outside.
// CHECK-LABEL: @transposed
// CHECK:       scf.for
// CHECK:         linalg.generic
#same = affine_map<(i, j) -> (i, j)>
#swapped = affine_map<(i, j) -> (j, i)>
func.func @transposed(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %y = scf.for %k = %c0 to %c5 step %c1 iter_args(%t = %x) -> tensor<3x3xf32> {
    %empty = tensor.empty() : tensor<3x3xf32>
    %u = linalg.generic {indexing_maps = [#swapped, #same], iterator_types = ["parallel", "parallel"]}
        ins(%t : tensor<3x3xf32>) outs(%empty : tensor<3x3xf32>) {
    ^bb0(%a: f32, %unused: f32):
      linalg.yield %a : f32
    } -> tensor<3x3xf32>
    scf.yield %u : tensor<3x3xf32>
  }
  return %y : tensor<3x3xf32>
}

// -----

// A choice between two tensors is no scalar operation, even if they have one element.
// CHECK-LABEL: @chooses_a_tensor
// CHECK:       scf.for {{.*}} -> (tensor<4xf32>)
func.func @chooses_a_tensor(%x: tensor<4xf32>, %a: tensor<f32>, %b: tensor<f32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %step = %c0 to %c3 step %c1 iter_args(%t = %x) -> tensor<4xf32> {
    %is_second = arith.cmpi eq, %step, %c1 : index
    %chosen = arith.select %is_second, %a, %b : tensor<f32>
    %u = linalg.generic {
        indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> (i)>],
        iterator_types = ["parallel"]}
        ins(%t, %chosen : tensor<4xf32>, tensor<f32>) outs(%t : tensor<4xf32>) {
    ^bb0(%old: f32, %term: f32, %unused: f32):
      %sum = arith.addf %old, %term : f32
      linalg.yield %sum : f32
    } -> tensor<4xf32>
    scf.yield %u : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}
