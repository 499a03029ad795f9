// RUN: linfuse-opt %s --widen-sums | FileCheck %s

#each = affine_map<(k) -> (k)>
#total = affine_map<(k) -> ()>

// CHECK-LABEL: @dot(
// CHECK:         %[[START:.+]] = linalg.generic
// CHECK:           arith.extf %{{.+}} : f16 to f32
// CHECK:         %[[SUM:.+]] = linalg.generic {{.*}} outs(%[[START]] : tensor<f32>)
// CHECK:           %[[PRODUCT:.+]] = arith.mulf %{{.+}}, %{{.+}} : f32
// CHECK:           arith.addf %{{.+}}, %[[PRODUCT]] : f32
// CHECK:         linalg.generic {{.*}} ins(%[[SUM]] : tensor<f32>)
// CHECK:           arith.truncf %{{.+}} : f32 to f16
func.func @dot(%x: tensor<?xf16>, %y: tensor<?xf16>, %start: tensor<f16>) -> tensor<f16> {
  %r = linalg.generic {indexing_maps = [#each, #each, #total], iterator_types = ["reduction"]}
      ins(%x, %y : tensor<?xf16>, tensor<?xf16>) outs(%start : tensor<f16>) {
  ^bb0(%a: f16, %b: f16, %sum: f16):
    %product = arith.mulf %a, %b : f16
    %next = arith.addf %sum, %product : f16
    linalg.yield %next : f16
  } -> tensor<f16>
  return %r : tensor<f16>
}

// CHECK-LABEL: @a_maximum_is_exact_already(
// CHECK-NOT:     f32
func.func @a_maximum_is_exact_already(%x: tensor<?xf16>, %start: tensor<f16>) -> tensor<f16> {
  %r = linalg.generic {indexing_maps = [#each, #total], iterator_types = ["reduction"]}
      ins(%x : tensor<?xf16>) outs(%start : tensor<f16>) {
  ^bb0(%a: f16, %most: f16):
    %next = arith.maximumf %most, %a : f16
    linalg.yield %next : f16
  } -> tensor<f16>
  return %r : tensor<f16>
}
