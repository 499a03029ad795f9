// RUN: linfuse-opt %s --simplify | FileCheck %s

func.func private @linfuse.check(i1, index, index)

// CHECK-LABEL: @checks(
// CHECK:         call @linfuse.check({{.*}}"first"
// CHECK-NEXT:    return
func.func @checks(%a: index, %b: index) {
  %holds = arith.cmpi eq, %a, %a : index
  call @linfuse.check(%holds, %a, %a) {linfuse.message = "holds"} : (i1, index, index) -> ()
  %equal = arith.cmpi eq, %a, %b : index
  call @linfuse.check(%equal, %a, %b) {linfuse.message = "first"} : (i1, index, index) -> ()
  %again = arith.cmpi eq, %a, %b : index
  call @linfuse.check(%again, %a, %b) {linfuse.message = "second"} : (i1, index, index) -> ()
  return
}

// CHECK-LABEL: @size_of_a_result(
// CHECK-SAME:    %[[N:.+]]: index,
// CHECK-NEXT:    return %[[N]]
func.func @size_of_a_result(%n: index, %value: f32) -> index {
  %zero = arith.constant 0 : index
  %empty = tensor.empty(%n) : tensor<?xf32>
  %full = linalg.fill ins(%value : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %size = tensor.dim %full, %zero : tensor<?xf32>
  return %size : index
}

// Rounding twice is not rounding once.
// CHECK-LABEL: @two_roundings(
// CHECK:         arith.sitofp %{{.+}} : i64 to f64
// CHECK:         arith.truncf
// CHECK:         arith.uitofp %{{.+}} : i64 to f64
// CHECK:         arith.truncf
func.func @two_roundings(%n: i64) -> (f32, f32) {
  %signed = arith.sitofp %n : i64 to f64
  %a = arith.truncf %signed : f64 to f32
  %unsigned = arith.uitofp %n : i64 to f64
  %b = arith.truncf %unsigned : f64 to f32
  return %a, %b : f32, f32
}
