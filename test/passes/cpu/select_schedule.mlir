// REQUIRES: x86
// RUN: env LINFUSE_CPU=x86-64-v3 linfuse-opt %s --linalg-generalize-named-ops --select-schedule > %t
// RUN: FileCheck %s < %t

// A schedule that is edited in the printed IR is the one that the later passes carry out.
// RUN: sed 's/"elementwise", lanes = 8/"elementwise", lanes = 32/g' %t \
// RUN:   | linfuse-opt --tile --pack --stage --expand-math --vectorize | FileCheck %s --check-prefix=EDITED

#all = affine_map<(i, j) -> (i, j)>
#rows = affine_map<(i, j) -> (i)>

// CHECK-LABEL: @elementwise(
// CHECK:         linfuse.schedule = {kind = "elementwise", {{.*}}}, linfuse.schedule_checksum =
// CHECK-LABEL: @bytes(
// CHECK:         linfuse.schedule = {kind = "elementwise", lanes = 32 : i64, loop = 0 : i64}
// EDITED-LABEL: @elementwise(
// EDITED:         scf.parallel
// EDITED:           vector.load {{.*}} vector<32xf32>
// EDITED-LABEL: @bytes(
func.func @elementwise(%x: memref<?xf32>, %y: memref<?xf32>) {
  linalg.exp ins(%x : memref<?xf32>) outs(%y : memref<?xf32>)
  return
}

func.func @bytes(%x: memref<?xi8>, %y: memref<?xi8>) {
  linalg.add ins(%x, %x : memref<?xi8>, memref<?xi8>) outs(%y : memref<?xi8>)
  return
}

// CHECK-LABEL: @short_rows(
// CHECK:         linfuse.schedule = {kind = "short_rows", lanes = 8 : i64, loop = 1 : i64, row_loop = 0 : i64, rows = 8 : i64}
func.func @short_rows(%x: memref<?xf32>, %y: memref<?x3xf32>) {
  linalg.broadcast ins(%x : memref<?xf32>) outs(%y : memref<?x3xf32>) dimensions = [1]
  return
}

// CHECK-LABEL: @transpose(
// CHECK:         linfuse.schedule = {kind = "transpose", lanes = 4 : i64, loop = 1 : i64, row_loop = 0 : i64, squares = [0, 1]}
func.func @transpose(%x: memref<?x?xf64>, %y: memref<?x?xf64>) {
  linalg.transpose ins(%x : memref<?x?xf64>) outs(%y : memref<?x?xf64>) permutation = [1, 0]
  return
}

// In each of the next three, the lanes run along memory.
// CHECK-LABEL: @sum_of_each_row(
// CHECK:         linfuse.schedule = {kind = "reduce_along", lanes = 8 : i64, loop = 1 : i64, row_blocks, unroll = 4 : i64}
func.func @sum_of_each_row(%x: memref<?x?xf32>, %y: memref<?xf32>) {
  linalg.reduce { arith.addf } ins(%x : memref<?x?xf32>) outs(%y : memref<?xf32>) dimensions = [1]
  return
}

// CHECK-LABEL: @sum_of_each_column(
// CHECK:         linfuse.schedule = {columns = 1024 : i64, kind = "reduce_columns", lanes = 8 : i64, loop = 1 : i64, row_blocks, unroll = 2 : i64}
func.func @sum_of_each_column(%x: memref<?x?xf32>, %y: memref<?xf32>) {
  linalg.reduce { arith.addf } ins(%x : memref<?x?xf32>) outs(%y : memref<?xf32>) dimensions = [0]
  return
}

// CHECK-LABEL: @sum_over_two_loops(
// CHECK:         linfuse.schedule = {kind = "reduce_across", lanes = 8 : i64, loop = 2 : i64,
func.func @sum_over_two_loops(%x: memref<?x?x?xf32>, %y: memref<?xf32>) {
  linalg.reduce { arith.addf } ins(%x : memref<?x?x?xf32>) outs(%y : memref<?xf32>) dimensions = [0, 1]
  return
}

// A product of floats is not reordered, so its lanes hold different outputs.
// CHECK-LABEL: @product(
// CHECK:         linfuse.schedule = {kind = "reduce_in_order", lanes = 8 : i64, loop = 0 : i64,
// CHECK:         linfuse.schedule = {kind = "scalar"}
func.func @product(%x: memref<?x?xf32>, %y: memref<?xf32>, %z: memref<f32>) {
  linalg.reduce { arith.mulf } ins(%x : memref<?x?xf32>) outs(%y : memref<?xf32>) dimensions = [1]
  linalg.reduce { arith.mulf } ins(%y : memref<?xf32>) outs(%z : memref<f32>) dimensions = [0]
  return
}

// CHECK-LABEL: @matmul(
// CHECK:         linfuse.schedule = {depth = 1024 : i64, kind = "contraction", lanes = 8 : i64, loop = 1 : i64, row_blocks, row_loop = 0 : i64, rows = 6 : i64, unroll = 2 : i64}
func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}

// CHECK-LABEL: @given(
// CHECK:         attrs = {linfuse.schedule = {kind = "reduce_in_order", lanes = 4 : i64, loop = 0 : i64}}
// EDITED-LABEL: @given(
// EDITED:         arith.addf {{.*}} vector<4xf32>
func.func @given(%x: memref<?x?xf32>, %y: memref<?xf32>) {
  linalg.generic {indexing_maps = [#all, #rows], iterator_types = ["parallel", "reduction"]}
      ins(%x : memref<?x?xf32>) outs(%y : memref<?xf32>)
      attrs = {linfuse.schedule = {kind = "reduce_in_order", loop = 0, lanes = 4}} {
  ^bb0(%value: f32, %sum: f32):
    %next = arith.addf %sum, %value : f32
    linalg.yield %next : f32
  }
  return
}
