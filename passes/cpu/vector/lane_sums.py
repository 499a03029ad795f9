"""Adds up the lanes of a vector, which for a search's node are the outcomes of a comparison."""

from linfuse.dialect.builder import Expr, defining_op, element_of, emit, int_type, static_value
from linfuse.passes.support.llvm import intrinsic
from linfuse.passes.targets.select_cpu import Cpu

from .vectors import across, split, vector_type


def lane_sum(terms: Expr, cpu: Cpu) -> Expr:
    """With AVX2, LLVM would take three more shuffles, for an order that a count does not need."""
    addition = defining_op(terms.value, "arith.addi")
    start = addition and defining_op(addition.operands[0], "vector.broadcast")
    is_from_zero = start and static_value(start.operands[0]) == 0
    widening = (
        defining_op(addition.operands[1], "arith.extui") if addition and is_from_zero else None
    )
    truths = widening and Expr(widening.operands[0])
    if truths is None or not truths.is_bool or truths.lanes != 16 or cpu.permute_words != 8:
        return across("add", terms)
    halves = split(truths.convert("arith.extsi", int_type(32)), 8)
    words = intrinsic("llvm.x86.avx2.packssdw", halves, vector_type(16, int_type(16)))
    bytes = emit("vector.bitcast", vector_type(32, int_type(8)), words)
    twice = intrinsic("llvm.x86.avx2.pmovmskb", [bytes], int_type(32)).apply("math.ctpop")
    return (twice >> 1).resize(element_of(terms.type))
