// RUN: linfuse-opt %s --linalg-generalize-named-ops --update-in-place --split-input-file | FileCheck %s

// The kernel that starts a chain of updates writes the argument, and no other does.
// CHECK-LABEL: @chain(
// CHECK-SAME:    %[[X:.+]]: tensor<8xf32>, %[[PART:.+]]: tensor<2xf32>)
// CHECK:         %[[BLANK:.+]] = tensor.empty
// CHECK:         ins(%[[X]] : {{.*}}) outs(%[[BLANK]] :
// CHECK:           math.exp
// CHECK:         outs(%[[X]] :
// CHECK:           arith.negf
func.func @chain(%x: tensor<8xf32>, %part: tensor<2xf32>) -> (tensor<8xf32> {linfuse.updates = 0}) {
  %blank = tensor.empty() : tensor<8xf32>
  %e = linalg.exp ins(%x : tensor<8xf32>) outs(%blank : tensor<8xf32>) -> tensor<8xf32>
  %n = linalg.negf ins(%e : tensor<8xf32>) outs(%blank : tensor<8xf32>) -> tensor<8xf32>
  %new = tensor.insert_slice %part into %n[0] [2] [1] : tensor<2xf32> into tensor<8xf32>
  return %new : tensor<8xf32>
}

// -----

// A kernel that may fail would leave the argument half written.
// CHECK-LABEL: @checked(
// CHECK:         %[[BLANK:.+]] = tensor.empty
// CHECK:         outs(%[[BLANK]] :
#each = affine_map<(i) -> (i)>
func.func @checked(%x: tensor<8xi1>) -> (tensor<8xi1> {linfuse.updates = 0}) {
  %blank = tensor.empty() : tensor<8xi1>
  %new = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%x : tensor<8xi1>) outs(%blank : tensor<8xi1>) {
  ^bb0(%a: i1, %unused: i1):
    cf.assert %a, "false"
    linalg.yield %a : i1
  } -> tensor<8xi1>
  return %new : tensor<8xi1>
}
