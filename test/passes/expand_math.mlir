// REQUIRES: x86
// RUN: env LINFUSE_CPU=x86-64-v3 linfuse-opt %s --expand-math | FileCheck %s --check-prefixes=CHECK,FMA --implicit-check-not=math.exp --implicit-check-not=math.log
// RUN: env LINFUSE_CPU=x86-64-v2 linfuse-opt %s --expand-math | FileCheck %s --implicit-check-not=math.fma

// A reduction of the argument, a polynomial, and two powers of two made of bits.
// CHECK-LABEL:   @exp(
// FMA-COUNT-10:    math.fma
// CHECK-COUNT-2:   arith.shli
func.func @exp(%x: f32) -> f32 {
  %y = math.exp %x : f32
  return %y : f32
}

// CHECK-LABEL:   @log(
// CHECK:           arith.shrsi %{{.+}} : i64
// CHECK:           arith.divf
// CHECK:           arith.constant 0xFFF0000000000000 : f64
func.func @log(%x: f64) -> f64 {
  %y = math.log %x : f64
  return %y : f64
}
