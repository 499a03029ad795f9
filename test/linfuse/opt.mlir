// RUN: linfuse-opt %s --split-input-file | FileCheck %s --check-prefix=PLAIN
// RUN: linfuse-opt --split-input-file --cse < %s | FileCheck %s
// RUN: linfuse-opt - --split-input-file --pass-pipeline='builtin.module(func.func(cse), simplify)' -o %t < %s
// RUN: FileCheck %s < %t
// RUN: linfuse-opt %s --split-input-file --cse --fuse --mlir-print-ir-after-all 2>&1 >%t | FileCheck %s --check-prefix=DUMPS
// RUN: linfuse-opt %s --split-input-file --cpu | FileCheck %s --check-prefix=CPU
// RUN: not linfuse-opt %s --no-such-pass --split-input-file 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not linfuse-opt %t.missing 2>&1 | FileCheck %s --check-prefix=MISSING
// RUN: not linfuse-opt %s 2>&1 | FileCheck %s --check-prefix=INVALID
// RUN: linfuse-opt --help | FileCheck %s --check-prefix=HELP

// PLAIN-COUNT-2: arith.muli
// CHECK:         %[[SQUARE:.+]] = arith.muli
// CHECK-NEXT:    arith.addi %[[SQUARE]], %[[SQUARE]]
// CHECK:         {{^// -+$}}
// CHECK:         func.func @main()
// DUMPS:         IR Dump After cse
// DUMPS:         IR Dump After fuse
// CPU-COUNT-2:   llvm.func @linfuse_main
// UNKNOWN:       linfuse-opt: error: 'no-such-pass' is not a pass
// MISSING:       linfuse-opt: error: {{.*}}No such file
// HELP:          --fuse computes an elementwise generic inside the generics that read it.
func.func @main(%x: i32) -> i32 {
  %a = arith.muli %x, %x : i32
  %b = arith.muli %x, %x : i32
  %c = arith.addi %a, %b : i32
  return %c : i32
}

// -----

// INVALID: opt.mlir:[[@LINE+1]]: error: redefinition of symbol named 'main'
func.func @main() {
  return
}
