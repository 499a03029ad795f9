// RUN: linfuse-opt %s --stage --canonicalize | FileCheck %s

// CHECK-LABEL: @once_for_a_row(
// CHECK:         scf.for {{.*}} step %c1024
// CHECK:           %[[MEMORY:.+]] = memref.alloca() {{.*}} : memref<1024xf32>
// CHECK:           %[[SCRATCH:.+]] = memref.reinterpret_cast %[[MEMORY]]
// CHECK:           ["parallel"]} ins({{.*}}) outs(%[[SCRATCH]] :
// CHECK:             math.exp
// CHECK:           ["parallel", "parallel"]} ins(%[[SCRATCH]] :
// CHECK-NOT:         math.exp
func.func @once_for_a_row(%x: memref<?xf32>, %y: memref<?x32xf32>) {
  linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]
  } ins(%x : memref<?xf32>) outs(%y : memref<?x32xf32>) {
  ^bb0(%value: f32, %unused: f32):
    %exp = math.exp %value : f32
    linalg.yield %exp : f32
  }
  return
}

// A scatter's positions are computed in vectors, apart from its scalar updates.
// CHECK-LABEL: @positions(
// CHECK:         scf.for {{.*}} step %c1024
// CHECK:           ["parallel"]
// CHECK:             arith.divui
// CHECK:           linfuse.scatter
// CHECK-NOT:         arith.divui
func.func @positions(%x: memref<?xindex>, %width: index, %counts: memref<8xi64>) {
  linalg.generic {
    indexing_maps = [affine_map<(row, n) -> (n)>, affine_map<(row, n) -> (row)>],
    iterator_types = ["parallel", "reduction"]
  } ins(%x : memref<?xindex>) outs(%counts : memref<8xi64>) attrs = {linfuse.scatter} {
  ^bb0(%value: index, %count: i64):
    %row = linalg.index 0 : index
    %bin = arith.divui %value, %width : index
    %is_hit = arith.cmpi eq, %row, %bin : index
    %term = arith.extui %is_hit : i1 to i64
    %sum = arith.addi %count, %term : i64
    linalg.yield %sum : i64
  }
  return
}
