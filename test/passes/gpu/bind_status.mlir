// RUN: linfuse-opt %s --bind-status | FileCheck %s

// CHECK:      failures = [{error = "ValueError", message = "by the host", site = "bind_status.mlir:{{[0-9]+}}"}, {error = "IndexError", message = "got {0}", site = "bind_status.mlir:{{[0-9]+}}"}]
// CHECK:      %[[STATUS:.+]] = memref.alloc() {{.*}} linfuse.status} : memref<4xi64>
// CHECK:      call @linfuse.check{{.*}} linfuse.failure = 1
// CHECK:      gpu.launch
// CHECK-NOT:    linfuse.check
// CHECK:        scf.if
// CHECK:          memref.atomic_rmw addi %{{.+}}, %[[STATUS]]
// CHECK:          scf.if
// CHECK-COUNT-3:    memref.store %{{.+}}, %[[STATUS]]
// CHECK:          nvvm.exit
// CHECK:      } {linfuse.status}
// CHECK:      gpu.launch
// CHECK:        memref.load %[[STATUS]]
// CHECK:        scf.if
// CHECK-NEXT:     nvvm.exit
func.func @main(%flag: memref<i1>) {
  %c1 = arith.constant 1 : index
  %true = arith.constant true
  func.call @linfuse.check(%true, %c1, %c1) {linfuse.error = "ValueError", linfuse.message = "by the host"} : (i1, index, index) -> ()
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %ok = memref.load %flag[] : memref<i1>
    func.call @linfuse.check(%ok, %tx, %c1) {linfuse.error = "IndexError", linfuse.message = "got {0}"} : (i1, index, index) -> ()
    gpu.terminator
  }
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    gpu.terminator
  }
  return
}
func.func private @linfuse.check(i1, index, index)
