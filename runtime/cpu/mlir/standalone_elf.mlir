// The destructor of an object file. LLVM's C API would put it in `.dtors`, which lld does not run.

llvm.func @linfuse_unload()

llvm.mlir.global internal @at_unload() {section = ".fini_array", alignment = 8 : i64} : !llvm.ptr {
  %unload = llvm.mlir.addressof @linfuse_unload : !llvm.ptr
  llvm.return %unload : !llvm.ptr
}

llvm.mlir.global appending @llvm.used() {section = "llvm.metadata"} : !llvm.array<1 x ptr> {
  %none = llvm.mlir.poison : !llvm.array<1 x ptr>
  %at_unload = llvm.mlir.addressof @at_unload : !llvm.ptr
  %used = llvm.insertvalue %at_unload, %none[0] : !llvm.array<1 x ptr>
  llvm.return %used : !llvm.array<1 x ptr>
}
