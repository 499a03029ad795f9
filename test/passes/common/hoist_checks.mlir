// RUN: linfuse-opt %s --hoist-checks | FileCheck %s

// The sum is needed by a check, and the negation by none.
// CHECK:      call @linfuse.check({{.*}}"first"
// CHECK:      %[[SUM:.+]] = linalg.generic
// CHECK:        arith.addi
// CHECK:      tensor.extract %[[SUM]]
// CHECK:      call @linfuse.check({{.*}}"second"
// CHECK:      %[[NEGATED:.+]] = linalg.generic
// CHECK:        call @linfuse.check({{.*}}"of an element"
// CHECK:      return %[[NEGATED]]
#each = affine_map<(i) -> (i)>
func.func private @linfuse.check(i1, index, index)
func.func @main(%x: tensor<8xi64>, %start: tensor<i64>, %flag: i1) -> tensor<8xi64> {
  %zero = arith.constant 0 : i64
  %none = arith.constant 0 : index
  %blank = tensor.empty() : tensor<8xi64>
  %negated = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%x : tensor<8xi64>) outs(%blank : tensor<8xi64>) {
  ^bb0(%a: i64, %unused: i64):
    %is_set = arith.cmpi ne, %a, %zero : i64
    func.call @linfuse.check(%is_set, %none, %none) {linfuse.error = "ValueError", linfuse.message = "of an element"} : (i1, index, index) -> ()
    %b = arith.subi %zero, %a : i64
    linalg.yield %b : i64
  } -> tensor<8xi64>
  call @linfuse.check(%flag, %none, %none) {linfuse.error = "ValueError", linfuse.message = "first"} : (i1, index, index) -> ()
  %sum = linalg.generic {indexing_maps = [#each, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%x : tensor<8xi64>) outs(%start : tensor<i64>) {
  ^bb0(%a: i64, %so_far: i64):
    %b = arith.addi %so_far, %a : i64
    linalg.yield %b : i64
  } -> tensor<i64>
  %total = tensor.extract %sum[] : tensor<i64>
  %is_positive = arith.cmpi sgt, %total, %zero : i64
  call @linfuse.check(%is_positive, %none, %none) {linfuse.error = "ValueError", linfuse.message = "second"} : (i1, index, index) -> ()
  return %negated : tensor<8xi64>
}
