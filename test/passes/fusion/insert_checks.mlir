// RUN: linfuse-opt %s --insert-checks | FileCheck %s --implicit-check-not='call @linfuse.check'

#same = affine_map<(i) -> (i)>

// CHECK-LABEL: @generic(
// CHECK:         %[[EQUAL:.+]] = arith.cmpi eq
// CHECK:         call @linfuse.check(%[[EQUAL]], {{.*}}"ValueError"{{.*}}sizes along loop 0
// CHECK:         linalg.generic {{.*}}{linfuse.in_bounds}
// CHECK:           %[[INSIDE:.+]] = arith.cmpi ult
// CHECK:           call @linfuse.check(%[[INSIDE]], {{.*}}"IndexError"{{.*}}on line [[@LINE+6]]
// CHECK-NEXT:      tensor.extract
func.func @generic(%table: tensor<?xf32>, %ids: tensor<?xindex>, %out: tensor<?xf32>) -> tensor<?xf32> {
  %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%ids : tensor<?xindex>) outs(%out : tensor<?xf32>) {
  ^bb0(%id: index, %unused: f32):
    %value = tensor.extract %table[%id] : tensor<?xf32>
    linalg.yield %value : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @vouched_for(
func.func @vouched_for(%table: tensor<?xf32>, %ids: tensor<?xindex>, %out: tensor<?xf32>) -> tensor<?xf32> {
  %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%ids : tensor<?xindex>) outs(%out : tensor<?xf32>) attrs = {linfuse.in_bounds} {
  ^bb0(%id: index, %unused: f32):
    %value = tensor.extract %table[%id] : tensor<?xf32>
    linalg.yield %value : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// Only the divisor that is not known to be safe is checked.
// CHECK-LABEL: @division(
// CHECK:         arith.constant -2147483648 : i32
// CHECK:         call @linfuse.check({{.*}}cannot divide
// CHECK-NEXT:    arith.divsi
func.func @division(%a: i32, %b: i32) -> i32 {
  %three = arith.constant 3 : i32
  %q = arith.divsi %a, %b : i32
  %r = arith.remsi %q, %three : i32
  return %r : i32
}

// CHECK-LABEL: @slice_and_assertion(
// CHECK:         call @linfuse.check({{.*}}linfuse.message = "not today"
// CHECK:         call @linfuse.check({{.*}}"IndexError"{{.*}}the slice
func.func @slice_and_assertion(%x: tensor<?xf32>, %ok: i1) -> tensor<4xf32> {
  cf.assert %ok, "not today"
  %y = tensor.extract_slice %x[2] [4] [1] : tensor<?xf32> to tensor<4xf32>
  return %y : tensor<4xf32>
}
