// The dispatcher: finds the record that a call matches and runs its code, without any Python.
// dispatcher.py writes the table and the records.

llvm.func @PyObject_CallObject(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
llvm.func @PyByteArray_AsString(!llvm.ptr) -> !llvm.ptr
llvm.func @PyBytes_AsString(!llvm.ptr) -> !llvm.ptr
llvm.func @PyErr_SetObject(!llvm.ptr, !llvm.ptr)

// The builtin `dispatch(args, kwargs)`. NotImplemented leaves the call to Python.
// `self` and each record are tuples of a `table` or a `record`, and the objects that it points to.
llvm.func @dispatch(%self: !llvm.ptr, %given: !llvm.ptr, %two: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %none_at = llvm.getelementptr %python[0, $python.none] : (!llvm.ptr) -> !llvm.ptr, !python
  %miss_at = llvm.getelementptr %python[0, $python.not_implemented] : (!llvm.ptr) -> !llvm.ptr, !python
  %none = llvm.load %none_at : !llvm.ptr -> !llvm.ptr
  %miss = llvm.load %miss_at : !llvm.ptr -> !llvm.ptr
  %table_words = llvm.call @PyTuple_GetItem(%self, %zero) : (!llvm.ptr, i64) -> !llvm.ptr
  %table = llvm.call @PyByteArray_AsString(%table_words) : (!llvm.ptr) -> !llvm.ptr
  %watched_at = llvm.getelementptr %table[0, $table.watched] : (!llvm.ptr) -> !llvm.ptr, !table
  %watched = llvm.load %watched_at : !llvm.ptr -> !llvm.ptr
  %watches = llvm.icmp "ne" %watched, %none : !llvm.ptr
  llvm.cond_br %watches, ^watch, ^search
^watch:
  %name_at = llvm.getelementptr %table[0, $table.name] : (!llvm.ptr) -> !llvm.ptr, !table
  %name = llvm.load %name_at : !llvm.ptr -> !llvm.ptr
  %attribute = llvm.call @PyObject_GetAttr(%watched, %name) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.call @Py_DecRef(%attribute) : (!llvm.ptr) -> ()
  %is_none = llvm.icmp "eq" %attribute, %none : !llvm.ptr
  llvm.cond_br %is_none, ^search, ^refuse
^refuse:
  llvm.call @PyErr_Clear() : () -> ()
  llvm.br ^miss
^search:
  %records_at = llvm.getelementptr %table[0, $table.records] : (!llvm.ptr) -> !llvm.ptr, !table
  %records = llvm.load %records_at : !llvm.ptr -> !llvm.ptr
  %count = llvm.call @PyList_Size(%records) : (!llvm.ptr) -> i64
  %last_at = llvm.getelementptr %table[0, $table.last_hit] : (!llvm.ptr) -> !llvm.ptr, !table
  %last = llvm.load %last_at : !llvm.ptr -> i64
  llvm.br ^next(%count, %last : i64, i64)
^next(%left: i64, %proposed: i64):
  %is_left = arith.cmpi sgt, %left, %zero : i64
  llvm.cond_br %is_left, ^try, ^miss
^try:
  %is_within = arith.cmpi slt, %proposed, %count : i64
  %position = arith.select %is_within, %proposed, %zero : i64
  %owner = llvm.call @PyList_GetItem(%records, %position) : (!llvm.ptr, i64) -> !llvm.ptr
  %outcome = llvm.call @attempt(%owner, %given, %none) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %is_other = llvm.icmp "eq" %outcome, %owner : !llvm.ptr
  %fewer = arith.subi %left, %one : i64
  %following = arith.addi %position, %one : i64
  llvm.cond_br %is_other, ^next(%fewer, %following : i64, i64), ^matched
^matched:  // The list may have changed by now.
  %is_declined = llvm.icmp "eq" %outcome, %miss : !llvm.ptr
  llvm.cond_br %is_declined, ^miss, ^served
^served:
  %hits_at = llvm.getelementptr %table[0, $table.hits] : (!llvm.ptr) -> !llvm.ptr, !table
  %hits = llvm.load %hits_at : !llvm.ptr -> i64
  %more = arith.addi %hits, %one : i64
  llvm.store %more, %hits_at : i64, !llvm.ptr
  llvm.store %position, %last_at : i64, !llvm.ptr
  llvm.return %outcome : !llvm.ptr
^miss:
  llvm.call @Py_IncRef(%miss) : (!llvm.ptr) -> ()
  llvm.return %miss : !llvm.ptr
}

// Returns `owner` if the call does not match its record, and otherwise what `serve` does.
llvm.func internal @attempt(%owner: !llvm.ptr, %given: !llvm.ptr, %none: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %words = llvm.call @PyTuple_GetItem(%owner, %zero) : (!llvm.ptr, i64) -> !llvm.ptr
  %record = llvm.call @PyBytes_AsString(%words) : (!llvm.ptr) -> !llvm.ptr
  %count_at = llvm.getelementptr %record[0, $record.slots] : (!llvm.ptr) -> !llvm.ptr, !record
  %count = llvm.load %count_at : !llvm.ptr -> i64
  %slots = llvm.alloca %count x !slot : (i64) -> !llvm.ptr
  %extra_at = llvm.getelementptr %record[0, $record.returned] : (!llvm.ptr) -> !llvm.ptr, !record
  %extra = llvm.load %extra_at : !llvm.ptr -> i64
  %numbers = llvm.getelementptr %record[1] : (!llvm.ptr) -> !llvm.ptr, !record
  %of_args = llvm.getelementptr %numbers[%extra] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %args = llvm.load %given : !llvm.ptr -> !llvm.ptr
  %of_kwargs = llvm.call @match(%of_args, %args, %slots) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_args = llvm.icmp "ne" %of_kwargs, %null : !llvm.ptr
  llvm.cond_br %has_args, ^kwargs, ^other
^kwargs:
  %kwargs_at = llvm.getelementptr %given[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %kwargs = llvm.load %kwargs_at : !llvm.ptr -> !llvm.ptr
  %of_rest = llvm.call @match(%of_kwargs, %kwargs, %slots) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_kwargs = llvm.icmp "ne" %of_rest, %null : !llvm.ptr
  llvm.cond_br %has_kwargs, ^rest, ^other
^rest:
  %end = llvm.call @match(%of_rest, %none, %slots) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_rest = llvm.icmp "ne" %end, %null : !llvm.ptr
  llvm.cond_br %has_rest, ^serve, ^other
^serve:
  // Meanwhile another thread may drop the record, or take an argument out of its list.
  llvm.call @Py_IncRef(%owner) : (!llvm.ptr) -> ()
  %false = arith.constant false
  %is_long = scf.for %k = %zero to %count step %one iter_args(%any = %false) -> i1 : i64 {
    %slot = llvm.getelementptr %slots[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
    %object_at = llvm.getelementptr %slot[0, $slot.object] : (!llvm.ptr) -> !llvm.ptr, !slot
    %object = llvm.load %object_at : !llvm.ptr -> !llvm.ptr
    llvm.call @Py_IncRef(%object) : (!llvm.ptr) -> ()
    %is_large = llvm.call @is_large(%slot) : (!llvm.ptr) -> i1
    %either = arith.ori %any, %is_large : i1
    scf.yield %either : i1
  }
  %outcome = llvm.call @serve(%record, %slots, %is_long) : (!llvm.ptr, !llvm.ptr, i1) -> !llvm.ptr
  scf.for %k = %zero to %count step %one : i64 {
    %object_at = llvm.getelementptr %slots[%k, $slot.object] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
    %object = llvm.load %object_at : !llvm.ptr -> !llvm.ptr
    llvm.call @Py_DecRef(%object) : (!llvm.ptr) -> ()
  }
  llvm.call @Py_DecRef(%owner) : (!llvm.ptr) -> ()
  llvm.return %outcome : !llvm.ptr
^other:
  llvm.return %owner : !llvm.ptr
}

// An axis of size 0 does not count, as the others may still be looped over.
llvm.func internal @is_large(%slot: !llvm.ptr) -> i1 {
  %zero = arith.constant 0 : i32
  %step = arith.constant 1 : i32
  %one = arith.constant 1 : i64
  %fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  %fields = llvm.load %fields_at : !llvm.ptr -> !llvm.ptr
  %rank_at = llvm.getelementptr %fields[0, $array.rank] : (!llvm.ptr) -> !llvm.ptr, !array
  %sizes_at = llvm.getelementptr %fields[0, $array.sizes] : (!llvm.ptr) -> !llvm.ptr, !array
  %rank = llvm.load %rank_at : !llvm.ptr -> i32
  %sizes = llvm.load %sizes_at : !llvm.ptr -> !llvm.ptr
  %elements = scf.for %k = %zero to %rank step %step iter_args(%product = %one) -> i64 : i32 {
    %size_at = llvm.getelementptr %sizes[%k] : (!llvm.ptr, i32) -> !llvm.ptr, i64
    %size = llvm.load %size_at : !llvm.ptr -> i64
    %is_positive = arith.cmpi sge, %size, %one : i64
    %factor = arith.select %is_positive, %size, %one : i64
    %larger = arith.muli %product, %factor : i64
    scf.yield %larger : i64
  }
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %least_at = llvm.getelementptr %python[0, $python.long_elements] : (!llvm.ptr) -> !llvm.ptr, !python
  %least = llvm.load %least_at : !llvm.ptr -> i64
  %is_large = arith.cmpi uge, %elements, %least : i64
  llvm.return %is_large : i1
}

// Returns the result, or NULL with an exception set, or a borrowed NotImplemented for an `out=`
// that Python must look at. No argument has changed then, so Python can make the call again.
llvm.func internal @serve(%record: !llvm.ptr, %slots: !llvm.ptr, %has_large: i1) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %call = llvm.alloca %one x !call : (i64) -> !llvm.ptr
  %dtypes_at = llvm.getelementptr %record[0, $record.dtypes] : (!llvm.ptr) -> !llvm.ptr, !record
  %count_at = llvm.getelementptr %record[0, $record.results] : (!llvm.ptr) -> !llvm.ptr, !record
  %outs_at = llvm.getelementptr %record[0, $record.outs] : (!llvm.ptr) -> !llvm.ptr, !record
  %known_at = llvm.getelementptr %record[0, $record.is_long] : (!llvm.ptr) -> !llvm.ptr, !record
  %entry_at = llvm.getelementptr %record[0, $record.entry] : (!llvm.ptr) -> !llvm.ptr, !record
  %entry = llvm.load %entry_at : !llvm.ptr -> !llvm.ptr
  %dtypes = llvm.load %dtypes_at : !llvm.ptr -> !llvm.ptr
  %count = llvm.load %count_at : !llvm.ptr -> i64
  %outs = llvm.load %outs_at : !llvm.ptr -> i64
  %known = llvm.load %known_at : !llvm.ptr -> i64
  %extra_at = llvm.getelementptr %record[0, $record.returned] : (!llvm.ptr) -> !llvm.ptr, !record
  %extra = llvm.load %extra_at : !llvm.ptr -> i64
  %total = arith.addi %count, %extra : i64
  %results = llvm.alloca %total x !llvm.ptr : (i64) -> !llvm.ptr
  %was_long = arith.cmpi ne, %known, %zero : i64
  %is_long = arith.ori %was_long, %has_large : i1
  %all_at = llvm.getelementptr %record[0, $record.slots] : (!llvm.ptr) -> !llvm.ptr, !record
  %all = llvm.load %all_at : !llvm.ptr -> i64
  scf.if %is_long {  // Otherwise the code reads the sizes before it can give up the GIL.
    scf.for %k = %outs to %all step %one : i64 {
      %slot = llvm.getelementptr %slots[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
      %fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
      %fields = llvm.load %fields_at : !llvm.ptr -> !llvm.ptr
      %rank_at = llvm.getelementptr %fields[0, $array.rank] : (!llvm.ptr) -> !llvm.ptr, !array
      %rank = llvm.load %rank_at : !llvm.ptr -> i32
      %room = llvm.alloca %rank x !llvm.array<2 x i64> : (i32) -> !llvm.ptr
      llvm.call @pin(%slot, %rank, %room) : (!llvm.ptr, i32, !llvm.ptr) -> ()
    }
  }
  %has_outs = arith.cmpi ne, %outs, %zero : i64
  llvm.cond_br %has_outs, ^check_outs, ^run(%null : !llvm.ptr)
^check_outs:
  %clash = llvm.call @find_overlaps(%slots, %outs, %all) : (!llvm.ptr, i64, i64) -> i1
  llvm.cond_br %clash, ^decline, ^run(%slots : !llvm.ptr)
^run(%out_slots: !llvm.ptr):
  %arguments = llvm.getelementptr %slots[%outs] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  llvm.call @start(%call, %arguments, %dtypes, %results, %out_slots, %is_long)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i1) -> ()
  %succeeded = llvm.call @execute(%call, %entry, %count) : (!llvm.ptr, !llvm.ptr, i64) -> i1
  llvm.cond_br %succeeded, ^finish, ^failed
^finish:
  scf.for %k = %zero to %outs step %one : i64 {
    %out = llvm.getelementptr %slots[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
    %result_at = llvm.getelementptr %results[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
    llvm.call @copy_to_out(%call, %out, %result_at) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  scf.for %k = %zero to %extra step %one : i64 {
    %numbers = llvm.getelementptr %record[1] : (!llvm.ptr) -> !llvm.ptr, !record
    %number_at = llvm.getelementptr %numbers[%k] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %number = llvm.load %number_at : !llvm.ptr -> i64
    %object_at = llvm.getelementptr %arguments[%number, $slot.object] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
    %object = llvm.load %object_at : !llvm.ptr -> !llvm.ptr
    %position = arith.addi %count, %k : i64
    %result_at = llvm.getelementptr %results[%position] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
    llvm.call @Py_IncRef(%object) : (!llvm.ptr) -> ()
    llvm.store %object, %result_at : !llvm.ptr, !llvm.ptr
  }
  %pack_at = llvm.getelementptr %record[0, $record.pack] : (!llvm.ptr) -> !llvm.ptr, !record
  %pack = llvm.load %pack_at : !llvm.ptr -> !llvm.ptr
  %returned = llvm.call @returned(%results, %total, %pack) : (!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
  llvm.return %returned : !llvm.ptr
^failed:
  %failure_at = llvm.getelementptr %call[0, $call.failure] : (!llvm.ptr) -> !llvm.ptr, !call
  %failure = llvm.load %failure_at : !llvm.ptr -> i64
  %is_declined = arith.cmpi slt, %failure, %zero : i64
  llvm.cond_br %is_declined, ^decline, ^explain
^explain:
  %explain_at = llvm.getelementptr %record[0, $record.explain] : (!llvm.ptr) -> !llvm.ptr, !record
  %explain = llvm.load %explain_at : !llvm.ptr -> !llvm.ptr
  %description = llvm.call @failure_of(%call) : (!llvm.ptr) -> !llvm.ptr
  %error = llvm.call @call_with(%explain, %description) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_error = llvm.icmp "ne" %error, %null : !llvm.ptr
  scf.if %has_error {
    %fields = llvm.call @fields_of(%error) : (!llvm.ptr) -> !llvm.ptr
    %type_at = llvm.getelementptr %fields[-1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    %type = llvm.load %type_at : !llvm.ptr -> !llvm.ptr
    llvm.call @PyErr_SetObject(%type, %error) : (!llvm.ptr, !llvm.ptr) -> ()
    llvm.call @Py_DecRef(%error) : (!llvm.ptr) -> ()
  }
  llvm.return %null : !llvm.ptr
^decline:
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %miss_at = llvm.getelementptr %python[0, $python.not_implemented] : (!llvm.ptr) -> !llvm.ptr, !python
  %miss = llvm.load %miss_at : !llvm.ptr -> !llvm.ptr
  llvm.return %miss : !llvm.ptr
}

// Gives a slot its own copy of an array's fields, with the sizes and strides in `room`. A thread
// that sets the array's shape frees those.
llvm.func internal @pin(%slot: !llvm.ptr, %rank: i32, %room: !llvm.ptr) {
  %eight = arith.constant 8 : i64
  %axes = arith.extui %rank : i32 to i64
  %bytes = arith.muli %axes, %eight : i64
  %fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  %fields = llvm.load %fields_at : !llvm.ptr -> !llvm.ptr
  %own = llvm.getelementptr %slot[0, $slot.data] : (!llvm.ptr) -> !llvm.ptr, !slot
  %data_at = llvm.getelementptr %fields[0, $array.data] : (!llvm.ptr) -> !llvm.ptr, !array
  %data = llvm.load %data_at : !llvm.ptr -> !llvm.ptr
  %sizes_at = llvm.getelementptr %fields[0, $array.sizes] : (!llvm.ptr) -> !llvm.ptr, !array
  %strides_at = llvm.getelementptr %fields[0, $array.strides] : (!llvm.ptr) -> !llvm.ptr, !array
  %sizes = llvm.load %sizes_at : !llvm.ptr -> !llvm.ptr
  %strides = llvm.load %strides_at : !llvm.ptr -> !llvm.ptr
  %rest = llvm.getelementptr %room[%axes] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  "llvm.intr.memcpy"(%room, %sizes, %bytes) {isVolatile = false} : (!llvm.ptr, !llvm.ptr, i64) -> ()
  "llvm.intr.memcpy"(%rest, %strides, %bytes) {isVolatile = false} : (!llvm.ptr, !llvm.ptr, i64) -> ()
  %own_rank_at = llvm.getelementptr %own[0, $array.rank] : (!llvm.ptr) -> !llvm.ptr, !array
  %own_sizes_at = llvm.getelementptr %own[0, $array.sizes] : (!llvm.ptr) -> !llvm.ptr, !array
  %own_strides_at = llvm.getelementptr %own[0, $array.strides] : (!llvm.ptr) -> !llvm.ptr, !array
  %own_data_at = llvm.getelementptr %own[0, $array.data] : (!llvm.ptr) -> !llvm.ptr, !array
  llvm.store %data, %own_data_at : !llvm.ptr, !llvm.ptr
  llvm.store %rank, %own_rank_at : i32, !llvm.ptr
  llvm.store %room, %own_sizes_at : !llvm.ptr, !llvm.ptr
  llvm.store %rest, %own_strides_at : !llvm.ptr, !llvm.ptr
  %slot_fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  llvm.store %own, %slot_fields_at : !llvm.ptr, !llvm.ptr
  llvm.return
}

// `function(*arguments)`, which takes over the tuple, and passes on a NULL.
llvm.func internal @call_with(%function: !llvm.ptr, %arguments: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %arguments, %null : !llvm.ptr
  llvm.cond_br %exists, ^call, ^raise
^call:
  %outcome = llvm.call @PyObject_CallObject(%function, %arguments) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.call @Py_DecRef(%arguments) : (!llvm.ptr) -> ()
  llvm.return %outcome : !llvm.ptr
^raise:
  llvm.return %null : !llvm.ptr
}

// The only result or their tuple if `pack` is a `Pack`, and else `pack(*results)`.
llvm.func internal @returned(%results: !llvm.ptr, %count: i64, %pack: !llvm.ptr) -> !llvm.ptr {
  %way = llvm.ptrtoint %pack : !llvm.ptr to i64
  llvm.switch %way : i64, ^other [$Pack.ONLY: ^only, $Pack.TUPLE: ^tuple]
^only:
  %only = llvm.load %results : !llvm.ptr -> !llvm.ptr
  llvm.return %only : !llvm.ptr
^tuple:
  %tuple = llvm.call @tuple_of(%results, %count) : (!llvm.ptr, i64) -> !llvm.ptr
  llvm.return %tuple : !llvm.ptr
^other:
  %arguments = llvm.call @tuple_of(%results, %count) : (!llvm.ptr, i64) -> !llvm.ptr
  %packed = llvm.call @call_with(%pack, %arguments) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.return %packed : !llvm.ptr
}

// Stores the first address of a slot's array, and the one past its last. An empty array gives
// any two, which costs at most a copy of nothing.
llvm.func internal @span_of(%slot: !llvm.ptr, %start_at: !llvm.ptr, %stop_at: !llvm.ptr) {
  %first = arith.constant 0 : i32
  %step = arith.constant 1 : i32
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  %fields = llvm.load %fields_at : !llvm.ptr -> !llvm.ptr
  %itemsize_at = llvm.getelementptr %slot[0, $slot.itemsize] : (!llvm.ptr) -> !llvm.ptr, !slot
  %rank_at = llvm.getelementptr %fields[0, $array.rank] : (!llvm.ptr) -> !llvm.ptr, !array
  %sizes_at = llvm.getelementptr %fields[0, $array.sizes] : (!llvm.ptr) -> !llvm.ptr, !array
  %strides_at = llvm.getelementptr %fields[0, $array.strides] : (!llvm.ptr) -> !llvm.ptr, !array
  %itemsize = llvm.load %itemsize_at : !llvm.ptr -> i64
  %data_at = llvm.getelementptr %fields[0, $array.data] : (!llvm.ptr) -> !llvm.ptr, !array
  %data = llvm.load %data_at : !llvm.ptr -> i64
  %rank = llvm.load %rank_at : !llvm.ptr -> i32
  %sizes = llvm.load %sizes_at : !llvm.ptr -> !llvm.ptr
  %strides = llvm.load %strides_at : !llvm.ptr -> !llvm.ptr
  %past = arith.addi %data, %itemsize : i64
  %start, %stop = scf.for %k = %first to %rank step %step iter_args(%low = %data, %high = %past) -> (i64, i64) : i32 {
    %size_at = llvm.getelementptr %sizes[%k] : (!llvm.ptr, i32) -> !llvm.ptr, i64
    %stride_at = llvm.getelementptr %strides[%k] : (!llvm.ptr, i32) -> !llvm.ptr, i64
    %size = llvm.load %size_at : !llvm.ptr -> i64
    %stride = llvm.load %stride_at : !llvm.ptr -> i64
    %steps = arith.subi %size, %one : i64
    %reach = arith.muli %steps, %stride : i64
    %down = arith.minsi %reach, %zero : i64
    %up = arith.maxsi %reach, %zero : i64
    %lower = arith.addi %low, %down : i64
    %higher = arith.addi %high, %up : i64
    scf.yield %lower, %higher : i64, i64
  }
  llvm.store %start, %start_at : i64, !llvm.ptr
  llvm.store %stop, %stop_at : i64, !llvm.ptr
  llvm.return
}

llvm.func internal @overlap(%slot: !llvm.ptr, %other: !llvm.ptr) -> i1 {
  %one = arith.constant 1 : i64
  %start_at = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  %stop_at = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  llvm.call @span_of(%slot, %start_at, %stop_at) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  %start = llvm.load %start_at : !llvm.ptr -> i64
  %stop = llvm.load %stop_at : !llvm.ptr -> i64
  llvm.call @span_of(%other, %start_at, %stop_at) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  %other_start = llvm.load %start_at : !llvm.ptr -> i64
  %other_stop = llvm.load %stop_at : !llvm.ptr -> i64
  %starts_before = arith.cmpi ult, %start, %other_stop : i64
  %stops_after = arith.cmpi ult, %other_start, %stop : i64
  %overlaps = arith.andi %starts_before, %stops_after : i1
  llvm.return %overlaps : i1
}

// Marks each of the first `outs` slots that overlaps an argument. True if two of them overlap.
llvm.func internal @find_overlaps(%slots: !llvm.ptr, %outs: i64, %all: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %false = arith.constant false
  %clash = scf.for %k = %zero to %outs step %one iter_args(%earlier = %false) -> i1 : i64 {
    %out = llvm.getelementptr %slots[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
    %later = arith.addi %k, %one : i64
    %with_any, %with_out = scf.for %j = %later to %all step %one iter_args(%any = %false, %any_out = %earlier) -> (i1, i1) : i64 {
      %other = llvm.getelementptr %slots[%j] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
      %overlaps = llvm.call @overlap(%out, %other) : (!llvm.ptr, !llvm.ptr) -> i1
      %is_out = arith.cmpi slt, %j, %outs : i64
      %overlaps_out = arith.andi %overlaps, %is_out : i1
      %now_any = arith.ori %any, %overlaps : i1
      %now_out = arith.ori %any_out, %overlaps_out : i1
      scf.yield %now_any, %now_out : i1, i1
    }
    %is_copied_at = llvm.getelementptr %out[0, $slot.is_copied] : (!llvm.ptr) -> !llvm.ptr, !slot
    %is_copied = arith.extui %with_any : i1 to i64
    llvm.store %is_copied, %is_copied_at : i64, !llvm.ptr
    scf.yield %with_out : i1
  }
  llvm.return %clash : i1
}

// Puts the array of `out=` in the place of a result that was computed beside it.
llvm.func internal @copy_to_out(%call: !llvm.ptr, %out: !llvm.ptr, %result_at: !llvm.ptr) {
  %given_at = llvm.getelementptr %out[0, $slot.object] : (!llvm.ptr) -> !llvm.ptr, !slot
  %given = llvm.load %given_at : !llvm.ptr -> !llvm.ptr
  %result = llvm.load %result_at : !llvm.ptr -> !llvm.ptr
  %is_beside = llvm.icmp "ne" %result, %given : !llvm.ptr
  scf.if %is_beside {
    %zero = arith.constant 0 : i32
    %step = arith.constant 1 : i32
    %fields = llvm.call @fields_of(%result) : (!llvm.ptr) -> !llvm.ptr
    %rank_at = llvm.getelementptr %fields[0, $array.rank] : (!llvm.ptr) -> !llvm.ptr, !array
    %sizes_at = llvm.getelementptr %fields[0, $array.sizes] : (!llvm.ptr) -> !llvm.ptr, !array
    %itemsize_at = llvm.getelementptr %out[0, $slot.itemsize] : (!llvm.ptr) -> !llvm.ptr, !slot
    %rank = llvm.load %rank_at : !llvm.ptr -> i32
    %sizes = llvm.load %sizes_at : !llvm.ptr -> !llvm.ptr
    %itemsize = llvm.load %itemsize_at : !llvm.ptr -> i64
    %bytes = scf.for %k = %zero to %rank step %step iter_args(%product = %itemsize) -> i64 : i32 {
      %size_at = llvm.getelementptr %sizes[%k] : (!llvm.ptr, i32) -> !llvm.ptr, i64
      %size = llvm.load %size_at : !llvm.ptr -> i64
      %larger = arith.muli %product, %size : i64
      scf.yield %larger : i64
    }
    %out_fields_at = llvm.getelementptr %out[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
    %out_fields = llvm.load %out_fields_at : !llvm.ptr -> !llvm.ptr
    %target_at = llvm.getelementptr %out_fields[0, $array.data] : (!llvm.ptr) -> !llvm.ptr, !array
    %target = llvm.load %target_at : !llvm.ptr -> !llvm.ptr
    %source_at = llvm.getelementptr %fields[0, $array.data] : (!llvm.ptr) -> !llvm.ptr, !array
    %source = llvm.load %source_at : !llvm.ptr -> !llvm.ptr
    %is_large = llvm.call @is_pooled(%bytes) : (i64) -> i1
    llvm.call @release_gil_if_long(%call, %is_large) : (!llvm.ptr, i1) -> ()
    "llvm.intr.memcpy"(%target, %source, %bytes) {isVolatile = false} : (!llvm.ptr, !llvm.ptr, i64) -> ()
    llvm.call @take_gil(%call) : (!llvm.ptr) -> ()
    llvm.call @Py_IncRef(%given) : (!llvm.ptr) -> ()
    llvm.store %given, %result_at : !llvm.ptr, !llvm.ptr
    llvm.call @Py_DecRef(%result) : (!llvm.ptr) -> ()
  }
  llvm.return
}
