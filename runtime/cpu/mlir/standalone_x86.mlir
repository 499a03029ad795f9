// Which level of x86-64 the CPU runs, from 1 to 4, by the lists of the System V ABI.

// 0 until it is known. In a virtual machine `cpuid` takes tens of microseconds.
llvm.mlir.global internal @level(0 : i64) : i64

// A register of the answer, from 0 for eax to 3 for edx.
llvm.func internal @cpuid(%leaf: i32, %register: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %answer_at = llvm.alloca %one x !llvm.struct<(i32, i32, i32, i32)> : (i64) -> !llvm.ptr
  %answer = llvm.inline_asm has_side_effects "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}" %leaf, %zero : (i32, i32) -> !llvm.struct<(i32, i32, i32, i32)>
  llvm.store %answer, %answer_at : !llvm.struct<(i32, i32, i32, i32)>, !llvm.ptr
  %word_at = llvm.getelementptr %answer_at[%register] : (!llvm.ptr, i32) -> !llvm.ptr, i32
  %word = llvm.load %word_at : !llvm.ptr -> i32
  llvm.return %word : i32
}

llvm.func internal @has_bits(%word: i32, %bits: i32) -> i1 {
  %present = arith.andi %word, %bits : i32
  %has_all = arith.cmpi eq, %present, %bits : i32
  llvm.return %has_all : i1
}

llvm.func internal @ask_level() -> i64 attributes {no_inline} {
  %v1 = arith.constant 1 : i64
  %v2 = arith.constant 2 : i64
  %v3 = arith.constant 3 : i64
  %v4 = arith.constant 4 : i64
  %zero = arith.constant 0 : i32
  %ebx = arith.constant 1 : i32
  %ecx = arith.constant 2 : i32
  %basic_leaf = arith.constant 1 : i32
  %later_leaf = arith.constant 7 : i32
  %extended_leaf = arith.constant 0x80000001 : i32
  %basic = llvm.call @cpuid(%basic_leaf, %ecx) : (i32, i32) -> i32
  %sse4 = arith.constant 0x00982201 : i32  // SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2, POPCNT.
  %is_v2 = llvm.call @has_bits(%basic, %sse4) : (i32, i32) -> i1
  llvm.cond_br %is_v2, ^ask_avx, ^is(%v1 : i64)
^ask_avx:  // A CPU with XSAVE has leaves past 7.
  %avx = arith.constant 0x38401000 : i32  // FMA, MOVBE, OSXSAVE, AVX, F16C.
  %has_avx = llvm.call @has_bits(%basic, %avx) : (i32, i32) -> i1
  llvm.cond_br %has_avx, ^ask_avx2, ^is(%v2 : i64)
^ask_avx2:
  %later = llvm.call @cpuid(%later_leaf, %ebx) : (i32, i32) -> i32
  %extended = llvm.call @cpuid(%extended_leaf, %ecx) : (i32, i32) -> i32
  // The registers that the operating system saves.
  %saved = llvm.inline_asm has_side_effects "xgetbv", "={ax},{cx},~{dx}" %zero : (i32) -> i32
  %avx2 = arith.constant 0x128 : i32  // BMI1, AVX2, BMI2.
  %lzcnt = arith.constant 0x20 : i32
  %ymm = arith.constant 0x6 : i32
  %has_avx2 = llvm.call @has_bits(%later, %avx2) : (i32, i32) -> i1
  %has_lzcnt = llvm.call @has_bits(%extended, %lzcnt) : (i32, i32) -> i1
  %saves_ymm = llvm.call @has_bits(%saved, %ymm) : (i32, i32) -> i1
  %has_v3 = arith.andi %has_avx2, %has_lzcnt : i1
  %is_v3 = arith.andi %has_v3, %saves_ymm : i1
  llvm.cond_br %is_v3, ^ask_avx512, ^is(%v2 : i64)
^ask_avx512:
  %avx512 = arith.constant 0xD0030000 : i32  // F, DQ, CD, BW, VL.
  %zmm = arith.constant 0xE0 : i32
  %has_avx512 = llvm.call @has_bits(%later, %avx512) : (i32, i32) -> i1
  %saves_zmm = llvm.call @has_bits(%saved, %zmm) : (i32, i32) -> i1
  %is_v4 = arith.andi %has_avx512, %saves_zmm : i1
  %best = arith.select %is_v4, %v4, %v3 : i64
  llvm.br ^is(%best : i64)
^is(%level: i64):
  llvm.return %level : i64
}

llvm.func @linfuse_cpu_level() -> i64 {
  %zero = arith.constant 0 : i64
  %level_at = llvm.mlir.addressof @level : !llvm.ptr
  %known = llvm.load %level_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %is_known = arith.cmpi ne, %known, %zero : i64
  %level = scf.if %is_known -> i64 {
    scf.yield %known : i64
  } else {
    %asked = llvm.call @ask_level() : () -> i64
    llvm.store %asked, %level_at atomic monotonic {alignment = 8} : i64, !llvm.ptr
    scf.yield %asked : i64
  }
  llvm.return %level : i64
}
