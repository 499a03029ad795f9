// RUN: linfuse-opt %s --split-input-file --inline-reads | FileCheck %s

// A read at the counters becomes an input, but not from a tensor that is longer than the loop.
// CHECK-LABEL: @at_counters
// CHECK-SAME:  (%[[X:.+]]: tensor<4x1xf32>, %[[LONGER:.+]]: tensor<5xf32>)
// CHECK:       linalg.generic {{.*}} ins(%[[X]] : tensor<4x1xf32>)
// CHECK-NOT:     tensor.extract %[[X]]
// CHECK:         tensor.extract %[[LONGER]]
func.func @at_counters(%x: tensor<4x1xf32>, %longer: tensor<5xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %empty = tensor.empty() : tensor<4xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<4xf32>) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %a = tensor.extract %x[%i, %c0] : tensor<4x1xf32>
    %b = tensor.extract %longer[%i] : tensor<5xf32>
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @of_a_broadcast
// CHECK-SAME:  (%[[X:.+]]: tensor<4xf32>, %[[I:.+]]: index, %[[J:.+]]: index)
// CHECK-NEXT:  %[[A:.+]] = tensor.extract %[[X]][%[[J]]]
// CHECK-NEXT:  %[[B:.+]] = tensor.extract %[[X]][%[[I]]]
// CHECK-NEXT:  arith.subf %[[A]], %[[B]]
func.func @of_a_broadcast(%x: tensor<4xf32>, %i: index, %j: index) -> f32 {
  %empty = tensor.empty() : tensor<4x4xf32>
  %differences = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j, i)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %x : tensor<4xf32>, tensor<4xf32>) outs(%empty : tensor<4x4xf32>) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %difference = arith.subf %a, %b : f32
    linalg.yield %difference : f32
  } -> tensor<4x4xf32>
  %one = tensor.extract %differences[%i, %j] : tensor<4x4xf32>
  return %one : f32
}
