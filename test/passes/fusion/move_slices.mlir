// RUN: linfuse-opt %s --split-input-file --move-slices | FileCheck %s

// A generic computes only the slice that is read, and its counter follows.
// CHECK-LABEL: @sliced
// CHECK-SAME:  (%[[X:.+]]: tensor<100xi64>)
// CHECK:       %[[PART:.+]] = tensor.extract_slice %[[X]][5] [10] [3]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[PART]] : tensor<10xi64>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[SCALED:.+]] = arith.muli %[[I]], %c3
// CHECK:         arith.addi %[[SCALED]], %c5
// CHECK:       return %[[Y]]
#same = affine_map<(i) -> (i)>
func.func @sliced(%x: tensor<100xi64>) -> tensor<10xi64> {
  %empty = tensor.empty() : tensor<100xi64>
  %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%x : tensor<100xi64>) outs(%empty : tensor<100xi64>) {
  ^bb0(%a: i64, %unused: i64):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i64
    %sum = arith.addi %a, %n : i64
    linalg.yield %sum : i64
  } -> tensor<100xi64>
  %part = tensor.extract_slice %y[5] [10] [3] : tensor<100xi64> to tensor<10xi64>
  return %part : tensor<10xi64>
}

// -----

// A generic writes straight into the slice that it is inserted into.
// CHECK-LABEL: @inserted
// CHECK-SAME:  %[[WHOLE:[a-z0-9]+]]: tensor<9xf32>)
// CHECK:       %[[PLACE:.+]] = tensor.extract_slice %[[WHOLE]][2] [4] [1]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs(%[[PLACE]] : tensor<4xf32>)
// CHECK:       tensor.insert_slice %[[Y]] into %[[WHOLE]][2] [4] [1]
#same = affine_map<(i) -> (i)>
func.func @inserted(%x: tensor<4xf32>, %whole: tensor<9xf32>) -> tensor<9xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%empty : tensor<4xf32>) {
  ^bb0(%a: f32, %unused: f32):
    %negated = arith.negf %a : f32
    linalg.yield %negated : f32
  } -> tensor<4xf32>
  %all = tensor.insert_slice %y into %whole[2] [4] [1] : tensor<4xf32> into tensor<9xf32>
  return %all : tensor<9xf32>
}
