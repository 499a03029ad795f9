// RUN: linfuse-opt %s --check-input --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-NOT:   @double
// CHECK-LABEL: func.func @only_public(
// CHECK-SAME:    %[[X:.+]]: tensor<4xf32>, %[[SCALE:.+]]: tensor<f32>) -> (tensor<4xf32>, tensor<f32>)
// CHECK:         %[[SCALAR:.+]] = tensor.extract %[[SCALE]][]
// CHECK:         linalg.generic {{.*}} ins(%[[X]], %[[X]] :
// CHECK:           arith.addf
// CHECK:         linalg.generic
// CHECK:           math.exp
// CHECK:         tensor.from_elements %[[SCALAR]]
func.func private @double(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
func.func @only_public(%x: tensor<4xf32>, %scale: f32) -> (tensor<4xf32>, f32) {
  %y = call @double(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %z = linalg.exp ins(%y : tensor<4xf32>) outs(%y : tensor<4xf32>) -> tensor<4xf32>
  return %z, %scale : tensor<4xf32>, f32
}

// -----

// expected-error @below {{needs a function named main, or exactly one public function, but has 2}}
module {
  func.func @one() { return }
  func.func @other() { return }
}

// -----

func.func @main() {
  // expected-error @below {{vector.print is not supported}}
  vector.print str "hello"
  return
}

// -----

// expected-error @below {{arrays must be ranked tensors}}
func.func @main(%x: memref<4xf32>) { return }

// -----

// expected-error @below {{elements must be i1, i8}}
func.func @main(%x: tensor<4xcomplex<f32>>) { return }

// -----

// expected-error @below {{a tensor can have 64 dimensions and 2**56 elements}}
func.func @main(%x: tensor<4294967296x4294967296xi8>) { return }

// -----

func.func private @elsewhere()
func.func @main() {
  // expected-error @below {{@elsewhere is external or recursive}}
  call @elsewhere() : () -> ()
  return
}

// -----

func.func private @linfuse.check(i1)
func.func @main(%ok: i1) {
  // expected-error @below {{@linfuse.check takes (i1, index, index)}}
  call @linfuse.check(%ok) : (i1) -> ()
  return
}

// -----

func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{linalg.softmax is supported for one type of floats}}
  %y = linalg.softmax dimension(0) ins(%x : tensor<4xi32>) outs(%x : tensor<4xi32>) -> tensor<4xi32>
  return %y : tensor<4xi32>
}

// -----

// CHECK-LABEL: func.func @softmax(
// CHECK-NOT:     linalg.softmax
// CHECK:         arith.maxnumf
// CHECK:         math.exp
// CHECK:         arith.divf
// CHECK-NOT:   transform.
func.func @softmax(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = linalg.softmax dimension(0) ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: f32) -> tensor<4xf32> {
  %y = tensor.generate {
  ^bb0(%i: index):
    // expected-error @below {{makes a tensor inside a body}}
    %boxed = tensor.from_elements %x, %x : tensor<2xf32>
    %same = tensor.extract %boxed[%i] : tensor<2xf32>
    tensor.yield %same : f32
  } : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @below {{with a stride of 1 or ? for each axis}}
func.func @main(%x: tensor<4xf32> {bufferization.buffer_layout = strided<[2]>}) { return }

// -----

func.func @main(%x: f32) -> f16 {
  // expected-error @below {{a rounding mode is not supported}}
  %y = arith.truncf %x downward : f32 to f16
  return %y : f16
}

// -----

func.func @main() -> tensor<4xf32> {
  // expected-error @below {{a constant must be a number, or written as dense}}
  %y = arith.constant sparse<[[0]], [1.0]> : tensor<4xf32>
  return %y : tensor<4xf32>
}
