// REQUIRES: x86
// RUN: env LINFUSE_CPU=x86-64-v3 linfuse-opt %s --expand-math | FileCheck %s --check-prefixes=CHECK,FMA --implicit-check-not='math.{{exp|log|sin|pow}}'
// RUN: env LINFUSE_CPU=x86-64-v2 linfuse-opt %s --expand-math | FileCheck %s --implicit-check-not=math.fma

// A reduction of the argument, a polynomial, and two powers of two made of bits.
// CHECK-LABEL:   @exp(
// FMA-COUNT-9:     math.fma
// CHECK-COUNT-2:   arith.shli
func.func @exp(%x: f32) -> f32 {
  %y = math.exp %x : f32
  return %y : f32
}

// CHECK-LABEL:   @log(
// CHECK:           arith.shrui %{{.+}} : i64
// CHECK:           arith.divf
// CHECK:           arith.constant 0xFFF0000000000000 : f64
func.func @log(%x: f64) -> f64 {
  %y = math.log %x : f64
  return %y : f64
}

// Only a large angle takes the branch, which multiplies by the bits of 2/pi in integers.
// CHECK-LABEL:   @sin(
// CHECK:           %[[SIZE:.+]] = math.absf
// CHECK-NOT:       arith.muli
// CHECK:           %[[LARGE:.+]] = arith.cmpf ogt, %[[SIZE]],
// CHECK:           scf.if %[[LARGE]] -> (f32, i32)
// CHECK:             arith.muli %{{.+}} : i32
// CHECK:           } else {
// CHECK-NEXT:        scf.yield
func.func @sin(%x: f32) -> f32 {
  %y = math.sin %x : f32
  return %y : f32
}

// The extra precision comes from pairs of floats, since a GPU's float64 may be slow.
// CHECK-LABEL:   @pow(
// CHECK-NOT:       f64
// CHECK:           return
func.func @pow(%x: f32, %y: f32) -> f32 {
  %z = math.powf %x, %y : f32
  return %z : f32
}
