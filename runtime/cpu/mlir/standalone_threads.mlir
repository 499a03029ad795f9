// Starts, sizes and stops the pool of threads.mlir in a standalone module.

llvm.func @getpid() -> i32
llvm.func @getenv(!llvm.ptr) -> !llvm.ptr
llvm.func @strtoll(!llvm.ptr, !llvm.ptr, i32) -> i64
llvm.func @strspn(!llvm.ptr, !llvm.ptr) -> i64

// The process that the pool was set up in; its negative while that goes on. This is how a fork is
// noticed, as a handler of `pthread_atfork` would outlive an engine's code.
llvm.mlir.global internal @owner(0 : i32) : i32
// 0 until it is set, or a kernel needs it.
llvm.mlir.global internal @thread_count(0 : i64) : i64
llvm.mlir.global internal constant @own_variable("LINFUSE_NUM_THREADS\00")
llvm.mlir.global internal constant @shared_variable("OMP_NUM_THREADS\00")
llvm.mlir.global internal constant @blanks(" \09\0A\00")
llvm.mlir.global internal constant @bad_count("\0${Status.VALUE}LINFUSE_NUM_THREADS must be a whole number from 1 to $MAX_THREADS\00")

llvm.func internal @own_pool() {
  %zero = arith.constant 0 : i32
  %owner_at = llvm.mlir.addressof @owner : !llvm.ptr
  %process = llvm.call @getpid() : () -> i32
  %starting = arith.subi %zero, %process : i32
  llvm.br ^look
^look:
  %owner = llvm.load %owner_at atomic acquire {alignment = 4} : !llvm.ptr -> i32
  %is_ready = arith.cmpi eq, %owner, %process : i32
  llvm.cond_br %is_ready, ^done, ^ask
^ask:
  %is_starting = arith.cmpi eq, %owner, %starting : i32
  llvm.cond_br %is_starting, ^yield, ^claim
^yield:
  llvm.call @sched_yield() : () -> i32
  llvm.br ^look
^claim:
  %exchange = llvm.cmpxchg %owner_at, %owner, %starting acquire monotonic : !llvm.ptr, i32
  %is_first = llvm.extractvalue %exchange[1] : !llvm.struct<(i32, i1)>
  llvm.cond_br %is_first, ^set_up, ^look
^set_up:
  %count_at = llvm.mlir.addressof @thread_count : !llvm.ptr
  %patience = arith.constant $PATIENCE_NS : i64
  %clock = arith.constant $CLOCK_MONOTONIC : i32
  %no_key = arith.constant -1 : i64
  llvm.call @reset_threads(%count_at, %patience, %clock, %no_key) : (!llvm.ptr, i64, i32, i64) -> ()
  llvm.store %process, %owner_at atomic release {alignment = 4} : i32, !llvm.ptr
  llvm.br ^done
^done:
  llvm.return
}

// Its value, which is blank if it is not set.
llvm.func internal @variable(%name: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %blanks = llvm.mlir.addressof @blanks : !llvm.ptr
  %value = llvm.call @getenv(%name) : (!llvm.ptr) -> !llvm.ptr
  %is_set = llvm.icmp "ne" %value, %null : !llvm.ptr
  %text = llvm.select %is_set, %value, %blanks : i1, !llvm.ptr
  llvm.return %text : !llvm.ptr
}

llvm.func internal @is_blank(%text: !llvm.ptr) -> i1 {
  %blanks = llvm.mlir.addressof @blanks : !llvm.ptr
  %skipped = llvm.call @strspn(%text, %blanks) : (!llvm.ptr, !llvm.ptr) -> i64
  %length = llvm.call @strlen(%text) : (!llvm.ptr) -> i64
  %is_blank = arith.cmpi eq, %skipped, %length : i64
  llvm.return %is_blank : i1
}

// As threads.py's `thread_count`. 0 if LINFUSE_NUM_THREADS is no count.
llvm.func internal @default_threads() -> i64 attributes {no_inline} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %ten = arith.constant 10 : i32
  %most = arith.constant $MAX_THREADS : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %end_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %own_variable = llvm.mlir.addressof @own_variable : !llvm.ptr
  %own = llvm.call @variable(%own_variable) : (!llvm.ptr) -> !llvm.ptr
  %is_unset = llvm.call @is_blank(%own) : (!llvm.ptr) -> i1
  llvm.cond_br %is_unset, ^count, ^read
