"""Checks a read through a map such as `(i, k) -> (2 * i + k)` once, before its generic starts."""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import Extent, index, smaller
from linfuse.dialect.ir.checks import MAX_ELEMENTS, check
from linfuse.dialect.ir.shaped import size_of
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.support.origins import check_equal, described

_BEYOND = MAX_ELEMENTS + 1
"""No tensor has this position. Positions are cut off here, so that they cannot wrap."""


def check_window(generic: Generic, number: int, sizes: Sequence[Extent]) -> bool:
    """Checks the sizes of an input, and tells whether all of its reads are then in bounds."""
    op, is_covered = generic.op, True
    fewest: Extent = 1
    for size in sizes:
        fewest = smaller(fewest, size)
    for axis, position in enumerate(generic.maps[number].results):
        size = size_of(op.operands[number], axis)
        if isinstance(position, ir.AffineDimExpr):
            what = f"the operands' sizes along loop {position.position}"
            for other in generic.axes_of(position.position):
                check_equal(op, what, size_of(*other), size)
        elif (last := _last(position, sizes)) is None:
            is_covered = False
        else:
            where = f"axis {axis} of operand {number}, of size {{1}}"
            message = f"{described(op)}: index {{0}} is out of range for {where}"
            check((index(fewest) < 1) | (index(last) < size), IndexError, message, last, size)
    return is_covered


def _last(position: ir.AffineExpr, sizes: Sequence[Extent]) -> Extent | None:
    """The position in the last step, if it is a sum of terms that are never negative."""
    match position:
        case ir.AffineDimExpr():
            return smaller(sizes[position.position] - 1, _BEYOND)
        case ir.AffineConstantExpr() if position.value >= 0:
            return min(int(position.value), _BEYOND)
        case ir.AffineAddExpr():
            left, right = _last(position.lhs, sizes), _last(position.rhs, sizes)
            return None if left is None or right is None else smaller(left + right, _BEYOND)
        case ir.AffineMulExpr() if 0 < (factor := getattr(position.rhs, "value", 0)) < _BEYOND:
            left = _last(position.lhs, sizes)
            return None if left is None else smaller(left, _BEYOND // factor + 1) * int(factor)
    return None
