// RUN: linfuse-opt %s --inline-search --select-search | FileCheck %s

#count = {
  indexing_maps = [affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i)>],
  iterator_types = ["parallel", "reduction"]
}

// Seven boundaries are a tree of three levels, and no loop is left.
// CHECK-LABEL: @few(
// CHECK:         arith.constant dense<[1, 4, 2, 6, 1, 3, 5, 7]>
// CHECK:         %[[TREE:.+]] = linalg.generic {{.*}} tensor<8xi32>) {{.*}}linfuse.auxiliary
// CHECK:         %[[LEVEL0:.+]] = tensor.extract_slice %[[TREE]][1] [1]
// CHECK:         %[[LEVEL1:.+]] = tensor.extract_slice %[[TREE]][2] [2]
// CHECK:         %[[LEVEL2:.+]] = tensor.extract_slice %[[TREE]][4] [4]
// CHECK:         linalg.generic
// CHECK:           tensor.extract %[[LEVEL0]]
// CHECK:           tensor.extract %[[LEVEL1]]
// CHECK:           tensor.extract %[[LEVEL2]]
// CHECK-NOT:       scf.for
// CHECK:           arith.minsi %{{.+}} : i32
func.func @few(%edges: tensor<?xi32>, %x: tensor<?xi32>, %start: tensor<?xi64>) -> tensor<?xi64> {
  %y = linalg.generic #count ins(%edges, %x : tensor<?xi32>, tensor<?xi32>) outs(%start : tensor<?xi64>)
      attrs = {linfuse.sorted, linfuse.max_size = 7} {
  ^bb0(%edge: i32, %value: i32, %count: i64):
    %below = arith.cmpi slt, %edge, %value : i32
    %one = arith.extui %below : i1 to i64
    %next = arith.addi %count, %one : i64
    linalg.yield %next : i64
  } -> tensor<?xi64>
  return %y : tensor<?xi64>
}

// Of any number, the tree holds samples, and a bisection in 64 bits reads the boundaries.
// CHECK-LABEL: @many(
// CHECK-SAME:    %[[EDGES:.+]]: tensor<?xi32>, %{{.+}}: tensor<?xi32>,
// CHECK:         linalg.generic {{.*}} tensor<1024xi32>) {{.*}}linfuse.auxiliary
// CHECK:         math.ctlz
// CHECK:         linalg.generic
// CHECK-COUNT-10:  tensor.extract %extracted_slice
// CHECK:           scf.for {{.*}} -> (i64)
// CHECK:             tensor.extract %[[EDGES]]
// CHECK-NOT:       linfuse.sorted
func.func @many(%edges: tensor<?xi32>, %x: tensor<?xi32>, %start: tensor<?xi64>) -> tensor<?xi64> {
  %y = linalg.generic #count ins(%edges, %x : tensor<?xi32>, tensor<?xi32>) outs(%start : tensor<?xi64>)
      attrs = {linfuse.sorted} {
  ^bb0(%edge: i32, %value: i32, %count: i64):
    %below = arith.cmpi slt, %edge, %value : i32
    %one = arith.extui %below : i1 to i64
    %next = arith.addi %count, %one : i64
    linalg.yield %next : i64
  } -> tensor<?xi64>
  return %y : tensor<?xi64>
}
