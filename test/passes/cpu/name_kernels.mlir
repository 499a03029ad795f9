// RUN: linfuse-opt %s --name-kernels --mlir-print-debuginfo | FileCheck %s

// The fill is no kernel. The others are numbered in order, and have the lines of their bodies.
// CHECK:      linalg.yield
// CHECK-NEXT: } -> tensor<8xf32> loc(#[[FILL:.+]])
// CHECK:      math.exp
// CHECK:      } -> tensor<8x8xf32> loc(#[[FIRST:.+]])
// CHECK:      } -> tensor<8xf32> loc(#[[SECOND:.+]])
// CHECK-DAG:  #[[FILL]] = loc("model":1:0)
// CHECK-DAG:  #[[OWN:.+]] = loc("model":3:0)
// CHECK-DAG:  #[[INNER:.+]] = loc("other":2:0)
// CHECK-DAG:  #[[BOTH:.+]] = loc(fused[#[[OWN]], #[[INNER]]])
// CHECK-DAG:  #[[FIRST]] = loc("kernel0_exp"(#[[BOTH]]))
// CHECK-DAG:  #[[SECOND]] = loc("kernel1_max"(
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @main(%x: tensor<8x8xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%start : tensor<8xf32>) {
  ^bb0(%out: f32):
    linalg.yield %zero : f32
  } -> tensor<8xf32> loc("model":1:0)
  %powers = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<8x8xf32>) outs(%x : tensor<8x8xf32>) {
  ^bb0(%in: f32, %out: f32):
    %power = math.exp %in : f32 loc("other":2:0)
    %twice = arith.addf %power, %power : f32 loc("model":3:0)
    linalg.yield %twice : f32 loc("model":3:0)
  } -> tensor<8x8xf32> loc("model":3:0)
  %most = linalg.generic {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
      ins(%powers : tensor<8x8xf32>) outs(%zeros : tensor<8xf32>) {
  ^bb0(%in: f32, %so_far: f32):
    %larger = arith.maximumf %so_far, %in : f32
    linalg.yield %larger : f32
  } -> tensor<8xf32>
  return %most : tensor<8xf32>
}
