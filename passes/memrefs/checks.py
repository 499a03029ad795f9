"""The checks of views and their elements. `insert-checks` would see only the whole buffer."""

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, index
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.checks import check, check_product
from linfuse.passes.rewriting import ancestors
from linfuse.passes.support.origins import check_equal, described

from .views import Extents, any_of


def _is_vouched_for(op: ir.Operation) -> bool:
    return any(IN_BOUNDS in outer.attributes for outer in ancestors(op))


def check_position(op: ir.Operation, position: Extents, sizes: Extents) -> None:
    for axis, (at, size) in enumerate(zip(position, sizes, strict=True)):
        if not _is_vouched_for(op):
            message = f"{described(op)}: index {{0}} is out of range for axis {axis}, of size {{1}}"
            check(index(at).compare("ult", size), IndexError, message, at, size)


def check_axis(op: ir.Operation, axis: Expr, rank: int) -> None:
    message = f"{described(op)}: axis {{0}} must be below {rank}"
    check(axis.compare("ult", rank), IndexError, message, axis)


def check_sizes(op: ir.Operation, first: Extents, second: Extents) -> None:
    for axis, pair in enumerate(zip(first, second, strict=True)):
        check_equal(op, f"the sizes of axis {axis}", *pair)


def check_shape(op: ir.Operation, sizes: Extents) -> None:
    for size in sizes:
        if isinstance(size, Expr):
            message = f"{described(op)}: a size must not be negative, got {{0}}"
            check(size >= 0, ValueError, message, size)
    if len(sizes) > 1:
        message = f"{described(op)}: the shape holds more elements than any array can"
        check_product(sizes, ValueError, message)


def check_reach(
    op: ir.Operation, what: str, length: Extent, offset: Extent, sizes: Extents, strides: Extents
) -> None:
    """Checks that all elements at these strides lie within `what`, which has this length."""
    if _is_vouched_for(op):
        return
    check_shape(op, sizes)
    low = high = index(offset)
    for size, stride in zip(map(index, sizes), strides, strict=True):
        if isinstance(stride, Expr) or abs(stride) > 1:  # Their product must not wrap.
            distance = index(stride).maximum(-stride)
            check_product([size, distance], IndexError, f"{described(op)}: the view is too long")
        reach = (size - 1) * stride
        low, high = low + reach.minimum(0), high + reach.maximum(0)
    is_empty = any_of([index(size) == 0 for size in sizes])
    message = f"{described(op)}: the view reaches {{0}}, and must lie within {what}, of size {{1}}"
    for end in (high, low):
        check(is_empty | end.compare("ult", length), IndexError, message, end, length)


def check_subview(
    op: ir.Operation, within: Extents, offsets: Extents, sizes: Extents, strides: Extents
) -> None:
    for axis, length in enumerate(within):
        check_reach(op, f"axis {axis}", length, offsets[axis], [sizes[axis]], [strides[axis]])
