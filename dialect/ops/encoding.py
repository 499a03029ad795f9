"""Encoding."""

from typing import Any

import numpy as np

from .. import arguments, sizes
from ..builder import Expr, select
from ..compute import compute
from ..dtypes import UINT64, DType, accumulator, as_dtype
from ..registry import Scalar, operator
from ..scalars import cast, dtype_of
from ..sizes import Dim
from ..tensor import Tensor


@operator
def one_hot(
    indices: Tensor,
    depth: int,
    on_value: Scalar = 1,
    off_value: Scalar = 0,
    axis: int = -1,
    dtype: Any = "float32",
) -> Tensor:
    """Inserts an axis of length `depth` that holds `on_value` at each index, else `off_value`.

    An index that is negative, too large, fractional or NaN gives only `off_value`.

    >>> lf.one_hot([0, 2, 7], 3)
    array([[1., 0., 0.],
           [0., 0., 1.],
           [0., 0., 0.]], dtype=float32)
    """
    length, dtype = arguments.dim(depth, "depth"), as_dtype(dtype, "dtype")
    sizes.require(length, ">=", 1, ValueError, "depth must be at least 1, got {0}")
    axis = arguments.integer(axis, "axis")
    if not -1 <= axis <= indices.ndim:
        raise ValueError(f"axis must lie in [-1, {indices.ndim}], the rank of indices, got {axis}")
    axis %= indices.ndim + 1
    counter = _counter_dtype(length, dtype)

    def body(*i: Expr) -> Expr:
        hot = _position(indices[i[:axis] + i[axis + 1 :]], counter) == cast(i[axis], counter)
        return select(hot, cast(on_value[()], dtype), cast(off_value[()], dtype))

    return compute([*indices.shape[:axis], length, *indices.shape[axis:]], body)


def _counter_dtype(depth: Dim, result: DType) -> DType:
    """As narrow as the result where the depth allows, so that a register compares as many."""
    widths = [size for size in (1, 2, 4) if size >= min(result.itemsize, 4)]
    fitting = (size for size in widths if isinstance(depth, int) and depth < 1 << 8 * size - 1)
    return np.dtype(f"i{next(fitting, 8)}")


def _position(index: Expr, counter: DType) -> Expr:
    """The index in the loop counter's dtype; negative if no counter equals it as a number."""
    if index.is_float:
        index = cast(index, accumulator(dtype_of(index)))
        position = cast(index, counter)
        return select(cast(position, dtype_of(index)) == index, position, -1)
    if index.bits > 8 * counter.itemsize:
        return select(cast(index, UINT64) <= np.iinfo(counter).max, cast(index, counter), -1)
    return cast(index, counter)
