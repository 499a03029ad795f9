// REQUIRES: x86
// RUN: env LINFUSE_CPU=x86-64-v3 linfuse-opt %s --linalg-generalize-named-ops --pack --canonicalize | FileCheck %s

// With AVX2 a panel is two vectors wide.
// CHECK-LABEL: @panels(
// CHECK-SAME:    %[[A:[^:]+]]: memref<?x?xf32>, %[[B:[^:]+]]: memref<?x?xf32>,
// CHECK:         %[[MEMORY:.+]] = memref.alloc({{.*}} : memref<?x16xf32>
// CHECK:         scf.for {{.*}} step %c16
// CHECK:           scf.for {{.*}} step %c1024
// CHECK-DAG:         %[[PANEL:.+]] = memref.reinterpret_cast %[[MEMORY]]
// CHECK-DAG:         %[[BLOCK:.+]] = memref.subview %[[B]]
// CHECK:             ins(%[[BLOCK]] : {{.*}} outs(%[[PANEL]] :
// CHECK:             %[[ROWS:.+]] = memref.subview %[[A]]
// CHECK:             ins(%[[ROWS]], %[[PANEL]] :
// CHECK:         memref.dealloc %[[MEMORY]]
func.func @panels(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}

// Only the operand that lies the other way is copied.
// CHECK-LABEL: @squares(
// CHECK-SAME:    %[[X:[^:]+]]: memref<?x?xf32, strided<[1, ?]>>,
// CHECK:         scf.for {{.*}} step %c64
// CHECK:           scf.for {{.*}} step %c64
// CHECK:             %[[MEMORY:.+]] = memref.alloca() {{.*}} : memref<4096xf32>
// CHECK-DAG:         %[[SQUARE:.+]] = memref.reinterpret_cast %[[MEMORY]]
// CHECK-DAG:         %[[BLOCK:.+]] = memref.subview %[[X]]
// CHECK:             ins(%[[BLOCK]] : {{.*}} outs(%[[SQUARE]] :
// CHECK-NOT:         memref.alloca
// CHECK:             ins(%{{.+}}, %[[SQUARE]] :
func.func @squares(%x: memref<?x?xf32, strided<[1, ?]>>, %y: memref<?x?xf32>, %z: memref<?x?xf32>) {
  linalg.add ins(%x, %y : memref<?x?xf32, strided<[1, ?]>>, memref<?x?xf32>) outs(%z : memref<?x?xf32>)
  return
}
