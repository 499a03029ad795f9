// RUN: linfuse-opt %s --extend-scans | FileCheck %s

#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}

// CHECK-LABEL: @main
// CHECK:       %[[LOOP:.+]]:2 = scf.for
// CHECK:         %[[TOTAL:.+]] = arith.addi
// CHECK-NEXT:    %[[NEW:.+]] = arith.sitofp %[[TOTAL]]
// CHECK-NEXT:    tensor.insert %[[NEW]]
// CHECK:       } {linfuse.scan}
// CHECK-NEXT:  return %[[LOOP]]#1
func.func @main(%x: tensor<8xi32>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : tensor<8xi32>
  %last, %totals = scf.for %i = %c0 to %c8 step %c1 iter_args(%so_far = %zero, %out = %empty)
      -> (i32, tensor<8xi32>) {
    %term = tensor.extract %x[%i] : tensor<8xi32>
    %total = arith.addi %so_far, %term : i32
    %written = tensor.insert %total into %out[%i] : tensor<8xi32>
    scf.yield %total, %written : i32, tensor<8xi32>
  } {linfuse.scan}
  %floats = tensor.empty() : tensor<8xf32>
  %y = linalg.generic #each ins(%totals : tensor<8xi32>) outs(%floats : tensor<8xf32>) {
  ^bb0(%a: i32, %unused: f32):
    %converted = arith.sitofp %a : i32 to f32
    linalg.yield %converted : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}
