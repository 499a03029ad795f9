// REQUIRES: x86
// RUN: env LINFUSE_CPU=x86-64-v4 linfuse-opt %s --split-input-file --vectorize-loops | FileCheck %s -D#W=16 --check-prefixes=CHECK,AVX512
// RUN: env LINFUSE_CPU=x86-64-v3 linfuse-opt %s --split-input-file --vectorize-loops | FileCheck %s -D#W=8 --check-prefixes=CHECK,AVX2

// The loop itself stays, for what is left after the last vector.
// CHECK-LABEL:   @scan
// CHECK:         scf.for {{.*}} -> (vector<[[#W]]xi32>)
// CHECK:           vector.load
// AVX512-COUNT-4:  vector.shuffle
// AVX2-COUNT-3:    vector.shuffle
// CHECK:           vector.store
// CHECK:         scf.for {{.*}} -> (i32)
func.func @scan(%x: memref<?xi32>, %y: memref<?xi32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %zero) -> i32 {
    %term = memref.load %x[%i] : memref<?xi32>
    %total = arith.maxsi %so_far, %term : i32
    memref.store %total, %y[%i] : memref<?xi32>
    scf.yield %total : i32
  } {linfuse.scan}
  return
}

// -----

// CHECK-LABEL: @pack
// CHECK:       scf.if
// CHECK:         %[[BITS:.+]] = arith.cmpi sgt, {{.*}} : vector<64xi32>
// CHECK-NEXT:    vector.bitcast %[[BITS]] : vector<64xi1> to vector<1xi64>
// CHECK:       } else {
// CHECK-NEXT:    scf.for
func.func @pack(%x: memref<?xi32>, %limit: i32, %count: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %none = arith.constant 0 : i64
  %word = scf.for %k = %c0 to %count step %c1 iter_args(%so_far = %none) -> i64 {
    %a = memref.load %x[%k] : memref<?xi32>
    %is_set = arith.cmpi sgt, %a, %limit : i32
    %bit = arith.extui %is_set : i1 to i64
    %place = arith.index_cast %k : index to i64
    %moved = arith.shli %bit, %place : i64
    %joined = arith.ori %so_far, %moved : i64
    scf.yield %joined : i64
  } {linfuse.packs}
  return %word : i64
}

// -----

// CHECK-LABEL: @compress
// AVX512:      %[[ALL:.+]] = vector.maskedload
// AVX512:      %[[FRONT:.+]] = llvm.call_intrinsic "llvm.experimental.vector.compress"(%[[ALL]]
// AVX512:      vector.maskedstore {{.*}}, %[[FRONT]]
// AVX2:        math.cttz
func.func @compress(%x: memref<64xf32>, %y: memref<?xf32>, %word: i64, %count: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i64
  scf.for %k = %c0 to %count step %c1 iter_args(%rest = %word) -> i64 {
    %bit = math.cttz %rest : i64
    %at = arith.index_cast %bit : i64 to index
    %a = memref.load %x[%at] : memref<64xf32>
    memref.store %a, %y[%k] : memref<?xf32>
    %below = arith.subi %rest, %one : i64
    %next = arith.andi %rest, %below : i64
    scf.yield %next : i64
  } {linfuse.compresses}
  return
}

// -----

// CHECK-LABEL: @independent
// CHECK:       scf.for
// CHECK:         vector.store {{.*}} vector<[[#W]]xf32>
// CHECK:       scf.if
// CHECK:         vector.maskedstore
func.func @independent(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %j = %c0 to %n step %c1 {
    %a = memref.load %x[%j] : memref<?xf32>
    memref.store %a, %y[%j] : memref<?xf32>
  } {linfuse.independent}
  return
}
