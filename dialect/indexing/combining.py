"""What an update does to one element: an assignment, or a ufunc as `ufunc.at` applies it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from linfuse.dialect.builder import Expr
from linfuse.dialect.core.promotion import loop_dtypes, result_dtype
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.forms.combines import Combine, associative, from_elementwise
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, DType, accumulator, is_float, is_integer
from linfuse.dialect.ir.scalars import cast

from .in_place import require_same_kind


class Combiner(NamedTuple):
    values: Tensor
    combine: Combine
    dtype: DType
    """In which the elements are held meanwhile."""
    neutral: float | None = None
    """The value that changes nothing, if the updates may be grouped in any way."""


_REGROUPED = "add subtract multiply maximum minimum bitwise_and bitwise_or bitwise_xor".split()
"""The ufuncs whose updates threads may share. All others are applied in order."""


def replaced(_: Expr, new: Expr) -> Expr:
    return new


def assignment(x: Tensor, values: Tensor) -> Combiner:
    return Combiner(values.astype(x.dtype), replaced, x.dtype)


def summation(x: Tensor, values: Tensor) -> Combiner:
    """As `np.add.at`, but floats are added in float64, and rounded once."""
    if not is_float(x.dtype):
        return by_ufunc(np.add, OPERATORS["add"], x, values)
    terms = values.astype(result_dtype("add", x, values)).astype(FLOAT64)
    return Combiner(terms, Expr.__add__, FLOAT64, -0.0)


def by_ufunc(ufunc: np.ufunc, function: Callable[..., Any], x: Tensor, values: Tensor) -> Combiner:
    """`function` computes `ufunc` on tensors. One of a single operand ignores `values`."""
    name = ufunc.__name__
    if name.startswith("logical_") and ufunc.nin == 2 and x.dtype == BOOL:
        name, values = name.replace("logical", "bitwise"), values.astype(BOOL)
    if name not in _REGROUPED:
        return _in_order(ufunc, function, x, values)
    loop_dtypes(ufunc, x, values)  # It refuses the bits of floats, and a difference of bools.
    dtype = result_dtype(name, x, values)
    require_same_kind(name, dtype, x)
    is_extremum = name in ("maximum", "minimum")
    if is_float(dtype) if is_extremum else is_integer(dtype):
        dtype = x.dtype  # Rounding keeps the order, and low bits depend on no others.
    values = values.astype(dtype)
    if name == "subtract":
        name, values = "add", -values
    if name == "add" and is_float(dtype):  # A plain sum of 16-bit floats would be kept in float32.
        values = values.astype(dtype := accumulator(dtype))
    known = associative(name, dtype)
    assert known is not None
    combine, neutral = known
    if dtype != x.dtype:  # Each step rounds or wraps, and no other element is touched.
        return Combiner(values, lambda a, b: cast(combine(cast(a, dtype), b), x.dtype), x.dtype)
    return Combiner(values, combine, dtype, neutral)


def _in_order(ufunc: np.ufunc, function: Callable[..., Any], x: Tensor, values: Tensor) -> Combiner:
    if values.weak:
        values = values.astype(result_dtype(ufunc.__name__, x, values))
    step = function if ufunc.nin == 2 else lambda old, _: function(old)
    combine, dtype = from_elementwise(step, x.dtype, values.dtype)
    require_same_kind(ufunc.__name__, dtype, x)
    return Combiner(values, combine, x.dtype)
