// One call of compiled code: `run`, and the functions that compiled code calls.
//
// A call starts with the GIL, and gives it up once it turns out to be long. From then on, those
// of these functions that need the GIL take it for that long. All arrays and temporaries belong
// to the call, so an early return leaks nothing.
//
// In all these files, the structs and the names after a dollar sign are those of layouts.py.

// native.py fills it in.
llvm.mlir.global @python() : !python {
  %empty = llvm.mlir.zero : !python
  llvm.return %empty : !python
}

llvm.func @PyEval_SaveThread() -> !llvm.ptr
llvm.func @PyEval_RestoreThread(!llvm.ptr)
llvm.func @Py_IncRef(!llvm.ptr)
llvm.func @Py_DecRef(!llvm.ptr)
llvm.func @Py_BuildValue(!llvm.ptr, ...) -> !llvm.ptr
llvm.func @PyObject_CallFunction(!llvm.ptr, !llvm.ptr, ...) -> !llvm.ptr
llvm.func @PyErr_Clear()
llvm.func @PyErr_ExceptionMatches(!llvm.ptr) -> i32
llvm.func @PyErr_Fetch(!llvm.ptr, !llvm.ptr, !llvm.ptr)
llvm.func @PyErr_Restore(!llvm.ptr, !llvm.ptr, !llvm.ptr)
llvm.func @PyErr_Occurred() -> !llvm.ptr
llvm.func @PyLong_AsVoidPtr(!llvm.ptr) -> !llvm.ptr
llvm.func @PyTuple_New(i64) -> !llvm.ptr
llvm.func @PyTuple_Size(!llvm.ptr) -> i64
llvm.func @PyTuple_GetItem(!llvm.ptr, i64) -> !llvm.ptr
llvm.func @PyTuple_SetItem(!llvm.ptr, i64, !llvm.ptr) -> i32
llvm.func @PySequence_List(!llvm.ptr) -> !llvm.ptr
llvm.func @memcmp(!llvm.ptr, !llvm.ptr, i64) -> i32

llvm.mlir.global internal constant @three_integers("LLL\00")

// The builtin `run(entry, arguments, dtypes, provide)`, for a call that Python has checked.
// Returns the list of results, or (failure, detail, detail), or NULL with an exception set.
llvm.func @run(%self: !llvm.ptr, %given: !llvm.ptr, %four: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %four_given = llvm.load %given : !llvm.ptr -> !llvm.array<4 x ptr>
  %address = llvm.extractvalue %four_given[0] : !llvm.array<4 x ptr>
  %arguments = llvm.extractvalue %four_given[1] : !llvm.array<4 x ptr>
  %dtypes = llvm.extractvalue %four_given[2] : !llvm.array<4 x ptr>
  %provide = llvm.extractvalue %four_given[3] : !llvm.array<4 x ptr>
  %entry = llvm.call @PyLong_AsVoidPtr(%address) : (!llvm.ptr) -> !llvm.ptr
  %arity = llvm.call @PyTuple_Size(%arguments) : (!llvm.ptr) -> i64
  %count = llvm.call @PyTuple_Size(%dtypes) : (!llvm.ptr) -> i64
  %call = llvm.alloca %one x !call : (i64) -> !llvm.ptr
  %slots = llvm.alloca %arity x !slot : (i64) -> !llvm.ptr
  %results = llvm.alloca %count x !llvm.ptr : (i64) -> !llvm.ptr
  scf.for %k = %zero to %arity step %one : i64 {
    %array = llvm.call @PyTuple_GetItem(%arguments, %k) : (!llvm.ptr, i64) -> !llvm.ptr
    %fields = llvm.call @fields_of(%array) : (!llvm.ptr) -> !llvm.ptr
    %slot = llvm.getelementptr %slots[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
    %fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
    llvm.store %fields, %fields_at : !llvm.ptr, !llvm.ptr
  }
  // Nothing is known of how long this call takes.
  llvm.call @start(%call, %slots, %dtypes, %results, %null, %true)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i1) -> ()
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %none_at = llvm.getelementptr %python[0, $python.none] : (!llvm.ptr) -> !llvm.ptr, !python
  %none = llvm.load %none_at : !llvm.ptr -> !llvm.ptr
  %provides = llvm.icmp "ne" %provide, %none : !llvm.ptr
  scf.if %provides {
    %provide_at = llvm.getelementptr %call[0, $call.provide] : (!llvm.ptr) -> !llvm.ptr, !call
    llvm.store %provide, %provide_at : !llvm.ptr, !llvm.ptr
  }
  %succeeded = llvm.call @execute(%call, %entry, %count) : (!llvm.ptr, !llvm.ptr, i64) -> i1
  llvm.cond_br %succeeded, ^pack, ^failed
^pack:
  %tuple = llvm.call @tuple_of(%results, %count) : (!llvm.ptr, i64) -> !llvm.ptr
  %is_packed = llvm.icmp "ne" %tuple, %null : !llvm.ptr
  llvm.cond_br %is_packed, ^list, ^raise
^list:
  %list = llvm.call @PySequence_List(%tuple) : (!llvm.ptr) -> !llvm.ptr
  llvm.call @Py_DecRef(%tuple) : (!llvm.ptr) -> ()
  llvm.return %list : !llvm.ptr
^failed:
  %description = llvm.call @failure_of(%call) : (!llvm.ptr) -> !llvm.ptr
  llvm.return %description : !llvm.ptr
^raise:
  llvm.return %null : !llvm.ptr
}

