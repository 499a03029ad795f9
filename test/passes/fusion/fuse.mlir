// RUN: linfuse-opt %s --linalg-generalize-named-ops --fuse | FileCheck %s --implicit-check-not=linalg.generic

!grid = tensor<8x8xf32>
// CHECK:       #[[TRANSPOSED:.+]] = affine_map<(d0, d1) -> (d1, d0)>

// Maps compose, and a value that is used twice in one kernel is computed once.
// CHECK-LABEL: @diamond(
// CHECK:         linalg.generic {indexing_maps = [#[[TRANSPOSED]],
// CHECK:           %[[EXP:.+]] = math.exp
// CHECK-NEXT:      %[[NEGATED:.+]] = arith.negf %[[EXP]]
// CHECK-NEXT:      arith.mulf %[[EXP]], %[[NEGATED]]
func.func @diamond(%x: !grid, %out: !grid) -> !grid {
  %t = linalg.transpose ins(%x : !grid) outs(%out : !grid) permutation = [1, 0]
  %e = linalg.exp ins(%t : !grid) outs(%out : !grid) -> !grid
  %n = linalg.negf ins(%e : !grid) outs(%out : !grid) -> !grid
  %y = linalg.mul ins(%e, %n : !grid, !grid) outs(%out : !grid) -> !grid
  return %y : !grid
}

// CHECK-LABEL: @into_a_reduction(
// CHECK:         linalg.generic {{.*}}["parallel", "reduction"]
// CHECK:           math.exp
// CHECK-NEXT:      arith.addf
func.func @into_a_reduction(%x: !grid, %start: tensor<8xf32>) -> tensor<8xf32> {
  %e = linalg.exp ins(%x : !grid) outs(%x : !grid) -> !grid
  %sum = linalg.reduce { arith.addf } ins(%e : !grid) outs(%start : tensor<8xf32>) dimensions = [1]
  return %sum : tensor<8xf32>
}

// A matmul reads each element many times. The cheap negation is repeated, the exp is not.
// CHECK-LABEL: @costly_work_is_not_repeated(
// CHECK:         %[[EXP:.+]] = linalg.generic
// CHECK:           math.exp
// CHECK:         linalg.generic {{.*}}"reduction"]} ins(%[[EXP]],
// CHECK:           arith.negf
// CHECK-NEXT:      arith.mulf
func.func @costly_work_is_not_repeated(%x: !grid, %w: !grid, %start: !grid) -> !grid {
  %e = linalg.exp ins(%x : !grid) outs(%x : !grid) -> !grid
  %n = linalg.negf ins(%e : !grid) outs(%x : !grid) -> !grid
  %y = linalg.matmul ins(%n, %w : !grid, !grid) outs(%start : !grid) -> !grid
  return %y : !grid
}

// `tile` computes what a broadcast repeats only once, so even costly work fuses here.
// CHECK-LABEL: @under_a_broadcast(
// CHECK:         linalg.generic {{.*}} ins(%{{.+}} : tensor<8xf32>) outs(%{{.+}} : tensor<8x8xf32>)
// CHECK:           math.exp
func.func @under_a_broadcast(%x: tensor<8xf32>, %out: !grid) -> !grid {
  %e = linalg.exp ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  %y = linalg.broadcast ins(%e : tensor<8xf32>) outs(%out : !grid) dimensions = [1]
  return %y : !grid
}

// CHECK-LABEL: @a_result_is_read_back(
// CHECK:         %[[EXP:.+]] = linalg.generic
// CHECK:         linalg.generic {{.*}} ins(%[[EXP]] :
func.func @a_result_is_read_back(%x: !grid) -> (!grid, !grid) {
  %e = linalg.exp ins(%x : !grid) outs(%x : !grid) -> !grid
  %n = linalg.negf ins(%e : !grid) outs(%x : !grid) -> !grid
  return %e, %n : !grid, !grid
}
