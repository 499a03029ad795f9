// The allocator of large arrays, as a NumPy memory handler (NEP 49).
//
// Writing a fresh array costs more in page faults than in stores. So blocks are aligned for
// huge pages, and the last ones that were freed are kept for reuse. NumPy frees a block only
// when its array and all views of it are gone, and calls us with the GIL held.
//
// A block starts with a header of 64 bytes, whose first word is the block's size.
// A standalone module has a copy of this file, of which it uses the spare blocks.

llvm.func @posix_memalign(!llvm.ptr, i64, i64) -> i32
llvm.func @madvise(!llvm.ptr, i64, i32) -> i32
llvm.func @free(!llvm.ptr)

// The freed blocks, oldest first, and how many blocks and bytes those are.
llvm.mlir.global internal @spare(dense<0> : tensor<32xi64>) : !llvm.array<32 x i64>
llvm.mlir.global internal @spare_blocks(0 : i64) : i64
llvm.mlir.global internal @spare_bytes(0 : i64) : i64
llvm.mlir.global internal @spare_limit(0 : i64) : i64
llvm.mlir.global internal @page_bytes(0 : i64) : i64
llvm.mlir.global internal @huge_page_advice(0 : i32) : i32
llvm.mlir.global internal @discard_advice(0 : i32) : i32
// One block beyond that limit, which the system may take back when it needs memory, or null.
llvm.mlir.global internal @lent(0 : i64) : i64
llvm.mlir.global internal @lent_limit(0 : i64) : i64
llvm.mlir.global internal @lend_advice(0 : i32) : i32

llvm.func @set_up_memory(%limit: i64, %lent_limit: i64, %page: i64, %huge: i32, %discard: i32, %lend: i32) {
  %lent_limit_at = llvm.mlir.addressof @lent_limit : !llvm.ptr
  %lend_at = llvm.mlir.addressof @lend_advice : !llvm.ptr
  llvm.store %lent_limit, %lent_limit_at : i64, !llvm.ptr
  llvm.store %lend, %lend_at : i32, !llvm.ptr
  %limit_at = llvm.mlir.addressof @spare_limit : !llvm.ptr
  %page_at = llvm.mlir.addressof @page_bytes : !llvm.ptr
  %huge_at = llvm.mlir.addressof @huge_page_advice : !llvm.ptr
  %discard_at = llvm.mlir.addressof @discard_advice : !llvm.ptr
  llvm.store %limit, %limit_at : i64, !llvm.ptr
  llvm.store %page, %page_at : i64, !llvm.ptr
  llvm.store %huge, %huge_at : i32, !llvm.ptr
  llvm.store %discard, %discard_at : i32, !llvm.ptr
  llvm.return
}

// Removes the spare block at `position`, and returns it.
llvm.func internal @take_spare(%position: i64) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %eight = arith.constant 8 : i64
  %spare = llvm.mlir.addressof @spare : !llvm.ptr
  %blocks_at = llvm.mlir.addressof @spare_blocks : !llvm.ptr
  %bytes_at = llvm.mlir.addressof @spare_bytes : !llvm.ptr
  %slot = llvm.getelementptr %spare[%position] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %block = llvm.load %slot : !llvm.ptr -> !llvm.ptr
  %size = llvm.load %block : !llvm.ptr -> i64
  llvm.atomicrmw sub %bytes_at, %size monotonic : !llvm.ptr, i64
  %blocks = llvm.atomicrmw sub %blocks_at, %one monotonic : !llvm.ptr, i64
  %past = arith.addi %position, %one : i64
  %later = arith.subi %blocks, %past : i64
  %length = arith.muli %later, %eight : i64
  %following = llvm.getelementptr %slot[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  "llvm.intr.memmove"(%slot, %following, %length) {isVolatile = false} : (!llvm.ptr, !llvm.ptr, i64) -> ()
  llvm.return %block : !llvm.ptr
}

