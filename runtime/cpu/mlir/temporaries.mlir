// The temporaries of a call: small ones from malloc, which needs no GIL, and large ones from the
// pool. All are aligned to 64 bytes. They form a list, so that the call can free what is left.

llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @PyErr_Format(!llvm.ptr, !llvm.ptr, ...) -> !llvm.ptr
llvm.func @PyTraceMalloc_Track(i32, !llvm.ptr, i64) -> i32
llvm.func @PyTraceMalloc_Untrack(i32, !llvm.ptr) -> i32

llvm.mlir.global internal constant @no_room("a temporary array of %llu bytes cannot fit in memory\00")
// That of NumPy's arrays, for `tracemalloc`.
llvm.mlir.global internal constant @trace_domain(389047 : i32) : i32

llvm.func @linfuse_allocate(%call: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %is_large = llvm.call @is_pooled(%bytes) : (i64) -> i1
  llvm.cond_br %is_large, ^from_pool, ^from_malloc
^from_malloc:
  %header = arith.constant $sizeof.temporary : i64
  %alignment = arith.constant 64 : i64
  %margin = arith.addi %header, %alignment : i64
  %length = arith.addi %bytes, %margin : i64
  %block = llvm.call @malloc(%length) : (i64) -> !llvm.ptr
  %has_block = llvm.icmp "ne" %block, %null : !llvm.ptr
  llvm.cond_br %has_block, ^align, ^from_pool
^align:
  %mask = arith.constant -64 : i64
  %start = llvm.ptrtoint %block : !llvm.ptr to i64
  %latest = arith.addi %start, %margin : i64
  %aligned = arith.andi %latest, %mask : i64
  %small = llvm.inttoptr %aligned : i64 to !llvm.ptr
  llvm.br ^link(%small, %block : !llvm.ptr, !llvm.ptr)
^from_pool:
  llvm.call @take_gil(%call) : (!llvm.ptr) -> ()
  %large = llvm.call @pool_malloc(%null, %bytes) : (!llvm.ptr, i64) -> !llvm.ptr
  %has_large = llvm.icmp "ne" %large, %null : !llvm.ptr
  llvm.cond_br %has_large, ^track, ^raise
^track:
  %domain_at = llvm.mlir.addressof @trace_domain : !llvm.ptr
  %domain = llvm.load %domain_at : !llvm.ptr -> i32
  llvm.call @PyTraceMalloc_Track(%domain, %large, %bytes) : (i32, !llvm.ptr, i64) -> i32
  llvm.call @release_gil_if_long(%call, %is_large) : (!llvm.ptr, i1) -> ()
  llvm.br ^link(%large, %null : !llvm.ptr, !llvm.ptr)
^link(%data: !llvm.ptr, %origin: !llvm.ptr):
  %new = llvm.getelementptr %data[-1] : (!llvm.ptr) -> !llvm.ptr, !temporary
  %link_at = llvm.getelementptr %new[0, $temporary.link] : (!llvm.ptr) -> !llvm.ptr, !temporary
  %origin_at = llvm.getelementptr %new[0, $temporary.origin] : (!llvm.ptr) -> !llvm.ptr, !temporary
  %newest_at = llvm.getelementptr %call[0, $call.newest_temporary] : (!llvm.ptr) -> !llvm.ptr, !call
  %older = llvm.load %newest_at : !llvm.ptr -> !llvm.ptr
  llvm.store %origin, %origin_at : !llvm.ptr, !llvm.ptr
  llvm.store %newest_at, %link_at : !llvm.ptr, !llvm.ptr
  llvm.store %new, %newest_at : !llvm.ptr, !llvm.ptr
  %older_at = llvm.getelementptr %new[0, $temporary.older] : (!llvm.ptr) -> !llvm.ptr, !temporary
  llvm.call @link(%older_at, %older) : (!llvm.ptr, !llvm.ptr) -> ()
  llvm.return %data : !llvm.ptr
^raise:
  %python = llvm.mlir.addressof @python : !llvm.ptr
  %error_at = llvm.getelementptr %python[0, $python.memory_error] : (!llvm.ptr) -> !llvm.ptr, !python
  %error = llvm.load %error_at : !llvm.ptr -> !llvm.ptr
  %message = llvm.mlir.addressof @no_room : !llvm.ptr
  llvm.call @PyErr_Format(%error, %message, %bytes) vararg(!llvm.func<ptr (ptr, ptr, ...)>)
      : (!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  llvm.return %null : !llvm.ptr
}

// Makes the pointer `at` point to a temporary, or NULL.
llvm.func internal @link(%at: !llvm.ptr, %temporary: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  llvm.store %temporary, %at : !llvm.ptr, !llvm.ptr
  %exists = llvm.icmp "ne" %temporary, %null : !llvm.ptr
  scf.if %exists {
    %link_at = llvm.getelementptr %temporary[0, $temporary.link] : (!llvm.ptr) -> !llvm.ptr, !temporary
    llvm.store %at, %link_at : !llvm.ptr, !llvm.ptr
  }
  llvm.return
}

llvm.func @linfuse_free(%call: !llvm.ptr, %data: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %false = arith.constant false
  %null = llvm.mlir.zero : !llvm.ptr
  %temporary = llvm.getelementptr %data[-1] : (!llvm.ptr) -> !llvm.ptr, !temporary
  %link_at = llvm.getelementptr %temporary[0, $temporary.link] : (!llvm.ptr) -> !llvm.ptr, !temporary
  %origin_at = llvm.getelementptr %temporary[0, $temporary.origin] : (!llvm.ptr) -> !llvm.ptr, !temporary
  %older_at = llvm.getelementptr %temporary[0, $temporary.older] : (!llvm.ptr) -> !llvm.ptr, !temporary
  %older = llvm.load %older_at : !llvm.ptr -> !llvm.ptr
  %link = llvm.load %link_at : !llvm.ptr -> !llvm.ptr
  %origin = llvm.load %origin_at : !llvm.ptr -> !llvm.ptr
  llvm.call @link(%link, %older) : (!llvm.ptr, !llvm.ptr) -> ()
  %is_small = llvm.icmp "ne" %origin, %null : !llvm.ptr
  scf.if %is_small {
    llvm.call @free(%origin) : (!llvm.ptr) -> ()
  } else {
    %domain_at = llvm.mlir.addressof @trace_domain : !llvm.ptr
    %domain = llvm.load %domain_at : !llvm.ptr -> i32
    llvm.call @take_gil(%call) : (!llvm.ptr) -> ()
    llvm.call @PyTraceMalloc_Untrack(%domain, %data) : (i32, !llvm.ptr) -> i32
    llvm.call @pool_free(%null, %data, %zero) : (!llvm.ptr, !llvm.ptr, i64) -> ()
    llvm.call @release_gil_if_long(%call, %false) : (!llvm.ptr, i1) -> ()
  }
  llvm.return
}

// At the end of a call, which has the GIL again and keeps it.
llvm.func internal @free_temporaries(%call: !llvm.ptr) {
  %false = arith.constant false
  %null = llvm.mlir.zero : !llvm.ptr
  %newest_at = llvm.getelementptr %call[0, $call.newest_temporary] : (!llvm.ptr) -> !llvm.ptr, !call
  %is_long_at = llvm.getelementptr %call[0, $call.is_long] : (!llvm.ptr) -> !llvm.ptr, !call
  llvm.store %false, %is_long_at : i1, !llvm.ptr
  llvm.br ^look
^look:
  %newest = llvm.load %newest_at : !llvm.ptr -> !llvm.ptr
  %exists = llvm.icmp "ne" %newest, %null : !llvm.ptr
  llvm.cond_br %exists, ^free, ^done
^free:
  %data = llvm.getelementptr %newest[1] : (!llvm.ptr) -> !llvm.ptr, !temporary
  llvm.call @linfuse_free(%call, %data) : (!llvm.ptr, !llvm.ptr) -> ()
  llvm.br ^look
^done:
  llvm.return
}
