// How many CPUs a standalone module may use under Linux.

llvm.func @sched_getaffinity(i32, i64, !llvm.ptr) -> i32
llvm.func @fopen(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
llvm.func @fgets(!llvm.ptr, i32, !llvm.ptr) -> !llvm.ptr
llvm.func @fclose(!llvm.ptr) -> i32

// A container sees its own control group as the root.
llvm.mlir.global internal constant @quota_path("/sys/fs/cgroup/cpu.max\00")
llvm.mlir.global internal constant @for_reading("re\00")

// Those of the affinity mask, but no more than the quota gives time for.
llvm.func internal @usable_cpus() -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %words = arith.constant 128 : i64  // Linux has at most 8192 CPUs.
  %bytes = arith.constant 1024 : i64
  %room = arith.constant 1024 : i32
  %this_thread = arith.constant 0 : i32
  %ten = arith.constant 10 : i32
  %blank = arith.constant 0 : i8
  %null = llvm.mlir.zero : !llvm.ptr
  %buffer = llvm.alloca %words x i64 : (i64) -> !llvm.ptr
  %end_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  "llvm.intr.memset"(%buffer, %blank, %bytes) {isVolatile = false} : (!llvm.ptr, i8, i64) -> ()
  llvm.call @sched_getaffinity(%this_thread, %bytes, %buffer) : (i32, i64, !llvm.ptr) -> i32
  %cpus = scf.for %k = %zero to %words step %one iter_args(%so_far = %zero) -> i64 : i64 {
    %word_at = llvm.getelementptr %buffer[%k] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %word = llvm.load %word_at : !llvm.ptr -> i64
    %bits = llvm.intr.ctpop(%word) : (i64) -> i64
    %sum = arith.addi %so_far, %bits : i64
    scf.yield %sum : i64
  }
  %path = llvm.mlir.addressof @quota_path : !llvm.ptr
  %mode = llvm.mlir.addressof @for_reading : !llvm.ptr
  %file = llvm.call @fopen(%path, %mode) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %is_open = llvm.icmp "ne" %file, %null : !llvm.ptr
  llvm.cond_br %is_open, ^read, ^unlimited
^read:
  %line = llvm.call @fgets(%buffer, %room, %file) : (!llvm.ptr, i32, !llvm.ptr) -> !llvm.ptr
  llvm.call @fclose(%file) : (!llvm.ptr) -> i32
  %has_line = llvm.icmp "ne" %line, %null : !llvm.ptr
  llvm.cond_br %has_line, ^parse, ^unlimited
^parse:  // "150000 100000", or "max 100000", which gives two zeros.
  %quota = llvm.call @strtoll(%line, %end_at, %ten) : (!llvm.ptr, !llvm.ptr, i32) -> i64
  %rest = llvm.load %end_at : !llvm.ptr -> !llvm.ptr
  %period = llvm.call @strtoll(%rest, %null, %ten) : (!llvm.ptr, !llvm.ptr, i32) -> i64
  %is_limited = arith.cmpi sgt, %period, %zero : i64
  llvm.cond_br %is_limited, ^limited, ^unlimited
^limited:
  %less = arith.subi %quota, %one : i64
  %whole = arith.divsi %less, %period : i64
  %granted = arith.addi %whole, %one : i64
  %usable = arith.minsi %cpus, %granted : i64
  llvm.return %usable : i64
^unlimited:
  llvm.return %cpus : i64
}
