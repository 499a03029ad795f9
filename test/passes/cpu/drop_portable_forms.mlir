// RUN: linfuse-opt %s --drop-portable-forms | FileCheck %s --implicit-check-not=@form
// RUN: linfuse-opt %s --drop-portable-forms --bufferize | FileCheck %s --check-prefix=BUFFERS

// CHECK:   func.func @main(%[[X:[a-z0-9]+]]:
// CHECK:     %[[EMPTY:.+]] = tensor.empty
// CHECK:     call @linfuse.routine0(%[[X]], %[[EMPTY]]) {linfuse.routine =

// BUFFERS: func.func @main(%[[X:[a-z0-9]+]]:
// BUFFERS:   %[[Y:.+]] = memref.alloc
// BUFFERS-NEXT: call @linfuse.routine0(%[[X]], %[[Y]])
// BUFFERS-NEXT: return %[[Y]]
func.func private @form(%x: tensor<?xi32>, %y: tensor<?xi32>, %n: index) -> tensor<?xi32> {
  return %x : tensor<?xi32>
}

func.func @main(%x: tensor<?xi32>, %n: index) -> tensor<?xi32> {
  %empty = tensor.empty(%n) : tensor<?xi32>
  %y = call @form(%x, %empty, %n) {linfuse.routine = {name = "sort", inputs = 1}}
    : (tensor<?xi32>, tensor<?xi32>, index) -> tensor<?xi32>
  return %y : tensor<?xi32>
}
