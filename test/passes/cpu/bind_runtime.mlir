// RUN: linfuse-opt %s --parallelize --bind-runtime --split-input-file --verify-diagnostics | FileCheck %s

// CHECK:      linfuse.signature = {arguments = [{dtype = "uint8", shape = [-1, 2], strides = [1, -1]}, {dtype = "bool", shape = []}]
// CHECK-SAME: {error = "IndexError", message = "no", site = "bind_runtime.mlir:{{[0-9]+}}"}]
// CHECK-SAME: results = [{dtype = "float32", shape = [-1]}], version = 1

// CHECK:      func.func private @main.task0(%[[CALL:.+]]: !llvm.ptr, %{{.+}}: !llvm.ptr, %{{.+}}: i64) -> i32
// CHECK:        call @linfuse_fail(%[[CALL]],
// CHECK:        cf.assert

// CHECK:      func.func @linfuse_main(%[[CALL:.+]]: !llvm.ptr) -> i32
// CHECK-COUNT-2: call @linfuse_argument(%[[CALL]],
// CHECK:        call @linfuse_result(%[[CALL]],
// CHECK:        call @linfuse_allocate(%[[CALL]],
// CHECK:        call @linfuse_parallel(%[[CALL]],
// CHECK:        call @linfuse_free(%[[CALL]],
// CHECK:        return %c0_i32
func.func private @linfuse.check(i1, index, index)
func.func @main(%x: memref<?x2xi8, strided<[1, ?]>> {linfuse.unsigned}, %flag: memref<i1>) -> memref<?xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %rows = memref.dim %x, %zero : memref<?x2xi8, strided<[1, ?]>>
  %result = memref.alloc(%rows) : memref<?xf32>
  %temporary = memref.alloc(%rows) : memref<?xf32>
  scf.parallel (%i) = (%zero) to (%rows) step (%one) {
    %ok = memref.load %flag[] : memref<i1>
    func.call @linfuse.check(%ok, %i, %i) {linfuse.error = "IndexError", linfuse.message = "no"} : (i1, index, index) -> ()
  }
  memref.dealloc %temporary : memref<?xf32>
  return %result : memref<?xf32>
}

// -----

// CHECK:       func.func @linfuse_main
// CHECK-NOT:   call @linfuse_poll
// CHECK:       scf.for
// CHECK:       call @linfuse_poll
// CHECK:       cf.assert
// CHECK-NEXT:  scf.for
// CHECK-NOT:   call @linfuse_poll
func.func @main(%x: memref<?xindex>) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %size = memref.dim %x, %zero : memref<?xindex>
  scf.for %brief = %zero to %one step %one {
    memref.store %brief, %x[%zero] : memref<?xindex>
  }
  scf.for %i = %zero to %size step %one {
    scf.for %j = %zero to %i step %one {
      memref.store %j, %x[%i] : memref<?xindex>
    }
  }
  return
}

// -----

// A task that fails frees what it holds.
// CHECK:      func.func private @main.task0
// CHECK:        call @malloc
// CHECK:        scf.for
// CHECK:          call @linfuse_fail
// CHECK-NEXT:     call @linfuse.free_ring
// CHECK:        call @free
// CHECK:      func.func private @linfuse.free_ring
// CHECK:        scf.while
// CHECK:          call @free
func.func private @linfuse.check(i1, index, index)
func.func @main(%flag: memref<i1>) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  scf.parallel (%i) = (%zero) to (%one) step (%one) {
    %tile = memref.alloc(%i) : memref<?xf32>
    scf.for %j = %zero to %i step %one {
      %ok = memref.load %flag[] : memref<i1>
      func.call @linfuse.check(%ok, %i, %j) {linfuse.error = "IndexError", linfuse.message = "no"} : (i1, index, index) -> ()
    }
    memref.dealloc %tile : memref<?xf32>
  }
  return
}

// -----

// expected-error @below {{the entry must be on memrefs}}
func.func @main(%x: tensor<4xf32>) { return }

// -----

// expected-error @below {{each result must be a memref.alloc of its own}}
func.func @main(%x: memref<4xf32>) -> memref<4xf32> { return %x : memref<4xf32> }
