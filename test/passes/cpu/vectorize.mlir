// REQUIRES: x86
// RUN: env LINFUSE_CPU=x86-64-v4 linfuse-opt %s --linalg-generalize-named-ops --vectorize | FileCheck %s -D#W=16 --check-prefixes=CHECK,AVX512
// RUN: env LINFUSE_CPU=x86-64-v3 linfuse-opt %s --linalg-generalize-named-ops --vectorize | FileCheck %s -D#W=8 --check-prefixes=CHECK,AVX2
// RUN: env LINFUSE_CPU=x86-64-v2 linfuse-opt %s --linalg-generalize-named-ops --vectorize | FileCheck %s -D#W=4 --check-prefixes=CHECK,SSE

#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}

// CHECK-LABEL: @whole_vectors_and_a_tail(
// CHECK:         scf.for {{.*}} step %c[[#W]]
// CHECK-NEXT:      vector.load {{.*}} vector<[[#W]]xf32>
// CHECK-NEXT:      arith.negf
// CHECK-NEXT:      vector.store
// CHECK:           %[[MASK:.+]] = arith.cmpi {{.*}} vector<[[#W]]xi32>
// CHECK:           vector.maskedload %{{.+}}, %[[MASK]],
// CHECK-NEXT:      arith.negf
// CHECK:           vector.maskedstore %{{.+}}, %[[MASK]],
func.func @whole_vectors_and_a_tail(%x: memref<?xf32>, %y: memref<?xf32>) {
  linalg.negf ins(%x : memref<?xf32>) outs(%y : memref<?xf32>)
  return
}

// Whole vectors are loaded lane by lane. Only the masked rest is gathered.
// CHECK-LABEL: @strided(
// CHECK:         vector.from_elements
// CHECK:         vector.store
// CHECK:         vector.gather
// CHECK:         vector.maskedstore
func.func @strided(%x: memref<?xf32, strided<[?]>>, %y: memref<?xf32>) {
  linalg.negf ins(%x : memref<?xf32, strided<[?]>>) outs(%y : memref<?xf32>)
  return
}

// Rows of 3 share a vector: one load, one shuffle and one store serve W of them.
// CHECK-LABEL: @short_rows(
// CHECK:         %[[ROWS:.+]] = vector.load {{.*}} vector<[[#W]]xf32>
// CHECK-NEXT:    %[[WIDE:.+]] = vector.shuffle %[[ROWS]], %[[ROWS]] [0, 0, 0, 1, 1, 1, 2,
// CHECK:         vector.store %[[WIDE]], {{.*}} vector<[[#mul(W,3)]]xf32>
func.func @short_rows(%x: memref<?xf32>, %y: memref<?x3xf32>) {
  linalg.broadcast ins(%x : memref<?xf32>) outs(%y : memref<?x3xf32>) dimensions = [1]
  return
}

// CHECK-LABEL: @small_table(
// AVX512:        llvm.call_intrinsic "llvm.x86.avx512.vpermi2var.d.512"
// AVX2-COUNT-4:  llvm.call_intrinsic "llvm.x86.avx2.permd"
// SSE:           vector.gather
func.func @small_table(%table: memref<32xf32>, %ids: memref<?xindex>, %y: memref<?xf32>) {
  linalg.generic #each ins(%ids : memref<?xindex>) outs(%y : memref<?xf32>) {
  ^bb0(%id: index, %unused: f32):
    %value = memref.load %table[%id] : memref<32xf32>
    linalg.yield %value : f32
  }
  return
}

// An offset from the counter is still contiguous. Idle lanes divide by 1.
// CHECK-LABEL: @shifted_read_and_division(
// CHECK-NOT:     vector.gather
// CHECK:         vector.maskedload
// CHECK:         %[[DIVISOR:.+]] = arith.select
// CHECK-NEXT:    arith.divsi %{{.+}}, %[[DIVISOR]]
func.func @shifted_read_and_division(%a: memref<?xi32>, %b: memref<?xi32>, %y: memref<?xi32>) {
  %one = arith.constant 1 : index
  linalg.generic #each ins(%b : memref<?xi32>) outs(%y : memref<?xi32>) {
  ^bb0(%divisor: i32, %unused: i32):
    %i = linalg.index 0 : index
    %next = arith.addi %i, %one : index
    %dividend = memref.load %a[%next] : memref<?xi32>
    %quotient = arith.divsi %dividend, %divisor : i32
    linalg.yield %quotient : i32
  }
  return
}

