// RUN: linfuse-opt %s --drop-routines | FileCheck %s

// CHECK: call @form({{.*}}) : (
func.func private @form(%x: tensor<?xi32>, %y: tensor<?xi32>, %n: index) -> tensor<?xi32> {
  return %x : tensor<?xi32>
}

func.func @main(%x: tensor<?xi32>, %n: index) -> tensor<?xi32> {
  %empty = tensor.empty(%n) : tensor<?xi32>
  %y = call @form(%x, %empty, %n) {linfuse.routine = {name = "sort", inputs = 1}}
    : (tensor<?xi32>, tensor<?xi32>, index) -> tensor<?xi32>
  return %y : tensor<?xi32>
}