llvm.func internal @start(
    %call: !llvm.ptr, %arguments: !llvm.ptr, %dtypes: !llvm.ptr, %results: !llvm.ptr, %outs: !llvm.ptr, %is_long: i1) {
  %empty = llvm.mlir.zero : !call
  llvm.store %empty, %call : !call, !llvm.ptr
  %dtypes_at = llvm.getelementptr %call[0, $call.dtypes] : (!llvm.ptr) -> !llvm.ptr, !call
  %results_at = llvm.getelementptr %call[0, $call.results] : (!llvm.ptr) -> !llvm.ptr, !call
  %outs_at = llvm.getelementptr %call[0, $call.outs] : (!llvm.ptr) -> !llvm.ptr, !call
  %is_long_at = llvm.getelementptr %call[0, $call.is_long] : (!llvm.ptr) -> !llvm.ptr, !call
  %arguments_at = llvm.getelementptr %call[0, $call.arguments] : (!llvm.ptr) -> !llvm.ptr, !call
  llvm.store %arguments, %arguments_at : !llvm.ptr, !llvm.ptr
  llvm.store %dtypes, %dtypes_at : !llvm.ptr, !llvm.ptr
  llvm.store %results, %results_at : !llvm.ptr, !llvm.ptr
  llvm.store %outs, %outs_at : !llvm.ptr, !llvm.ptr
  llvm.store %is_long, %is_long_at : i1, !llvm.ptr
  llvm.return
}

