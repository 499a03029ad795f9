// The arrays of a standalone module. Each lies in a block from plain malloc, which the caller of a
// result may `free`. glibc reuses such a block of up to 32 MB, but never an aligned one of that size.
//
// A block's first word is its size. The two words before the data point to the block, and to the
// next older temporary of the call. Large blocks that come back join memory.mlir's spare ones.

llvm.func @malloc(i64) -> !llvm.ptr

// Set while a thread works on the spare blocks. No other waits for it, but does without them, so
// the child of a fork cannot hang here.
llvm.mlir.global internal @is_pool_taken(0 : i64) : i64

llvm.func internal @take_pool() -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %is_taken_at = llvm.mlir.addressof @is_pool_taken : !llvm.ptr
  %exchange = llvm.cmpxchg %is_taken_at, %zero, %one acquire monotonic : !llvm.ptr, i64
  %has_pool = llvm.extractvalue %exchange[1] : !llvm.struct<(i64, i1)>
  scf.if %has_pool {
    %spare_bytes = arith.constant $SPARE_BYTES : i64
    %page = arith.constant 4096 : i64
    %no_advice = arith.constant -1 : i32
    llvm.call @set_up_memory(%spare_bytes, %zero, %page, %no_advice, %no_advice, %no_advice) : (i64, i64, i64, i32, i32, i32) -> ()
  }
  llvm.return %has_pool : i1
}

llvm.func internal @leave_pool() {
  %zero = arith.constant 0 : i64
  %is_taken_at = llvm.mlir.addressof @is_pool_taken : !llvm.ptr
  llvm.store %zero, %is_taken_at atomic release {alignment = 8} : i64, !llvm.ptr
  llvm.return
}

// Takes the pool, if it is free and keeps blocks of this size.
llvm.func internal @take_pool_for(%size: i64) -> i1 {
  %pooled_bytes = arith.constant $POOLED_BYTES : i64
  %is_large = arith.cmpi uge, %size, %pooled_bytes : i64
  %has_pool = scf.if %is_large -> i1 {
    %taken = llvm.call @take_pool() : () -> i1
    scf.yield %taken : i1
  } else {
    scf.yield %is_large : i1
  }
  llvm.return %has_pool : i1
}

// Frees the spare blocks, and returns their bytes.
llvm.func internal @free_spare() -> i64 {
  %zero = arith.constant 0 : i64
  %has_pool = llvm.call @take_pool() : () -> i1
  %freed = scf.if %has_pool -> i64 {
    %bytes = llvm.call @empty_pool() : () -> i64
    llvm.call @leave_pool() : () -> ()
    scf.yield %bytes : i64
  } else {
    scf.yield %zero : i64
  }
  llvm.return %freed : i64
}

// Data that starts at a cache line, or lies in huge pages if it fills two. Null if there is no room.
llvm.func internal @new_data(%bytes: i64) -> !llvm.ptr attributes {no_inline} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %header = arith.constant 24 : i64
  %line = arith.constant 64 : i64
  %huge_page = arith.constant 2097152 : i64
  %two_huge_pages = arith.constant 4194304 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %is_huge = arith.cmpi uge, %bytes, %two_huge_pages : i64
  %alignment = arith.select %is_huge, %huge_page, %line : i64
  %low_bits = arith.subi %alignment, %one : i64
  %high_bits = arith.subi %zero, %alignment : i64
  %raised = arith.addi %bytes, %low_bits : i64
  %length = arith.andi %raised, %high_bits : i64
  %margin = arith.addi %header, %low_bits : i64
  %needed = arith.addi %length, %margin : i64
  %has_pool = llvm.call @take_pool_for(%needed) : (i64) -> i1
  llvm.cond_br %has_pool, ^reuse, ^fresh
^reuse:
  %reused = llvm.call @reuse(%needed) : (i64) -> !llvm.ptr
  llvm.call @leave_pool() : () -> ()
  %is_reused = llvm.icmp "ne" %reused, %null : !llvm.ptr
  %no = arith.constant false
  llvm.cond_br %is_reused, ^found(%reused, %no : !llvm.ptr, i1), ^fresh
^fresh:
  %new = llvm.call @malloc(%needed) : (i64) -> !llvm.ptr
  %succeeded = llvm.icmp "ne" %new, %null : !llvm.ptr
  llvm.cond_br %succeeded, ^measure, ^make_room
^make_room:
  %freed = llvm.call @free_spare() : () -> i64
  %has_freed = arith.cmpi ne, %freed, %zero : i64
  llvm.cond_br %has_freed, ^fresh, ^failed
^failed:
  llvm.return %null : !llvm.ptr
^measure:
  llvm.store %needed, %new : i64, !llvm.ptr
  llvm.br ^found(%new, %is_huge : !llvm.ptr, i1)
^found(%block: !llvm.ptr, %wants_advice: i1):
  %start = llvm.ptrtoint %block : !llvm.ptr to i64
  %latest = arith.addi %start, %margin : i64
  %aligned = arith.andi %latest, %high_bits : i64
  %gap = arith.subi %aligned, %start : i64
  %data = llvm.getelementptr %block[%gap] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %block_at = llvm.getelementptr %data[-2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  llvm.store %block, %block_at : !llvm.ptr, !llvm.ptr
  scf.if %wants_advice {
    %advice = arith.constant $MADV_HUGEPAGE : i32
    llvm.call @madvise(%data, %length, %advice) : (!llvm.ptr, i64, i32) -> i32
  }
  llvm.return %data : !llvm.ptr
}

llvm.func internal @older_of(%data: !llvm.ptr) -> !llvm.ptr {
  %older_at = llvm.getelementptr %data[-1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  llvm.return %older_at : !llvm.ptr
}

// Null for null.
llvm.func @linfuse_block_of(%data: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %data, %null : !llvm.ptr
  %found = scf.if %exists -> !llvm.ptr {
    %block_at = llvm.getelementptr %data[-2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    %block = llvm.load %block_at : !llvm.ptr -> !llvm.ptr
    scf.yield %block : !llvm.ptr
  } else {
    scf.yield %null : !llvm.ptr
  }
  llvm.return %found : !llvm.ptr
}

llvm.func @linfuse_free_block(%block: !llvm.ptr) attributes {no_inline} {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %block, %null : !llvm.ptr
  scf.if %exists {
    %size = llvm.load %block : !llvm.ptr -> i64
    %has_pool = llvm.call @take_pool_for(%size) : (i64) -> i1
    scf.if %has_pool {
      %past_header = llvm.getelementptr %block[64] : (!llvm.ptr) -> !llvm.ptr, i8
      llvm.call @pool_free(%null, %past_header, %size) : (!llvm.ptr, !llvm.ptr, i64) -> ()
      llvm.call @leave_pool() : () -> ()
    } else {
      llvm.call @free(%block) : (!llvm.ptr) -> ()
    }
  }
  llvm.return
}

llvm.func @linfuse_free_data(%data: !llvm.ptr) {
  %block = llvm.call @linfuse_block_of(%data) : (!llvm.ptr) -> !llvm.ptr
  llvm.call @linfuse_free_block(%block) : (!llvm.ptr) -> ()
  llvm.return
}
