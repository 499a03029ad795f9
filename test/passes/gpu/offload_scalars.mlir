// RUN: linfuse-opt %s --offload-scalars --split-input-file | FileCheck %s

// The host reads the first size back, and multiplies it itself.
// CHECK-LABEL: @computed_size(
// CHECK:       %[[CELL:.+]] = memref.alloc() {{.*}} : memref<index>
// CHECK:       gpu.launch
// CHECK:         %[[COUNT:.+]] = memref.load
// CHECK-NEXT:    %[[SIZE:.+]] = arith.index_cast %[[COUNT]]
// CHECK-NEXT:    memref.store %[[SIZE]], %[[CELL]][]
// CHECK-NEXT:    gpu.terminator
// CHECK:       %[[READ:.+]] = memref.load %[[CELL]][] {linfuse.read_back}
// CHECK-NEXT:  %[[SQUARE:.+]] = arith.muli %[[READ]], %[[READ]]
// CHECK-NEXT:  memref.alloc(%[[SQUARE]])
func.func @computed_size(%counts: memref<i64>) -> memref<?xf32> {
  %count = memref.load %counts[] : memref<i64>
  %size = arith.index_cast %count : i64 to index
  %square = arith.muli %size, %size : index
  %y = memref.alloc(%square) : memref<?xf32>
  return %y : memref<?xf32>
}

// -----

// CHECK-LABEL: @element_for_a_kernel(
// CHECK-NOT:   linfuse.read_back
// CHECK:         %[[ROOT:.+]] = math.sqrt
// CHECK-NEXT:    memref.store %[[ROOT]], %[[CELL:.+]][]
// CHECK-NOT:   linfuse.read_back
// CHECK:       linalg.generic
// CHECK:         %[[HELD:.+]] = memref.load %[[CELL]][] :
// CHECK-NEXT:    linalg.yield %[[HELD]]
func.func @element_for_a_kernel(%x: memref<f32>, %y: memref<?xf32>) {
  %value = memref.load %x[] : memref<f32>
  %root = math.sqrt %value : f32
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%y : memref<?xf32>) {
  ^bb0(%unused: f32):
    linalg.yield %root : f32
  }
  return
}
