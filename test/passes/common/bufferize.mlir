// RUN: linfuse-opt %s --check-input --bufferize --split-input-file | FileCheck %s

// The argument is not written, and the result is allocated in its final shape.
// CHECK-LABEL: @reshaped_result(
// CHECK-SAME:    %[[X:.+]]: memref<?x3xf32>)
// CHECK:         %[[RESULT:.+]] = memref.alloc(%{{.+}}) {{.*}} : memref<?xf32>
// CHECK:         %[[VIEW:.+]] = memref.reinterpret_cast %[[RESULT]]
// CHECK:         ins(%[[X]] : {{.*}}) outs(%[[VIEW]] :
// CHECK-NOT:     linalg.generic
// CHECK:         return %[[RESULT]]
func.func @reshaped_result(%x: tensor<?x3xf32>) -> tensor<?xf32> {
  %y = math.exp %x : tensor<?x3xf32>
  %flat = tensor.collapse_shape %y [[0, 1]] : tensor<?x3xf32> into tensor<?xf32>
  return %flat : tensor<?xf32>
}

// -----

// CHECK-LABEL: @each_result_is_new(
// CHECK-SAME:    %[[X:.+]]: memref<4xf32>)
// CHECK:         %[[FIRST:.+]] = memref.alloc()
// CHECK:         ins(%[[X]] : {{.*}}) outs(%[[FIRST]] :
// CHECK:         %[[SECOND:.+]] = memref.alloc()
// CHECK:         ins(%[[X]] : {{.*}}) outs(%[[SECOND]] :
// CHECK:         return %[[FIRST]], %[[SECOND]]
func.func @each_result_is_new(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  return %x, %x : tensor<4xf32>, tensor<4xf32>
}

// -----

// An update is not returned. Here the old values are still needed, so it is copied in last.
// CHECK-LABEL: @update(
// CHECK-SAME:    %[[X:.+]]: memref<4xf32> {linfuse.written}, %[[Y:.+]]: memref<4xf32>)
// CHECK:         %[[OLD:.+]] = memref.alloc()
// CHECK:         ins(%[[X]] : {{.*}}) outs(%[[OLD]] :
// CHECK:         ins(%[[Y]] : {{.*}}) outs(%[[X]] :
// CHECK:         return %[[OLD]] :
func.func @update(%x: tensor<4xf32>, %y: tensor<4xf32>)
    -> (tensor<4xf32>, tensor<4xf32> {linfuse.updates = 0}) {
  return %x, %y : tensor<4xf32>, tensor<4xf32>
}

// -----

// What goes back into a slice is a slice of it, so the two overlap.
// CHECK-LABEL: @slice_of_a_slice(
// CHECK:         %[[APART:.+]] = memref.alloc() {{.*}}: memref<3xf32>
// CHECK:         outs(%[[APART]] :
// CHECK:         ins(%[[APART]] :
func.func @slice_of_a_slice(%x: tensor<4xf32>) -> (tensor<4xf32> {linfuse.updates = 0}) {
  %part = tensor.extract_slice %x[1] [3] [1] : tensor<4xf32> to tensor<3xf32>
  %back = tensor.extract_slice %part[2] [3] [-1] : tensor<3xf32> to tensor<3xf32>
  %y = tensor.insert_slice %back into %x[1] [3] [1] : tensor<3xf32> into tensor<4xf32>
  return %y : tensor<4xf32>
}
