// REQUIRES: x86
// RUN: env LINFUSE_CPU=x86-64-v3 linfuse-opt %s --legalize-types | FileCheck %s --check-prefixes=CHECK,F16C
// RUN: env LINFUSE_CPU=x86-64-v2 linfuse-opt %s --legalize-types | FileCheck %s --check-prefixes=CHECK,BITS

#same = affine_map<(i) -> (i)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}

// CHECK-LABEL: @bools(
// CHECK:         ins(%{{.+}} : memref<?xi8>) outs(%{{.+}} : memref<?xi8>)
// CHECK:           %[[TRUTH:.+]] = arith.cmpi ne
// CHECK:           %[[BYTE:.+]] = arith.extui %[[TRUTH]] : i1 to i8
// CHECK:           linalg.yield %[[BYTE]]
func.func @bools(%x: memref<?xi1>, %y: memref<?xi1>) {
  linalg.generic #each ins(%x : memref<?xi1>) outs(%y : memref<?xi1>) {
  ^bb0(%value: i1, %unused: i1):
    linalg.yield %value : i1
  }
  return
}

// The product is rounded before it is added to.
// CHECK-LABEL: @halves(
// CHECK:         ins(%{{.+}} : memref<?xi16>) outs(%{{.+}} : memref<?xi16>)
// CHECK:           arith.constant 15360 : i16
// F16C:            %[[PRODUCT:.+]] = arith.mulf %{{.+}} : f32
// F16C-NEXT:       arith.truncf %[[PRODUCT]] : f32 to f16
// F16C:            arith.addf %{{.+}} : f32
// BITS-NOT:        f16
// CHECK:           linalg.yield %{{.+}} : i16
func.func @halves(%x: memref<?xf16>, %y: memref<?xf16>) {
  linalg.generic #each ins(%x : memref<?xf16>) outs(%y : memref<?xf16>) {
  ^bb0(%value: f16, %unused: f16):
    %one = arith.constant 1.0 : f16
    %square = arith.mulf %value, %value : f16
    %sum = arith.addf %square, %one : f16
    linalg.yield %sum : f16
  }
  return
}

// CHECK-LABEL: @bfloat16(
// CHECK:         %[[BITS:.+]] = memref.load %{{.+}} : memref<i16>
// CHECK:         arith.extui %[[BITS]] : i16 to i32
// CHECK:         arith.shli
// CHECK-NOT:     bf16
func.func @bfloat16(%x: memref<bf16>) -> f32 {
  %value = memref.load %x[] : memref<bf16>
  %wide = arith.extf %value : bf16 to f32
  return %wide : f32
}
