"""Reductions and running totals."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import arguments, sizes
from ..builder import Expr, select
from ..compute import reduce
from ..dtypes import BOOL, INT64, UINT64, DType, accumulator, as_dtype, is_float
from ..registry import operator
from ..scalars import cast
from ..sweeps import scan
from ..tensor import Tensor
from .arithmetic import plus, times
from .creation import full
from .joining import concat
from .reshaping import expand_dims

Combine = Callable[[Expr, Expr], Expr]

_BYTE = np.dtype(np.uint8)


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


def extremum(x: Tensor, axis: Any, keepdims: bool, is_largest: bool) -> Tensor:
    """Of no elements, it is the other end of the dtype."""
    low, high = -math.inf, math.inf
    if not is_float(x.dtype):
        low, high = (0, 1) if x.dtype == BOOL else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    combine, start = (Expr.maximum, low) if is_largest else (Expr.minimum, high)
    return _reduce_axes(x, axis, keepdims, x.dtype, combine, start)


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
    """Two reductions that may each be reordered, where one over pairs could not."""
    rows = x.reshape(-1) if axis is None or not x.ndim else x
    along = 0 if axis is None else arguments.axis(axis, rows.ndim)
    _require_elements(name, rows, along)
    best, nowhere = extremum(rows, along, False, name == "argmax"), np.iinfo(INT64).max

    def candidate(*i: Expr) -> Expr:
        value = rows[(*i[:along], i[-1], *i[along:-1])]
        is_best = value == best[i[:-1]]
        return select(
            is_best | value.is_nan() if value.is_float else is_best, cast(i[-1], INT64), nowhere
        )

    first = reduce(best.shape, [rows.shape[along]], candidate, Expr.minimum, nowhere)
    if arguments.flag(keepdims, "keepdims"):
        first = expand_dims(first, along if rows is x else range(x.ndim))
    return first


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
    """The running sums along `axis`, which a vector need not name. `include_initial` adds a 0.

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
