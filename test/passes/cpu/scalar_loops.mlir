// RUN: linfuse-opt %s --vectorize | FileCheck %s

// A reduction that runs as scalar loops starts from its start too.
// CHECK:      %[[START:.+]] = arith.constant 7 : i32
// CHECK:      scf.for
// CHECK-NEXT:   memref.store %[[START]], %arg1
// CHECK:      scf.for
// CHECK:        arith.addi
func.func @main(%x: memref<?x?xi32>, %y: memref<13xi32>) {
  linalg.generic {indexing_maps = [affine_map<(i, k) -> (k, 0)>, affine_map<(i, k) -> (i)>],
                  iterator_types = ["parallel", "reduction"]}
      ins(%x : memref<?x?xi32>) outs(%y : memref<13xi32>) attrs = {linfuse.start = 7 : i32} {
  ^bb0(%a: i32, %sum: i32):
    %next = arith.addi %sum, %a : i32
    linalg.yield %next : i32
  }
  return
}
