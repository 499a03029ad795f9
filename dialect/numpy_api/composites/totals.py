"""Reductions, and their forms that skip NaN."""

import functools
from typing import Any

import numpy as np

from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import FLOAT64, is_float, is_time
from linfuse.dialect.ops import (
    comparisons,
    times,
)
from linfuse.dialect.ops.comparisons import where as choose

from .declaring import COMPOSITES, numpy_function


@numpy_function
def ptp(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


def _without_nan(a: Tensor, value: float) -> Tensor:
    return choose(a != a, a.dtype.type(value), a) if is_float(a.dtype) else a


@numpy_function
def nansum(a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype.kind == "m" and not np.isnat(np.nansum(np.array("NaT", a.dtype))):  # From NumPy 2.6.
        a = choose(a != a, np.zeros((), a.dtype), a)
    return _without_nan(a, 0).sum(axis, dtype, keepdims=keepdims)


@numpy_function
def nanmean(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    dtype = a.dtype if is_float(a.dtype) else FLOAT64
    total = nansum(a, axis, FLOAT64, keepdims=keepdims)
    return (total / (a == a).sum(axis, keepdims=keepdims)).astype(dtype)


def _nan_extremum(name: str, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    if is_time(a.dtype):
        return times.extremum(name, a, axis, keepdims, skips_nat=True)
    best = getattr(_without_nan(a, -np.inf if name == "max" else np.inf), name)(
        axis, keepdims=keepdims
    )
    if not is_float(a.dtype):
        return best
    return choose((a == a).any(axis, keepdims=keepdims), best, a.dtype.type(np.nan))


COMPOSITES.update({f"nan{name}": functools.partial(_nan_extremum, name) for name in ("max", "min")})


@numpy_function
def array_equal(a1: Tensor, a2: Tensor) -> Any:
    are_alike = a1.ndim == a2.ndim and all(a == b for a, b in zip(a1.shape, a2.shape, strict=True))
    return are_alike and (a1 == a2).all()


@numpy_function
def allclose(
    a: Tensor, b: Tensor, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    return comparisons.isclose(a, b, rtol, atol, equal_nan).all()
