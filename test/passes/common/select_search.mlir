// REQUIRES: x86
// RUN: env LINFUSE_CPU=x86-64-v3 linfuse-opt %s --inline-search --select-search | FileCheck %s
// RUN: linfuse-opt %s --inline-search --select-gpu --select-search | FileCheck %s --check-prefix=GPU

#count = {
  indexing_maps = [affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i)>],
  iterator_types = ["parallel", "reduction"]
}

// Seven boundaries are a tree of three levels, and no loop is left.
// CHECK-LABEL: @few(
// CHECK:         arith.constant dense<[1, 4, 2, 6, 1, 5, 3, 7]>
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

// Of any number, the tree holds samples. Nodes follow, or for few values a bisection, in 64 bits.
// CHECK-LABEL: @many(
// CHECK-SAME:    %[[EDGES:.+]]: tensor<?xi32>, %{{.+}}: tensor<?xi32>,
// CHECK:         %[[SAMPLES:.+]] = linalg.generic {{.*}} tensor<?x?xi32>) {{.*}}linfuse.auxiliary
// CHECK:         linalg.generic {{.*}} tensor<64xi32>) {{.*}}linfuse.auxiliary
// CHECK:         linalg.generic
// CHECK-COUNT-6:   tensor.extract %extracted_slice
// CHECK:           tensor.extract %[[SAMPLES]]
// CHECK:           linfuse.node
// CHECK:           tensor.extract %[[EDGES]]
// CHECK:           linfuse.node
// CHECK:         } else {
// CHECK:           scf.for {{.*}} -> (i64)
// CHECK:             tensor.extract %[[EDGES]]
// CHECK-NOT:       linfuse.sorted

// A GPU has a deeper tree, and only bisects.
// GPU-LABEL:   @many(
// GPU:           linalg.generic {{.*}} tensor<1024xi32>) {{.*}}linfuse.auxiliary
// GPU-COUNT-10:  tensor.extract %extracted_slice
// GPU:           scf.for {{.*}} -> (i64)
// GPU-NOT:       linfuse.node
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
