"""Takes the test for NaN out of a search's comparison, which a CPU repeats at every level.

count (b ult x) & (b ord b)        ->     isnan(x) ? the boundaries that are numbers
                                                   : count (b olt x)
count ~((x ult b) & (x ord x))     ->     isnan(x) ? all boundaries : count (x oge b)
"""

from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import (
    CMPF,
    Expr,
    bit_length,
    defining_op,
    fold,
    index,
    select,
    static_value,
)
from linfuse.dialect.ir import shaped
from linfuse.passes.rewriting import before, body_of, operations, replace, terminator

_CONVERSIONS = ("arith.extf", "arith.sitofp", "arith.uitofp")


def without_nan_test(loop: ir.Operation, read: ir.Operation) -> Callable[[Expr], Expr] | None:
    """If it can change the loop, whose boundary is `read`: what puts the count right again."""
    for op in operations(body_of(loop)):
        if op.name in _CONVERSIONS and not _is_inside(op.operands[0], loop):
            op.move_before(loop)
    truth = _counted(loop)
    negation = truth and defining_op(truth, "arith.xori")
    if negation and not static_value(negation.operands[1]):
        negation = None
    pair = truth and _sorted_before(negation.operands[0] if negation else truth)
    if not truth or not pair:
        return None
    value, boundary = pair if negation else pair[::-1]
    conversion = defining_op(boundary.value, *_CONVERSIONS)
    is_read = (conversion.operands[0] if conversion else boundary.value) == read.result
    sequence = read.operands[0]
    if not is_read or _is_inside(value.value, loop) or not _is_inside(truth, loop):
        return None
    if not negation and sequence.type.rank > 1:  # Each row has its own number of NaNs.
        return None

    with before(truth.owner.operation):
        replace(truth.owner.operation, value >= boundary if negation else value > boundary)
    total = Expr(loop.operands[1])
    if not negation:
        with before(loop.parent):
            total = index(shaped.size_of(sequence, 0))
            total = _numbers_in(sequence, total) if Expr(read.result).is_float else total
    return lambda count: select(value.is_nan(), total.resize(count.type), count)


def _is_inside(value: ir.Value, loop: ir.Operation) -> bool:
    op = defining_op(value)
    return value in body_of(loop).arguments if op is None else bool(op.parent == loop)


def _counted(loop: ir.Operation) -> ir.Value | None:
    """The condition under which a step adds 1."""
    body = body_of(loop)
    addition = defining_op(terminator(body).operands[0], "arith.addi")
    if addition is None or addition.operands[0] != body.arguments[1]:
        return None
    term = defining_op(addition.operands[1], "arith.extui")
    return term.operands[0] if term and Expr(term.operands[0]).is_bool else None


def _sorted_before(truth: ir.Value) -> tuple[Expr, Expr] | None:
    """`a` and `b`, if it is `sorts_before(a, b)` of floats."""
    both = defining_op(truth, "arith.andi")
    less, known = (defining_op(x, "arith.cmpf") for x in both.operands) if both else (None, None)
    if less is None or known is None:
        return None
    predicates = [CMPF[op.attributes["predicate"].value] for op in (less, known)]
    a, b = less.operands
    is_match = predicates == ["ult", "ord"] and list(known.operands) == [a, a]
    return (Expr(a), Expr(b)) if is_match else None


def _numbers_in(sequence: ir.Value, length: Expr) -> Expr:
    """How many entries come before the NaNs, by bisection."""

    def bisect(step: Expr, found: list[Expr]) -> list[Expr]:
        more = (found[0] + (((length >> step) + 1) >> 1)).minimum(length)
        return [select(shaped.extract(sequence, [more - 1]).is_nan(), found[0], more)]

    return fold(0, bit_length(length), 1, [index(0)], bisect)[0]
