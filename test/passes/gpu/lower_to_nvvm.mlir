// RUN: linfuse-opt %s --lower-to-nvvm | FileCheck %s

// CHECK: llvm.mlir.global {{.*}} {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<64 x f32>
// CHECK: llvm.func @test(%{{.+}}: !llvm.ptr, %{{.+}}: !llvm.ptr) {{.*}} nvvm.kernel, nvvm.maxntid = array<i32: 64, 1, 1>
// CHECK:   nvvm.read.ptx.sreg.tid.x
// CHECK:   %[[ROOT:.+]] = llvm.call_intrinsic "llvm.sqrt"
// CHECK:   llvm.call @__nv_sinf(%[[ROOT]])
// CHECK:   nvvm.barrier0
// CHECK:   llvm.load %{{.+}} {alignment = 8 : i64} : !llvm.ptr -> i64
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
