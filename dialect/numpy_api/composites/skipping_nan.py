"""The reductions and running totals that skip NaN."""

import functools
from typing import Any

import numpy as np

from linfuse.dialect.builder import defining_op
from linfuse.dialect.core import arguments
from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.routines import routine
from linfuse.dialect.ir.dtypes import FLOAT32, FLOAT64, is_float, is_time
from linfuse.dialect.ops import elementary, statistics, times
from linfuse.dialect.ops.comparisons import where as choose

from . import keywords, totals
from .declaring import COMPOSITES, numpy_function, provided

_SKIPS_NAT = not np.isnat(np.nansum(np.array("NaT", "m8[s]")))
"""From NumPy 2.6 on, the functions that skip NaN skip NaT too."""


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
    initial: Any = (),
    where: Any = True,
) -> Any:
    if a.dtype.kind == "m" and _SKIPS_NAT:
        a = choose(a != a, np.zeros((), a.dtype), a)
    return keywords.reduced(np.add, _without_nan(a, 0), axis, dtype, keepdims, initial, where)


@numpy_function
def nanprod(
    a: Tensor,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = (),
    where: Any = True,
) -> Any:
    return keywords.reduced(np.multiply, _without_nan(a, 1), axis, dtype, keepdims, initial, where)


@numpy_function
def nancumsum(a: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    return totals.cumsum(_without_nan(a, 0), axis, dtype)


@numpy_function
def nancumprod(a: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    return totals.cumprod(_without_nan(a, 1), axis, dtype)


def _column_moments(a: Tensor, axis: Any, keepdims: bool) -> list[Tensor] | None:
    """For a stored table: each column's count of numbers, their sum and their squared deviations.

    One routine is quicker to compile and to run than three reductions, but nothing fuses into it.
    """
    is_table = a.ndim == 2 and a.dtype in (FLOAT32, FLOAT64) and arguments.axes(axis, 2) == [0]
    if not is_table or defining_op(a.value, "linalg.generic"):
        return None

    def portable() -> list[Tensor]:
        count, total = (a == a).sum(0), _without_nan(a, 0).sum(0)
        gaps = choose(a == a, a - (total / count).astype(a.dtype), 0)
        return [x.astype(FLOAT64) for x in (count, total, (gaps * gaps).sum(0))]

    outputs = [windows.uninitialized(a.shape[1:], FLOAT64) for _ in range(3)]
    moments = routine("nan_moments", [a], outputs, portable)
    return [x[None] for x in moments] if arguments.flag(keepdims, "keepdims") else moments


@numpy_function
def nanmean(
    a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    if dtype is None and where is True and (moments := _column_moments(a, axis, keepdims)):
        return (moments[1] / moments[0]).astype(a.dtype)
    return keywords.mean(a, axis, dtype, keepdims, _known(a, where))


def _nan_spread(
    name: str,
    a: Tensor,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
) -> Any:
    ddof = as_in_numpy(ddof, "ddof")
    arguments.require_rank(ddof, "ddof", 0, 0)
    is_plain = dtype is None and mean is None and where is True
    if is_plain and (moments := _column_moments(a, axis, keepdims)):
        count, _, squares = moments  # Merging blocks may round a tiny sum to below zero.
        variance = choose(count > ddof, abs(squares) / (count - ddof), np.nan).astype(a.dtype)
        return elementary.sqrt(variance) if name == "std" else variance
    if mean is not None and is_float(a.dtype):  # Unlike `var`, it subtracts in the dtype of `a`.
        mean = as_in_numpy(mean, "mean").astype(a.dtype)
    known = _known(a, where)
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
    initial: Any = (),
    where: Any = True,
) -> Any:
    if is_float(a.dtype) or not isinstance(initial, tuple) or where is not True:
        return keywords.reduced(getattr(np, f"f{name}"), a, axis, None, keepdims, initial, where)
    if is_time(a.dtype):
        return times.extremum(name, a, axis, keepdims, skips_nat=True)
    return OPERATORS[name](a, axis, keepdims=keepdims)


def _nan_position(name: str, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    if is_time(a.dtype) and _SKIPS_NAT:
        counts = a.view("int64")  # That of NaT is the least.
        keys = counts if name == "argmax" else choose(a == a, counts, np.iinfo("int64").max)
    elif is_float(a.dtype):
        keys = _without_nan(a, -np.inf if name == "argmax" else np.inf)
    else:
        return OPERATORS[name](a, axis, keepdims=keepdims)
    first = OPERATORS[name](keys, axis, keepdims=keepdims)
    is_found = (a == a).any(axis, keepdims=keepdims)
    message = f"nan{name} needs a number, but a slice of a is all NaN"
    return provided(first, is_found, ValueError, message)


for _function, _names in (
    (_nan_spread, ("var", "std")),
    (_nan_extremum, ("max", "min")),
    (_nan_position, ("argmax", "argmin")),
):
    COMPOSITES.update({f"nan{name}": functools.partial(_function, name) for name in _names})
