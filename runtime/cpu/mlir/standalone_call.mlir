// A call of a standalone module: the services that call.mlir gives other code, without Python.
// passes/cpu/standalone/linking.py links the standalone_*.mlir files, and gives their names numbers.
//
// A message is a byte with its status, and then text in which the bytes 1 and 2 stand for the two
// numbers. The messages of a function follow one another, each with a zero at its end.

llvm.func @strlen(!llvm.ptr) -> i64
llvm.func @snprintf(!llvm.ptr, i64, !llvm.ptr, ...) -> i32
llvm.func @dprintf(i32, !llvm.ptr, ...) -> i32
llvm.func @pthread_self() -> i64
llvm.func @pthread_key_create(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_key_delete(i64) -> i32
llvm.func @pthread_setspecific(i64, !llvm.ptr) -> i32
llvm.func @linfuse_serve(!llvm.ptr, !llvm.ptr) -> i32

// The pthread key of each thread's last error, or -1 until a call has failed.
llvm.mlir.global internal @error_key(-1 : i64) : i64
// The thread whose last error could not be stored, or 0.
llvm.mlir.global internal @silenced(0 : i64) : i64
llvm.mlir.global internal constant @silence("the call failed, and its message could not be stored\00")
// Whether the caller has ever asked for an error.
llvm.mlir.global internal @has_asked(0 : i64) : i64
llvm.mlir.global internal constant @complaint("linfuse: %s failed: %s\0A\00")
llvm.mlir.global internal constant @decimal("%lld\00")
llvm.mlir.global internal constant @no_memory("\0${Status.MEMORY}an array of \01 bytes does not fit in memory\00")

// Calls `linfuse_serve`, and returns the status. `results` has the address of a record for each,
// which gets the data and then the sizes.
llvm.func @linfuse_call(%given: !llvm.ptr, %results: !llvm.ptr) -> i32 {
  %one = arith.constant 1 : i64
  %ok = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %call = llvm.alloca %one x !call : (i64) -> !llvm.ptr
  %blank = llvm.mlir.zero : !call
  %new = llvm.insertvalue %results, %blank[$call.results] : !call
  llvm.store %new, %call : !call, !llvm.ptr
  llvm.call @forget_error() : () -> ()
  llvm.call @linfuse_serve(%call, %given) : (!llvm.ptr, !llvm.ptr) -> i32
  %ended = llvm.load %call : !llvm.ptr -> !call
  %newest = llvm.extractvalue %ended[$call.temporaries] : !call
  llvm.br ^sweep(%newest : !llvm.ptr)
^sweep(%data: !llvm.ptr):
  %is_left = llvm.icmp "ne" %data, %null : !llvm.ptr
  llvm.cond_br %is_left, ^free, ^judge
^free:
  %older_at = llvm.call @older_of(%data) : (!llvm.ptr) -> !llvm.ptr
  %older = llvm.load %older_at : !llvm.ptr -> !llvm.ptr
  llvm.call @linfuse_free_data(%data) : (!llvm.ptr) -> ()
  llvm.br ^sweep(%older : !llvm.ptr)
^judge:
  %message = llvm.extractvalue %ended[$call.failure] : !call
  %has_failed = llvm.icmp "ne" %message, %null : !llvm.ptr
  llvm.cond_br %has_failed, ^failed, ^succeeded
^succeeded:
  llvm.return %ok : i32
^failed:
  %first = llvm.extractvalue %ended[$call.first] : !call
  %second = llvm.extractvalue %ended[$call.second] : !call
  %text = llvm.getelementptr %message[1] : (!llvm.ptr) -> !llvm.ptr, i8
  %error = llvm.call @filled(%text, %first, %second) : (!llvm.ptr, i64, i64) -> !llvm.ptr
  llvm.call @keep_error(%error) : (!llvm.ptr) -> ()
  %byte = llvm.load %message : !llvm.ptr -> i8
  %status = arith.extui %byte : i8 to i32
  llvm.return %status : i32
}

// Says which function runs next, by its arguments and its messages.
llvm.func @linfuse_prepare(%call: !llvm.ptr, %arguments: !llvm.ptr, %messages: !llvm.ptr) {
  %arguments_at = llvm.getelementptr %call[0, $call.arguments] : (!llvm.ptr) -> !llvm.ptr, !call
  %messages_at = llvm.getelementptr %call[0, $call.messages] : (!llvm.ptr) -> !llvm.ptr, !call
  llvm.store %arguments, %arguments_at : !llvm.ptr, !llvm.ptr
  llvm.store %messages, %messages_at : !llvm.ptr, !llvm.ptr
  llvm.return
}

llvm.func @linfuse_argument(%call: !llvm.ptr, %number: i64) -> !llvm.ptr {
  %arguments_at = llvm.getelementptr %call[0, $call.arguments] : (!llvm.ptr) -> !llvm.ptr, !call
  %arguments = llvm.load %arguments_at : !llvm.ptr -> !llvm.ptr
  %header_at = llvm.getelementptr %arguments[%number] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %header = llvm.load %header_at : !llvm.ptr -> !llvm.ptr
  llvm.return %header : !llvm.ptr
}

llvm.func internal @array_for(%call: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %data = llvm.call @new_data(%bytes) : (i64) -> !llvm.ptr
  %has_failed = llvm.icmp "eq" %data, %null : !llvm.ptr
  scf.if %has_failed {
    %message = llvm.mlir.addressof @no_memory : !llvm.ptr
    llvm.call @fail_with(%call, %message, %bytes, %bytes) : (!llvm.ptr, !llvm.ptr, i64, i64) -> ()
  }
  llvm.return %data : !llvm.ptr
}

llvm.func @linfuse_result(%call: !llvm.ptr, %number: i64, %rank: i64, %sizes: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %word = arith.constant 8 : i64
  %results_at = llvm.getelementptr %call[0, $call.results] : (!llvm.ptr) -> !llvm.ptr, !call
  %results = llvm.load %results_at : !llvm.ptr -> !llvm.ptr
  %record_at = llvm.getelementptr %results[%number] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %record = llvm.load %record_at : !llvm.ptr -> !llvm.ptr
  %data = llvm.call @array_for(%call, %bytes) : (!llvm.ptr, i64) -> !llvm.ptr
  llvm.store %data, %record : !llvm.ptr, !llvm.ptr
  %shape = llvm.getelementptr %record[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %length = arith.muli %rank, %word : i64
  "llvm.intr.memcpy"(%shape, %sizes, %length) {isVolatile = false} : (!llvm.ptr, !llvm.ptr, i64) -> ()
  llvm.return %data : !llvm.ptr
}

llvm.func @linfuse_allocate(%call: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %data = llvm.call @array_for(%call, %bytes) : (!llvm.ptr, i64) -> !llvm.ptr
  %succeeded = llvm.icmp "ne" %data, %null : !llvm.ptr
  scf.if %succeeded {
    %newest_at = llvm.getelementptr %call[0, $call.temporaries] : (!llvm.ptr) -> !llvm.ptr, !call
    %older_at = llvm.call @older_of(%data) : (!llvm.ptr) -> !llvm.ptr
    %older = llvm.load %newest_at : !llvm.ptr -> !llvm.ptr
    llvm.store %older, %older_at : !llvm.ptr, !llvm.ptr
    llvm.store %data, %newest_at : !llvm.ptr, !llvm.ptr
  }
  llvm.return %data : !llvm.ptr
}

llvm.func @linfuse_free(%call: !llvm.ptr, %data: !llvm.ptr) {
  %newest_at = llvm.getelementptr %call[0, $call.temporaries] : (!llvm.ptr) -> !llvm.ptr, !call
  llvm.br ^search(%newest_at : !llvm.ptr)
^search(%link: !llvm.ptr):
  %listed = llvm.load %link : !llvm.ptr -> !llvm.ptr
  %older_at = llvm.call @older_of(%listed) : (!llvm.ptr) -> !llvm.ptr
  %is_found = llvm.icmp "eq" %listed, %data : !llvm.ptr
  llvm.cond_br %is_found, ^unlink, ^search(%older_at : !llvm.ptr)
^unlink:
  %older = llvm.load %older_at : !llvm.ptr -> !llvm.ptr
  llvm.store %older, %link : !llvm.ptr, !llvm.ptr
  llvm.call @linfuse_free_data(%data) : (!llvm.ptr) -> ()
  llvm.return
}

// Signals are the host program's business.
llvm.func @linfuse_poll(%call: !llvm.ptr) -> i32 {
  %ok = arith.constant 0 : i32
  llvm.return %ok : i32
}

// Copies an array to one of the same sizes. The strides are in bytes.
llvm.func @linfuse_copy(%to: !llvm.ptr, %to_strides: !llvm.ptr, %from: !llvm.ptr, %from_strides: !llvm.ptr, %sizes: !llvm.ptr, %rank: i64, %item: i64) attributes {no_inline} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %size = llvm.load %sizes : !llvm.ptr -> i64
  %to_stride = llvm.load %to_strides : !llvm.ptr -> i64
  %from_stride = llvm.load %from_strides : !llvm.ptr -> i64
  %inner_sizes = llvm.getelementptr %sizes[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %inner_to = llvm.getelementptr %to_strides[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %inner_from = llvm.getelementptr %from_strides[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %inner_rank = arith.subi %rank, %one : i64
  %is_last = arith.cmpi eq, %rank, %one : i64
  scf.for %k = %zero to %size step %one : i64 {
    %to_offset = arith.muli %k, %to_stride : i64
    %from_offset = arith.muli %k, %from_stride : i64
    %target = llvm.getelementptr %to[%to_offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %source = llvm.getelementptr %from[%from_offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    scf.if %is_last {
      "llvm.intr.memcpy"(%target, %source, %item) {isVolatile = false} : (!llvm.ptr, !llvm.ptr, i64) -> ()
    } else {
      llvm.call @linfuse_copy(%target, %inner_to, %source, %inner_from, %inner_sizes, %inner_rank, %item) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64) -> ()
    }
  }
  llvm.return
}

// Whether two arrays take turns in memory, as columns of one matrix do: within each `period` bytes,
// each keeps to a range of its own. An array is given as words: the address of its lowest byte, its
// item size, its rank, and then the size and the absolute stride of each axis.
llvm.func @linfuse_interleave(%a: !llvm.ptr, %b: !llvm.ptr, %period: i64) -> i1 attributes {no_inline} {
  %a_low = llvm.load %a : !llvm.ptr -> i64
  %b_low = llvm.load %b : !llvm.ptr -> i64
  %a_width = llvm.call @width_within(%a, %period) : (!llvm.ptr, i64) -> i64
  %b_width = llvm.call @width_within(%b, %period) : (!llvm.ptr, i64) -> i64
  %a_phase = arith.remui %a_low, %period : i64
  %to_next = arith.subi %period, %a_phase : i64
  %shifted = arith.addi %b_low, %to_next : i64
  %b_start = arith.remui %shifted, %period : i64
  %b_end = arith.addi %b_start, %b_width : i64
  %starts_after = arith.cmpi uge, %b_start, %a_width : i64
  %ends_before = arith.cmpi ule, %b_end, %period : i64
  %is_apart = arith.andi %starts_after, %ends_before : i1
  llvm.return %is_apart : i1
}

// The bytes that an array spans, if whole periods are taken out of its strides.
llvm.func internal @width_within(%array: !llvm.ptr, %period: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %item_at = llvm.getelementptr %array[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %rank_at = llvm.getelementptr %array[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %axes = llvm.getelementptr %array[3] : (!llvm.ptr) -> !llvm.ptr, i64
  %item = llvm.load %item_at : !llvm.ptr -> i64
  %rank = llvm.load %rank_at : !llvm.ptr -> i64
  %width = scf.for %k = %zero to %rank step %one iter_args(%sum = %item) -> i64 : i64 {
    %size_at = llvm.getelementptr %axes[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.array<2 x i64>
    %stride_at = llvm.getelementptr %size_at[1] : (!llvm.ptr) -> !llvm.ptr, i64
    %size = llvm.load %size_at : !llvm.ptr -> i64
    %stride = llvm.load %stride_at : !llvm.ptr -> i64
    %rest = arith.remui %stride, %period : i64
    %steps = arith.subi %size, %one : i64
    %reach = arith.muli %steps, %rest : i64
    %wider = arith.addi %sum, %reach : i64
    scf.yield %wider : i64
  }
  llvm.return %width : i64
}

llvm.func @linfuse_fail(%call: !llvm.ptr, %failure: i64, %first: i64, %second: i64) attributes {no_inline} {
  %one = arith.constant 1 : i64
  %messages_at = llvm.getelementptr %call[0, $call.messages] : (!llvm.ptr) -> !llvm.ptr, !call
  %messages = llvm.load %messages_at : !llvm.ptr -> !llvm.ptr
  %message = scf.for %k = %one to %failure step %one iter_args(%earlier = %messages) -> !llvm.ptr : i64 {
    %length = llvm.call @strlen(%earlier) : (!llvm.ptr) -> i64
    %whole = arith.addi %length, %one : i64
    %next = llvm.getelementptr %earlier[%whole] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    scf.yield %next : !llvm.ptr
  }
  llvm.call @fail_with(%call, %message, %first, %second) : (!llvm.ptr, !llvm.ptr, i64, i64) -> ()
  llvm.return
}

// Of several tasks that fail, the first counts.
llvm.func internal @fail_with(%call: !llvm.ptr, %message: !llvm.ptr, %first: i64, %second: i64) {
  %null = llvm.mlir.zero : !llvm.ptr
  %failure_at = llvm.getelementptr %call[0, $call.failure] : (!llvm.ptr) -> !llvm.ptr, !call
  %first_at = llvm.getelementptr %call[0, $call.first] : (!llvm.ptr) -> !llvm.ptr, !call
  %second_at = llvm.getelementptr %call[0, $call.second] : (!llvm.ptr) -> !llvm.ptr, !call
  %exchange = llvm.cmpxchg %failure_at, %null, %message monotonic monotonic : !llvm.ptr, !llvm.ptr
  %is_first = llvm.extractvalue %exchange[1] : !llvm.struct<(ptr, i1)>
  scf.if %is_first {
    llvm.store %first, %first_at : i64, !llvm.ptr
    llvm.store %second, %second_at : i64, !llvm.ptr
  }
  llvm.return
}

// The text with its numbers, from malloc, or null.
llvm.func internal @filled(%text: !llvm.ptr, %first: i64, %second: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %widest = arith.constant 21 : i64  // A sign, 19 digits and a zero.
  %first_mark = arith.constant 1 : i8
  %second_mark = arith.constant 2 : i8
  %null = llvm.mlir.zero : !llvm.ptr
  %decimal = llvm.mlir.addressof @decimal : !llvm.ptr
  %length = llvm.call @strlen(%text) : (!llvm.ptr) -> i64
  %whole = arith.addi %length, %one : i64
  %room = arith.muli %whole, %widest : i64
  %error = llvm.call @malloc(%room) : (i64) -> !llvm.ptr
  %has_room = llvm.icmp "ne" %error, %null : !llvm.ptr
  %count = arith.select %has_room, %whole, %zero : i64
  scf.for %k = %zero to %count step %one iter_args(%end = %error) -> !llvm.ptr : i64 {
    %byte_at = llvm.getelementptr %text[%k] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %byte = llvm.load %byte_at : !llvm.ptr -> i8
    %is_first = arith.cmpi eq, %byte, %first_mark : i8
    %is_second = arith.cmpi eq, %byte, %second_mark : i8
    %is_number = arith.ori %is_first, %is_second : i1
    %added = scf.if %is_number -> i64 {
      %number = arith.select %is_first, %first, %second : i64
      %digits = llvm.call @snprintf(%end, %widest, %decimal, %number) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>) : (!llvm.ptr, i64, !llvm.ptr, i64) -> i32
      %wide = arith.extsi %digits : i32 to i64
      scf.yield %wide : i64
    } else {
      llvm.store %byte, %end : i8, !llvm.ptr
      scf.yield %one : i64
    }
    %next = llvm.getelementptr %end[%added] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    scf.yield %next : !llvm.ptr
  }
  llvm.return %error : !llvm.ptr
}

// The key's destructor is libc's `free`, so a thread that ends runs none of this module's code.
llvm.func internal @keep_error(%error: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %none = arith.constant -1 : i64
  %ok = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %new_at = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  %key_at = llvm.mlir.addressof @error_key : !llvm.ptr
  %has_text = llvm.icmp "ne" %error, %null : !llvm.ptr
  llvm.cond_br %has_text, ^look, ^lost
^look:
  %key = llvm.load %key_at atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %has_key = arith.cmpi ne, %key, %none : i64
  llvm.cond_br %has_key, ^store, ^create
^create:
  %free = llvm.mlir.addressof @free : !llvm.ptr
  llvm.store %zero, %new_at : i64, !llvm.ptr
  %refusal = llvm.call @pthread_key_create(%new_at, %free) : (!llvm.ptr, !llvm.ptr) -> i32
  %is_created = arith.cmpi eq, %refusal, %ok : i32
  llvm.cond_br %is_created, ^publish, ^lost
^publish:
  %new = llvm.load %new_at : !llvm.ptr -> i64
  %exchange = llvm.cmpxchg %key_at, %none, %new release monotonic : !llvm.ptr, i64
  %is_first = llvm.extractvalue %exchange[1] : !llvm.struct<(i64, i1)>
  llvm.cond_br %is_first, ^look, ^withdraw
^withdraw:
  llvm.call @pthread_key_delete(%new) : (i64) -> i32
  llvm.br ^look
^store:
  %status = llvm.call @pthread_setspecific(%key, %error) : (i64, !llvm.ptr) -> i32
  %is_stored = arith.cmpi eq, %status, %ok : i32
  llvm.cond_br %is_stored, ^done, ^lost
^lost:
  %silenced_at = llvm.mlir.addressof @silenced : !llvm.ptr
  %self = llvm.call @pthread_self() : () -> i64
  llvm.store %self, %silenced_at atomic monotonic {alignment = 8} : i64, !llvm.ptr
  llvm.call @free(%error) : (!llvm.ptr) -> ()
  llvm.br ^done
^done:
  llvm.return
}

// The message of this thread's last call, or null if that succeeded.
llvm.func @linfuse_error() -> !llvm.ptr {
  %none = arith.constant -1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %key_at = llvm.mlir.addressof @error_key : !llvm.ptr
  %silenced_at = llvm.mlir.addressof @silenced : !llvm.ptr
  %silence = llvm.mlir.addressof @silence : !llvm.ptr
  %key = llvm.load %key_at atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %has_key = arith.cmpi ne, %key, %none : i64
  %stored = scf.if %has_key -> !llvm.ptr {
    %own = llvm.call @pthread_getspecific(%key) : (i64) -> !llvm.ptr
    scf.yield %own : !llvm.ptr
  } else {
    scf.yield %null : !llvm.ptr
  }
  %silenced = llvm.load %silenced_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %self = llvm.call @pthread_self() : () -> i64
  %is_silenced = arith.cmpi eq, %silenced, %self : i64
  %error = llvm.select %is_silenced, %silence, %stored : i1, !llvm.ptr
  llvm.return %error : !llvm.ptr
}

llvm.func @linfuse_asked_error() -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %asked_at = llvm.mlir.addressof @has_asked : !llvm.ptr
  llvm.store %one, %asked_at atomic monotonic {alignment = 8} : i64, !llvm.ptr
  %error = llvm.call @linfuse_error() : () -> !llvm.ptr
  llvm.return %error : !llvm.ptr
}

// MLIR's calling convention has no status, so a caller that never asks would miss a failure.
llvm.func @linfuse_complain(%name: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %standard_error = arith.constant 2 : i32
  %asked_at = llvm.mlir.addressof @has_asked : !llvm.ptr
  %asked = llvm.load %asked_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %never_asks = arith.cmpi eq, %asked, %zero : i64
  scf.if %never_asks {
    %format = llvm.mlir.addressof @complaint : !llvm.ptr
    %error = llvm.call @linfuse_error() : () -> !llvm.ptr
    llvm.call @dprintf(%standard_error, %format, %name, %error) vararg(!llvm.func<i32 (i32, ptr, ...)>) : (i32, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  }
  llvm.return
}

llvm.func internal @forget_error() {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %silence = llvm.mlir.addressof @silence : !llvm.ptr
  %error = llvm.call @linfuse_error() : () -> !llvm.ptr
  %is_silenced = llvm.icmp "eq" %error, %silence : !llvm.ptr
  %exists = llvm.icmp "ne" %error, %null : !llvm.ptr
  scf.if %is_silenced {
    %silenced_at = llvm.mlir.addressof @silenced : !llvm.ptr
    llvm.store %zero, %silenced_at atomic monotonic {alignment = 8} : i64, !llvm.ptr
  } else {
    scf.if %exists {
      %key_at = llvm.mlir.addressof @error_key : !llvm.ptr
      %key = llvm.load %key_at atomic acquire {alignment = 8} : !llvm.ptr -> i64
      llvm.call @pthread_setspecific(%key, %null) : (i64, !llvm.ptr) -> i32
      llvm.call @free(%error) : (!llvm.ptr) -> ()
    }
  }
  llvm.return
}

// Runs before the module's code goes: when its engine is destroyed, its library is unloaded, or
// its program ends.
llvm.func @linfuse_unload() {
  %none = arith.constant -1 : i64
  %key_at = llvm.mlir.addressof @error_key : !llvm.ptr
  llvm.call @linfuse_trim() : () -> ()
  llvm.call @forget_error() : () -> ()
  %key = llvm.atomicrmw xchg %key_at, %none monotonic : !llvm.ptr, i64
  %has_key = arith.cmpi ne, %key, %none : i64
  scf.if %has_key {
    llvm.call @pthread_key_delete(%key) : (i64) -> i32
  }
  llvm.return
}
