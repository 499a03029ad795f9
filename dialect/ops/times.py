"""Times and durations.

[Times](../using/times.md) lists the other operators that take them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.core.promotion import map_elements, result_dtype
from linfuse.dialect.core.registry import operator
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.core.timed import for_times, takes_times
from linfuse.dialect.ir.checks import RangeError, check
from linfuse.dialect.ir.dtypes import FLOAT64, INT64, UINT64, DType, is_float, is_time
from linfuse.dialect.ir.scalars import cast, floor_divmod
from linfuse.dialect.ir.times import Time, common_unit, described, in_unit_of, refuse, require_alike
from linfuse.dialect.ir.units import NAT

from . import reductions

_DURATION = np.dtype("m8")
_HALF = 32
"""Of a count's bits."""

# The operators whose own definitions serve, as they only move, choose or compare elements.
takes_times(
    "x",
    "argsort astype bitcast broadcast_to empty_like expand_dims flip from_dlpack matrix_transpose "
    "moveaxis ones_like permute_dims repeat reshape roll sort squeeze take take_along_axis tile "
    "top_k tril triu unique_all unique_counts unique_inverse unique_values unstack zeros_like",
)
takes_times("arrays", "broadcast_arrays concat meshgrid stack")
takes_times("obj", "asarray")
takes_times("x fill_value", "full full_like")
takes_times("x constant_values", "pad")
takes_times("x prepend append", "diff")
takes_times("x min max", "clip")
takes_times("x1 x2", "equal greater greater_equal less less_equal not_equal where")
takes_times("x bins sorted_sequence values", "bucketize digitize histogram searchsorted")
takes_times("x", "isnat")


@operator
def isnat(x: Tensor) -> Tensor:
    """Whether a time or a duration is NaT.

    >>> lf.isnat(np.array(["2024-03-01", "NaT"], "M8[D]"))
    array([False,  True])
    """
    if not is_time(x.dtype):
        raise TypeError(f"x must hold times or durations, got {x.dtype}; use isnan for numbers")
    return map_elements("isnat", Time.is_nan, [x], [x.dtype])


@for_times
def isnan(x: Tensor) -> Tensor:
    return isnat(x)


@for_times
def isfinite(x: Tensor) -> Tensor:
    return ~isnat(x)


@for_times
def maximum(x1: Tensor, x2: Tensor) -> Tensor:
    return map_elements("maximum", Time.maximum, [x1, x2], [result_dtype("maximum", x1, x2)] * 2)


@for_times
def minimum(x1: Tensor, x2: Tensor) -> Tensor:
    return map_elements("minimum", Time.minimum, [x1, x2], [result_dtype("minimum", x1, x2)] * 2)


def _require(holds: bool, name: str, *operands: Tensor) -> None:
    if not holds:
        refuse(f"{name} is not defined for {' and '.join(described(x.dtype) for x in operands)}")


def _unless(is_nat: Expr, count: Expr, fits: Expr, name: str, dtype: DType) -> Time:
    message = f"{name}: a result lies outside the range of {dtype}; convert to a coarser unit"
    check(is_nat | fits & (count != NAT), RangeError, message)
    return Time(select(is_nat, NAT, count).value, dtype)


def _sum_of_two(name: str, x1: Tensor, x2: Tensor, model: DType) -> Tensor:
    unit = common_unit(name, [x1.dtype, x2.dtype])

    def total(a: Time, b: Time) -> Time:
        term = b.count if name == "add" else -b.count
        count = a.count + term
        fits = (count ^ a.count) & (count ^ term) >= 0  # A sum that wraps has neither's sign.
        return _unless(a.is_nan() | b.is_nan(), count, fits, name, in_unit_of(model, unit))

    return map_elements(name, total, [x1, x2], [in_unit_of(x.dtype, unit) for x in (x1, x2)])


@for_times
def add(x1: Tensor, x2: Tensor) -> Tensor:
    if not is_time(x1.dtype) or not is_time(x2.dtype):
        require_alike("add", [x1.dtype, x2.dtype])
    _require("m" in (x1.dtype.kind, x2.dtype.kind), "add", x1, x2)
    return _sum_of_two("add", x1, x2, x2.dtype if x2.dtype.kind == "M" else x1.dtype)


@for_times
def subtract(x1: Tensor, x2: Tensor) -> Tensor:
    if (x1.dtype.kind, x2.dtype.kind) == ("M", "m"):
        return _sum_of_two("subtract", x1, x2, x1.dtype)
    require_alike("subtract", [x1.dtype, x2.dtype])
    return _sum_of_two("subtract", x1, x2, _DURATION)


def _of_duration(name: str, function: Callable[[Expr], Expr], x: Tensor) -> Tensor:
    """For a function that leaves NaT as it is, as negation does by wrapping around."""
    _require(x.dtype.kind == "m", name, x)
    return map_elements(name, lambda a: a.with_value(function(a.count).value), [x], [x.dtype])


@for_times
def negative(x: Tensor) -> Tensor:
    return _of_duration("negative", Expr.__neg__, x)


@for_times
def positive(x: Tensor) -> Tensor:
    return _of_duration("positive", lambda count: count, x)


@for_times
def abs(x: Tensor) -> Tensor:
    return _of_duration("abs", lambda count: select(count < 0, -count, count), x)


def _magnitude(x: Expr) -> Expr:
    return x.apply("math.absf")


