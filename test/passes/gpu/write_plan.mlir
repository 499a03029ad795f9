// RUN: linfuse-opt %s --gpu --write-plan | sed 's/\\22//g' | FileCheck %s --implicit-check-not=func.func

// CHECK:      linfuse.plan = "{version: 1, kernels: [elementwise_0],
// CHECK-SAME: constants: [{buffer: [[#TABLE:]], hex: 01000200}],
// CHECK-SAME: arguments: [{buffer: [[#X:]], sizes: {{\[}}[[#ROWS:]], {{[0-9]+}}],
// CHECK-SAME: {do: allocate, to: [[#Y:]], of: {{\[}}[[#ROWS]], {{[0-9]+}}], bytes: 2, result: 0}
// CHECK-SAME: {do: if,
// CHECK-SAME: {do: launch, kernel: elementwise_0,
// CHECK-SAME: of: {{\[}}[[#Y]], [[#ROWS]], [[#X]], [[#ROWS]], [[#TABLE]],
// CHECK-SAME: results: [{buffer: [[#Y]],
// CHECK:      gpu.func @elementwise_0
func.func @main(%x: tensor<?x2xi16>) -> tensor<?x2xi16> {
  %table = arith.constant dense<[1, 2]> : tensor<2xi16>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%table : tensor<2xi16>) outs(%x : tensor<?x2xi16>) {
  ^bb0(%a: i16, %b: i16):
    %c = arith.addi %a, %b : i16
    linalg.yield %c : i16
  } -> tensor<?x2xi16>
  return %y : tensor<?x2xi16>
}