^read:
  %number = llvm.call @strtoll(%own, %end_at, %ten) : (!llvm.ptr, !llvm.ptr, i32) -> i64
  %end = llvm.load %end_at : !llvm.ptr -> !llvm.ptr
  %is_whole = llvm.call @is_blank(%end) : (!llvm.ptr) -> i1
  %is_within = arith.cmpi ule, %number, %most : i64
  %is_count = arith.andi %is_whole, %is_within : i1
  %given = arith.select %is_count, %number, %zero : i64
  llvm.return %given : i64
^count:
  %shared_variable = llvm.mlir.addressof @shared_variable : !llvm.ptr
  %shared = llvm.call @variable(%shared_variable) : (!llvm.ptr) -> !llvm.ptr
  %asked = llvm.call @strtoll(%shared, %null, %ten) : (!llvm.ptr, !llvm.ptr, i32) -> i64
  %is_asked = arith.cmpi sgt, %asked, %zero : i64
  %bound = arith.select %is_asked, %asked, %most : i64
  %cpus = llvm.call @usable_cpus() : () -> i64
  %allowed = arith.minsi %cpus, %bound : i64
  %fitting = arith.minsi %allowed, %most : i64
  %threads = arith.maxsi %fitting, %one : i64
  llvm.return %threads : i64
}

llvm.func @linfuse_get_num_threads() -> i32 {
  %zero = arith.constant 0 : i64
  %count_at = llvm.mlir.addressof @thread_count : !llvm.ptr
  %known = llvm.load %count_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %is_known = arith.cmpi ne, %known, %zero : i64
  %count = scf.if %is_known -> i64 {
    scf.yield %known : i64
  } else {
    %default = llvm.call @default_threads() : () -> i64
    llvm.cmpxchg %count_at, %zero, %default monotonic monotonic : !llvm.ptr, i64
    scf.yield %default : i64
  }
  %narrow = arith.trunci %count : i64 to i32
  llvm.return %narrow : i32
}

llvm.func @linfuse_threads() -> i64 {
  %count = llvm.call @linfuse_get_num_threads() : () -> i32
  %threads = arith.extui %count : i32 to i64
  llvm.return %threads : i64
}

// Returns a status.
llvm.func @linfuse_set_num_threads(%count: i32) -> i32 {
  %ok = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %most = arith.constant $MAX_THREADS : i32
  %refused = arith.constant $Status.VALUE : i32
  %others = arith.subi %count, %one : i32
  %is_count = arith.cmpi ult, %others, %most : i32
  scf.if %is_count {
    %count_at = llvm.mlir.addressof @thread_count : !llvm.ptr
    %wide = arith.extui %count : i32 to i64
    llvm.store %wide, %count_at atomic monotonic {alignment = 8} : i64, !llvm.ptr
  }
  %status = arith.select %is_count, %ok, %refused : i32
  llvm.return %status : i32
}

llvm.func @linfuse_parallel(%call: !llvm.ptr, %task: !llvm.ptr, %data: !llvm.ptr, %count: i64) -> i32 attributes {no_inline} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %is_single = arith.cmpi eq, %count, %one : i64
  llvm.cond_br %is_single, ^single, ^count
^single:
  %first = arith.constant 0 : i64
  %outcome = llvm.call %task(%call, %data, %first) : !llvm.ptr, (!llvm.ptr, !llvm.ptr, i64) -> i32
  llvm.return %outcome : i32
^count:
  %threads = llvm.call @linfuse_get_num_threads() : () -> i32
  %has_threads = arith.cmpi ne, %threads, %zero : i32
  scf.if %has_threads {
    llvm.call @own_pool() : () -> ()
    llvm.call @run_tasks(%call, %task, %data, %count) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> ()
  } else {
    %message = llvm.mlir.addressof @bad_count : !llvm.ptr
    llvm.call @fail_with(%call, %message, %count, %count) : (!llvm.ptr, !llvm.ptr, i64, i64) -> ()
  }
  %failure_at = llvm.getelementptr %call[0, $call.failure] : (!llvm.ptr) -> !llvm.ptr, !call
  %failure = llvm.load %failure_at : !llvm.ptr -> !llvm.ptr
  %has_failed = llvm.icmp "ne" %failure, %null : !llvm.ptr
  %status = arith.extui %has_failed : i1 to i32
  llvm.return %status : i32
}

// Ends the workers, and frees the spare blocks.
llvm.func @linfuse_trim() attributes {no_inline} {
  %owner_at = llvm.mlir.addressof @owner : !llvm.ptr
  %owner = llvm.load %owner_at atomic acquire {alignment = 4} : !llvm.ptr -> i32
  %process = llvm.call @getpid() : () -> i32
  %has_workers = arith.cmpi eq, %owner, %process : i32
  scf.if %has_workers {
    llvm.call @stop_threads() : () -> ()
  }
  llvm.call @free_spare() : () -> i64
  llvm.return
}
