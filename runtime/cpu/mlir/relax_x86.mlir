// Tells the core that this thread only waits, which leaves more to a thread that shares the core.
llvm.func internal @relax() {
  llvm.call_intrinsic "llvm.x86.sse2.pause"() : () -> ()
  llvm.return
}
