// RUN: env LINFUSE_CPU=x86-64-v4 linfuse-opt %s --vectorize-scatters | FileCheck %s

// CHECK: @main(%[[ROWS:.+]]: memref<?xindex>, %[[COUNTS:.+]]: memref<?xi64>)

// Few rows: each is compared to vectors of bytes.
// CHECK:     scf.if
// CHECK:       arith.cmpi eq, %{{.+}} : vector<64xi8>
// CHECK:       vector.reduction <add>
// CHECK:       memref.store %{{.+}}, %[[COUNTS]]

// Many rows: the steps that name one are kept, and their rows and the next steps are fetched ahead.
// CHECK:     } else {
// CHECK:       scf.if
// CHECK:         llvm.experimental.vector.compress
// CHECK:         memref.prefetch %[[COUNTS]]
// CHECK:         memref.prefetch %[[ROWS]]
// CHECK:         memref.store %{{.+}}, %[[COUNTS]]

// Between the two, it stays as it is.
// CHECK:       } else {
// CHECK:         linalg.generic {{.+}}linfuse.scatter
func.func @main(%rows: memref<?xindex>, %counts: memref<?xi64>) {
  linalg.generic {
    indexing_maps = [affine_map<(row, n) -> (n)>, affine_map<(row, n) -> (row)>],
    iterator_types = ["parallel", "reduction"]
  } ins(%rows : memref<?xindex>) outs(%counts : memref<?xi64>) attrs = {linfuse.scatter} {
  ^bb0(%named: index, %count: i64):
    %row = linalg.index 0 : index
    %is_hit = arith.cmpi eq, %row, %named : index
    %term = arith.extui %is_hit : i1 to i64
    %sum = arith.addi %count, %term : i64
    linalg.yield %sum : i64
  }
  return
}
