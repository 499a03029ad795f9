// RUN: linfuse-opt %s --inline-search | FileCheck %s

#count = {
  indexing_maps = [affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i)>],
  iterator_types = ["parallel", "reduction"]
}

// CHECK-LABEL: @marked(
// CHECK-SAME:    %[[EDGES:.+]]: tensor<7xi32>, %[[X:.+]]: tensor<?xi32>, %[[START:.+]]: tensor<?xi64>)
// CHECK:         iterator_types = ["parallel"]} ins(%[[START]], %[[X]] :
// CHECK:           scf.for %[[K:.+]] = %{{.+}} to %{{.+}} iter_args
// CHECK:             tensor.extract %[[EDGES]][%[[K]]]
// CHECK:           } {linfuse.max_size = 7 : i64, linfuse.sorted}
func.func @marked(%edges: tensor<7xi32>, %x: tensor<?xi32>, %start: tensor<?xi64>) -> tensor<?xi64> {
  %y = linalg.generic #count ins(%edges, %x : tensor<7xi32>, tensor<?xi32>) outs(%start : tensor<?xi64>)
      attrs = {linfuse.sorted, linfuse.max_size = 7} {
  ^bb0(%edge: i32, %value: i32, %count: i64):
    %below = arith.cmpi slt, %edge, %value : i32
    %one = arith.extui %below : i1 to i64
    %next = arith.addi %count, %one : i64
    linalg.yield %next : i64
  } -> tensor<?xi64>
  return %y : tensor<?xi64>
}

// Order is never guessed from the pattern.
// CHECK-LABEL: @unmarked(
// CHECK:         ["parallel", "reduction"]
// CHECK-NOT:     scf.for
func.func @unmarked(%edges: tensor<7xi32>, %x: tensor<?xi32>, %start: tensor<?xi64>) -> tensor<?xi64> {
  %y = linalg.generic #count ins(%edges, %x : tensor<7xi32>, tensor<?xi32>) outs(%start : tensor<?xi64>) {
  ^bb0(%edge: i32, %value: i32, %count: i64):
    %below = arith.cmpi slt, %edge, %value : i32
    %one = arith.extui %below : i1 to i64
    %next = arith.addi %count, %one : i64
    linalg.yield %next : i64
  } -> tensor<?xi64>
  return %y : tensor<?xi64>
}
