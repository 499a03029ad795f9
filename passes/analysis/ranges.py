"""The values that an integer can have, as far as constants and the sizes of loops tell.

Upstream's analysis shares its solver with `sccp`, which is wrong about an `scf.forall`.
"""

import operator
from collections.abc import Callable
from itertools import product

from mlir import ir

from linfuse.dialect.builder import CMPI, Expr, Extent, bits_of, defining_op, static_value
from linfuse.dialect.ir.shaped import size_of
from linfuse.passes.rewriting import ancestors, before

from .generic import Generic

Range = tuple[int, int]
"""The least and the greatest value, as signed numbers."""

_MAX_DEPTH = 6
"""Of operations behind a value that are looked at. A clamp or a window's position takes four."""

_MONOTONE: dict[str, Callable[..., int]] = {
    "arith.addi": operator.add,
    "arith.extsi": operator.pos,
    "arith.index_cast": operator.pos,
    "arith.maxsi": max,
    "arith.minsi": min,
    "arith.muli": operator.mul,
    "arith.subi": operator.sub,
}
"""Each has its extremes where its operands have theirs."""


def range_of(value: ir.Value, depth: int = _MAX_DEPTH) -> Range:
    half = 1 << bits_of(value.type) - 1
    op = defining_op(value) if depth and half > 1 else None
    ends = _extremes(op, depth - 1) if op else []
    fits = ends and -half <= min(ends) and max(ends) < half
    return (min(ends), max(ends)) if fits else (-half, half - 1)


def _extremes(op: ir.Operation, depth: int) -> list[int]:
    """Numbers among which are the extremes of the result, unless that wraps. Empty if unknown."""
    if op.name in _MONOTONE:
        corners = product(*(range_of(operand, depth) for operand in op.operands))
        return [_MONOTONE[op.name](*corner) for corner in corners]
    if op.name == "arith.select":
        return [*range_of(op.operands[1], depth), *range_of(op.operands[2], depth)]
    if op.name == "arith.constant":
        return [] if (number := static_value(op.result)) is None else [number]
    if op.name == "linalg.index":
        generic, loop = _loop_of(op)
        size = generic.static_size(loop) if generic.axes_of(loop) else None
        return [0, size - 1] if size else []
    return []


def _loop_of(counter: ir.Operation) -> tuple[Generic, int]:
    kernel = next(outer for outer in ancestors(counter) if outer.name == "linalg.generic")
    return Generic(kernel), counter.attributes["dim"].value


def counts_to(value: ir.Value, size: Extent) -> bool:
    """Whether `value` is the counter of a generic's loop that has `size` steps.

    This may leave a `tensor.dim` that nothing uses."""
    if not (counter := defining_op(value, "linalg.index")):
        return False
    generic, loop = _loop_of(counter)
    with before(generic.op):
        return any(_name(size_of(*axis)) == _name(size) for axis in generic.axes_of(loop))


def _name(size: Extent) -> object:
    """Sizes of one name are equal."""
    if isinstance(size, int):
        return "static", size
    if (number := static_value(size.value)) is not None:
        return _name(number)
    dim = defining_op(size.value, "tensor.dim")
    if dim and (axis := static_value(dim.operands[1])) is not None:
        return "dim", dim.operands[0], axis
    return "value", size.value


def always_holds(condition: ir.Value) -> bool:
    """Whether it is true, or tests a position against a size that the position cannot reach."""
    test = defining_op(condition, "arith.cmpi")
    if test is None or CMPI[test.attributes["predicate"].value] != "ult":
        return bool(static_value(condition))
    if (size := static_value(test.operands[1])) is None:
        return counts_to(test.operands[0], Expr(test.operands[1]))
    least, greatest = range_of(test.operands[0])
    return least >= 0 and greatest < size
