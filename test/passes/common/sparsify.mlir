// RUN: linfuse-opt %s --split-input-file --sparsify | FileCheck %s
// RUN: linfuse-opt %s --split-input-file --select-gpu --sparsify | FileCheck %s --check-prefix=GPU

#lookup = {
  indexing_maps = [affine_map<(i, j, k) -> (i)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}

// A product with a one-hot reads one row. Integers have no NaN to look for.
// CHECK-LABEL: @rows(
// CHECK-SAME:    %[[TABLE:[^:]+]]: tensor<9x?xi32>
// CHECK-NOT:     "reduction"
// CHECK:         %[[HIT:.+]] = arith.cmpi ult, %[[ROW:.+]], %c9
// CHECK:         scf.if %[[HIT]]
// CHECK:           tensor.extract %[[TABLE]][%[[ROW]],
// CHECK-NOT:     "reduction"
// GPU-LABEL:   @rows(
// GPU-NOT:       "reduction"
// GPU:           return
func.func @rows(%table: tensor<9x?xi32>, %ids: tensor<?xindex>, %start: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %y = linalg.generic #lookup ins(%ids, %table : tensor<?xindex>, tensor<9x?xi32>) outs(%start : tensor<?x?xi32>) {
  ^bb0(%id: index, %entry: i32, %sum: i32):
    %k = linalg.index 2 : index
    %is_on = arith.cmpi eq, %id, %k : index
    %hot = arith.extui %is_on : i1 to i32
    %term = arith.muli %hot, %entry : i32
    %next = arith.addi %sum, %term : i32
    linalg.yield %next : i32
  } -> tensor<?x?xi32>
  return %y : tensor<?x?xi32>
}

// -----

#count = {
  indexing_maps = [affine_map<(k, n) -> (n)>, affine_map<(k, n) -> (k)>],
  iterator_types = ["parallel", "reduction"]
}

// A sum of ones is counted in integers, and converted at the end.
// CHECK-LABEL: @histogram(
// CHECK:         %[[COUNTS:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<8xi64>) {{.*}}linfuse.scatter
// CHECK:         linalg.generic {{.*}} ins(%[[COUNTS]]
// CHECK:           arith.sitofp
// GPU-LABEL:   @histogram(
// GPU-NOT:       linfuse.scatter
func.func @histogram(%ids: tensor<?xi32>) -> tensor<8xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<8xf32>
  %start = linalg.generic {indexing_maps = [affine_map<(k) -> (k)>], iterator_types = ["parallel"]} outs(%empty : tensor<8xf32>) {
  ^bb0(%unused: f32):
    linalg.yield %zero : f32
  } -> tensor<8xf32>
  %y = linalg.generic #count ins(%ids : tensor<?xi32>) outs(%start : tensor<8xf32>) {
  ^bb0(%id: i32, %sum: f32):
    %k = linalg.index 0 : index
    %narrow = arith.index_cast %k : index to i32
    %is_on = arith.cmpi eq, %id, %narrow : i32
    %term = arith.uitofp %is_on : i1 to f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// In 8 bits the counter wraps, so this is on in several places.
// CHECK-LABEL: @wraps(
// CHECK:         ["parallel", "reduction"]
// CHECK-NOT:     linfuse.scatter
// CHECK:           arith.index_cast %{{.+}} : index to i8
func.func @wraps(%ids: tensor<?xi8>, %start: tensor<300xi32>) -> tensor<300xi32> {
  %y = linalg.generic {
    indexing_maps = [affine_map<(k, n) -> (n)>, affine_map<(k, n) -> (k)>],
    iterator_types = ["parallel", "reduction"]
  } ins(%ids : tensor<?xi8>) outs(%start : tensor<300xi32>) {
  ^bb0(%id: i8, %sum: i32):
    %k = linalg.index 0 : index
    %narrow = arith.index_cast %k : index to i8
    %is_on = arith.cmpi eq, %id, %narrow : i8
    %term = arith.extui %is_on : i1 to i32
    %next = arith.addi %sum, %term : i32
    linalg.yield %next : i32
  } -> tensor<300xi32>
  return %y : tensor<300xi32>
}