// Runs the code, which has `count` results. The caller owns them if it succeeds.
llvm.func internal @execute(%call: !llvm.ptr, %entry: !llvm.ptr, %count: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %ok = arith.constant 0 : i32
  %false = arith.constant false
  %null = llvm.mlir.zero : !llvm.ptr
  %results_at = llvm.getelementptr %call[0, $call.results] : (!llvm.ptr) -> !llvm.ptr, !call
  %results = llvm.load %results_at : !llvm.ptr -> !llvm.ptr
  scf.for %k = %zero to %count step %one : i64 {
    %at = llvm.getelementptr %results[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
    llvm.store %null, %at : !llvm.ptr, !llvm.ptr
  }
  llvm.call @release_gil_if_long(%call, %false) : (!llvm.ptr, i1) -> ()
  %status = llvm.call %entry(%call) : !llvm.ptr, (!llvm.ptr) -> i32
  llvm.call @take_gil(%call) : (!llvm.ptr) -> ()
  llvm.call @free_temporaries(%call) : (!llvm.ptr) -> ()
  %succeeded = arith.cmpi eq, %status, %ok : i32
  scf.if %succeeded {
  } else {
    llvm.call @drop_all(%results, %count) : (!llvm.ptr, i64) -> ()
  }
  llvm.return %succeeded : i1
}

llvm.func internal @drop_all(%objects: !llvm.ptr, %count: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  scf.for %k = %zero to %count step %one : i64 {
    %at = llvm.getelementptr %objects[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
    %object = llvm.load %at : !llvm.ptr -> !llvm.ptr
    llvm.call @Py_DecRef(%object) : (!llvm.ptr) -> ()
  }
  llvm.return
}

// Takes over the references, even if it fails.
llvm.func internal @tuple_of(%objects: !llvm.ptr, %count: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %tuple = llvm.call @PyTuple_New(%count) : (i64) -> !llvm.ptr
  %exists = llvm.icmp "ne" %tuple, %null : !llvm.ptr
  scf.if %exists {
    scf.for %k = %zero to %count step %one : i64 {
      %at = llvm.getelementptr %objects[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
      %object = llvm.load %at : !llvm.ptr -> !llvm.ptr
      llvm.call @PyTuple_SetItem(%tuple, %k, %object) : (!llvm.ptr, i64, !llvm.ptr) -> i32
    }
  } else {
    llvm.call @drop_all(%objects, %count) : (!llvm.ptr, i64) -> ()
  }
  llvm.return %tuple : !llvm.ptr
}

// (failure, detail, detail) for a call that a check has ended; NULL if an exception has. A check
// that follows an allocation takes the place of its MemoryError, as it knows the user's line.
llvm.func internal @failure_of(%call: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %none = arith.constant 0 : i64
  %fields = llvm.load %call : !llvm.ptr -> !call
  %failure = llvm.extractvalue %fields[$call.failure] : !call
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %error_at = llvm.getelementptr %python[0, $python.memory_error] : (!llvm.ptr) -> !llvm.ptr, !python
  %memory_error = llvm.load %error_at : !llvm.ptr -> !llvm.ptr
  %matches = llvm.call @PyErr_ExceptionMatches(%memory_error) : (!llvm.ptr) -> i32
  %lacks_memory = arith.trunci %matches : i32 to i1
  %has_failure = arith.cmpi sgt, %failure, %none : i64
  %is_replaced = arith.andi %lacks_memory, %has_failure : i1
  scf.if %is_replaced {
    llvm.call @PyErr_Clear() : () -> ()
  }
  %raised = llvm.call @PyErr_Occurred() : () -> !llvm.ptr
  %is_check = llvm.icmp "eq" %raised, %null : !llvm.ptr
  llvm.cond_br %is_check, ^describe, ^raise
^describe:
  %first = llvm.extractvalue %fields[$call.first_detail] : !call
  %second = llvm.extractvalue %fields[$call.second_detail] : !call
  %format = llvm.mlir.addressof @three_integers : !llvm.ptr
  %description = llvm.call @Py_BuildValue(%format, %failure, %first, %second) vararg(!llvm.func<ptr (ptr, ...)>)
      : (!llvm.ptr, i64, i64, i64) -> !llvm.ptr
  llvm.return %description : !llvm.ptr
^raise:
  llvm.return %null : !llvm.ptr
}

// Releases the GIL if the call is long, or if `shows_long` says that it has become so.
llvm.func internal @release_gil_if_long(%call: !llvm.ptr, %shows_long: i1) {
  %null = llvm.mlir.zero : !llvm.ptr
  %state_at = llvm.getelementptr %call[0, $call.thread_state] : (!llvm.ptr) -> !llvm.ptr, !call
  %is_long_at = llvm.getelementptr %call[0, $call.is_long] : (!llvm.ptr) -> !llvm.ptr, !call
  %was_long = llvm.load %is_long_at : !llvm.ptr -> i1
  %is_long = arith.ori %was_long, %shows_long : i1
  %saved = llvm.load %state_at : !llvm.ptr -> !llvm.ptr
  %is_held = llvm.icmp "eq" %saved, %null : !llvm.ptr
  %releases = arith.andi %is_long, %is_held : i1
  scf.if %releases {
    %state = llvm.call @PyEval_SaveThread() : () -> !llvm.ptr
    llvm.store %state, %state_at : !llvm.ptr, !llvm.ptr
    llvm.store %is_long, %is_long_at : i1, !llvm.ptr
  }
  llvm.return
}

llvm.func internal @take_gil(%call: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %state_at = llvm.getelementptr %call[0, $call.thread_state] : (!llvm.ptr) -> !llvm.ptr, !call
  %state = llvm.load %state_at : !llvm.ptr -> !llvm.ptr
  %is_released = llvm.icmp "ne" %state, %null : !llvm.ptr
  scf.if %is_released {
    llvm.call @PyEval_RestoreThread(%state) : (!llvm.ptr) -> ()
    llvm.store %null, %state_at : !llvm.ptr, !llvm.ptr
  }
  llvm.return
}

// What follows an object's PyObject header.
llvm.func internal @fields_of(%object: !llvm.ptr) -> !llvm.ptr {
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %header_at = llvm.getelementptr %python[0, $python.header_bytes] : (!llvm.ptr) -> !llvm.ptr, !python
  %header = llvm.load %header_at : !llvm.ptr -> i64
  %fields = llvm.getelementptr %object[%header] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  llvm.return %fields : !llvm.ptr
}

llvm.func internal @is_pooled(%bytes: i64) -> i1 {
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %least_at = llvm.getelementptr %python[0, $python.pooled_bytes] : (!llvm.ptr) -> !llvm.ptr, !python
  %least = llvm.load %least_at : !llvm.ptr -> i64
  %is_pooled = arith.cmpi uge, %bytes, %least : i64
  llvm.return %is_pooled : i1
}

// `numpy.empty(sizes, dtype)`
llvm.func internal @new_array(%dtype: !llvm.ptr, %rank: i64, %sizes: !llvm.ptr, %strides: !llvm.ptr) -> !llvm.ptr {
  %flags = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %type_at = llvm.getelementptr %python[0, $python.array_type] : (!llvm.ptr) -> !llvm.ptr, !python
  %new_at = llvm.getelementptr %python[0, $python.new_from_descr] : (!llvm.ptr) -> !llvm.ptr, !python
  %type = llvm.load %type_at : !llvm.ptr -> !llvm.ptr
  %new_from_descr = llvm.load %new_at : !llvm.ptr -> !llvm.ptr
  llvm.call @Py_IncRef(%dtype) : (!llvm.ptr) -> ()  // The array steals it.
  %ndim = arith.trunci %rank : i64 to i32
  %array = llvm.call %new_from_descr(%type, %dtype, %ndim, %sizes, %strides, %null, %flags, %null)
      : !llvm.ptr, (!llvm.ptr, !llvm.ptr, i32, !llvm.ptr, !llvm.ptr, !llvm.ptr, i32, !llvm.ptr) -> !llvm.ptr
  llvm.return %array : !llvm.ptr
}

llvm.func internal @new_pooled_array(%dtype: !llvm.ptr, %rank: i64, %sizes: !llvm.ptr, %strides: !llvm.ptr) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %type_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %value_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %traceback_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %python_at = llvm.mlir.addressof @python : !llvm.ptr
  %python = llvm.load %python_at : !llvm.ptr -> !python
  %set_handler = llvm.extractvalue %python[$python.set_handler] : !python
  %pool = llvm.extractvalue %python[$python.pool_handler] : !python
  %usual = llvm.call %set_handler(%pool) : !llvm.ptr, (!llvm.ptr) -> !llvm.ptr
  %was_set = llvm.icmp "ne" %usual, %null : !llvm.ptr
  llvm.cond_br %was_set, ^allocate, ^raise
^allocate:
  %array = llvm.call @new_array(%dtype, %rank, %sizes, %strides) : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  // A MemoryError waits while the handler is put back.
  llvm.call @PyErr_Fetch(%type_at, %value_at, %traceback_at) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  %ours = llvm.call %set_handler(%usual) : !llvm.ptr, (!llvm.ptr) -> !llvm.ptr
  llvm.call @Py_DecRef(%ours) : (!llvm.ptr) -> ()
  llvm.call @Py_DecRef(%usual) : (!llvm.ptr) -> ()
  %type = llvm.load %type_at : !llvm.ptr -> !llvm.ptr
  %value = llvm.load %value_at : !llvm.ptr -> !llvm.ptr
  %traceback = llvm.load %traceback_at : !llvm.ptr -> !llvm.ptr
  llvm.call @PyErr_Restore(%type, %value, %traceback) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  llvm.return %array : !llvm.ptr
^raise:
  llvm.return %null : !llvm.ptr
}

llvm.func internal @has_shape(%fields: !llvm.ptr, %rank: i64, %sizes: !llvm.ptr) -> i1 {
  %same = arith.constant 0 : i32
  %eight = arith.constant 8 : i64
  %rank_at = llvm.getelementptr %fields[0, $array.rank] : (!llvm.ptr) -> !llvm.ptr, !array
  %ndim = llvm.load %rank_at : !llvm.ptr -> i32
  %own_rank = arith.extsi %ndim : i32 to i64
  %has_rank = arith.cmpi eq, %own_rank, %rank : i64
  llvm.cond_br %has_rank, ^compare, ^return(%has_rank : i1)
^compare:
  %sizes_at = llvm.getelementptr %fields[0, $array.sizes] : (!llvm.ptr) -> !llvm.ptr, !array
  %own_sizes = llvm.load %sizes_at : !llvm.ptr -> !llvm.ptr
  %length = arith.muli %rank, %eight : i64
  %order = llvm.call @memcmp(%own_sizes, %sizes, %length) : (!llvm.ptr, !llvm.ptr, i64) -> i32
  %has_sizes = arith.cmpi eq, %order, %same : i32
  llvm.br ^return(%has_sizes : i1)
^return(%outcome: i1):
  llvm.return %outcome : i1
}

// Needs no GIL: the call holds a reference to each argument.
llvm.func @linfuse_argument(%call: !llvm.ptr, %number: i64) -> !llvm.ptr {
  %slots_at = llvm.getelementptr %call[0, $call.arguments] : (!llvm.ptr) -> !llvm.ptr, !call
  %slots = llvm.load %slots_at : !llvm.ptr -> !llvm.ptr
  %slot = llvm.getelementptr %slots[%number] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  %fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  %fields = llvm.load %fields_at : !llvm.ptr -> !llvm.ptr
  llvm.return %fields : !llvm.ptr
}

llvm.func @linfuse_result(%call: !llvm.ptr, %number: i64, %rank: i64, %sizes: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %c_order = llvm.mlir.zero : !llvm.ptr
  %data = llvm.call @linfuse_permuted_result(%call, %number, %rank, %sizes, %c_order, %bytes)
      : (!llvm.ptr, i64, i64, !llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  llvm.return %data : !llvm.ptr
}

// The array for a result is `provide(number, rank, &sizes)`, or the one in `out=`, or new.
// An `out=` of another shape is the failure -1, on which the dispatcher leaves the call to Python.
// The strides are in bytes and leave no gaps. The dispatcher has no `out=` for code that gives any.
llvm.func @linfuse_permuted_result(%call: !llvm.ptr, %number: i64, %rank: i64, %sizes: !llvm.ptr, %strides: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  llvm.call @take_gil(%call) : (!llvm.ptr) -> ()
  %is_large = llvm.call @is_pooled(%bytes) : (i64) -> i1
  %provide_at = llvm.getelementptr %call[0, $call.provide] : (!llvm.ptr) -> !llvm.ptr, !call
  %provide = llvm.load %provide_at : !llvm.ptr -> !llvm.ptr
  %provides = llvm.icmp "ne" %provide, %null : !llvm.ptr
  llvm.cond_br %provides, ^ask, ^look_for_out
^ask:
  %format = llvm.mlir.addressof @three_integers : !llvm.ptr
  %provided = llvm.call @PyObject_CallFunction(%provide, %format, %number, %rank, %sizes)
      vararg(!llvm.func<ptr (ptr, ptr, ...)>) : (!llvm.ptr, !llvm.ptr, i64, i64, !llvm.ptr) -> !llvm.ptr
  llvm.br ^check(%provided : !llvm.ptr)
^look_for_out:
  %outs_at = llvm.getelementptr %call[0, $call.outs] : (!llvm.ptr) -> !llvm.ptr, !call
  %outs = llvm.load %outs_at : !llvm.ptr -> !llvm.ptr
  %has_out = llvm.icmp "ne" %outs, %null : !llvm.ptr
  llvm.cond_br %has_out, ^measure_out, ^new
^measure_out:
  %out = llvm.getelementptr %outs[%number] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  %out_fields_at = llvm.getelementptr %out[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  %out_fields = llvm.load %out_fields_at : !llvm.ptr -> !llvm.ptr
  %fits = llvm.call @has_shape(%out_fields, %rank, %sizes) : (!llvm.ptr, i64, !llvm.ptr) -> i1
  llvm.cond_br %fits, ^out_fits, ^decline
^decline:
  %declined = arith.constant -1 : i64
  llvm.call @linfuse_fail(%call, %declined, %zero, %zero) : (!llvm.ptr, i64, i64, i64) -> ()
  llvm.br ^failed
^out_fits:
  %is_copied_at = llvm.getelementptr %out[0, $slot.is_copied] : (!llvm.ptr) -> !llvm.ptr, !slot
  %is_copied = llvm.load %is_copied_at : !llvm.ptr -> i64
  %is_direct = arith.cmpi eq, %is_copied, %zero : i64
  llvm.cond_br %is_direct, ^take_out, ^new
^take_out:
  %given_at = llvm.getelementptr %out[0, $slot.object] : (!llvm.ptr) -> !llvm.ptr, !slot
  %given = llvm.load %given_at : !llvm.ptr -> !llvm.ptr
  llvm.call @Py_IncRef(%given) : (!llvm.ptr) -> ()
  llvm.br ^keep(%given : !llvm.ptr)
^new:
  %dtypes_at = llvm.getelementptr %call[0, $call.dtypes] : (!llvm.ptr) -> !llvm.ptr, !call
  %dtypes = llvm.load %dtypes_at : !llvm.ptr -> !llvm.ptr
  %dtype = llvm.call @PyTuple_GetItem(%dtypes, %number) : (!llvm.ptr, i64) -> !llvm.ptr
  llvm.cond_br %is_large, ^from_pool, ^from_numpy
^from_numpy:
  %small = llvm.call @new_array(%dtype, %rank, %sizes, %strides) : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_small = llvm.icmp "ne" %small, %null : !llvm.ptr
  llvm.cond_br %has_small, ^keep(%small : !llvm.ptr), ^retry
^retry:  // The pool empties itself before it gives up.
  llvm.call @PyErr_Clear() : () -> ()
  llvm.br ^from_pool
^from_pool:
  %pooled = llvm.call @new_pooled_array(%dtype, %rank, %sizes, %strides) : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.br ^check(%pooled : !llvm.ptr)
^check(%made: !llvm.ptr):
  %exists = llvm.icmp "ne" %made, %null : !llvm.ptr
  llvm.cond_br %exists, ^keep(%made : !llvm.ptr), ^failed
^keep(%array: !llvm.ptr):
  %results_at = llvm.getelementptr %call[0, $call.results] : (!llvm.ptr) -> !llvm.ptr, !call
  %results = llvm.load %results_at : !llvm.ptr -> !llvm.ptr
  %at = llvm.getelementptr %results[%number] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %replaced = llvm.load %at : !llvm.ptr -> !llvm.ptr
  llvm.store %array, %at : !llvm.ptr, !llvm.ptr
  llvm.call @Py_DecRef(%replaced) : (!llvm.ptr) -> ()
  %fields = llvm.call @fields_of(%array) : (!llvm.ptr) -> !llvm.ptr
  %data_at = llvm.getelementptr %fields[0, $array.data] : (!llvm.ptr) -> !llvm.ptr, !array
  %data = llvm.load %data_at : !llvm.ptr -> !llvm.ptr
  llvm.call @release_gil_if_long(%call, %is_large) : (!llvm.ptr, i1) -> ()
  llvm.return %data : !llvm.ptr
^failed:
  llvm.return %null : !llvm.ptr
}

// Records a failed check, unless another thread's came first.
llvm.func @linfuse_fail(%call: !llvm.ptr, %failure: i64, %first: i64, %second: i64) {
  %none = arith.constant 0 : i64
  %failure_at = llvm.getelementptr %call[0, $call.failure] : (!llvm.ptr) -> !llvm.ptr, !call
  %exchange = llvm.cmpxchg %failure_at, %none, %failure monotonic monotonic : !llvm.ptr, i64
  %is_first = llvm.extractvalue %exchange[1] : !llvm.struct<(i64, i1)>
  scf.if %is_first {
    %first_at = llvm.getelementptr %call[0, $call.first_detail] : (!llvm.ptr) -> !llvm.ptr, !call
    %second_at = llvm.getelementptr %call[0, $call.second_detail] : (!llvm.ptr) -> !llvm.ptr, !call
    llvm.store %first, %first_at : i64, !llvm.ptr
    llvm.store %second, %second_at : i64, !llvm.ptr
  }
  llvm.return
}

// How many threads a kernel can have now. No result may depend on it.
llvm.func @linfuse_threads() -> i64 {
  %threads = llvm.call @usable_threads() : () -> i64
  llvm.return %threads : i64
}

// Runs all tasks of a kernel. Returns 0 unless one of them failed, or a signal's handler raised.
llvm.func @linfuse_parallel(%call: !llvm.ptr, %task: !llvm.ptr, %data: !llvm.ptr, %count: i64) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %ok = arith.constant 0 : i32
  %is_long = arith.cmpi sgt, %count, %one : i64
  scf.if %is_long {
    llvm.call @release_gil_if_long(%call, %is_long) : (!llvm.ptr, i1) -> ()
  }
  %polled = llvm.call @linfuse_poll(%call) : (!llvm.ptr) -> i32
  %goes_on = arith.cmpi eq, %polled, %ok : i32
  llvm.cond_br %goes_on, ^launch, ^interrupted
^interrupted:
  llvm.return %polled : i32
^launch:
  %is_single = arith.cmpi eq, %count, %one : i64
  llvm.cond_br %is_single, ^single, ^several
^single:
  %own_status = llvm.call %task(%call, %data, %zero) : !llvm.ptr, (!llvm.ptr, !llvm.ptr, i64) -> i32
  llvm.return %own_status : i32
^several:
  llvm.call @run_tasks(%call, %task, %data, %count) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> ()
  %failure_at = llvm.getelementptr %call[0, $call.failure] : (!llvm.ptr) -> !llvm.ptr, !call
  %failure = llvm.load %failure_at : !llvm.ptr -> i64
  %status = arith.trunci %failure : i64 to i32
  llvm.return %status : i32
}