// Frees the lent block, puts another or null in its place, and returns the bytes freed.
llvm.func internal @replace_lent(%new: !llvm.ptr) -> i64 {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %lent_at = llvm.mlir.addressof @lent : !llvm.ptr
  %old = llvm.load %lent_at : !llvm.ptr -> !llvm.ptr
  llvm.store %new, %lent_at : !llvm.ptr, !llvm.ptr
  %exists = llvm.icmp "ne" %old, %null : !llvm.ptr
  %bytes = scf.if %exists -> i64 {
    %size = llvm.load %old : !llvm.ptr -> i64
    llvm.call @free(%old) : (!llvm.ptr) -> ()
    scf.yield %size : i64
  } else {
    scf.yield %zero : i64
  }
  llvm.return %bytes : i64
}

// Keeps a block that is too large for the spare ones, if the system can take its pages back. They
// then read as zeros, so the huge pages with the header and with the end stay ours.
llvm.func internal @lend(%block: !llvm.ptr, %size: i64) {
  %ok = arith.constant 0 : i32
  %huge_page = arith.constant 2097152 : i64
  %whole_pages = arith.constant -2097152 : i64
  %limit_at = llvm.mlir.addressof @lent_limit : !llvm.ptr
  %advice_at = llvm.mlir.addressof @lend_advice : !llvm.ptr
  %limit = llvm.load %limit_at : !llvm.ptr -> i64
  %fits = arith.cmpi ule, %size, %limit : i64
  llvm.cond_br %fits, ^advise, ^release
^advise:
  %advice = llvm.load %advice_at : !llvm.ptr -> i32
  %start = llvm.getelementptr %block[%huge_page] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %whole = arith.andi %size, %whole_pages : i64
  %length = arith.subi %whole, %huge_page : i64
  %error = llvm.call @madvise(%start, %length, %advice) : (!llvm.ptr, i64, i32) -> i32
  %succeeded = arith.cmpi eq, %error, %ok : i32
  llvm.cond_br %succeeded, ^keep, ^release
^keep:
  llvm.call @replace_lent(%block) : (!llvm.ptr) -> i64
  llvm.return
^release:
  llvm.call @free(%block) : (!llvm.ptr) -> ()
  llvm.return
}

// Frees all spare blocks, and returns their bytes.
llvm.func @empty_pool() -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %blocks_at = llvm.mlir.addressof @spare_blocks : !llvm.ptr
  %bytes_at = llvm.mlir.addressof @spare_bytes : !llvm.ptr
  %page_at = llvm.mlir.addressof @page_bytes : !llvm.ptr
  %discard_at = llvm.mlir.addressof @discard_advice : !llvm.ptr
  %blocks = llvm.load %blocks_at : !llvm.ptr -> i64
  %bytes = llvm.load %bytes_at : !llvm.ptr -> i64
  %page = llvm.load %page_at : !llvm.ptr -> i64
  %discard = llvm.load %discard_at : !llvm.ptr -> i32
  scf.for %k = %zero to %blocks step %one : i64 {
    %block = llvm.call @take_spare(%zero) : (i64) -> !llvm.ptr
    // `free` alone may keep the pages in malloc's heap. The last one may be shared.
    %size = llvm.load %block : !llvm.ptr -> i64
    %shared = arith.remui %size, %page : i64
    %own = arith.subi %size, %shared : i64
    llvm.call @madvise(%block, %own, %discard) : (!llvm.ptr, i64, i32) -> i32
    llvm.call @free(%block) : (!llvm.ptr) -> ()
  }
  %null = llvm.mlir.zero : !llvm.ptr
  %lent = llvm.call @replace_lent(%null) : (!llvm.ptr) -> i64
  %all = arith.addi %bytes, %lent : i64
  llvm.return %all : i64
}

