// RUN: linfuse-opt %s --linalg-generalize-named-ops --tile --canonicalize | FileCheck %s
// One of MLIR's passes would first turn `linfuse.start` into a fill.
// RUN: linfuse-opt %s --tile | FileCheck %s --check-prefix=ROWS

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

// With one chunk the kernel writes the output. With more, their results are merged.
// CHECK-LABEL: @chunks(
// CHECK-SAME:    %[[X:.+]]: memref<?xf32>,
// CHECK:         %[[IS_CUT:.+]] = arith.cmpi sgt, %[[CHUNKS:.+]], %c1
// CHECK:         arith.select %[[IS_CUT]], {{.*}} : memref<
// CHECK:         scf.parallel {{.*}} to (%[[CHUNKS]])
// CHECK:           %[[PART:.+]] = memref.subview %[[X]]
// CHECK:           ["reduction"]} ins(%[[PART]] :
// CHECK:         scf.if %[[IS_CUT]]
// CHECK:           scf.for {{.*}} to %[[CHUNKS]]
func.func @chunks(%x: memref<?xf32>, %y: memref<f32>) {
  linalg.reduce { arith.addf } ins(%x : memref<?xf32>) outs(%y : memref<f32>) dimensions = [0]
  return
}

// Two passes over the rows share their tasks, and what lies between them shrinks to a tile.
// CHECK-LABEL: @rows(
// ROWS-LABEL: @rows(
// ROWS-NOT:     memref.alloc
// ROWS:         scf.parallel
// ROWS:           %[[TOP:.+]] = memref.alloc
// ROWS:           ["parallel", "reduction"]} ins({{.*}}) outs(%[[TOP]] :
// ROWS:           ["parallel", "parallel"]} ins(%{{.+}}, %[[TOP]] :
// ROWS:           memref.dealloc %[[TOP]]
// ROWS-NOT:     scf.parallel
// ROWS:         return
func.func @rows(%n: index, %x: memref<?x?xi32>, %y: memref<?x?xi32>) {
  %top = memref.alloc(%n) : memref<?xi32>
  linalg.generic {indexing_maps = [#all, #rows], iterator_types = ["parallel", "reduction"]}
      ins(%x : memref<?x?xi32>) outs(%top : memref<?xi32>) attrs = {linfuse.start = 0 : i32} {
  ^bb0(%value: i32, %so_far: i32):
    %larger = arith.maxui %so_far, %value : i32
    linalg.yield %larger : i32
  }
  linalg.generic {indexing_maps = [#all, #rows, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %top : memref<?x?xi32>, memref<?xi32>) outs(%y : memref<?x?xi32>) {
  ^bb0(%value: i32, %largest: i32, %unused: i32):
    %rest = arith.subi %largest, %value : i32
    linalg.yield %rest : i32
  }
  memref.dealloc %top : memref<?xi32>
  return
}

// The work on a product follows in the same task.
// CHECK-LABEL: @epilogue(
// CHECK:         scf.parallel
// CHECK:           arith.mulf
// CHECK:           math.exp
// CHECK:           scf.reduce
func.func @epilogue(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  linalg.exp ins(%c : memref<?x?xf32>) outs(%c : memref<?x?xf32>)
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
