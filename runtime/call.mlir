// The bridge between Python and compiled code: `run`, and the functions that compiled code calls.
//
// Compiled code runs without the GIL. Those of these functions that make or drop a NumPy array
// take it for that long. All arrays belong to the call, so an early return leaks nothing.

// The arguments (a tuple), the results' dtypes (a tuple), `provide` (see `linfuse_result`), the
// results (a list), the temporaries (a dict by address), the saved thread state, and the number
// and two details of the first failure.
!call = !llvm.struct<(ptr, ptr, ptr, ptr, ptr, ptr, i64, i64, i64)>

// Set by native.py: the size of a PyObject's header, None, dtype("uint8"), PyArray_Type,
// PyArray_NewFromDescr, PyDataMem_SetHandler, the pool's handler, and the bytes from which it is used.
!python = !llvm.struct<(i64, ptr, ptr, ptr, ptr, ptr, ptr, i64)>
llvm.mlir.global @python(dense<0> : tensor<8xi64>) : !llvm.array<8 x i64>

llvm.func @PyEval_SaveThread() -> !llvm.ptr
llvm.func @PyEval_RestoreThread(!llvm.ptr)
llvm.func @Py_IncRef(!llvm.ptr)
llvm.func @Py_DecRef(!llvm.ptr)
llvm.func @Py_BuildValue(!llvm.ptr, ...) -> !llvm.ptr
llvm.func @PyObject_CallFunction(!llvm.ptr, !llvm.ptr, ...) -> !llvm.ptr
llvm.func @PyErr_Fetch(!llvm.ptr, !llvm.ptr, !llvm.ptr)
llvm.func @PyErr_Restore(!llvm.ptr, !llvm.ptr, !llvm.ptr)
llvm.func @PyErr_Occurred() -> !llvm.ptr
llvm.func @PyLong_FromVoidPtr(!llvm.ptr) -> !llvm.ptr
llvm.func @PyTuple_Size(!llvm.ptr) -> i64
llvm.func @PyTuple_GetItem(!llvm.ptr, i64) -> !llvm.ptr
llvm.func @PyList_New(i64) -> !llvm.ptr
llvm.func @PyList_SetItem(!llvm.ptr, i64, !llvm.ptr) -> i32
llvm.func @PyDict_New() -> !llvm.ptr
llvm.func @PyDict_SetItem(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @PyDict_DelItem(!llvm.ptr, !llvm.ptr) -> i32

llvm.mlir.global internal constant @three_integers("LLL\00")

// Returns the list of results, or (failure, detail, detail), or NULL with an exception set.
llvm.func @run(%entry: !llvm.ptr, %arguments: !llvm.ptr, %dtypes: !llvm.ptr, %provide: !llvm.ptr) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %ok = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %call = llvm.alloca %one x !call : (i64) -> !llvm.ptr
  %count = llvm.call @PyTuple_Size(%dtypes) : (!llvm.ptr) -> i64
  %results = llvm.call @PyList_New(%count) : (i64) -> !llvm.ptr
  %temporaries = llvm.call @PyDict_New() : () -> !llvm.ptr
  %error = llvm.call @PyErr_Occurred() : () -> !llvm.ptr
  %ready = llvm.icmp "eq" %error, %null : !llvm.ptr
  llvm.cond_br %ready, ^run, ^drop_results(%null : !llvm.ptr)
^run:
  %0 = llvm.mlir.zero : !call
  %1 = llvm.insertvalue %arguments, %0[0] : !call
  %2 = llvm.insertvalue %dtypes, %1[1] : !call
  %3 = llvm.insertvalue %provide, %2[2] : !call
  %4 = llvm.insertvalue %results, %3[3] : !call
  %5 = llvm.insertvalue %temporaries, %4[4] : !call
  llvm.store %5, %call : !call, !llvm.ptr
  llvm.call @release_gil(%call) : (!llvm.ptr) -> ()
  %status = llvm.call %entry(%call) : !llvm.ptr, (!llvm.ptr) -> i32
  %after = llvm.call @take_gil(%call) : (!llvm.ptr) -> !call
  %succeeded = arith.cmpi eq, %status, %ok : i32
  llvm.cond_br %succeeded, ^return(%results : !llvm.ptr), ^failed
^failed:
  %raised = llvm.call @PyErr_Occurred() : () -> !llvm.ptr
  %is_check = llvm.icmp "eq" %raised, %null : !llvm.ptr
  llvm.cond_br %is_check, ^describe, ^drop_results(%null : !llvm.ptr)
^describe:
  %failure = llvm.extractvalue %after[6] : !call
  %first = llvm.extractvalue %after[7] : !call
  %second = llvm.extractvalue %after[8] : !call
  %format = llvm.mlir.addressof @three_integers : !llvm.ptr
  %description = llvm.call @Py_BuildValue(%format, %failure, %first, %second) vararg(!llvm.func<ptr (ptr, ...)>)
      : (!llvm.ptr, i64, i64, i64) -> !llvm.ptr
  llvm.br ^drop_results(%description : !llvm.ptr)
^drop_results(%instead: !llvm.ptr):
  llvm.call @Py_DecRef(%results) : (!llvm.ptr) -> ()
  llvm.br ^return(%instead : !llvm.ptr)
^return(%outcome: !llvm.ptr):
  llvm.call @Py_DecRef(%temporaries) : (!llvm.ptr) -> ()
  llvm.return %outcome : !llvm.ptr
}

