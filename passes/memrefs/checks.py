"""The checks of a tensor operation, made for its twin on memrefs, so that they name the user's."""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import Extent, index
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.checks import check, check_product
from linfuse.passes.fusion.insert_checks import _CHECKS, _not_negative, _within
from linfuse.passes.rewriting import ancestors
from linfuse.passes.support.origins import check_equal, described

from .views import any_of


def _is_vouched_for(op: ir.Operation) -> bool:
    return any(IN_BOUNDS in outer.attributes for outer in ancestors(op))


def check_like(op: ir.Operation, twin: str) -> None:
    if not _is_vouched_for(op):
        _CHECKS[twin](op)


def check_position(op: ir.Operation, memref: ir.Value, position: Sequence[Extent]) -> None:
    if not _is_vouched_for(op):
        _within(op, memref, list(map(index, position)))


def check_sizes(op: ir.Operation, first: Sequence[Extent], second: Sequence[Extent]) -> None:
    for axis, pair in enumerate(zip(first, second, strict=True)):
        check_equal(op, f"the sizes of axis {axis}", *pair)


def check_reach(
    op: ir.Operation,
    length: Extent,
    offset: Extent,
    sizes: Sequence[Extent],
    strides: Sequence[Extent],
) -> None:
    """Checks that the elements at these strides lie in a buffer of `length`."""
    _not_negative(op, sizes)
    low = high = index(offset)
    for size, stride in zip(map(index, sizes), map(index, strides), strict=True):
        message = f"{described(op)}: the view is longer than any array"
        check_product([size, stride.maximum(-stride)], IndexError, message)
        reach = (size - 1) * stride
        low, high = low + reach.minimum(0), high + reach.maximum(0)
    is_empty = any_of([index(size) == 0 for size in sizes])
    message = f"{described(op)}: element {{0}} is out of range for a buffer of size {{1}}"
    for end in (low, high):
        check(is_empty | end.compare("ult", length), IndexError, message, end, length)

