// Lets Python's signal handlers run between the kernels of a call, so that Ctrl-C is answered.

llvm.func @PyErr_CheckSignals() -> i32
llvm.func @PyThread_get_thread_ident() -> i64

// Only that thread runs handlers. Set by native.py, and again in the child of a fork.
llvm.mlir.global internal @main_thread(0 : i64) : i64
llvm.mlir.global internal @signal_interval(0 : i64) : i64

llvm.func @set_up_signals(%main_thread: i64, %interval: i64) {
  %main_thread_at = llvm.mlir.addressof @main_thread : !llvm.ptr
  %interval_at = llvm.mlir.addressof @signal_interval : !llvm.ptr
  llvm.store %main_thread, %main_thread_at : i64, !llvm.ptr
  llvm.store %interval, %interval_at : i64, !llvm.ptr
  llvm.return
}

// Before a kernel. Returns 0, or 1 with the exception of a handler. A call that still has the GIL
// does not read the clock for its first 64 kernels, and gives the GIL up if it goes on for long.
llvm.func @linfuse_poll(%call: !llvm.ptr) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %many = arith.constant 64 : i64
  %ok = arith.constant 0 : i32
  %failed = arith.constant 1 : i32
  %true = arith.constant true
  %kernels_at = llvm.getelementptr %call[0, $call.kernels_begun] : (!llvm.ptr) -> !llvm.ptr, !call
  %earlier = llvm.load %kernels_at : !llvm.ptr -> i64
  %kernels = arith.addi %earlier, %one : i64
  llvm.store %kernels, %kernels_at : i64, !llvm.ptr
  %is_long_at = llvm.getelementptr %call[0, $call.is_long] : (!llvm.ptr) -> !llvm.ptr, !call
  %is_long = llvm.load %is_long_at : !llvm.ptr -> i1
  %has_many = arith.cmpi sgt, %kernels, %many : i64
  %is_timed = arith.ori %is_long, %has_many : i1
  llvm.cond_br %is_timed, ^time, ^go_on
^time:
  %now = llvm.call @nanoseconds() : () -> i64
  %due_at = llvm.getelementptr %call[0, $call.signals_due] : (!llvm.ptr) -> !llvm.ptr, !call
  %due = llvm.load %due_at : !llvm.ptr -> i64
  %is_first = arith.cmpi eq, %due, %zero : i64
  llvm.cond_br %is_first, ^postpone(%now : i64), ^compare
^compare:
  %is_due = arith.cmpi sge, %now, %due : i64
  llvm.cond_br %is_due, ^identify, ^go_on
^identify:
  %main_thread_at = llvm.mlir.addressof @main_thread : !llvm.ptr
  %main_thread = llvm.load %main_thread_at : !llvm.ptr -> i64
  %thread = llvm.call @PyThread_get_thread_ident() : () -> i64
  %is_main = arith.cmpi eq, %thread, %main_thread : i64
  llvm.cond_br %is_main, ^handle, ^release
^handle:
  llvm.call @take_gil(%call) : (!llvm.ptr) -> ()
  %status = llvm.call @PyErr_CheckSignals() : () -> i32
  %has_raised = arith.cmpi ne, %status, %ok : i32
  llvm.cond_br %has_raised, ^raise, ^release
^release:
  llvm.call @release_gil_if_long(%call, %true) : (!llvm.ptr, i1) -> ()
  %afterwards = llvm.call @nanoseconds() : () -> i64
  llvm.br ^postpone(%afterwards : i64)
^postpone(%from: i64):
  %interval_at = llvm.mlir.addressof @signal_interval : !llvm.ptr
  %interval = llvm.load %interval_at : !llvm.ptr -> i64
  %next = arith.addi %from, %interval : i64
  llvm.store %next, %due_at : i64, !llvm.ptr
  llvm.br ^go_on
^go_on:
  llvm.return %ok : i32
^raise:
  llvm.return %failed : i32
}
