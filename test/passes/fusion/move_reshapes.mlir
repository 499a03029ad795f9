// RUN: linfuse-opt %s --linalg-generalize-named-ops --move-reshapes | FileCheck %s

// CHECK-LABEL: @collapse_sinks(
// CHECK-SAME:    %{{.+}}: tensor<4x3xf32>, %[[Y:.+]]: tensor<12xf32>)
// CHECK:         %[[EXP:.+]] = linalg.generic
// CHECK:         %[[WIDE:.+]] = tensor.expand_shape %[[Y]]
// CHECK:         %[[SUM:.+]] = linalg.generic {{.*}} ins(%[[EXP]], %[[WIDE]] :
// CHECK:         tensor.collapse_shape %[[SUM]]
func.func @collapse_sinks(%x: tensor<4x3xf32>, %y: tensor<12xf32>) -> tensor<12xf32> {
  %exp = linalg.exp ins(%x : tensor<4x3xf32>) outs(%x : tensor<4x3xf32>) -> tensor<4x3xf32>
  %flat = tensor.collapse_shape %exp [[0, 1]] : tensor<4x3xf32> into tensor<12xf32>
  %sum = linalg.add ins(%flat, %y : tensor<12xf32>, tensor<12xf32>) outs(%y : tensor<12xf32>) -> tensor<12xf32>
  return %sum : tensor<12xf32>
}

// The position that the body reads is put together again from the finer loops.
// CHECK-LABEL: @expand_rises(
// CHECK:         %[[IOTA:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<4x3xindex>)
// CHECK-DAG:       %[[ROW:.+]] = linalg.index 0
// CHECK-DAG:       %[[COLUMN:.+]] = linalg.index 1
// CHECK:           %[[START:.+]] = arith.muli %[[ROW]], %c3
// CHECK:           arith.addi %[[COLUMN]], %[[START]]
// CHECK:         return %[[IOTA]]
func.func @expand_rises() -> tensor<4x3xindex> {
  %empty = tensor.empty() : tensor<12xindex>
  %iota = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<12xindex>) {
  ^bb0(%unused: index):
    %i = linalg.index 0 : index
    linalg.yield %i : index
  } -> tensor<12xindex>
  %grid = tensor.expand_shape %iota [[0, 1]] output_shape [4, 3] : tensor<12xindex> into tensor<4x3xindex>
  return %grid : tensor<4x3xindex>
}

// Collapsing a contiguous argument is free, and one long loop is better than two.
// CHECK-LABEL: @free_collapse_stays(
// CHECK:         %[[FLAT:.+]] = tensor.collapse_shape
// CHECK:         ins(%[[FLAT]] : tensor<12xf32>)
func.func @free_collapse_stays(%x: tensor<4x3xf32>) -> tensor<12xf32> {
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<4x3xf32> into tensor<12xf32>
  %exp = linalg.exp ins(%flat : tensor<12xf32>) outs(%flat : tensor<12xf32>) -> tensor<12xf32>
  return %exp : tensor<12xf32>
}
