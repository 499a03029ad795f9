// RUN: linfuse-opt %s --linalg-generalize-named-ops --map-to-threads --split-input-file | FileCheck %s --implicit-check-not=linalg.

// Neighbouring threads take neighbouring strips of 16 bytes, in a loop over a capped grid.
// CHECK-LABEL: @grid_stride(
// CHECK-DAG:   %[[C4:.+]] = arith.constant 4 : index
// CHECK-DAG:   %[[C15:.+]] = arith.constant 15 : index
// CHECK-DAG:   %[[C256:.+]] = arith.constant 256 : index
// CHECK-DAG:   %[[C1024:.+]] = arith.constant 1024 : index
// CHECK-DAG:   %[[C4096:.+]] = arith.constant 4096 : index
// CHECK:       %[[BLOCKS:.+]] = arith.minsi %{{.+}}, %[[C4096]]
// CHECK:       gpu.launch blocks(%[[BLOCK:[a-z0-9]+]], {{.*}}) in (%[[GRID:[a-z0-9]+]] = %[[BLOCKS]], {{.*}}) threads(%[[THREAD:[a-z0-9]+]], {{.*}}) in (%{{[a-z0-9]+}} = %[[C256]],
// CHECK:         %[[BASE:.+]] = arith.muli %[[BLOCK]], %[[C256]]
// CHECK:         %[[ID:.+]] = arith.addi %[[BASE]], %[[THREAD]]
// CHECK:         %[[FIRST:.+]] = arith.muli %[[ID]], %[[C4]] : index
// CHECK:         %[[STEP:.+]] = arith.muli %[[GRID]], %[[C1024]]
// CHECK:         scf.for %{{.+}} = %[[FIRST]] to %{{.+}} step %[[STEP]] {
// CHECK:           memref.extract_aligned_pointer_as_index
// CHECK:           arith.andi %{{.+}}, %[[C15]]
// CHECK:           vector.load {{.*}} {alignment = 16 : i64} : {{.*}} vector<4xf32>
// CHECK:           } else {
// CHECK-COUNT-4:     memref.load
// CHECK-COUNT-4:   arith.negf
// CHECK:           vector.store {{.*}} {alignment = 16 : i64} : {{.*}} vector<4xf32>
func.func @grid_stride(%x: memref<?xf32>, %y: memref<?xf32>) {
  linalg.negf ins(%x : memref<?xf32>) outs(%y : memref<?xf32>)
  return
}

// -----

// The widest operand sets the strip, and a strided one is read by elements.
// CHECK-LABEL: @mixed_widths(
// CHECK:       vector.load {{.*}} {alignment = 4 : i64} : {{.*}} vector<2xi16>
// CHECK-NOT:   vector.load
// CHECK:       vector.store {{.*}} {alignment = 16 : i64} : {{.*}} vector<2xi64>
func.func @mixed_widths(%x: memref<?xi16>, %z: memref<?xi64, strided<[?]>>, %y: memref<?xi64>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x, %z : memref<?xi16>, memref<?xi64, strided<[?]>>) outs(%y : memref<?xi64>) {
  ^bb0(%a: i16, %b: i64, %unused: i64):
    %wide = arith.extsi %a : i16 to i64
    %c = arith.addi %wide, %b : i64
    linalg.yield %c : i64
  }
  return
}

// -----

// CHECK-LABEL: @once_for_each_row(
// CHECK:       gpu.launch {{.*}} workgroup(%[[ROWS:.+]] : memref<1025xf32, #gpu.address_space<workgroup>>)
// CHECK:         %[[COSTLY:.+]] = math.sin
// CHECK:         memref.store %[[COSTLY]], %[[ROWS]]
// CHECK:         gpu.barrier
// CHECK-NOT:     math.sin
// CHECK:         memref.load %[[ROWS]]
// CHECK-NOT:     math.sin
// CHECK:         vector.store
// CHECK:         gpu.barrier
func.func @once_for_each_row(%x: memref<?xf32>, %y: memref<?x32xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%x : memref<?xf32>) outs(%y : memref<?x32xf32>) {
  ^bb0(%a: f32, %unused: f32):
    %b = math.sin %a : f32
    linalg.yield %b : f32
  }
  return
}

