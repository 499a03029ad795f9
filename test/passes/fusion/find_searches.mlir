// RUN: linfuse-opt %s --split-input-file --find-searches | FileCheck %s
// RUN: linfuse-opt %s --split-input-file --find-searches --find-searches | FileCheck %s

// A count is a search if the keys ascend, and otherwise stays. Its reader goes into both branches.
// CHECK-LABEL: @count
// CHECK:       %[[DESCENT:.+]] = linalg.generic {{.*}} {linfuse.auxiliary, linfuse.first
// CHECK:       tensor.extract %[[DESCENT]][]
// CHECK:       scf.if
// CHECK:         scf.for
// CHECK:         } {linfuse.max_size = 100 : i64, linfuse.sorted}
// CHECK-NOT:     linalg.generic
// CHECK:         arith.muli
// CHECK:       } else {
// CHECK-NOT:     linfuse.sorted
// CHECK:         "reduction"]{{.*}}linfuse.unsorted
// CHECK:         arith.muli
#value = affine_map<(i, k) -> (i)>
#key = affine_map<(i, k) -> (k)>
#same = affine_map<(i) -> (i)>
func.func @count(%x: tensor<50xf32>, %keys: tensor<100xf32>, %start: tensor<50xi32>)
    -> tensor<50xi32> {
  %counts = linalg.generic {indexing_maps = [#value, #key, #value],
                            iterator_types = ["parallel", "reduction"]}
      ins(%x, %keys : tensor<50xf32>, tensor<100xf32>) outs(%start : tensor<50xi32>) {
  ^bb0(%a: f32, %key: f32, %count: i32):
    %below = arith.cmpf olt, %key, %a : f32
    %one = arith.extui %below : i1 to i32
    %more = arith.addi %count, %one : i32
    linalg.yield %more : i32
  } -> tensor<50xi32>
  %empty = tensor.empty() : tensor<50xi32>
  %squares = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%counts : tensor<50xi32>) outs(%empty : tensor<50xi32>) {
  ^bb0(%count: i32, %unused: i32):
    %square = arith.muli %count, %count : i32
    linalg.yield %square : i32
  } -> tensor<50xi32>
  return %squares : tensor<50xi32>
}

// -----

// With one value for each sequence, testing the order would take as long as counting.
// CHECK-LABEL: @one_value
// CHECK-NOT:   scf.if
#value = affine_map<(i, k) -> (i)>
#key = affine_map<(i, k) -> (i, k)>
func.func @one_value(%x: tensor<50xf32>, %keys: tensor<50x100xf32>, %start: tensor<50xi1>)
    -> tensor<50xi1> {
  %any = linalg.generic {indexing_maps = [#value, #key, #value],
                         iterator_types = ["parallel", "reduction"]}
      ins(%x, %keys : tensor<50xf32>, tensor<50x100xf32>) outs(%start : tensor<50xi1>) {
  ^bb0(%a: f32, %key: f32, %so_far: i1):
    %below = arith.cmpf olt, %key, %a : f32
    %either = arith.ori %so_far, %below : i1
    linalg.yield %either : i1
  } -> tensor<50xi1>
  return %any : tensor<50xi1>
}
