// REQUIRES: x86
// RUN: env LINFUSE_CPU=x86-64-v3 linfuse-opt %s --select-cpu --split-input-file | FileCheck %s
// RUN: env LINFUSE_CPU=pentium4 not linfuse-opt %s --select-cpu 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: LINFUSE_CPU must be LLVM's name of a 64-bit CPU {{.*}} got 'pentium4'

// CHECK:      linfuse.cpu = "x86-64-v3"
// CHECK-SAME: +avx2,+bmi
module {}

// -----

// The module's own choice comes first.
// CHECK:      linfuse.cpu = "skylake-avx512"
// CHECK-SAME: +avx512f
module attributes {linfuse.cpu = "skylake-avx512"} {}
