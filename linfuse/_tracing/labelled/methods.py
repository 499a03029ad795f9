"""What the methods of a Series or a frame compute, on a tensor of one dtype."""

from typing import Any

import numpy as np

from linfuse.dialect.core.compute import element
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, INT64, UINT64, is_float, is_time

from .base import as_numpy


def require(holds: Tensor, message: str) -> None:
    check(element(holds.all()), ValueError, message)


def as_python_number(x: Tensor) -> Tensor:
    """These libraries take one of NumPy's scalars as Python's, which adapts to the column."""
    if x.ndim or x.weak or is_time(x.dtype):
        return x
    wide = x.astype(
        FLOAT64 if is_float(x.dtype) else x.dtype if x.dtype in (BOOL, UINT64) else INT64
    )
    return Tensor(wide.value, wide.dtype, (), weak=True)


def reduced(name: str, axis: int | None, ddof: Any, skips_nan: bool, x: Tensor) -> Any:
    skips_nan = skips_nan and is_float(x.dtype)
    if name in ("std", "var"):
        return _spread(x, axis, ddof, skips_nan, name == "std")
    if name == "prod":
        return (OPERATORS["where"](x != x, 1, x) if skips_nan else x).prod(axis)
    return as_numpy(f"nan{name}" if skips_nan else name, (x, axis), {})


def within(bounds: dict[int, Tensor], x: Tensor) -> Tensor:
    """`bounds` has the lower one at -1 and the upper at 1. Integers are widened only for a bound
    that may have a fraction, or is an array."""
    limits: dict[int, Any] = dict(bounds)
    for side, bound in () if is_float(x.dtype) else bounds.items():
        if bound.literal == side * np.inf or bound.literal != bound.literal:
            del limits[side]
        elif bound.literal is not None and bound.literal % 1 == 0 and abs(bound.literal) < 1 << 63:
            limits[side] = as_tensor(int(bound.literal), "a bound")
    is_whole = all(limit.weak and not is_float(limit.dtype) for limit in limits.values())
    is_narrow = is_whole and x.dtype.kind in "iu" and x.dtype.itemsize < 8
    result = x.astype(INT64) if is_narrow else x
    for side, limit in limits.items():
        result = OPERATORS["where"](_beyond(result, side, limit), limit, result)
    if is_float(result.dtype) and not is_float(x.dtype):
        is_exact = result.astype(x.dtype) == x
        for side, limit in limits.items():
            holds_limit = is_float(limit.dtype) or result.astype(limit.dtype) == limit
            is_exact = is_exact | (_beyond(x, side, limit) & holds_limit)
        require(
            is_exact,
            f"clip: these bounds make {result.dtype} of a column of {x.dtype}, which would round "
            "one of its values. Pass the bounds as integers of the column's type.",
        )
    if not is_narrow:
        return result
    require(result == result.astype(x.dtype), f"clip: a bound must fit in {x.dtype}")
    return result.astype(x.dtype)


def _beyond(x: Tensor, side: int, limit: Tensor) -> Any:
    return x < limit if side < 0 else x > limit


def running(name: str, axis: int | None, x: Tensor) -> Tensor:
    """`cumsum` or `cumprod`, which step over NaN."""
    where = OPERATORS["where"]
    known = where(x != x, int(name == "cumprod"), x) if is_float(x.dtype) else x
    totals: Tensor = getattr(known, name)(axis)
    return where(x != x, x, totals) if is_float(x.dtype) else totals


def _spread(x: Tensor, axis: int | None, ddof: Any, skips_nan: bool, is_root: bool) -> Tensor:
    where, wide = OPERATORS["where"], x.astype(FLOAT64)
    counts = wide == wide if skips_nan else OPERATORS["ones_like"](x, BOOL)
    count = counts.sum(axis, keepdims=True)
    mean = where(counts, wide, 0).sum(axis, keepdims=True) / count
    squares = where(counts, (wide - mean) ** 2, 0).sum(axis, keepdims=True)
    variance = where(count > ddof, squares / (count - ddof), np.nan)
    result: Tensor = variance.astype(x.dtype if is_float(x.dtype) else FLOAT64)
    result = result.reshape(()) if axis is None else result.squeeze(axis)
    return OPERATORS["sqrt" if is_root else "positive"](result)  # type: ignore[no-any-return]
