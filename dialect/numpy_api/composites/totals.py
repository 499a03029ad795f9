"""Reductions, and their forms that skip NaN."""

import functools
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr
from linfuse.dialect.core import arguments
from linfuse.dialect.core.compute import compute
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import is_float, is_time
from linfuse.dialect.ops import (
    comparisons,
    statistics,
    times,
)
from linfuse.dialect.ops.comparisons import where as choose

from . import keywords
from .declaring import COMPOSITES, numpy_function


@numpy_function
def ptp(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


def _without_nan(a: Tensor, value: float) -> Tensor:
    return choose(a != a, a.dtype.type(value), a) if is_float(a.dtype) else a


def _known(a: Tensor, where: Any) -> Any:
    """`where=`, less the places of NaN."""
    if not is_float(a.dtype):
        return where
    mask = keywords.mask_for(a, where)
    return a == a if mask is None else mask & (a == a)


@numpy_function
def nansum(
    a: Tensor,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if a.dtype.kind == "m" and not np.isnat(np.nansum(np.array("NaT", a.dtype))):  # From NumPy 2.6.
        a = choose(a != a, np.zeros((), a.dtype), a)
    return keywords.reduced(np.add, _without_nan(a, 0), axis, dtype, keepdims, initial, where)


@numpy_function
def nanprod(
    a: Tensor,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return keywords.reduced(np.multiply, _without_nan(a, 1), axis, dtype, keepdims, initial, where)


@numpy_function
def nanmean(
    a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    return keywords.mean(a, axis, dtype, keepdims, _known(a, where))


def _nan_spread(
    name: str,
    a: Tensor,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    correction: Any = None,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
) -> Any:
    if correction is not None and not (isinstance(ddof, int) and ddof == 0):
        raise ValueError(f"nan{name} takes ddof or correction, but got both")
    ddof, known = ddof if correction is None else correction, _known(a, where)
    result = keywords.spread(name, a, axis, dtype, ddof, keepdims, known, mean)
    if not is_float(a.dtype):
        return result
    # With too few elements `var` may be infinite, but `nanvar` is always NaN.
    is_enough = known.sum(axis, keepdims=keepdims) > ddof
    return choose(is_enough, result, statistics.real_dtype(a, dtype).type(np.nan))


def _nan_extremum(
    name: str,
    a: Tensor,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if initial is not None or where is not True:
        return keywords.reduced(getattr(np, f"f{name}"), a, axis, None, keepdims, initial, where)
    if is_time(a.dtype):
        return times.extremum(name, a, axis, keepdims, skips_nat=True)
    numbers = _without_nan(a, -np.inf if name == "max" else np.inf)
    best = OPERATORS[name](numbers, axis, keepdims=keepdims)
    if not is_float(a.dtype):
        return best
    return choose((a == a).any(axis, keepdims=keepdims), best, a.dtype.type(np.nan))


def _nan_position(name: str, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    if is_time(a.dtype) and not np.isnat(np.nansum(np.array("NaT", "m8[s]"))):  # From NumPy 2.6.
        counts = a.view("int64")  # That of NaT is the least.
        keys = counts if name == "argmax" else choose(a == a, counts, np.iinfo("int64").max)
    elif is_float(a.dtype):
        keys = _without_nan(a, -np.inf if name == "argmax" else np.inf)
    else:
        return OPERATORS[name](a, axis, keepdims=keepdims)
    first = OPERATORS[name](keys, axis, keepdims=keepdims)
    is_found = (a == a).any(axis, keepdims=keepdims)

    def checked(*i: Expr) -> Expr:
        check(is_found[i], ValueError, f"nan{name} needs a number, but a slice of a is all NaN")
        return first[i]

    return compute(first.shape, checked)


for _function, _names in (
    (_nan_spread, ("var", "std")),
    (_nan_extremum, ("max", "min")),
    (_nan_position, ("argmax", "argmin")),
):
    COMPOSITES.update({f"nan{name}": functools.partial(_function, name) for name in _names})


@numpy_function
def array_equal(a1: Tensor, a2: Tensor, equal_nan: bool = False) -> Any:
    are_alike = a1.ndim == a2.ndim and all(a == b for a, b in zip(a1.shape, a2.shape, strict=True))
    if are_alike and arguments.flag(equal_nan, "equal_nan"):
        return ((a1 == a2) | ((a1 != a1) & (a2 != a2))).all()
    return are_alike and (a1 == a2).all()


@numpy_function
def allclose(
    a: Tensor, b: Tensor, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    return comparisons.isclose(a, b, rtol, atol, equal_nan).all()


@numpy_function
def array_equiv(a1: Tensor, a2: Tensor) -> Any:
    pairs = zip(a1.shape[::-1], a2.shape[::-1], strict=False)
    return all(a == b or a == 1 or b == 1 for a, b in pairs) and (a1 == a2).all()