// A row's sum runs along it, in float64, and the lanes are added at the end.
// CHECK-LABEL: @sum_along(
// CHECK:         scf.for {{.*}} -> (vector<[[#W]]xf64>)
// CHECK:           arith.extf
// CHECK:         vector.shuffle
// CHECK:         arith.truncf %{{.+}} : f64 to f32
// CHECK:         memref.store
func.func @sum_along(%x: memref<?x?xf32>, %y: memref<?xf32>) {
  linalg.reduce { arith.addf } ins(%x : memref<?x?xf32>) outs(%y : memref<?xf32>) dimensions = [1]
  return
}

// CHECK-LABEL: @sum_across(
// CHECK-NOT:     {{vector.gather|vector.shuffle}}
// CHECK:         vector.maskedstore
func.func @sum_across(%x: memref<?x?xi32>, %y: memref<?xi32>) {
  linalg.reduce { arith.addi } ins(%x : memref<?x?xi32>) outs(%y : memref<?xi32>) dimensions = [0]
  return
}

// Six rows share each load of the right operand.
// CHECK-LABEL:    @matmul(
// AVX512-COUNT-6:   math.fma {{.*}} vector<64xf32>
// AVX2-COUNT-6:     math.fma {{.*}} vector<16xf32>
// SSE-COUNT-6:      arith.mulf {{.*}} vector<8xf32>
func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}

// Two iterations write one element, so they run in order.
// CHECK-LABEL: @overlapping_writes(
// CHECK-NOT:     vector
// CHECK:         memref.store
func.func @overlapping_writes(%x: memref<?xf32>, %y: memref<?xf32>) {
  linalg.generic {indexing_maps = [#same, affine_map<(i) -> (i floordiv 2)>], iterator_types = ["reduction"]}
      ins(%x : memref<?xf32>) outs(%y : memref<?xf32>) {
  ^bb0(%value: f32, %sum: f32):
    %next = arith.addf %sum, %value : f32
    linalg.yield %next : f32
  }
  return
}

// A branch is skipped if no lane takes it, which is not worth testing for one that only yields.
// CHECK-LABEL: @rare_branch(
// CHECK:         %[[ANY:.+]] = vector.reduction <or>
// CHECK-NEXT:    scf.if %[[ANY]]
// CHECK-NEXT:      arith.divf
// CHECK-NOT:     vector.reduction
// CHECK:         vector.store
func.func @rare_branch(%x: memref<64xf32>, %y: memref<64xf32>) {
  linalg.generic #each ins(%x : memref<64xf32>) outs(%y : memref<64xf32>) {
  ^bb0(%a: f32, %_: f32):
    %limit = arith.constant 9.0 : f32
    %is_large = arith.cmpf ogt, %a, %limit : f32
    %b = scf.if %is_large -> f32 {
      %ratio = arith.divf %limit, %a : f32
      scf.yield %ratio : f32
    } else {
      scf.yield %a : f32
    }
    linalg.yield %b : f32
  }
  return
}

// Rows that turn out to be short share a vector, into which a permute spreads the factors.
// CHECK-LABEL: @rows_of_any_length(
// AVX512:        llvm.x86.avx512.permvar.si.512
// AVX2:          llvm.x86.avx2.permd
// SSE-NOT:       llvm.x86
// CHECK:         vector.maskedstore
func.func @rows_of_any_length(%x: memref<?x?xf32>, %w: memref<?xf32>, %y: memref<?x?xf32>) {
  linalg.generic {
    indexing_maps = [
      affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>
    ],
    iterator_types = ["parallel", "parallel"]
  } ins(%x, %w : memref<?x?xf32>, memref<?xf32>) outs(%y : memref<?x?xf32>) {
  ^bb0(%a: f32, %b: f32, %_: f32):
    %product = arith.mulf %a, %b : f32
    linalg.yield %product : f32
  }
  return
}
