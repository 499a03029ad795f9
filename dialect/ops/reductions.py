"""Operators that combine the elements along axes: `sum`, `max`, `min` and `matmul`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import arguments, sizes
from ..builder import Expr
from ..compute import broadcast_at, reduce
from ..dtypes import BOOL, INT64, UINT64, DType, accumulator, as_dtype, is_float
from ..promotion import agree, broadcast_shapes, loop_dtypes
from ..registry import operator
from ..scalars import cast
from ..tensor import Tensor
from .elementwise import astype, plus, times


def _reduce_axes(
    x: Tensor,
    axes: list[int],
    keepdims: bool,
    term: Callable[[Expr], Expr],
    combine: Callable[[Expr, Expr], Expr],
    start: float,
) -> Tensor:
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    order = kept + sorted(axes)
    result = reduce(
        [x.shape[axis] for axis in kept],
        [x.shape[axis] for axis in sorted(axes)],
        lambda *i: term(x[tuple(i[order.index(axis)] for axis in range(x.ndim))]),
        combine,
        start,
    )
    if arguments.flag(keepdims, "keepdims"):
        result = result[tuple(None if axis in axes else slice(None) for axis in range(x.ndim))]
    return result


def _rounded(total: Tensor, dtype: DType) -> Tensor:
    return total if total.dtype == dtype else astype(total, dtype)


@operator
def sum(x: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The sum over `axis`: one, several or all. Integers and bools are summed in 64 bits.

    >>> lf.sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])
    """
    default = x.dtype if is_float(x.dtype) else UINT64 if x.dtype.kind == "u" else INT64
    dtype = default if dtype is None else as_dtype(dtype, "dtype")
    axes = arguments.axes(axis, x.ndim)
    total = _reduce_axes(
        x, axes, keepdims, lambda a: cast(cast(a, dtype), accumulator(dtype)), plus, 0
    )
    return _rounded(total, dtype)


def _extremum(name: str, x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    axes = arguments.axes(axis, x.ndim)
    for position in axes:
        message = f"{name} needs at least one element, but axis {position} of x has size 0"
        sizes.require(x.shape[position], ">", 0, ValueError, message)
    low, high = -math.inf, math.inf
    if not is_float(x.dtype):
        low, high = (0, 1) if x.dtype == BOOL else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    combine, start = (Expr.maximum, low) if name == "max" else (Expr.minimum, high)
    wide = np.dtype(np.uint8) if x.dtype == BOOL else accumulator(x.dtype)
    return _rounded(
        _reduce_axes(x, axes, keepdims, lambda a: cast(a, wide), combine, start), x.dtype
    )


@operator
def max(x: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """The largest element over `axis`: one, several or all. It is NaN if any is.

    >>> lf.max([[1, 9], [3, 4]], axis=1)
    array([9, 4])
    """
    return _extremum("max", x, axis, keepdims)


@operator
def min(x: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element over `axis`: one, several or all. It is NaN if any is."""
    return _extremum("min", x, axis, keepdims)


@operator
def matmul(x1: Tensor, x2: Tensor) -> Tensor:
    """The matrix product `x1 @ x2`, with NumPy's rules for vectors and for batch axes.

    >>> lf.matmul([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    for name, x in (("x1", x1), ("x2", x2)):
        if x.ndim == 0:
            raise ValueError(
                f"matmul: {name} must have at least 1 dimension, got a scalar; use * to scale"
            )
    dtype, _ = loop_dtypes(np.matmul, x1, x2)
    message = "matmul: x1 has {0} columns, so x2 must have as many rows, but has {1}"
    depth = agree(x1.shape[-1], x2.shape[-2 if x2.ndim > 1 else 0], message)
    batch = broadcast_shapes("matmul", x1.shape[:-2], x2.shape[:-2])
    rows, columns = x1.shape[-2:-1], x2.shape[-1:] if x2.ndim > 1 else ()

    def term(*i: Expr) -> Expr:
        outer, own, k = i[: len(batch)], i[len(batch) : -1], i[-1]
        a = x1[(*broadcast_at(x1, outer, -2), *own[: len(rows)], k)]
        b = x2[(*broadcast_at(x2, outer, -2), k, *own[len(rows) :])]
        return times(*(cast(cast(factor, dtype), accumulator(dtype)) for factor in (a, b)))

    return _rounded(reduce([*batch, *rows, *columns], [depth], term, plus, 0), dtype)