// -----

// CHECK-LABEL: @transpose(
// CHECK-SAME:    %[[X:.+]]: memref<?x?xf32>, %[[Y:.+]]: memref<?x?xf32>)
// CHECK:       gpu.launch {{.*}} workgroup(%[[TILE:.+]] : memref<2048xf32,
// CHECK:         %[[IN:.+]] = memref.load %[[X]]
// CHECK-NEXT:    memref.store %[[IN]], %[[TILE]]
// CHECK:         gpu.barrier
// CHECK:         %[[OUT:.+]] = memref.load %[[TILE]]
// CHECK-NEXT:    memref.store %[[OUT]], %[[Y]]
func.func @transpose(%x: memref<?x?xf32>, %y: memref<?x?xf32>) {
  linalg.transpose ins(%x : memref<?x?xf32>) outs(%y : memref<?x?xf32>) permutation = [1, 0]
  return
}

// -----

// CHECK-LABEL: @full_sum(
// CHECK:       %[[PARTIALS:.+]] = memref.alloc(%{{.+}}) {{.*}} : memref<?xi32>
// CHECK:       gpu.launch {{.*}} workgroup(%[[WARPS:.+]] : memref<256xi32,
// CHECK:         vector.load {{.*}} vector<4xi32>
// CHECK:         gpu.shuffle xor
// CHECK:         memref.store %{{.+}}, %[[WARPS]]
// CHECK-NEXT:    gpu.barrier
// CHECK:         memref.load %[[WARPS]]
// CHECK:         gpu.barrier
// CHECK:         memref.store %{{.+}}, %[[PARTIALS]]
// CHECK:       linfuse.kernel = "reduce"
// CHECK:         memref.load %[[PARTIALS]]
// CHECK:       linfuse.auxiliary, linfuse.kernel = "merge_splits"
func.func @full_sum(%x: memref<?xi32>, %y: memref<i32>) {
  linalg.reduce { arith.addi } ins(%x : memref<?xi32>) outs(%y : memref<i32>) dimensions = [0]
  return
}

// -----

// CHECK-LABEL: @not_associative(
// CHECK-NOT:   gpu.shuffle
// CHECK:       linfuse.kernel = "reduce_in_order"
func.func @not_associative(%x: memref<?x?xi32>, %y: memref<?xi32>) {
  linalg.reduce { arith.subi } ins(%x : memref<?x?xi32>) outs(%y : memref<?xi32>) dimensions = [1]
  return
}

// -----

// CHECK-LABEL:    @matmul(
// CHECK:          gpu.launch {{.*}} workgroup(%[[A:.+]] : memref<1088xf32, {{.*}}>, %[[B:.+]] : memref<1088xf32,
// CHECK-COUNT-4:    memref.store %{{.+}}, %[[A]]
// CHECK:            vector.store %{{.+}}, %[[B]]
// CHECK-NEXT:       gpu.barrier
// CHECK:            vector.load %[[A]]{{.*}} vector<4xf32>
// CHECK:            vector.load %[[B]]{{.*}} vector<4xf32>
// CHECK-COUNT-16:   math.fma
// CHECK-NEXT:       scf.yield
// CHECK:            gpu.barrier
func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}

// -----

// CHECK-LABEL: @scan(
// CHECK:       linfuse.kernel = "scan_totals"
// CHECK:         gpu.shuffle up
// CHECK:       linfuse.kernel = "scan"
func.func @scan(%x: memref<?xi32>, %y: memref<?xi32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %zero) -> i32 {
    %term = memref.load %x[%i] : memref<?xi32>
    %sum = arith.addi %so_far, %term : i32
    memref.store %sum, %y[%i] : memref<?xi32>
    scf.yield %sum : i32
  } {linfuse.scan}
  return
}
