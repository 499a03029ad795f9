// RUN: linfuse-opt %s --select-gpu | FileCheck %s
// RUN: env LINFUSE_CPU=no-such-cpu linfuse-opt %s --select-gpu --expand-math | FileCheck %s --check-prefix=FMA

// CHECK: module attributes {linfuse.chip = "sm_80"}

// The shared passes then ask nothing about the CPU.
// FMA-NOT: linfuse.cpu
// FMA:     math.fma
func.func @main(%x: f32) -> f32 {
  %y = math.exp %x : f32
  return %y : f32
}
