// RUN: linfuse-opt %s --split-input-file --select-cpu --expand-vectors | FileCheck %s
// RUN: linfuse-opt %s --split-input-file --select-gpu --expand-vectors | FileCheck %s --check-prefix=GPU --implicit-check-not=vector

// A contraction takes its terms in order, and rounds each product.
// CHECK-LABEL: @rows(
// CHECK:         %[[FIRST:.+]] = vector.load {{.*}} vector<8xf32>
// CHECK:         %[[SECOND:.+]] = vector.load {{.*}} vector<8xf32>
// CHECK:         %[[A:.+]] = arith.mulf %[[FIRST]], %[[FIRST]]
// CHECK:         %[[SUM:.+]] = arith.addf %{{.+}}, %[[A]]
// CHECK:         %[[B:.+]] = arith.mulf %[[SECOND]], %[[SECOND]]
// CHECK:         %[[TOTAL:.+]] = arith.addf %[[SUM]], %[[B]]
// CHECK:         vector.store %[[TOTAL]]
// GPU-LABEL:   @rows(
// GPU-COUNT-8:   memref.store
func.func @rows(%x: memref<2x8xf32>, %y: memref<8xf32>, %pad: f32) {
  %c0 = arith.constant 0 : index
  %v = vector.transfer_read %x[%c0, %c0], %pad : memref<2x8xf32>, vector<2x8xf32>
  %start = vector.broadcast %pad : f32 to vector<8xf32>
  %s = vector.contract {iterator_types = ["reduction", "parallel"], indexing_maps = [
      affine_map<(k, j) -> (k, j)>, affine_map<(k, j) -> (k, j)>, affine_map<(k, j) -> (j)>]}
      %v, %v, %start : vector<2x8xf32>, vector<2x8xf32> into vector<8xf32>
  vector.transfer_write %s, %y[%c0] : vector<8xf32>, memref<8xf32>
  return
}

// -----

// CHECK-LABEL: @large(
// CHECK:         memref.alloc() {{.*}} memref<16384xf32>
// CHECK:         scf.for
// CHECK:           vector.load {{.*}} vector<64xf32>
// GPU-LABEL:   @large(
func.func @large(%x: memref<128x128xf32>, %y: memref<128x128xf32>, %pad: f32) {
  %c0 = arith.constant 0 : index
  %v = vector.transfer_read %x[%c0, %c0], %pad {in_bounds = [true, true]} : memref<128x128xf32>, vector<128x128xf32>
  vector.transfer_write %v, %y[%c0, %c0] {in_bounds = [true, true]} : vector<128x128xf32>, memref<128x128xf32>
  return
}
