// RUN: linfuse-opt %s --inline-terms | FileCheck %s

#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}

// The squares are computed in the scan. The exponentials, which cost more, stay a generic.
// CHECK-LABEL: @main
// CHECK-SAME:  (%[[X:.+]]: tensor<8xf32>)
// CHECK-NOT:   arith.mulf
// CHECK:       %[[COSTLY:.+]] = linalg.generic
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:    math.exp
// CHECK:       scf.for %[[I:.+]] = %{{.+}} to
// CHECK-NEXT:    %[[A:.+]] = tensor.extract %[[X]][%[[I]]]
// CHECK-NEXT:    arith.mulf %[[A]], %[[A]]
// CHECK-NEXT:    tensor.extract %[[COSTLY]][%[[I]]]
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<8xf32>
  %cheap = linalg.generic #each ins(%x : tensor<8xf32>) outs(%empty : tensor<8xf32>) {
  ^bb0(%a: f32, %unused: f32):
    %square = arith.mulf %a, %a : f32
    linalg.yield %square : f32
  } -> tensor<8xf32>
  %costly = linalg.generic #each ins(%x : tensor<8xf32>) outs(%empty : tensor<8xf32>) {
  ^bb0(%a: f32, %unused: f32):
    %power = math.exp %a : f32
    linalg.yield %power : f32
  } -> tensor<8xf32>
  %last, %y = scf.for %i = %c0 to %c8 step %c1 iter_args(%so_far = %zero, %out = %empty)
      -> (f32, tensor<8xf32>) {
    %a = tensor.extract %cheap[%i] : tensor<8xf32>
    %b = tensor.extract %costly[%i] : tensor<8xf32>
    %term = arith.addf %a, %b : f32
    %total = arith.addf %so_far, %term : f32
    %written = tensor.insert %total into %out[%i] : tensor<8xf32>
    scf.yield %total, %written : f32, tensor<8xf32>
  } {linfuse.scan}
  return %y : tensor<8xf32>
}
