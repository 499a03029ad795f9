"""Encoding."""

from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute, element
from linfuse.dialect.core.registry import Scalar, operator
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import (
    FLOAT64,
    INT64,
    UINT64,
    DType,
    accumulator,
    as_dtype,
    ends_of,
    is_float,
)
from linfuse.dialect.ir.scalars import cast, dtype_of, scalar, sorts_before
from linfuse.dialect.support import scope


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

    An index that is negative, too large, fractional or NaN gives only `off_value`. A float
    `dtype` rounds the two values, and any other must hold them.

    >>> lf.one_hot([0, 2, 7], 3)
    array([[1., 0., 0.],
           [0., 0., 1.],
           [0., 0., 0.]], dtype=float32)
    """
    length, dtype = arguments.dim(depth, "depth"), as_dtype(dtype, "dtype")
    sizes.require(length, ">=", 1, ValueError, "depth must be at least 1, got {0}")
    axis = arguments.integer(axis, "axis")
    if not -(rank := indices.ndim + 1) <= axis < rank:
        raise ValueError(f"axis must lie in [{-rank}, {rank - 1}], the result's axes, got {axis}")
    axis %= rank
    _require_held(on_value, "on_value", dtype)
    _require_held(off_value, "off_value", dtype)
    counter = _counter_dtype(length, dtype)

    def body(*i: Expr) -> Expr:
        hot = _position(indices[i[:axis] + i[axis + 1 :]], counter) == cast(i[axis], counter)
        return select(hot, cast(on_value[()], dtype), cast(off_value[()], dtype))

    return compute([*indices.shape[:axis], length, *indices.shape[axis:]], body)


def _require_held(value: Tensor, name: str, dtype: DType) -> None:
    """Refuses a value that an integer or bool `dtype` cannot hold, as early as it is known.

    That is while tracing, or else before the call, or else when the code runs. Such a check stands
    before the loops, so that passes still recognize their body as a one-hot.
    """
    if is_float(dtype) or (not is_float(value.dtype) and np.can_cast(value.dtype, dtype)):
        return
    low, high = ends_of(dtype)
    rule = f"{name} must be a whole number from {low} to {high} for the dtype {dtype}"
    known = value.literal if value.sample is None else value.sample.value
    if known is not None and not (low <= known <= high and known == int(known)):
        raise ValueError(f"{rule}, got {known}")
    if value.literal is not None or _is_guarded(value, low, min(high, np.iinfo(INT64).max)):
        return
    number = element(value)
    if number.is_float:
        number = cast(number, FLOAT64)
        check(number.apply("math.floor") == number, ValueError, f"{rule}, got a fraction or NaN")
        is_held = (number >= float(low)) & (number < float(high + 1))  # Both are exact.
    else:
        is_below = sorts_before(number, scalar(low, INT64))
        is_held = ~(is_below | sorts_before(scalar(high, UINT64), number))
    if np.can_cast(value.dtype, INT64):
        check(is_held, ValueError, f"{rule}, got {{0}}", cast(number, INT64))
    else:  # A message can show only an int64.
        check(is_held, ValueError, f"{rule}, got a {value.dtype} outside that range")


def _is_guarded(value: Tensor, low: int, high: int) -> bool:
    """Guards the range of a Python int, if it can. On a GPU, a check would cost a kernel."""
    if (tracing := scope.current()) is None or value.sample is None or value.dtype != INT64:
        return False
    formula = value.sample.formula
    return all(map(tracing.guard_numbers, [(">=", formula, low), ("<=", formula, high)]))


def _counter_dtype(depth: Dim, result: DType) -> DType:
    """The integers in which an index is compared with a column's number.

    They are as narrow as the result if `depth` allows, so that one vector of comparisons gives
    one vector of the result.
    """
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
