// Stands in for relax_x86.mlir on other architectures.
llvm.func internal @relax() {
  llvm.return
}
