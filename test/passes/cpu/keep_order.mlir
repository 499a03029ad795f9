// RUN: linfuse-opt %s --split-input-file --keep-order | FileCheck %s

// CHECK:       #[[TURNED:.+]] = affine_map<(d0, d1) -> (d1, d0)>
// CHECK-LABEL: @result(
// CHECK-SAME:    -> (tensor<3x8xf32> {linfuse.any_order, linfuse.transposed = [1, 0]})
// CHECK:         indexing_maps = [#{{.+}}, #[[TURNED]]]
#all = affine_map<(i, j) -> (i, j)>
#each = {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
func.func @result(%x: tensor<8x3xf32> {linfuse.order = [1, 0]})
    -> (tensor<8x3xf32> {linfuse.any_order}) {
  %empty = tensor.empty() : tensor<8x3xf32>
  %y = linalg.generic #each ins(%x : tensor<8x3xf32>) outs(%empty : tensor<8x3xf32>) {
  ^bb0(%a: f32, %_: f32):
    %b = arith.negf %a : f32
    linalg.yield %b : f32
  } -> tensor<8x3xf32>
  return %y : tensor<8x3xf32>
}

// -----

// The temporary follows the argument, and the result, which is not marked, stays in C order.
// CHECK-LABEL: @temporary(
// CHECK:         %[[T:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<3x8xf32>)
// CHECK:         ins(%[[T]] : tensor<3x8xf32>) outs(%{{.+}} : tensor<8x3xf32>)
#all = affine_map<(i, j) -> (i, j)>
#each = {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
func.func @temporary(%x: tensor<8x3xf32> {linfuse.order = [1, 0]}) -> tensor<8x3xf32> {
  %empty = tensor.empty() : tensor<8x3xf32>
  %t = linalg.generic #each ins(%x : tensor<8x3xf32>) outs(%empty : tensor<8x3xf32>) {
  ^bb0(%a: f32, %_: f32):
    %b = math.exp %a : f32
    linalg.yield %b : f32
  } -> tensor<8x3xf32>
  %y = linalg.generic #each ins(%t : tensor<8x3xf32>) outs(%empty : tensor<8x3xf32>) {
  ^bb0(%a: f32, %_: f32):
    %b = arith.negf %a : f32
    linalg.yield %b : f32
  } -> tensor<8x3xf32>
  return %y : tensor<8x3xf32>
}

// -----

// A result that was transposed already is turned back, and one that replaces an argument stays.
// CHECK-LABEL: @marked(
// CHECK-SAME:    -> (tensor<3x8xf32> {linfuse.any_order, linfuse.transposed = [0, 1]},
// CHECK-SAME:        tensor<8x3xf32> {linfuse.any_order, linfuse.updates = 0 : i64})
func.func @marked(%x: tensor<8x3xf32> {linfuse.order = [1, 0]})
    -> (tensor<8x3xf32> {linfuse.any_order, linfuse.transposed = [1, 0]},
        tensor<8x3xf32> {linfuse.any_order, linfuse.updates = 0}) {
  return %x, %x : tensor<8x3xf32>, tensor<8x3xf32>
}