// Takes a freed block that has `needed` bytes and not many more. Null if there is none.
llvm.func internal @reuse(%needed: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %four = arith.constant 4 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %spare = llvm.mlir.addressof @spare : !llvm.ptr
  %blocks_at = llvm.mlir.addressof @spare_blocks : !llvm.ptr
  %blocks = llvm.load %blocks_at : !llvm.ptr -> i64
  %tolerated = arith.divui %needed, %four : i64
  llvm.br ^search(%blocks : i64)
^search(%past: i64):  // The newest first, as it may still be in the cache.
  %any = arith.cmpi sgt, %past, %zero : i64
  llvm.cond_br %any, ^try, ^ask_lent
^try:
  %position = arith.subi %past, %one : i64
  %slot = llvm.getelementptr %spare[%position] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %candidate = llvm.load %slot : !llvm.ptr -> !llvm.ptr
  %size = llvm.load %candidate : !llvm.ptr -> i64
  %wasted = arith.subi %size, %needed : i64
  %fits = arith.cmpi ule, %wasted, %tolerated : i64
  llvm.cond_br %fits, ^reuse, ^search(%position : i64)
^reuse:
  %taken = llvm.call @take_spare(%position) : (i64) -> !llvm.ptr
  llvm.return %taken : !llvm.ptr
^ask_lent:
  %lent_at = llvm.mlir.addressof @lent : !llvm.ptr
  %lent = llvm.load %lent_at : !llvm.ptr -> !llvm.ptr
  %is_lent = llvm.icmp "ne" %lent, %null : !llvm.ptr
  llvm.cond_br %is_lent, ^try_lent, ^none
^try_lent:
  %lent_size = llvm.load %lent : !llvm.ptr -> i64
  %lent_wasted = arith.subi %lent_size, %needed : i64
  %lent_fits = arith.cmpi ule, %lent_wasted, %tolerated : i64
  llvm.cond_br %lent_fits, ^take_lent, ^drop_lent
^take_lent:
  llvm.store %null, %lent_at : !llvm.ptr, !llvm.ptr
  llvm.return %lent : !llvm.ptr
^drop_lent:  // The program has moved on to other sizes, and this keeps its peak from rising.
  llvm.call @replace_lent(%null) : (!llvm.ptr) -> i64
  llvm.br ^none
^none:
  llvm.return %null : !llvm.ptr
}

llvm.func @pool_malloc(%context: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %header = arith.constant 64 : i64
  %huge_page = arith.constant 2097152 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %fresh_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %needed = arith.addi %bytes, %header : i64
  %reused = llvm.call @reuse(%needed) : (i64) -> !llvm.ptr
  %is_reused = llvm.icmp "ne" %reused, %null : !llvm.ptr
  llvm.cond_br %is_reused, ^found(%reused : !llvm.ptr), ^fresh
^fresh:
  %is_huge = arith.cmpi uge, %needed, %huge_page : i64
  %page_at = llvm.mlir.addressof @page_bytes : !llvm.ptr
  %page = llvm.load %page_at : !llvm.ptr -> i64
  %alignment = arith.select %is_huge, %huge_page, %page : i64
  %error = llvm.call @posix_memalign(%fresh_at, %alignment, %needed) : (!llvm.ptr, i64, i64) -> i32
  %ok = arith.constant 0 : i32
  %succeeded = arith.cmpi eq, %error, %ok : i32
  llvm.cond_br %succeeded, ^advise, ^make_room
^make_room:
  %freed = llvm.call @empty_pool() : () -> i64
  %has_freed = arith.cmpi ne, %freed, %zero : i64
  llvm.cond_br %has_freed, ^fresh, ^failed
^advise:
  %new = llvm.load %fresh_at : !llvm.ptr -> !llvm.ptr
  scf.if %is_huge {
    %advice_at = llvm.mlir.addressof @huge_page_advice : !llvm.ptr
    %advice = llvm.load %advice_at : !llvm.ptr -> i32
    llvm.call @madvise(%new, %needed, %advice) : (!llvm.ptr, i64, i32) -> i32
  }
  llvm.store %needed, %new : i64, !llvm.ptr
  llvm.br ^found(%new : !llvm.ptr)
^found(%block: !llvm.ptr):
  %data = llvm.getelementptr %block[64] : (!llvm.ptr) -> !llvm.ptr, i8
  llvm.return %data : !llvm.ptr
^failed:
  llvm.return %null : !llvm.ptr
}

