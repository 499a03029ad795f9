// RUN: linfuse-opt %s --linalg-generalize-named-ops --collapse-loops | FileCheck %s

// CHECK-LABEL: @contiguous(
// CHECK:         iterator_types = ["parallel"]} ins(%{{.+}} : memref<?xf32>) outs(%{{.+}} : memref<?xf32>)
func.func @contiguous(%x: memref<?x1x3xf32>, %y: memref<?x1x3xf32>) {
  linalg.exp ins(%x : memref<?x1x3xf32>) outs(%y : memref<?x1x3xf32>)
  return
}

// CHECK-LABEL: @only_loops_that_go_together(
// CHECK:         ["parallel", "parallel"]} ins(%{{.+}} : memref<?xf32>) outs(%{{.+}} : memref<?x3xf32>)
func.func @only_loops_that_go_together(%x: memref<?x?xf32>, %y: memref<?x?x3xf32>) {
  linalg.broadcast ins(%x : memref<?x?xf32>) outs(%y : memref<?x?x3xf32>) dimensions = [2]
  return
}

// CHECK-LABEL: @strided(
// CHECK-NOT:     collapse_shape
// CHECK:         ["parallel", "parallel"]
func.func @strided(%x: memref<?x?xf32, strided<[?, 1]>>, %y: memref<?x?xf32>) {
  linalg.exp ins(%x : memref<?x?xf32, strided<[?, 1]>>) outs(%y : memref<?x?xf32>)
  return
}

// CHECK-LABEL: @empty(
// CHECK-NEXT:    return
func.func @empty(%x: memref<?x0xf32>, %y: memref<?x0xf32>) {
  linalg.exp ins(%x : memref<?x0xf32>) outs(%y : memref<?x0xf32>)
  return
}

// CHECK-LABEL: @one_in_another_operand(
// CHECK:         ["parallel"]} ins(%{{.+}} : memref<?x1xf32, strided<[?, 1]>>)
func.func @one_in_another_operand(%x: memref<?x?xf32, strided<[?, 1]>>, %y: memref<?x1xf32>) {
  linalg.exp ins(%x : memref<?x?xf32, strided<[?, 1]>>) outs(%y : memref<?x1xf32>)
  return
}
