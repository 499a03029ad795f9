// RUN: linfuse-opt %s --linalg-generalize-named-ops --tile --canonicalize | FileCheck %s

#rows = affine_map<(i, j) -> (i)>
#all = affine_map<(i, j) -> (i, j)>

// The counter that the body reads is moved by the tile's start.
// CHECK-LABEL: @tasks(
// CHECK-SAME:    %[[Y:.+]]: memref<?xindex>)
// CHECK:         scf.parallel (%[[START:.+]]) =
// CHECK:           %[[SIZE:.+]] = arith.minsi
// CHECK:           %[[PART:.+]] = memref.subview %[[Y]][%[[START]]] [%[[SIZE]]]
// CHECK:           outs(%[[PART]] :
// CHECK:             %[[I:.+]] = linalg.index 0
// CHECK:             arith.addi %[[I]], %[[START]]
func.func @tasks(%y: memref<?xindex>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%y : memref<?xindex>) {
  ^bb0(%unused: index):
    %i = linalg.index 0 : index
    linalg.yield %i : index
  }
  return
}

// CHECK-LABEL: @staged(
// CHECK:         scf.parallel (%{{[a-z0-9]+}}) =
// CHECK:           scf.for {{.*}} step %c1024
// CHECK:             %[[MEMORY:.+]] = memref.alloca() {{.*}} : memref<1024xf32>
// CHECK:             %[[SCRATCH:.+]] = memref.reinterpret_cast %[[MEMORY]]
// CHECK:             ["parallel"]} ins({{.*}}) outs(%[[SCRATCH]] :
// CHECK:               math.exp
// CHECK:             ["parallel", "parallel"]} ins(%[[SCRATCH]] :
// CHECK-NOT:           math.exp
func.func @staged(%x: memref<?xf32>, %y: memref<?x32xf32>) {
  linalg.generic {indexing_maps = [#rows, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x : memref<?xf32>) outs(%y : memref<?x32xf32>) {
  ^bb0(%value: f32, %unused: f32):
    %exp = math.exp %value : f32
    linalg.yield %exp : f32
  }
  return
}

// CHECK-LABEL: @reductions_stay_whole(
// CHECK-SAME:    %[[X:.+]]: memref<?x?xf32>,
// CHECK:         scf.parallel (%[[ROW:[a-z0-9]+]]) =
// CHECK:           memref.subview %[[X]][%[[ROW]], 0]
func.func @reductions_stay_whole(%x: memref<?x?xf32>, %y: memref<?xf32>) {
  linalg.reduce { arith.addf } ins(%x : memref<?x?xf32>) outs(%y : memref<?xf32>) dimensions = [1]
  return
}

// CHECK-LABEL: @small(
// CHECK-NOT:     scf.parallel
func.func @small(%x: memref<100xf32>, %y: memref<100xf32>) {
  linalg.exp ins(%x : memref<100xf32>) outs(%y : memref<100xf32>)
  return
}

// Steps that fill runs are grouped into tasks, and their short fills are left whole.
// CHECK-LABEL: @runs(
// CHECK:         scf.parallel
// CHECK:           scf.for
// CHECK-NOT:         scf.parallel
// CHECK:             linalg.generic
func.func @runs(%n: index, %starts: memref<?xindex>, %y: memref<?xindex>) {
  scf.forall (%i) in (%n) {
    %start = memref.load %starts[%i] : memref<?xindex>
    %run = memref.subview %y[%start] [%i] [1] : memref<?xindex> to memref<?xindex, strided<[1], offset: ?>>
    linalg.generic {indexing_maps = [affine_map<(j) -> (j)>], iterator_types = ["parallel"]}
        outs(%run : memref<?xindex, strided<[1], offset: ?>>) {
    ^bb0(%unused: index):
      linalg.yield %i : index
    }
  }
  return
}