llvm.func @pool_free(%context: !llvm.ptr, %data: !llvm.ptr, %unreliable_size: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %slots = arith.constant 32 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %spare = llvm.mlir.addressof @spare : !llvm.ptr
  %blocks_at = llvm.mlir.addressof @spare_blocks : !llvm.ptr
  %bytes_at = llvm.mlir.addressof @spare_bytes : !llvm.ptr
  %limit_at = llvm.mlir.addressof @spare_limit : !llvm.ptr
  %is_null = llvm.icmp "eq" %data, %null : !llvm.ptr
  llvm.cond_br %is_null, ^done, ^measure
^measure:
  %block = llvm.getelementptr %data[-64] : (!llvm.ptr) -> !llvm.ptr, i8
  %size = llvm.load %block : !llvm.ptr -> i64
  %limit = llvm.load %limit_at : !llvm.ptr -> i64
  %too_large = arith.cmpi ugt, %size, %limit : i64
  llvm.cond_br %too_large, ^release, ^make_room
^release:
  llvm.call @lend(%block, %size) : (!llvm.ptr, i64) -> ()
  llvm.br ^done
^make_room:
  %blocks = llvm.load %blocks_at : !llvm.ptr -> i64
  %bytes = llvm.load %bytes_at : !llvm.ptr -> i64
  %with_block = arith.addi %bytes, %size : i64
  %over_limit = arith.cmpi ugt, %with_block, %limit : i64
  %no_slot = arith.cmpi eq, %blocks, %slots : i64
  %full = arith.ori %over_limit, %no_slot : i1
  llvm.cond_br %full, ^evict, ^keep
^evict:
  %oldest = llvm.call @take_spare(%zero) : (i64) -> !llvm.ptr
  llvm.call @free(%oldest) : (!llvm.ptr) -> ()
  llvm.br ^make_room
^keep:
  %slot = llvm.getelementptr %spare[%blocks] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  llvm.store %block, %slot : !llvm.ptr, !llvm.ptr
  llvm.atomicrmw add %blocks_at, %one monotonic : !llvm.ptr, i64
  llvm.store %with_block, %bytes_at : i64, !llvm.ptr
  llvm.br ^done
^done:
  llvm.return
}

llvm.func @pool_calloc(%context: !llvm.ptr, %count: i64, %item: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i8
  %null = llvm.mlir.zero : !llvm.ptr
  %bytes = arith.muli %count, %item : i64
  %data = llvm.call @pool_malloc(%context, %bytes) : (!llvm.ptr, i64) -> !llvm.ptr
  %succeeded = llvm.icmp "ne" %data, %null : !llvm.ptr
  scf.if %succeeded {
    "llvm.intr.memset"(%data, %zero, %bytes) {isVolatile = false} : (!llvm.ptr, i8, i64) -> ()
  }
  llvm.return %data : !llvm.ptr
}

// For `ndarray.resize`.
llvm.func @pool_realloc(%context: !llvm.ptr, %old: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %header = arith.constant 64 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %new = llvm.call @pool_malloc(%context, %bytes) : (!llvm.ptr, i64) -> !llvm.ptr
  %succeeded = llvm.icmp "ne" %new, %null : !llvm.ptr
  %has_old = llvm.icmp "ne" %old, %null : !llvm.ptr
  %moves = arith.andi %succeeded, %has_old : i1
  scf.if %moves {
    %block = llvm.getelementptr %old[-64] : (!llvm.ptr) -> !llvm.ptr, i8
    %size = llvm.load %block : !llvm.ptr -> i64
    %held = arith.subi %size, %header : i64
    %kept = arith.minui %held, %bytes : i64
    "llvm.intr.memcpy"(%new, %old, %kept) {isVolatile = false} : (!llvm.ptr, !llvm.ptr, i64) -> ()
    llvm.call @pool_free(%context, %old, %held) : (!llvm.ptr, !llvm.ptr, i64) -> ()
  }
  llvm.return %new : !llvm.ptr
}
