// Stands in for standalone_linux.mlir on other systems.

llvm.func @sysconf(i32) -> i64

llvm.func internal @usable_cpus() -> i64 {
  %question = arith.constant $SC_NPROCESSORS_ONLN : i32
  %cpus = llvm.call @sysconf(%question) : (i32) -> i64
  llvm.return %cpus : i64
}
