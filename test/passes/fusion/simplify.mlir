// RUN: linfuse-opt %s --split-input-file --simplify | FileCheck %s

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

// -----

// A counter and a clamped position are in range. A position that may wrap around is not.
// CHECK-LABEL: @in_range
// CHECK-NOT:   arith.select
// CHECK-NOT:   linfuse.check
// CHECK:       call @linfuse.check{{.*}}"may wrap"
// CHECK-NOT:   call @linfuse.check
func.func @in_range(%x: tensor<?xi64>, %at: index) -> tensor<?xi64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  %size = tensor.dim %x, %c0 : tensor<?xi64>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%x : tensor<?xi64>) {
  ^bb0(%old: i64):
    %i = linalg.index 0 : index
    %single = arith.cmpi eq, %size, %c1 : index
    %stretched = arith.select %single, %c0, %i : index
    %counts = arith.cmpi ult, %stretched, %size : index
    func.call @linfuse.check(%counts, %i, %i) {linfuse.message = "counter"} : (i1, index, index) -> ()
    %above = arith.maxsi %at, %c0 : index
    %clamped = arith.minsi %above, %c8 : index
    %within = arith.cmpi ult, %clamped, %c9 : index
    func.call @linfuse.check(%within, %i, %i) {linfuse.message = "clamped"} : (i1, index, index) -> ()
    %next = arith.addi %above, %c1 : index
    %capped = arith.minsi %next, %c8 : index
    %unsure = arith.cmpi ult, %capped, %c9 : index
    func.call @linfuse.check(%unsure, %i, %i) {linfuse.message = "may wrap"} : (i1, index, index) -> ()
    %number = arith.index_cast %stretched : index to i64
    linalg.yield %number : i64
  } -> tensor<?xi64>
  return %y : tensor<?xi64>
}
func.func private @linfuse.check(i1, index, index)