llvm.func internal @release_gil(%call: !llvm.ptr) {
  %state = llvm.call @PyEval_SaveThread() : () -> !llvm.ptr
  %state_at = llvm.getelementptr %call[0, 5] : (!llvm.ptr) -> !llvm.ptr, !call
  llvm.store %state, %state_at : !llvm.ptr, !llvm.ptr
  llvm.return
}

llvm.func internal @take_gil(%call: !llvm.ptr) -> !call {
  %fields = llvm.load %call : !llvm.ptr -> !call
  %state = llvm.extractvalue %fields[5] : !call
  llvm.call @PyEval_RestoreThread(%state) : (!llvm.ptr) -> ()
  llvm.return %fields : !call
}

// An ndarray's fields begin with its data, rank, sizes and strides. That is NumPy's stable ABI.
llvm.func internal @fields_of(%array: !llvm.ptr) -> !llvm.ptr {
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %header = llvm.load %python : !llvm.ptr -> i64
  %fields = llvm.getelementptr %array[%header] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  llvm.return %fields : !llvm.ptr
}

// The data of an array, or NULL for NULL.
llvm.func internal @data_of(%array: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %array, %null : !llvm.ptr
  %data = scf.if %exists -> !llvm.ptr {
    %fields = llvm.call @fields_of(%array) : (!llvm.ptr) -> !llvm.ptr
    %found = llvm.load %fields : !llvm.ptr -> !llvm.ptr
    scf.yield %found : !llvm.ptr
  } else {
    scf.yield %null : !llvm.ptr
  }
  llvm.return %data : !llvm.ptr
}

