// RUN: linfuse-opt %s --fold-unit-reshapes --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @dropped
// CHECK:       %[[COLUMN:.+]] = linalg.generic
// CHECK-NOT:   tensor.collapse_shape
// CHECK:       linalg.generic {indexing_maps = [affine_map<(d0) -> (0, d0, 0)>, {{.*}} ins(%[[COLUMN]]
#all = affine_map<(i, j, k) -> (i, j, k)>
#same = affine_map<(i) -> (i)>
func.func @dropped(%x: tensor<1x?x1xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %column = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel", "parallel"]}
      outs(%x : tensor<1x?x1xf32>) {
  ^bb0(%unused: f32):
    %one = arith.constant 1.0 : f32
    linalg.yield %one : f32
  } -> tensor<1x?x1xf32>
  %flat = tensor.collapse_shape %column [[0, 1, 2]] : tensor<1x?x1xf32> into tensor<?xf32>
  %z = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%flat : tensor<?xf32>) outs(%y : tensor<?xf32>) {
  ^bb0(%a: f32, %unused: f32):
    linalg.yield %a : f32
  } -> tensor<?xf32>
  return %z : tensor<?xf32>
}
