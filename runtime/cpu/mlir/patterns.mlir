// Matches Python objects against the patterns that patterns.py writes, and fills the slots of a
// call as it goes. It runs no Python code, keeps the GIL and raises nothing.

llvm.func @PyObject_RichCompareBool(!llvm.ptr, !llvm.ptr, i32) -> i32
llvm.func @PyFloat_AsDouble(!llvm.ptr) -> f64
llvm.func @PyLong_AsLongLongAndOverflow(!llvm.ptr, !llvm.ptr) -> i64
llvm.func @PyNumber_AsSsize_t(!llvm.ptr, !llvm.ptr) -> i64
llvm.func @PyList_Size(!llvm.ptr) -> i64
llvm.func @PyList_GetItem(!llvm.ptr, i64) -> !llvm.ptr
llvm.func @PyObject_GetAttr(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
llvm.func @PyObject_Size(!llvm.ptr) -> i64
llvm.func @PyDict_Size(!llvm.ptr) -> i64
llvm.func @PyDict_GetItem(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
llvm.func @PyDict_Next(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @getenv(!llvm.ptr) -> !llvm.ptr
llvm.func @strcmp(!llvm.ptr, !llvm.ptr) -> i32

// Returns the end of the pattern if the object matches it, and NULL if not.
llvm.func internal @match(%node: !llvm.ptr, %object: !llvm.ptr, %slots: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %header_at = llvm.getelementptr %python[0, $python.header_bytes] : (!llvm.ptr) -> !llvm.ptr, !python
  %header = llvm.load %header_at : !llvm.ptr -> i64
  %fields = llvm.getelementptr %object[%header] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %type_at = llvm.getelementptr %fields[-1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr  // It ends the header.
  %type = llvm.load %type_at : !llvm.ptr -> !llvm.ptr
  %wanted_at = llvm.getelementptr %node[0, $node.type] : (!llvm.ptr) -> !llvm.ptr, !node
  %wanted = llvm.load %wanted_at : !llvm.ptr -> !llvm.ptr
  %is_any = llvm.icmp "eq" %wanted, %null : !llvm.ptr
  %is_exact = llvm.icmp "eq" %wanted, %type : !llvm.ptr
  %has_type = arith.ori %is_any, %is_exact : i1
  llvm.cond_br %has_type, ^choose, ^no
^choose:
  %kind_at = llvm.getelementptr %node[0, $node.kind] : (!llvm.ptr) -> !llvm.ptr, !node
  %kind = llvm.load %kind_at : !llvm.ptr -> i64
  %a_at = llvm.getelementptr %node[0, $node.a] : (!llvm.ptr) -> !llvm.ptr, !node
  %b_at = llvm.getelementptr %node[0, $node.b] : (!llvm.ptr) -> !llvm.ptr, !node
  %a = llvm.load %a_at : !llvm.ptr -> i64
  %b = llvm.load %b_at : !llvm.ptr -> i64
  %next = llvm.getelementptr %node[1] : (!llvm.ptr) -> !llvm.ptr, !node
  llvm.switch %kind : i64, ^leaf [
    $Node.SAME: ^same, $Node.EQUAL: ^equal, $Node.BITS: ^bits, $Node.TUPLE: ^tuple,
    $Node.LIST: ^list, $Node.DICT: ^dict, $Node.ALL: ^all, $Node.ENTRY: ^entry,
    $Node.GUARD: ^guard, $Node.OBJECT: ^object, $Node.ITEM: ^item_of, $Node.FIELD: ^field,
    $Node.LENGTH: ^length, $Node.APART: ^apart, $Node.READ_ONLY: ^read_only, $Node.CONTENTS: ^contents,
    $Node.IDENTITY: ^identity, $Node.ONE_OWNER: ^one_owner, $Node.VARIABLE: ^variable
  ]
^same:
  %address = llvm.ptrtoint %object : !llvm.ptr to i64
  %is_same = arith.cmpi eq, %address, %a : i64
  llvm.cond_br %is_same, ^yes, ^no
^identity:
  %own_address = llvm.ptrtoint %object : !llvm.ptr to i64
  %is_it = arith.cmpi eq, %own_address, %a : i64
  %must_be = arith.trunci %b : i64 to i1
  %is_as_wanted = arith.cmpi eq, %is_it, %must_be : i1
  llvm.cond_br %is_as_wanted, ^reached(%object : !llvm.ptr), ^no
^equal:
  %py_eq = arith.constant 2 : i32
  %py_true = arith.constant 1 : i32
  %other = llvm.inttoptr %a : i64 to !llvm.ptr
  %comparison = llvm.call @PyObject_RichCompareBool(%object, %other, %py_eq) : (!llvm.ptr, !llvm.ptr, i32) -> i32
  %is_equal = arith.cmpi eq, %comparison, %py_true : i32
  llvm.cond_br %is_equal, ^yes, ^no
^bits:
  %float = llvm.call @PyFloat_AsDouble(%object) : (!llvm.ptr) -> f64
  %bits = arith.bitcast %float : f64 to i64
  %has_bits = arith.cmpi eq, %bits, %a : i64
  llvm.cond_br %has_bits, ^yes, ^no
^tuple:
  %tuple_length = llvm.call @PyTuple_Size(%object) : (!llvm.ptr) -> i64
  %of_tuple = llvm.mlir.addressof @PyTuple_GetItem : !llvm.ptr
  llvm.br ^sequence(%tuple_length, %of_tuple : i64, !llvm.ptr)
^list:
  %list_length = llvm.call @PyList_Size(%object) : (!llvm.ptr) -> i64
  %of_list = llvm.mlir.addressof @PyList_GetItem : !llvm.ptr
  llvm.br ^sequence(%list_length, %of_list : i64, !llvm.ptr)
^all:
  %itself = llvm.mlir.addressof @itself : !llvm.ptr
  llvm.br ^sequence(%a, %itself : i64, !llvm.ptr)
^sequence(%length: i64, %item_of: !llvm.ptr):
  %zero = arith.constant 0 : i64
  %has_length = arith.cmpi eq, %length, %a : i64
  llvm.cond_br %has_length, ^items(%zero, %next : i64, !llvm.ptr), ^no
^items(%k: i64, %child: !llvm.ptr):
  %is_left = arith.cmpi slt, %k, %a : i64
  %holds = llvm.icmp "ne" %child, %null : !llvm.ptr
  %goes_on = arith.andi %is_left, %holds : i1
  llvm.cond_br %goes_on, ^item, ^return(%child : !llvm.ptr)
^item:
  %one = arith.constant 1 : i64
  %item = llvm.call %item_of(%object, %k) : !llvm.ptr, (!llvm.ptr, i64) -> !llvm.ptr
  %sibling = llvm.call @match(%child, %item, %slots) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %following = arith.addi %k, %one : i64
  llvm.br ^items(%following, %sibling : i64, !llvm.ptr)
^dict:
  %after_dict = llvm.call @match_dict(%next, %a, %object, %slots) : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.return %after_dict : !llvm.ptr
^entry:
  %dict = llvm.inttoptr %a : i64 to !llvm.ptr
  %key = llvm.inttoptr %b : i64 to !llvm.ptr
  %found = llvm.call @PyDict_GetItem(%dict, %key) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %is_missing = llvm.icmp "eq" %found, %null : !llvm.ptr
  %missing_at = llvm.getelementptr %python[0, $python.not_implemented] : (!llvm.ptr) -> !llvm.ptr, !python
  %missing = llvm.load %missing_at : !llvm.ptr -> !llvm.ptr
  %entry = llvm.select %is_missing, %missing, %found : i1, !llvm.ptr
  llvm.br ^reached(%entry : !llvm.ptr)
^object:
  %named = llvm.inttoptr %a : i64 to !llvm.ptr
  llvm.br ^reached(%named : !llvm.ptr)
^item_of:
  %list = llvm.inttoptr %a : i64 to !llvm.ptr
  %listed = llvm.call @PyList_GetItem(%list, %b) : (!llvm.ptr, i64) -> !llvm.ptr
  llvm.br ^unless_raised(%listed : !llvm.ptr)
^field:
  %owner = llvm.inttoptr %a : i64 to !llvm.ptr
  %name = llvm.inttoptr %b : i64 to !llvm.ptr
  %field = llvm.call @PyObject_GetAttr(%owner, %name) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.call @Py_DecRef(%field) : (!llvm.ptr) -> ()  // Its owner still holds it.
  llvm.br ^unless_raised(%field : !llvm.ptr)
^unless_raised(%fetched: !llvm.ptr):
  %has_raised = llvm.icmp "eq" %fetched, %null : !llvm.ptr
  llvm.cond_br %has_raised, ^raised, ^reached(%fetched : !llvm.ptr)
^raised:
  llvm.call @PyErr_Clear() : () -> ()
  llvm.br ^no
^reached(%value: !llvm.ptr):
  %after_value = llvm.call @match(%next, %value, %slots) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.return %after_value : !llvm.ptr
^length:
  %sized = llvm.inttoptr %a : i64 to !llvm.ptr
  %items = llvm.call @PyObject_Size(%sized) : (!llvm.ptr) -> i64
  %is_as_long = arith.cmpi eq, %items, %b : i64
  llvm.cond_br %is_as_long, ^yes, ^no
^read_only:
  %writeable = arith.constant 1024 : i32
  %no_flag = arith.constant 0 : i32
  %constant = llvm.inttoptr %a : i64 to !llvm.ptr
  %constant_fields = llvm.call @fields_of(%constant) : (!llvm.ptr) -> !llvm.ptr
  %flags_at = llvm.getelementptr %constant_fields[0, $array.flags] : (!llvm.ptr) -> !llvm.ptr, !array
  %flags = llvm.load %flags_at : !llvm.ptr -> i32
  %flag = arith.andi %flags, %writeable : i32
  %is_read_only = arith.cmpi eq, %flag, %no_flag : i32
  llvm.cond_br %is_read_only, ^yes, ^no
^contents:
  %no_difference = arith.constant 0 : i32
  %compared = llvm.getelementptr %slots[%a] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  %compared_fields_at = llvm.getelementptr %compared[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  %compared_fields = llvm.load %compared_fields_at : !llvm.ptr -> !llvm.ptr
  %data_at = llvm.getelementptr %compared_fields[0, $array.data] : (!llvm.ptr) -> !llvm.ptr, !array
  %data = llvm.load %data_at : !llvm.ptr -> !llvm.ptr
  %bytes = llvm.inttoptr %b : i64 to !llvm.ptr
  %old_data = llvm.call @PyBytes_AsString(%bytes) : (!llvm.ptr) -> !llvm.ptr
  %byte_count = llvm.call @PyObject_Size(%bytes) : (!llvm.ptr) -> i64
  %difference = llvm.call @memcmp(%data, %old_data, %byte_count) : (!llvm.ptr, !llvm.ptr, i64) -> i32
  %is_unchanged = arith.cmpi eq, %difference, %no_difference : i32
  llvm.cond_br %is_unchanged, ^yes, ^no
^apart:
  %is_apart = llvm.call @is_apart(%slots, %a, %b) : (!llvm.ptr, i64, i64) -> i1
  llvm.cond_br %is_apart, ^yes, ^no
^one_owner:
  %has_one_owner = llvm.call @has_one_owner(%slots, %a, %b) : (!llvm.ptr, i64, i64) -> i1
  llvm.cond_br %has_one_owner, ^yes, ^no
^variable:
  %is_default = llvm.call @is_default(%a, %b) : (i64, i64) -> i1
  llvm.cond_br %is_default, ^yes, ^no
^guard:
  %after_guard = llvm.call @match_guard(%next, %a, %slots) : (!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
  llvm.return %after_guard : !llvm.ptr
^leaf:
  %slot = llvm.getelementptr %slots[%a] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  %object_at = llvm.getelementptr %slot[0, $slot.object] : (!llvm.ptr) -> !llvm.ptr, !slot
  %itemsize_at = llvm.getelementptr %slot[0, $slot.itemsize] : (!llvm.ptr) -> !llvm.ptr, !slot
  llvm.store %object, %object_at : !llvm.ptr, !llvm.ptr
  llvm.store %b, %itemsize_at : i64, !llvm.ptr
  llvm.switch %kind : i64, ^number [$Node.ARRAY: ^array, $Node.CAPTURED: ^captured]
^array:
  %fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  llvm.store %fields, %fields_at : !llvm.ptr, !llvm.ptr
  %after_array = llvm.call @match_array(%next, %fields) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.return %after_array : !llvm.ptr
^captured:
  %captured = llvm.load %next : !llvm.ptr -> !llvm.ptr
  %captured_fields = llvm.getelementptr %captured[%header] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %slot_fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  llvm.store %captured_fields, %slot_fields_at : !llvm.ptr, !llvm.ptr
  %after_captured = llvm.getelementptr %next[1] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.return %after_captured : !llvm.ptr
^number:
  %after_number = llvm.call @match_number(%next, %kind, %object, %slot) : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.return %after_number : !llvm.ptr
^return(%end: !llvm.ptr):
  llvm.return %end : !llvm.ptr
^yes:
  llvm.return %next : !llvm.ptr
^no:
  llvm.return %null : !llvm.ptr
}

// Whether an environment variable is unset or empty, or has its default. Both are bytes objects.
llvm.func internal @is_default(%name: i64, %default: i64) -> i1 {
  %same = arith.constant 0 : i32
  %end = arith.constant 0 : i8
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %name_bytes = llvm.inttoptr %name : i64 to !llvm.ptr
  %name_text = llvm.call @PyBytes_AsString(%name_bytes) : (!llvm.ptr) -> !llvm.ptr
  %value = llvm.call @getenv(%name_text) : (!llvm.ptr) -> !llvm.ptr
  %is_set = llvm.icmp "ne" %value, %null : !llvm.ptr
  %is_default = scf.if %is_set -> i1 {
    %default_bytes = llvm.inttoptr %default : i64 to !llvm.ptr
    %default_text = llvm.call @PyBytes_AsString(%default_bytes) : (!llvm.ptr) -> !llvm.ptr
    %order = llvm.call @strcmp(%value, %default_text) : (!llvm.ptr, !llvm.ptr) -> i32
    %is_same = arith.cmpi eq, %order, %same : i32
    %first = llvm.load %value : !llvm.ptr -> i8
    %is_empty = arith.cmpi eq, %first, %end : i8
    %either = arith.ori %is_same, %is_empty : i1
    scf.yield %either : i1
  } else {
    scf.yield %true : i1
  }
  llvm.return %is_default : i1
}

// Whether the span of one slot overlaps that of no other among the first `count`.
llvm.func internal @is_apart(%slots: !llvm.ptr, %number: i64, %count: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %slot = llvm.getelementptr %slots[%number] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  %is_apart = scf.for %k = %zero to %count step %one iter_args(%so_far = %true) -> i1 : i64 {
    %other = llvm.getelementptr %slots[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
    %overlaps = llvm.call @overlap(%slot, %other) : (!llvm.ptr, !llvm.ptr) -> i1
    %is_other = arith.cmpi ne, %k, %number : i64
    %clashes = arith.andi %overlaps, %is_other : i1
    %is_free = arith.xori %clashes, %true : i1
    %still = arith.andi %so_far, %is_free : i1
    scf.yield %still : i1
  }
  llvm.return %is_apart : i1
}

// Whether addresses show all that one slot shares with the first `count`. They may not where two
// arrays have their memory from different owners, which can be two maps of one file.
llvm.func internal @has_one_owner(%slots: !llvm.ptr, %number: i64, %count: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %slot = llvm.getelementptr %slots[%number] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  %owner = llvm.call @owner_of(%slot) : (!llvm.ptr) -> !llvm.ptr
  %is_numpys = llvm.icmp "eq" %owner, %null : !llvm.ptr
  %stop = arith.select %is_numpys, %zero, %count : i64
  %has_one = scf.for %k = %zero to %stop step %one iter_args(%so_far = %true) -> i1 : i64 {
    %other = llvm.getelementptr %slots[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
    %others = llvm.call @owner_of(%other) : (!llvm.ptr) -> !llvm.ptr
    %has_none = llvm.icmp "eq" %others, %null : !llvm.ptr
    %is_same = llvm.icmp "eq" %others, %owner : !llvm.ptr
    %is_plain = arith.ori %has_none, %is_same : i1
    %still = arith.andi %so_far, %is_plain : i1
    scf.yield %still : i1
  }
  llvm.return %has_one : i1
}

// The first of a slot's bases that is no plain ndarray. NULL for a number, or if there is none.
llvm.func internal @owner_of(%slot: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %ndarray_at = llvm.getelementptr %python[0, $python.array_type] : (!llvm.ptr) -> !llvm.ptr, !python
  %ndarray = llvm.load %ndarray_at : !llvm.ptr -> !llvm.ptr
  %first_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  %first = llvm.load %first_at : !llvm.ptr -> !llvm.ptr
  %stand_in = llvm.getelementptr %slot[0, $slot.data] : (!llvm.ptr) -> !llvm.ptr, !slot
  %is_number = llvm.icmp "eq" %first, %stand_in : !llvm.ptr
  llvm.cond_br %is_number, ^return(%null : !llvm.ptr), ^array(%first : !llvm.ptr)
^array(%fields: !llvm.ptr):
  %base_at = llvm.getelementptr %fields[0, $array.base] : (!llvm.ptr) -> !llvm.ptr, !array
  %base = llvm.load %base_at : !llvm.ptr -> !llvm.ptr
  %is_last = llvm.icmp "eq" %base, %null : !llvm.ptr
  llvm.cond_br %is_last, ^return(%null : !llvm.ptr), ^base
^base:
  %base_fields = llvm.call @fields_of(%base) : (!llvm.ptr) -> !llvm.ptr
  %type_at = llvm.getelementptr %base_fields[-1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %type = llvm.load %type_at : !llvm.ptr -> !llvm.ptr
  %is_array = llvm.icmp "eq" %type, %ndarray : !llvm.ptr
  llvm.cond_br %is_array, ^array(%base_fields : !llvm.ptr), ^return(%base : !llvm.ptr)
^return(%owner: !llvm.ptr):
  llvm.return %owner : !llvm.ptr
}

llvm.func internal @itself(%object: !llvm.ptr, %position: i64) -> !llvm.ptr {
  llvm.return %object : !llvm.ptr
}

llvm.func internal @match_dict(%first: !llvm.ptr, %count: i64, %dict: !llvm.ptr, %slots: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %position_at = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  %key_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %value_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  llvm.store %zero, %position_at : i64, !llvm.ptr
  %length = llvm.call @PyDict_Size(%dict) : (!llvm.ptr) -> i64
  %has_length = arith.cmpi eq, %length, %count : i64
  llvm.cond_br %has_length, ^items(%count, %first : i64, !llvm.ptr), ^return(%null : !llvm.ptr)
^items(%left: i64, %node: !llvm.ptr):
  %is_left = arith.cmpi sgt, %left, %zero : i64
  %holds = llvm.icmp "ne" %node, %null : !llvm.ptr
  %goes_on = arith.andi %is_left, %holds : i1
  llvm.cond_br %goes_on, ^key, ^return(%node : !llvm.ptr)
^key:
  llvm.call @PyDict_Next(%dict, %position_at, %key_at, %value_at) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %key = llvm.load %key_at : !llvm.ptr -> !llvm.ptr
  %after_key = llvm.call @match(%node, %key, %slots) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_key = llvm.icmp "ne" %after_key, %null : !llvm.ptr
  llvm.cond_br %has_key, ^value, ^return(%null : !llvm.ptr)
^value:
  %value = llvm.load %value_at : !llvm.ptr -> !llvm.ptr
  %after_value = llvm.call @match(%after_key, %value, %slots) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %fewer = arith.subi %left, %one : i64
  llvm.br ^items(%fewer, %after_value : i64, !llvm.ptr)
^return(%end: !llvm.ptr):
  llvm.return %end : !llvm.ptr
}

llvm.func internal @unit_of(%dtype_fields: !llvm.ptr) -> i64 {
  %metadata_at = llvm.getelementptr %dtype_fields[0, $dtype.c_metadata] : (!llvm.ptr) -> !llvm.ptr, !dtype
  %metadata = llvm.load %metadata_at : !llvm.ptr -> !llvm.ptr
  %unit_at = llvm.getelementptr %metadata[0, $time_metadata.unit] : (!llvm.ptr) -> !llvm.ptr, !time_metadata
  %unit = llvm.load %unit_at : !llvm.ptr -> i64
  llvm.return %unit : i64
}

llvm.func internal @match_array(%wanted: !llvm.ptr, %fields: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  // A dtype is not compared by identity, as each array that was pickled has its own.
  %dtype_at = llvm.getelementptr %fields[0, $array.dtype] : (!llvm.ptr) -> !llvm.ptr, !array
  %dtype = llvm.load %dtype_at : !llvm.ptr -> !llvm.ptr
  %dtype_fields = llvm.call @fields_of(%dtype) : (!llvm.ptr) -> !llvm.ptr
  %class_at = llvm.getelementptr %dtype_fields[-1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %class = llvm.load %class_at : !llvm.ptr -> !llvm.ptr
  %wanted_class_at = llvm.getelementptr %wanted[0, $wanted.dtype_class] : (!llvm.ptr) -> !llvm.ptr, !wanted
  %wanted_class = llvm.load %wanted_class_at : !llvm.ptr -> !llvm.ptr
  %has_class = llvm.icmp "eq" %class, %wanted_class : !llvm.ptr

  %order_at = llvm.getelementptr %dtype_fields[0, $dtype.byte_order] : (!llvm.ptr) -> !llvm.ptr, !dtype
  %order_byte = llvm.load %order_at : !llvm.ptr -> i8
  %order = arith.extui %order_byte : i8 to i64
  %wanted_order_at = llvm.getelementptr %wanted[0, $wanted.byte_order] : (!llvm.ptr) -> !llvm.ptr, !wanted
  %wanted_order = llvm.load %wanted_order_at : !llvm.ptr -> i64
  %has_order = arith.cmpi eq, %order, %wanted_order : i64

  %flags_at = llvm.getelementptr %fields[0, $array.flags] : (!llvm.ptr) -> !llvm.ptr, !array
  %flag_bits = llvm.load %flags_at : !llvm.ptr -> i32
  %flags = arith.extui %flag_bits : i32 to i64
  %mask_at = llvm.getelementptr %wanted[0, $wanted.mask] : (!llvm.ptr) -> !llvm.ptr, !wanted
  %wanted_flags_at = llvm.getelementptr %wanted[0, $wanted.flags] : (!llvm.ptr) -> !llvm.ptr, !wanted
  %mask = llvm.load %mask_at : !llvm.ptr -> i64
  %wanted_flags = llvm.load %wanted_flags_at : !llvm.ptr -> i64
  %masked = arith.andi %flags, %mask : i64
  %has_flags = arith.cmpi eq, %masked, %wanted_flags : i64

  %ndim_at = llvm.getelementptr %fields[0, $array.rank] : (!llvm.ptr) -> !llvm.ptr, !array
  %ndim = llvm.load %ndim_at : !llvm.ptr -> i32
  %rank = arith.extsi %ndim : i32 to i64
  %wanted_rank_at = llvm.getelementptr %wanted[0, $wanted.rank] : (!llvm.ptr) -> !llvm.ptr, !wanted
  %wanted_rank = llvm.load %wanted_rank_at : !llvm.ptr -> i64
  %has_rank = arith.cmpi eq, %rank, %wanted_rank : i64

  %has_dtype = arith.andi %has_class, %has_order : i1
  %has_flags_and_rank = arith.andi %has_flags, %has_rank : i1
  %is_alike = arith.andi %has_dtype, %has_flags_and_rank : i1
  %zero = arith.constant 0 : i64
  llvm.cond_br %is_alike, ^alike, ^no
^alike:
  %time_at = llvm.getelementptr %wanted[0, $wanted.time] : (!llvm.ptr) -> !llvm.ptr, !wanted
  %time = llvm.load %time_at : !llvm.ptr -> !llvm.ptr
  %is_number = llvm.icmp "eq" %time, %null : !llvm.ptr
  llvm.cond_br %is_number, ^axes(%zero : i64), ^time
^time:
  // All units share one class, and a zone is in the metadata.
  %time_fields = llvm.call @fields_of(%time) : (!llvm.ptr) -> !llvm.ptr
  %wanted_unit = llvm.call @unit_of(%time_fields) : (!llvm.ptr) -> i64
  %unit = llvm.call @unit_of(%dtype_fields) : (!llvm.ptr) -> i64
  %has_unit = arith.cmpi eq, %unit, %wanted_unit : i64
  %metadata_at = llvm.getelementptr %dtype_fields[0, $dtype.metadata] : (!llvm.ptr) -> !llvm.ptr, !dtype
  %metadata = llvm.load %metadata_at : !llvm.ptr -> !llvm.ptr
  %is_naive = llvm.icmp "eq" %metadata, %null : !llvm.ptr
  %has_time = arith.andi %has_unit, %is_naive : i1
  llvm.cond_br %has_time, ^axes(%zero : i64), ^no
^axes(%k: i64):
  %axes = llvm.getelementptr %wanted[1] : (!llvm.ptr) -> !llvm.ptr, !wanted
  %axis = llvm.getelementptr %axes[%k] : (!llvm.ptr, i64) -> !llvm.ptr, !axis
  %is_left = arith.cmpi slt, %k, %rank : i64
  llvm.cond_br %is_left, ^axis, ^yes
^axis:
  %one = arith.constant 1 : i64
  %sizes_at = llvm.getelementptr %fields[0, $array.sizes] : (!llvm.ptr) -> !llvm.ptr, !array
  %strides_at = llvm.getelementptr %fields[0, $array.strides] : (!llvm.ptr) -> !llvm.ptr, !array
  %on_size = llvm.getelementptr %axis[0, $axis.size] : (!llvm.ptr) -> !llvm.ptr, !axis
  %on_stride = llvm.getelementptr %axis[0, $axis.stride] : (!llvm.ptr) -> !llvm.ptr, !axis
  %has_size = llvm.call @agrees(%on_size, %sizes_at, %k) : (!llvm.ptr, !llvm.ptr, i64) -> i1
  %has_stride = llvm.call @agrees(%on_stride, %strides_at, %k) : (!llvm.ptr, !llvm.ptr, i64) -> i1
  %holds = arith.andi %has_size, %has_stride : i1
  %following = arith.addi %k, %one : i64
  llvm.cond_br %holds, ^axes(%following : i64), ^no
^yes:
  llvm.return %axis : !llvm.ptr
^no:
  llvm.return %null : !llvm.ptr
}

// Whether `((*numbers_at)[k] == claim[0]) == claim[1]`.
llvm.func internal @agrees(%claim: !llvm.ptr, %numbers_at: !llvm.ptr, %k: i64) -> i1 {
  %numbers = llvm.load %numbers_at : !llvm.ptr -> !llvm.ptr
  %number_at = llvm.getelementptr %numbers[%k] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %number = llvm.load %number_at : !llvm.ptr -> i64
  %compared = llvm.load %claim : !llvm.ptr -> i64
  %wanted_at = llvm.getelementptr %claim[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %wanted = llvm.load %wanted_at : !llvm.ptr -> i64
  %is_equal = arith.cmpi eq, %number, %compared : i64
  %outcome = arith.extui %is_equal : i1 to i64
  %agrees = arith.cmpi eq, %outcome, %wanted : i64
  llvm.return %agrees : i1
}

// Makes the slot look like an array of shape (), or for a size n like one of shape (n, 0).
llvm.func internal @match_number(%next: !llvm.ptr, %kind: i64, %object: !llvm.ptr, %slot: !llvm.ptr) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %none = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %overflow_at = llvm.alloca %one x i32 : (i64) -> !llvm.ptr
  %data_at = llvm.getelementptr %slot[0, $slot.data] : (!llvm.ptr) -> !llvm.ptr, !slot
  %rank_at = llvm.getelementptr %slot[0, $slot.rank] : (!llvm.ptr) -> !llvm.ptr, !slot
  %sizes_at = llvm.getelementptr %slot[0, $slot.sizes] : (!llvm.ptr) -> !llvm.ptr, !slot
  %strides_at = llvm.getelementptr %slot[0, $slot.strides] : (!llvm.ptr) -> !llvm.ptr, !slot
  %words = llvm.getelementptr %slot[0, $slot.value] : (!llvm.ptr) -> !llvm.ptr, !slot
  %fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  llvm.store %data_at, %fields_at : !llvm.ptr, !llvm.ptr
  llvm.store %words, %data_at : !llvm.ptr, !llvm.ptr
  llvm.store %none, %rank_at : i32, !llvm.ptr
  llvm.store %words, %sizes_at : !llvm.ptr, !llvm.ptr
  llvm.store %words, %strides_at : !llvm.ptr, !llvm.ptr
  llvm.switch %kind : i64, ^size [$Node.FLOAT: ^float, $Node.INT: ^int, $Node.SCALAR: ^scalar]
^float:
  %float = llvm.call @PyFloat_AsDouble(%object) : (!llvm.ptr) -> f64
  llvm.store %float, %words : f64, !llvm.ptr
  llvm.return %next : !llvm.ptr
^int:  // A bool too, which is the first byte.
  %int = llvm.call @PyLong_AsLongLongAndOverflow(%object, %overflow_at) : (!llvm.ptr, !llvm.ptr) -> i64
  llvm.store %int, %words : i64, !llvm.ptr
  %overflow = llvm.load %overflow_at : !llvm.ptr -> i32
  %fits = arith.cmpi eq, %overflow, %none : i32
  %after_int = llvm.select %fits, %next, %null : i1, !llvm.ptr
  llvm.return %after_int : !llvm.ptr
^scalar:  // The value of one of NumPy's follows its header.
  %value = llvm.call @fields_of(%object) : (!llvm.ptr) -> !llvm.ptr
  llvm.store %value, %data_at : !llvm.ptr, !llvm.ptr
  llvm.return %next : !llvm.ptr
^size:  // One beyond 64 bits is clipped, and then lies outside the bounds.
  %zero = arith.constant 0 : i64
  %two = arith.constant 2 : i32
  %size = llvm.call @PyNumber_AsSsize_t(%object, %null) : (!llvm.ptr, !llvm.ptr) -> i64
  %second = llvm.getelementptr %slot[0, $slot.second_size] : (!llvm.ptr) -> !llvm.ptr, !slot
  llvm.store %two, %rank_at : i32, !llvm.ptr
  llvm.store %size, %words : i64, !llvm.ptr
  llvm.store %zero, %second : i64, !llvm.ptr
  %stop_at = llvm.getelementptr %next[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %end = llvm.getelementptr %next[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %start = llvm.load %next : !llvm.ptr -> i64
  %stop = llvm.load %stop_at : !llvm.ptr -> i64
  %from_start = arith.cmpi sge, %size, %start : i64
  %before_stop = arith.cmpi slt, %size, %stop : i64
  %is_within = arith.andi %from_start, %before_stop : i1
  %after_size = llvm.select %is_within, %end, %null : i1, !llvm.ptr
  llvm.return %after_size : !llvm.ptr
}

// Compares two expressions. `allowed` is a set of `Order`s.
llvm.func internal @match_guard(%first: !llvm.ptr, %allowed: i64, %slots: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %less = arith.constant $Order.LESS : i64
  %equal = arith.constant $Order.EQUAL : i64
  %greater = arith.constant $Order.GREATER : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %two = arith.constant 2 : i64
  %pair = llvm.alloca %two x i64 : (i64) -> !llvm.ptr
  %end = llvm.call @evaluate_two(%first, %slots, %pair) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_values = llvm.icmp "ne" %end, %null : !llvm.ptr
  llvm.cond_br %has_values, ^compare, ^no
^compare:
  %right_at = llvm.getelementptr %pair[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %left = llvm.load %pair : !llvm.ptr -> i64
  %right = llvm.load %right_at : !llvm.ptr -> i64
  %is_less = arith.cmpi slt, %left, %right : i64
  %is_equal = arith.cmpi eq, %left, %right : i64
  %unless_less = arith.select %is_equal, %equal, %greater : i64
  %order = arith.select %is_less, %less, %unless_less : i64
  %common = arith.andi %order, %allowed : i64
  %holds = arith.cmpi ne, %common, %zero : i64
  llvm.cond_br %holds, ^yes, ^no
^yes:
  llvm.return %end : !llvm.ptr
^no:
  llvm.return %null : !llvm.ptr
}

llvm.func internal @evaluate_two(%first: !llvm.ptr, %slots: !llvm.ptr, %pair: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %second = llvm.call @evaluate(%first, %slots, %pair) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_first = llvm.icmp "ne" %second, %null : !llvm.ptr
  llvm.cond_br %has_first, ^second, ^no
^second:
  %right_at = llvm.getelementptr %pair[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %end = llvm.call @evaluate(%second, %slots, %right_at) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.return %end : !llvm.ptr
^no:
  llvm.return %null : !llvm.ptr
}

// Stores the value of an expression of `Term`s in prefix order, and returns its end. NULL leaves
// the guard to Python: after an overflow, and for a divisor below 1.
llvm.func internal @evaluate(%term: !llvm.ptr, %slots: !llvm.ptr, %value_at: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %two = arith.constant 2 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %pair = llvm.alloca %two x i64 : (i64) -> !llvm.ptr
  %kind = llvm.load %term : !llvm.ptr -> i64
  %operands = llvm.getelementptr %term[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %third = llvm.getelementptr %term[2] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.switch %kind : i64, ^binary [$Term.CONSTANT: ^constant, $Term.SIZE: ^axis, $Term.STRIDE: ^axis, $Term.INT: ^number]
^constant:
  %constant = llvm.load %operands : !llvm.ptr -> i64
  llvm.br ^yes(%constant, %third : i64, !llvm.ptr)
^axis:
  %number = llvm.load %operands : !llvm.ptr -> i64
  %axis = llvm.load %third : !llvm.ptr -> i64
  %slot = llvm.getelementptr %slots[%number] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  %fields_at = llvm.getelementptr %slot[0, $slot.fields] : (!llvm.ptr) -> !llvm.ptr, !slot
  %fields = llvm.load %fields_at : !llvm.ptr -> !llvm.ptr
  %sizes_at = llvm.getelementptr %fields[0, $array.sizes] : (!llvm.ptr) -> !llvm.ptr, !array
  %strides_at = llvm.getelementptr %fields[0, $array.strides] : (!llvm.ptr) -> !llvm.ptr, !array
  %size_kind = arith.constant $Term.SIZE : i64
  %is_size = arith.cmpi eq, %kind, %size_kind : i64
  %list_at = llvm.select %is_size, %sizes_at, %strides_at : i1, !llvm.ptr
  %list = llvm.load %list_at : !llvm.ptr -> !llvm.ptr
  %entry_at = llvm.getelementptr %list[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %entry = llvm.load %entry_at : !llvm.ptr -> i64
  %after_axis = llvm.getelementptr %term[3] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.br ^yes(%entry, %after_axis : i64, !llvm.ptr)
^number:
  %position = llvm.load %operands : !llvm.ptr -> i64
  %word_at = llvm.getelementptr %slots[%position, $slot.value] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  %word = llvm.load %word_at : !llvm.ptr -> i64
  llvm.br ^yes(%word, %third : i64, !llvm.ptr)
^binary:
  %after = llvm.call @evaluate_two(%operands, %slots, %pair) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_values = llvm.icmp "ne" %after, %null : !llvm.ptr
  llvm.cond_br %has_values, ^apply, ^no
^apply:
  %right_at = llvm.getelementptr %pair[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %left = llvm.load %pair : !llvm.ptr -> i64
  %right = llvm.load %right_at : !llvm.ptr -> i64
  llvm.switch %kind : i64, ^max [$Term.ADD: ^add, $Term.MULTIPLY: ^multiply, $Term.DIVIDE: ^divide]
^add:
  %checked_sum = "llvm.intr.sadd.with.overflow"(%left, %right) : (i64, i64) -> !llvm.struct<(i64, i1)>
  %sum = llvm.extractvalue %checked_sum[0] : !llvm.struct<(i64, i1)>
  %sum_overflows = llvm.extractvalue %checked_sum[1] : !llvm.struct<(i64, i1)>
  llvm.cond_br %sum_overflows, ^no, ^yes(%sum, %after : i64, !llvm.ptr)
^multiply:
  %checked_product = "llvm.intr.smul.with.overflow"(%left, %right) : (i64, i64) -> !llvm.struct<(i64, i1)>
  %product = llvm.extractvalue %checked_product[0] : !llvm.struct<(i64, i1)>
  %product_overflows = llvm.extractvalue %checked_product[1] : !llvm.struct<(i64, i1)>
  llvm.cond_br %product_overflows, ^no, ^yes(%product, %after : i64, !llvm.ptr)
^divide:
  %is_positive = arith.cmpi sgt, %right, %zero : i64
  llvm.cond_br %is_positive, ^quotient, ^no
^quotient:
  %truncated = arith.divsi %left, %right : i64
  %remainder = arith.remsi %left, %right : i64
  %is_above = arith.cmpi slt, %remainder, %zero : i64
  %excess = arith.extui %is_above : i1 to i64
  %quotient = arith.subi %truncated, %excess : i64
  llvm.br ^yes(%quotient, %after : i64, !llvm.ptr)
^max:
  %larger = arith.maxsi %left, %right : i64
  llvm.br ^yes(%larger, %after : i64, !llvm.ptr)
^yes(%value: i64, %end: !llvm.ptr):
  llvm.store %value, %value_at : i64, !llvm.ptr
  llvm.return %end : !llvm.ptr
^no:
  llvm.return %null : !llvm.ptr
}
