// RUN: linfuse-opt %s --search-runs | FileCheck %s --implicit-check-not=scf.forall

// CHECK:      @main(%[[X:.+]]: tensor<9xf32>, %{{.+}}: tensor<9xindex>, %[[ENDS:.+]]: tensor<9xindex>,
// CHECK:      linalg.generic
// CHECK:        %[[P:.+]] = linalg.index 0
// CHECK:        %[[FOUND:.+]] = scf.for %[[K:[a-z0-9]+]] =
// CHECK-NEXT:     %[[END:.+]] = tensor.extract %[[ENDS]][%[[K]]]
// CHECK-NEXT:     arith.cmpi sle, %[[END]], %[[P]]
// CHECK:        } {linfuse.sorted}
// CHECK-NEXT:   %[[VALUE:.+]] = tensor.extract %[[X]][%[[FOUND]]]
// CHECK-NEXT:   linalg.yield %[[VALUE]]
func.func @main(%x: tensor<9xf32>, %counts: tensor<9xindex>, %ends: tensor<9xindex>, %n: index) -> tensor<?xf32> {
  %empty = tensor.empty(%n) : tensor<?xf32>
  %y = scf.forall (%i) in (9) shared_outs(%whole = %empty) -> tensor<?xf32> {
    %count = tensor.extract %counts[%i] : tensor<9xindex>
    %end = tensor.extract %ends[%i] : tensor<9xindex>
    %first = arith.subi %end, %count : index
    %run = tensor.extract_slice %whole[%first] [%count] [1] : tensor<?xf32> to tensor<?xf32>
    %value = tensor.extract %x[%i] : tensor<9xf32>
    %filled = linalg.generic {indexing_maps = [affine_map<(j) -> (j)>], iterator_types = ["parallel"]}
        outs(%run : tensor<?xf32>) {
    ^bb0(%unused: f32):
      linalg.yield %value : f32
    } -> tensor<?xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %filled into %whole[%first] [%count] [1] : tensor<?xf32> into tensor<?xf32>
    }
  } {linfuse.in_bounds, linfuse.runs}
  return %y : tensor<?xf32>
}
