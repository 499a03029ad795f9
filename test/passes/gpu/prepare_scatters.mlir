// RUN: linfuse-opt %s --prepare-scatters | FileCheck %s

#steps = affine_map<(row, n) -> (n)>
#scatter = {
  indexing_maps = [#steps, #steps, affine_map<(row, n) -> (row)>],
  iterator_types = ["parallel", "reduction"]
}

// The sum is taken in f64.
// CHECK: linfuse.scatter
// CHECK:   arith.addf %{{.+}} : f64

// The assignment finds each row's last step, and reads its value.
// CHECK: linfuse.scatter
// CHECK:   arith.maxsi %{{.+}} : i64
// CHECK: scf.if
// CHECK:   tensor.extract
func.func @main(%rows: tensor<?xindex>, %v: tensor<?xf32>, %y: tensor<?xf32>)
    -> (tensor<?xf32>, tensor<?xf32>) {
  %nothing = arith.constant -0.0 : f32
  %added = linalg.generic #scatter ins(%rows, %v : tensor<?xindex>, tensor<?xf32>)
      outs(%y : tensor<?xf32>) attrs = {linfuse.scatter} {
  ^bb0(%named: index, %value: f32, %old: f32):
    %row = linalg.index 0 : index
    %is_hit = arith.cmpi eq, %row, %named : index
    %term = arith.select %is_hit, %value, %nothing : f32
    %sum = arith.addf %old, %term : f32
    linalg.yield %sum : f32
  } -> tensor<?xf32>
  %assigned = linalg.generic #scatter ins(%rows, %v : tensor<?xindex>, tensor<?xf32>)
      outs(%y : tensor<?xf32>) attrs = {linfuse.scatter} {
  ^bb0(%named: index, %value: f32, %old: f32):
    %row = linalg.index 0 : index
    %is_hit = arith.cmpi eq, %row, %named : index
    %new = arith.select %is_hit, %value, %old : f32
    linalg.yield %new : f32
  } -> tensor<?xf32>
  return %added, %assigned : tensor<?xf32>, tensor<?xf32>
}
