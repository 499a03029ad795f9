"""Reductions and running totals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, defining_op, select, smaller
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import as_position, compute, element, reduce
from linfuse.dialect.core.registry import operator
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.combines import Combine
from linfuse.dialect.forms.sweeps import scan
from linfuse.dialect.ir.attributes import AUXILIARY, FIRST, MAX_SIZE, MINOR
from linfuse.dialect.ir.dtypes import (
    BOOL,
    INT64,
    NOWHERE,
    UINT64,
    DType,
    accumulator,
    as_dtype,
    ends_of,
    is_float,
)
from linfuse.dialect.ir.scalars import cast

from .arithmetic import plus, times
from .creation import full
from .joining import concat
from .reshaping import expand_dims

ARGMAX_BLOCK = 1024
"""Long enough that a block's extremum costs little beyond reading it."""

LONG_ROW = 4096
"""A longer row has left the L1 cache when it is read again."""

_BYTE = np.dtype(np.uint8)
_MINOR = {AUXILIARY: True, MINOR: True}


def _axes(x: Tensor, axis: Any) -> list[int]:
    """NumPy lets a 0-d array be reduced over the axis 0 or -1."""
    is_legacy = not x.ndim and type(axis) is int and axis in (0, -1)
    return [] if is_legacy else arguments.axes(axis, x.ndim)


def _reduce_axes(
    x: Tensor, axis: Any, keepdims: bool, dtype: DType, combine: Combine, start: float
) -> Tensor:
    axes = sorted(_axes(x, axis))
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    order = kept + axes
    # Bools are combined as bytes, which is how vectors hold them.
    wide = _BYTE if dtype == BOOL else accumulator(dtype)
    if dtype == BOOL and combine is plus:
        combine = Expr.__or__
    elif dtype == BOOL and combine is times:
        combine = Expr.__and__
    result = reduce(
        [x.shape[axis] for axis in kept],
        [x.shape[axis] for axis in axes],
        lambda *i: cast(
            cast(x[tuple(i[order.index(axis)] for axis in range(x.ndim))], dtype), wide
        ),
        combine,
        start,
    ).astype(dtype)
    return expand_dims(result, axes) if arguments.flag(keepdims, "keepdims") else result


def _total_dtype(x: Tensor, dtype: Any) -> DType:
    default = x.dtype if is_float(x.dtype) else UINT64 if x.dtype.kind == "u" else INT64
    return default if dtype is None else as_dtype(dtype, "dtype")


@operator
def sum(x: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The sum over `axis`: one, several or all. Integers and bools are summed in 64 bits.

    >>> lf.sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])
    """
    return _reduce_axes(x, axis, keepdims, _total_dtype(x, dtype), plus, 0)


@operator
def prod(x: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The product over `axis`: one, several or all."""
    return _reduce_axes(x, axis, keepdims, _total_dtype(x, dtype), times, 1)


def _extremum_of(dtype: DType, is_largest: bool) -> tuple[Combine, float]:
    low, high = ends_of(dtype)
    return (Expr.maximum, low) if is_largest else (Expr.minimum, high)


def extremum(x: Tensor, axis: Any, keepdims: bool, is_largest: bool) -> Tensor:
    """Of no elements, it is the other end of the dtype."""
    return _reduce_axes(x, axis, keepdims, x.dtype, *_extremum_of(x.dtype, is_largest))


def _require_elements(name: str, x: Tensor, axis: Any) -> None:
    for position in _axes(x, axis):
        message = f"{name} needs at least one element, but axis {position} of x has size 0"
        sizes.require(x.shape[position], ">", 0, ValueError, message)


