// RUN: linfuse-opt %s --linalg-generalize-named-ops --fuse-rows | FileCheck %s

#both = affine_map<(i, j) -> (i, j)>
!m = memref<9x9xf32>
!v = memref<9xf32>

// CHECK-LABEL: @own_row(
// CHECK-SAME:    %[[X:.+]]: memref<9x9xf32>, %[[TOP:.+]]: memref<9xf32>,
// CHECK:       scf.forall (%[[I:.+]]) in (9) {
// CHECK-DAG:     %[[ROW:.+]] = memref.subview %[[X]][%[[I]], 0] [1, 9]
// CHECK-DAG:     %[[CELL:.+]] = memref.subview %[[TOP]][%[[I]]] [1]
// CHECK:         ["reduction"]} ins(%[[ROW]] : {{.*}}) outs(%[[CELL]] :
// CHECK:         ["parallel"]} ins(%[[ROW]], %[[CELL]] :
// CHECK:       } {linfuse.rows}
func.func @own_row(%x: !m, %top: !v, %y: !m) {
  linalg.reduce { arith.maximumf } ins(%x : !m) outs(%top : !v) dimensions = [1]
  linalg.generic {indexing_maps = [#both, affine_map<(i, j) -> (i)>, #both], iterator_types = ["parallel", "parallel"]}
      ins(%x, %top : !m, !v) outs(%y : !m) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %c = arith.subf %a, %b : f32
    linalg.yield %c : f32
  }
  return
}

// CHECK-LABEL: @other_rows(
// CHECK-NOT:   scf.forall
func.func @other_rows(%x: !m, %top: !v, %y: !m) {
  linalg.reduce { arith.maximumf } ins(%x : !m) outs(%top : !v) dimensions = [1]
  linalg.generic {indexing_maps = [#both, affine_map<(i, j) -> (j)>, #both], iterator_types = ["parallel", "parallel"]}
      ins(%x, %top : !m, !v) outs(%y : !m) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %c = arith.subf %a, %b : f32
    linalg.yield %c : f32
  }
  return
}
