// RUN: linfuse-opt %s --lower-to-nvvm --simulate-kernels | FileCheck %s --implicit-check-not=nvvm.

// CHECK:      linfuse.simulated = "{{.*}}parameters\22: 2, \22shared\22: {{\[\[}}512, 256]], \22threads\22: [64, 1, 1]
// CHECK:      llvm.func @test(%{{.+}}: !llvm.ptr) -> !llvm.ptr {{.*}} ["presplitcoroutine"]
// CHECK:        llvm.call @sim_shared
// CHECK:        llvm.call @sim_position
// CHECK:        %[[ADDRESS:.+]] = llvm.ptrtoint %[[POINTER:[0-9]+]]
// CHECK:        llvm.call @sim_access(%[[ADDRESS]],
// CHECK-NEXT:   llvm.load %[[POINTER]]
// CHECK:        llvm.call @sinf
// CHECK:        llvm.call @sim_wait
// CHECK:        llvm.intr.coro.suspend
gpu.module @kernels {
  gpu.func @test(%x: memref<64xf32>, %n: memref<64xi64>) workgroup(%shared: memref<64xf32, #gpu.address_space<workgroup>>)
      kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %a = memref.load %x[%t] : memref<64xf32>
    %root = math.sqrt %a : f32
    %sine = math.sin %root : f32
    memref.store %sine, %shared[%t] : memref<64xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %word = memref.load %n[%t] : memref<64xi64>
    %at = arith.index_cast %word : i64 to index
    %b = memref.load %shared[%at] : memref<64xf32, #gpu.address_space<workgroup>>
    memref.store %b, %x[%t] : memref<64xf32>
    gpu.return
  }
}
