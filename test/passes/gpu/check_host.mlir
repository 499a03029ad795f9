// RUN: linfuse-opt %s --check-host --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: @size_read_back(
func.func @size_read_back(%cell: memref<index>) -> memref<?xf32> {
  %size = memref.load %cell[] {linfuse.read_back} : memref<index>
  %twice = arith.addi %size, %size : index
  %y = memref.alloc(%twice) : memref<?xf32>
  return %y : memref<?xf32>
}

// -----

func.func @loop_over_elements(%x: memref<?xf32>, %y: memref<f32>) {
  // expected-error @+1 {{linalg.reduce would run on the host}}
  linalg.reduce { arith.addf } ins(%x : memref<?xf32>) outs(%y : memref<f32>) dimensions = [0]
  return
}

// -----

func.func @one_element(%x: memref<i64>) {
  // expected-error @+1 {{memref.load would run on the host}}
  %a = memref.load %x[] : memref<i64>
  return
}

// -----

func.func @arithmetic_on_what_is_read_back(%x: memref<i64>) {
  // expected-error @+1 {{memref.load would run on the host}}
  %a = memref.load %x[] {linfuse.read_back} : memref<i64>
  %b = arith.addi %a, %a : i64
  return
}

// -----

func.func @store(%x: memref<f32>) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{memref.store would run on the host}}
  memref.store %zero, %x[] : memref<f32>
  return
}