@operator
def max(x: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """The largest element over `axis`: one, several or all. It is NaN if any is.

    >>> lf.max([[1, 9], [3, 4]], axis=1)
    array([9, 4])
    """
    _require_elements("max", x, axis)
    return extremum(x, axis, keepdims, True)


@operator
def min(x: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element over `axis`: one, several or all. It is NaN if any is."""
    _require_elements("min", x, axis)
    return extremum(x, axis, keepdims, False)


def _first_extremum(name: str, x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    rows = x.reshape(-1) if axis is None or not x.ndim else x
    along = 0 if axis is None else arguments.axis(axis, rows.ndim)
    _require_elements(name, rows, along)
    # What is computed on the way would have to be stored to be read in blocks.
    is_stored = not defining_op(x.value, "linalg.generic")
    if is_stored and along == rows.ndim - 1 and _may_be_long(rows):
        first = _first_by_blocks(rows, name == "argmax")
    else:
        first = _first_along(rows, along, name == "argmax")
    if arguments.flag(keepdims, "keepdims"):
        first = expand_dims(first, along if rows is x else range(x.ndim))
    return first


def _may_be_long(x: Tensor) -> bool:
    """A vector's length is the batch size, which must not decide what is compiled."""
    if x.ndim == 1 and not isinstance(x.shape[0], int):
        return True
    return sizes.is_long(x.shape[-1], LONG_ROW)


def _first_along(x: Tensor, axis: int, is_largest: bool) -> Tensor:
    """Two reductions that may each be reordered, where one over pairs could not."""
    best = extremum(x, axis, False, is_largest)
    return _first_equal(best, x.shape[axis], lambda *i: x[(*i[:axis], i[-1], *i[axis:-1])])


def _first_equal(best: Tensor, length: Dim, read: Callable[..., Expr], **attributes: Any) -> Tensor:
    """The first step at which `read` gives NaN or the element of `best`."""

    def candidate(*i: Expr) -> Expr:
        value = read(*i)
        is_best = value == best[i[:-1]]
        is_best = is_best | value.is_nan() if value.is_float else is_best
        return select(is_best, cast(i[-1], INT64), NOWHERE)

    return reduce(
        best.shape, [length], candidate, Expr.minimum, NOWHERE, **{FIRST: True}, **attributes
    )


def _first_by_blocks(x: Tensor, is_largest: bool) -> Tensor:
    """Reads a long row once: only the block with the extremum is searched for its position."""
    *rows, size = x.shape
    total = sizes.extent(size)
    extent = smaller(total, ARGMAX_BLOCK)
    length = extent if isinstance(extent, int) else sizes.symbol(extent)
    blocks, attributes = (size + (ARGMAX_BLOCK - 1)) // ARGMAX_BLOCK, _MINOR
    wide = _BYTE if x.dtype == BOOL else accumulator(x.dtype)
    combine, start = _extremum_of(x.dtype, is_largest)

    def start_of(block: Expr) -> Expr:
        """The last block overlaps the one before, so that all have one length."""
        return (as_position(block) * ARGMAX_BLOCK).minimum(total - extent)

    def read(row: Sequence[Expr], block: Expr, k: Expr) -> Expr:
        return cast(element(x, *row, start_of(block) + k), wide)

    each = reduce([*rows, blocks], [length], lambda *i: read(i[:-2], *i[-2:]), combine, start)
    best = reduce(rows, [blocks], lambda *i: each[i], combine, start, **attributes)
    block = _first_equal(best, blocks, lambda *i: each[i], **attributes)
    one_block = {AUXILIARY: True, MAX_SIZE: ARGMAX_BLOCK}
    within = _first_equal(best, length, lambda *i: read(i[:-1], block[i[:-1]], i[-1]), **one_block)
    return compute(rows, lambda *i: cast(start_of(block[i]), INT64) + within[i], **attributes)


@operator
def argmax(x: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The first position of the largest element, or of NaN, along `axis` or in the flat array.

    >>> lf.argmax([1, 9, 9])
    array(1)
    """
    return _first_extremum("argmax", x, axis, keepdims)


@operator
def argmin(x: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The first position of the smallest element, or of NaN, along `axis` or in the flat array."""
    return _first_extremum("argmin", x, axis, keepdims)


@operator
def all(x: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element over `axis` is zero."""
    return _reduce_axes(x, axis, keepdims, BOOL, times, 1)


@operator
def any(x: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element over `axis` is not zero."""
    return _reduce_axes(x, axis, keepdims, BOOL, plus, 0)


@operator
def count_nonzero(x: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """How many elements over `axis` are not zero."""
    return sum(x.astype(BOOL), axis, keepdims=keepdims)


def _running(
    x: Tensor, axis: int | None, dtype: Any, include_initial: bool, combine: Combine, start: float
) -> Tensor:
    if axis is None and x.ndim > 1:
        raise ValueError(f"axis must be given for an array of {x.ndim} dimensions, got None")
    x, dtype = x if x.ndim else x.reshape(1), _total_dtype(x, dtype)
    along = 0 if axis is None else arguments.axis(axis, x.ndim)
    terms = x if np.can_cast(x.dtype, dtype) else x.astype(dtype)
    totals = scan(terms, along, combine, start, accumulator(dtype)).astype(dtype)
    if arguments.flag(include_initial, "include_initial"):
        initial = full([*x.shape[:along], 1, *x.shape[along + 1 :]], int(start), dtype)
        totals = concat([initial, totals], along)
    return totals


@operator
def cumulative_sum(
    x: Tensor, axis: int | None = None, dtype: Any = None, *, include_initial: bool = False
) -> Tensor:
    """The running sums along `axis` (optional for a vector). `include_initial` puts a 0 first.

    >>> lf.cumulative_sum([1, 2, 3], include_initial=True)
    array([0, 1, 3, 6])
    """
    return _running(x, axis, dtype, include_initial, plus, -0.0)


@operator
def cumulative_prod(
    x: Tensor, axis: int | None = None, dtype: Any = None, *, include_initial: bool = False
) -> Tensor:
    """The running products along `axis`. `include_initial` adds a 1 in front."""
    return _running(x, axis, dtype, include_initial, times, 1)