def _scaled(name: str, duration: Tensor, number: Tensor) -> Tensor:
    """As in NumPy, the result is truncated, and is NaT where a float would not be finite."""
    dtype, is_product = duration.dtype, name == "multiply"

    def by_float(a: Time, b: Expr) -> Time:
        real = cast(a.count, FLOAT64) * b if is_product else cast(a.count, FLOAT64) / b
        is_nat = a.is_nan() | ~(_magnitude(real) < np.inf)
        return _unless(is_nat, cast(real, INT64), _magnitude(real) < 2.0**63, name, dtype)

    def times_integer(a: Time, b: Expr) -> Time:
        count = a.count * cast(b, INT64)
        # A product that has wrapped is off by a multiple of 2**64, which floats can tell.
        error = cast(a.count, FLOAT64) * cast(b, FLOAT64) - cast(count, FLOAT64)
        return _unless(a.is_nan(), count, _magnitude(error) < 2.0**63, name, dtype)

    def over_integer(a: Time, b: Expr) -> Time:
        is_nat, divisor = a.is_nan() | (b == 0), cast(b, INT64)
        count = a.count // select(is_nat, 1, divisor)
        count = select(divisor < 0, 0, count) if b.unsigned else count
        return Time(select(is_nat, NAT, count).value, dtype)

    if is_float(number.dtype):
        return map_elements(name, by_float, [duration, number], [dtype, FLOAT64])
    wide = UINT64 if number.dtype == UINT64 else INT64
    function = times_integer if is_product else over_integer
    return map_elements(name, function, [duration, number], [dtype, wide])


@for_times
def multiply(x1: Tensor, x2: Tensor) -> Tensor:
    duration, number = (x1, x2) if is_time(x1.dtype) else (x2, x1)
    _require(duration.dtype.kind == "m" and not is_time(number.dtype), "multiply", x1, x2)
    return _scaled("multiply", duration, number)


def _division(name: str, function: Callable[..., Expr], x1: Tensor, x2: Tensor) -> Tensor:
    """`function` takes the counts of two durations in one unit, and whether either is NaT."""
    _require(x1.dtype.kind == "m" and x2.dtype.kind not in "Mb", name, x1, x2)
    if not is_time(x2.dtype) and name != "remainder":
        return _scaled(name, x1, x2)

    def divided(a: Time, b: Time) -> Expr:
        result = function(a.count, b.count, a.is_nan() | b.is_nan())
        return a.with_value(result.value) if name == "remainder" else result

    return map_elements(name, divided, [x1, x2], [result_dtype(name, x1, x2)] * 2)


@for_times
def divide(x1: Tensor, x2: Tensor) -> Tensor:
    def ratio(a: Expr, b: Expr, is_nat: Expr) -> Expr:
        return select(is_nat, np.nan, cast(a, FLOAT64) / cast(b, FLOAT64))

    return _division("divide", ratio, x1, x2)


@for_times
def floor_divide(x1: Tensor, x2: Tensor) -> Tensor:
    def quotient(a: Expr, b: Expr, is_nat: Expr) -> Expr:
        return select(is_nat, 0, floor_divmod(a, b)[0])

    return _division("floor_divide", quotient, x1, x2)


@for_times
def remainder(x1: Tensor, x2: Tensor) -> Tensor:
    def rest(a: Expr, b: Expr, is_nat: Expr) -> Expr:
        return select(is_nat | (b == 0), NAT, floor_divmod(a, b)[1])

    return _division("remainder", rest, x1, x2)


# NaT is the least count and the greatest key, so each wins one of the two extrema.


def _keys(x: Tensor) -> Tensor:
    return map_elements("max", lambda a: a.key, [x], [x.dtype])


def extremum(name: str, x: Tensor, axis: Any, keepdims: bool, *, skips_nat: bool = False) -> Tensor:
    """`max` or `min`."""
    reduction = getattr(reductions, name)
    if (name == "max") == skips_nat:
        best: Tensor = reduction(x.astype(INT64), axis, keepdims=keepdims).astype(x.dtype)
        return best
    keys = reduction(_keys(x), axis, keepdims=keepdims)
    return map_elements(name, lambda key: Time.of_key(key, x.dtype), [keys], [INT64])


@for_times
def max(x: Tensor, axis: Any, *, keepdims: bool) -> Tensor:
    return extremum("max", x, axis, keepdims)


@for_times
def min(x: Tensor, axis: Any, *, keepdims: bool) -> Tensor:
    return extremum("min", x, axis, keepdims)


@for_times
def argmax(x: Tensor, axis: Any, *, keepdims: bool) -> Tensor:
    return reductions.argmax(_keys(x), axis, keepdims=keepdims)


@for_times
def argmin(x: Tensor, axis: Any, *, keepdims: bool) -> Tensor:
    return reductions.argmin(x.astype(INT64), axis, keepdims=keepdims)


@for_times
def sum(x: Tensor, axis: Any, dtype: Any, *, keepdims: bool) -> Tensor:
    """The sum of the counts' upper halves shows whether the total fits."""
    _require(
        x.dtype.kind == "m" and dtype is None, "sum" + " with a dtype" * (dtype is not None), x
    )

    def checked(count: Expr, uppers: Expr, is_nat: Expr) -> Time:
        carry = cast(cast(count - (uppers << _HALF), UINT64) >> _HALF, INT64)
        return _unless(is_nat, count, uppers + carry == count >> _HALF, "sum", x.dtype)

    counts = x.astype(INT64)
    parts = [reductions.sum(y, axis, keepdims=keepdims) for y in (counts, counts >> _HALF)]
    parts.append(reductions.any(isnat(x), axis, keepdims=keepdims))
    return map_elements("sum", checked, parts, [part.dtype for part in parts])
