// RUN: linfuse-opt %s --normalize | FileCheck %s

#same = affine_map<(i) -> (i)>
// CHECK:       #[[THIRD:.+]] = affine_map<(d0) -> (d0 floordiv 3)>

// CHECK-LABEL: @floordiv_becomes_a_read(
// CHECK-SAME:    %[[X:.+]]: tensor<4xi32>,
// CHECK:         linalg.generic
// CHECK-NOT:       ins(
// CHECK:           %[[I:.+]] = linalg.index 0
// CHECK:           %[[J:.+]] = affine.apply #[[THIRD]](%[[I]])
// CHECK:           tensor.extract %[[X]][%[[J]]]
func.func @floordiv_becomes_a_read(%x: tensor<4xi32>, %out: tensor<12xi32>) -> tensor<12xi32> {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 3)>, #same], iterator_types = ["parallel"]}
      ins(%x : tensor<4xi32>) outs(%out : tensor<12xi32>) {
  ^bb0(%value: i32, %unused: i32):
    linalg.yield %value : i32
  } -> tensor<12xi32>
  return %y : tensor<12xi32>
}

// CHECK-LABEL: @output_becomes_an_input(
// CHECK-SAME:    %[[X:.+]]: tensor<4xf32>, %[[SCALE:.+]]: f32)
// CHECK:         %[[FRESH:.+]] = tensor.empty()
// CHECK:         ins(%[[X]] : tensor<4xf32>) outs(%[[FRESH]] :
// CHECK:           arith.mulf %{{.+}}, %[[SCALE]]
func.func @output_becomes_an_input(%x: tensor<4xf32>, %scale: f32) -> tensor<4xf32> {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> ()>, #same], iterator_types = ["parallel"]}
      ins(%scale : f32) outs(%x : tensor<4xf32>) {
  ^bb0(%factor: f32, %old: f32):
    %new = arith.mulf %old, %factor : f32
    linalg.yield %new : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @splat(
// CHECK:         %[[SEVEN:.+]] = arith.constant 7 : i8
// CHECK:           linalg.yield %[[SEVEN]]
func.func @splat() -> tensor<1000000xi8> {
  %sevens = arith.constant dense<7> : tensor<1000000xi8>
  return %sevens : tensor<1000000xi8>
}

// CHECK-LABEL: @a_slice_keeps_its_rank(
// CHECK:         %[[ROW:.+]] = tensor.extract_slice {{.*}} to tensor<1x4xi8>
// CHECK:         linalg.generic {{.*}} ins(%[[ROW]] : tensor<1x4xi8>) outs(%{{.+}} : tensor<4xi8>)
func.func @a_slice_keeps_its_rank(%x: tensor<3x4xi8>) -> tensor<4xi8> {
  %row = tensor.extract_slice %x[1, 0] [1, 4] [1, 1] : tensor<3x4xi8> to tensor<4xi8>
  return %row : tensor<4xi8>
}
