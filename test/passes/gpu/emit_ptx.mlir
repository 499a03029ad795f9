// RUN: linfuse-opt %s --lower-to-nvvm --emit-ptx | FileCheck %s --implicit-check-not=gpu.module --implicit-check-not=.extern

// CHECK:      linfuse.ptx = "{{.*}}.version 8.1\0A.target sm_80
// CHECK-SAME: .entry test(
// CHECK-SAME: .shared .align 16
// CHECK-SAME: sqrt.rn.f32
// CHECK-SAME: st.shared
// CHECK-SAME: bar.sync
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