// `numpy.empty(sizes, dtype)`, from the pool if it is large.
llvm.func internal @new_array(%dtype: !llvm.ptr, %rank: i64, %sizes: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %flags = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %type_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %value_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %traceback_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %python_at = llvm.mlir.addressof @python : !llvm.ptr
  %python = llvm.load %python_at : !llvm.ptr -> !python
  %array_type = llvm.extractvalue %python[3] : !python
  %new_from_descr = llvm.extractvalue %python[4] : !python
  %set_handler = llvm.extractvalue %python[5] : !python
  %pool = llvm.extractvalue %python[6] : !python
  %large = llvm.extractvalue %python[7] : !python
  %is_large = arith.cmpi sge, %bytes, %large : i64
  %usual = scf.if %is_large -> !llvm.ptr {
    %previous = llvm.call %set_handler(%pool) : !llvm.ptr, (!llvm.ptr) -> !llvm.ptr
    scf.yield %previous : !llvm.ptr
  } else {
    scf.yield %null : !llvm.ptr
  }
  llvm.call @Py_IncRef(%dtype) : (!llvm.ptr) -> ()  // The array steals it.
  %ndim = arith.trunci %rank : i64 to i32
  %array = llvm.call %new_from_descr(%array_type, %dtype, %ndim, %sizes, %null, %null, %flags, %null)
      : !llvm.ptr, (!llvm.ptr, !llvm.ptr, i32, !llvm.ptr, !llvm.ptr, !llvm.ptr, i32, !llvm.ptr) -> !llvm.ptr
  %was_set = llvm.icmp "ne" %usual, %null : !llvm.ptr
  scf.if %was_set {  // A MemoryError waits while the handler is put back.
    llvm.call @PyErr_Fetch(%type_at, %value_at, %traceback_at) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    %ours = llvm.call %set_handler(%usual) : !llvm.ptr, (!llvm.ptr) -> !llvm.ptr
    llvm.call @Py_DecRef(%ours) : (!llvm.ptr) -> ()
    llvm.call @Py_DecRef(%usual) : (!llvm.ptr) -> ()
    %type = llvm.load %type_at : !llvm.ptr -> !llvm.ptr
    %value = llvm.load %value_at : !llvm.ptr -> !llvm.ptr
    %traceback = llvm.load %traceback_at : !llvm.ptr -> !llvm.ptr
    llvm.call @PyErr_Restore(%type, %value, %traceback) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  llvm.return %array : !llvm.ptr
}

// Needs no GIL: the tuple and its arrays are held by the caller, and a tuple cannot change.
llvm.func @linfuse_argument(%call: !llvm.ptr, %number: i64) -> !llvm.ptr {
  %arguments = llvm.load %call : !llvm.ptr -> !llvm.ptr
  %array = llvm.call @PyTuple_GetItem(%arguments, %number) : (!llvm.ptr, i64) -> !llvm.ptr
  %fields = llvm.call @fields_of(%array) : (!llvm.ptr) -> !llvm.ptr
  llvm.return %fields : !llvm.ptr
}

// The array for a result is new, or, unless `provide` is None, `provide(number, rank, &sizes)`.
llvm.func @linfuse_result(%call: !llvm.ptr, %number: i64, %rank: i64, %sizes: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %fields = llvm.call @take_gil(%call) : (!llvm.ptr) -> !call
  %dtypes = llvm.extractvalue %fields[1] : !call
  %provide = llvm.extractvalue %fields[2] : !call
  %results = llvm.extractvalue %fields[3] : !call
  %python_at = llvm.mlir.addressof @python : !llvm.ptr
  %python = llvm.load %python_at : !llvm.ptr -> !python
  %none = llvm.extractvalue %python[1] : !python
  %is_new = llvm.icmp "eq" %provide, %none : !llvm.ptr
  %array = scf.if %is_new -> !llvm.ptr {
    %dtype = llvm.call @PyTuple_GetItem(%dtypes, %number) : (!llvm.ptr, i64) -> !llvm.ptr
    %new = llvm.call @new_array(%dtype, %rank, %sizes, %bytes) : (!llvm.ptr, i64, !llvm.ptr, i64) -> !llvm.ptr
    scf.yield %new : !llvm.ptr
  } else {
    %format = llvm.mlir.addressof @three_integers : !llvm.ptr
    %given = llvm.call @PyObject_CallFunction(%provide, %format, %number, %rank, %sizes)
        vararg(!llvm.func<ptr (ptr, ptr, ...)>) : (!llvm.ptr, !llvm.ptr, i64, i64, !llvm.ptr) -> !llvm.ptr
    scf.yield %given : !llvm.ptr
  }
  llvm.call @PyList_SetItem(%results, %number, %array) : (!llvm.ptr, i64, !llvm.ptr) -> i32
  %data = llvm.call @data_of(%array) : (!llvm.ptr) -> !llvm.ptr
  llvm.call @release_gil(%call) : (!llvm.ptr) -> ()
  llvm.return %data : !llvm.ptr
}

llvm.func @linfuse_allocate(%call: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %ok = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %sizes = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  llvm.store %bytes, %sizes : i64, !llvm.ptr
  %fields = llvm.call @take_gil(%call) : (!llvm.ptr) -> !call
  %temporaries = llvm.extractvalue %fields[4] : !call
  %python_at = llvm.mlir.addressof @python : !llvm.ptr
  %python = llvm.load %python_at : !llvm.ptr -> !python
  %byte = llvm.extractvalue %python[2] : !python
  %array = llvm.call @new_array(%byte, %one, %sizes, %bytes) : (!llvm.ptr, i64, !llvm.ptr, i64) -> !llvm.ptr
  %data = llvm.call @data_of(%array) : (!llvm.ptr) -> !llvm.ptr
  %exists = llvm.icmp "ne" %array, %null : !llvm.ptr
  llvm.cond_br %exists, ^name, ^return(%null : !llvm.ptr)
^name:
  %key = llvm.call @PyLong_FromVoidPtr(%data) : (!llvm.ptr) -> !llvm.ptr
  %has_key = llvm.icmp "ne" %key, %null : !llvm.ptr
  llvm.cond_br %has_key, ^keep, ^return(%null : !llvm.ptr)
^keep:
  %status = llvm.call @PyDict_SetItem(%temporaries, %key, %array) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  llvm.call @Py_DecRef(%key) : (!llvm.ptr) -> ()
  %is_kept = arith.cmpi eq, %status, %ok : i32
  llvm.cond_br %is_kept, ^return(%data : !llvm.ptr), ^return(%null : !llvm.ptr)
^return(%outcome: !llvm.ptr):
  llvm.call @Py_DecRef(%array) : (!llvm.ptr) -> ()
  llvm.call @release_gil(%call) : (!llvm.ptr) -> ()
  llvm.return %outcome : !llvm.ptr
}

llvm.func @linfuse_free(%call: !llvm.ptr, %data: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %fields = llvm.call @take_gil(%call) : (!llvm.ptr) -> !call
  %temporaries = llvm.extractvalue %fields[4] : !call
  %key = llvm.call @PyLong_FromVoidPtr(%data) : (!llvm.ptr) -> !llvm.ptr
  %has_key = llvm.icmp "ne" %key, %null : !llvm.ptr
  scf.if %has_key {
    llvm.call @PyDict_DelItem(%temporaries, %key) : (!llvm.ptr, !llvm.ptr) -> i32
    llvm.call @Py_DecRef(%key) : (!llvm.ptr) -> ()
  }
  llvm.call @release_gil(%call) : (!llvm.ptr) -> ()
  llvm.return
}

// Records a failed check, unless another thread's came first.
llvm.func @linfuse_fail(%call: !llvm.ptr, %failure: i64, %first: i64, %second: i64) {
  %none = arith.constant 0 : i64
  %failure_at = llvm.getelementptr %call[0, 6] : (!llvm.ptr) -> !llvm.ptr, !call
  %exchange = llvm.cmpxchg %failure_at, %none, %failure monotonic monotonic : !llvm.ptr, i64
  %is_first = llvm.extractvalue %exchange[1] : !llvm.struct<(i64, i1)>
  scf.if %is_first {
    %first_at = llvm.getelementptr %call[0, 7] : (!llvm.ptr) -> !llvm.ptr, !call
    %second_at = llvm.getelementptr %call[0, 8] : (!llvm.ptr) -> !llvm.ptr, !call
    llvm.store %first, %first_at : i64, !llvm.ptr
    llvm.store %second, %second_at : i64, !llvm.ptr
  }
  llvm.return
}

// Runs all tasks of a kernel. Returns 0 unless one of them failed.
llvm.func @linfuse_parallel(%call: !llvm.ptr, %task: !llvm.ptr, %data: !llvm.ptr, %count: i64) -> i32 {
  llvm.call @run_tasks(%call, %task, %data, %count) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> ()
  %failure_at = llvm.getelementptr %call[0, 6] : (!llvm.ptr) -> !llvm.ptr, !call
  %failure = llvm.load %failure_at : !llvm.ptr -> i64
  %status = arith.trunci %failure : i64 to i32
  llvm.return %status : i32
}
