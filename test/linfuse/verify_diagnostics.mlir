// The flag fails on an error that is missing, and on one that was not expected.
// RUN: not linfuse-opt %s --split-input-file --verify-diagnostics 2>&1 | FileCheck %s

// CHECK: :[[@LINE+1]]: error: expected error "never comes" was not produced
// expected-error @below {{never comes}}
func.func @fine() {
  return
}

// -----

func.func @broken() -> i32 {
  // CHECK: :[[@LINE+1]]: error: unexpected error: use of undeclared SSA value
  return %nothing : i32
}
