"""The units of times and durations, and the arithmetic that takes a count from one to another.

That arithmetic is written once, for Python's ints and for int64 in IR. In IR it may wrap around on
the way, and is right whenever the result fits. `range_for` says when that is.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from linfuse.dialect.builder import select

from .dtypes import DType

LATEST = (1 << 63) - 1
"""Counts lie in [-LATEST, LATEST]."""

NAT = -(1 << 63)

_SECOND = 10**18
_DAY = 86_400 * _SECOND
_ERA_DAYS, _ERA_MONTHS = 146_097, 4_800
"""The Gregorian calendar repeats after 400 years."""
_MONTH = _ERA_DAYS * _DAY // _ERA_MONTHS

_ATTOSECONDS = {
    **{"Y": 12 * _MONTH, "M": _MONTH, "W": 7 * _DAY, "D": _DAY, "h": _DAY // 24, "m": 60 * _SECOND},
    **{
        name: _SECOND // 1000**k for k, name in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))
    },
}

# Years that start in March have their leap day last. These lead from 0000-03-01 to 1970-01-01.
_EPOCH_DAYS, _EPOCH_MONTHS = 719_468, 1970 * 12 - 2


class Unit(NamedTuple):
    length: int
    """In attoseconds. For months and years it is the average."""
    in_months: bool


def has_unit(dtype: DType) -> bool:
    """`np.datetime64("NaT")` and `np.timedelta64(0)` have none, and take the other operand's."""
    return np.datetime_data(dtype)[0] != "generic"


def unit_of(dtype: DType) -> Unit:
    name, multiple = np.datetime_data(dtype)
    return Unit(_ATTOSECONDS[name] * multiple, name in ("Y", "M"))


def holds_all(target: DType, source: DType) -> bool:
    """Whether each count of `source` is a whole number of `target`."""
    old, new = unit_of(source), unit_of(target)
    if old.in_months == new.in_months:
        return old.length % new.length == 0
    return source.kind == "M" and old.in_months and _DAY % new.length == 0


def floored(count: Any, source: DType, target: DType) -> tuple[Any, Any]:
    """The count in `target`, rounded down, and a number that is 0 if nothing was lost.

    Durations go between months and days by the average month, as in NumPy's `astype`.
    """
    old, new = unit_of(source), unit_of(target)
    try:
        if source.kind == "m" or old.in_months == new.in_months:
            return _scaled(count, old.length, new.length)
        by_calendar = _from_months if old.in_months else _to_months
        if (new if old.in_months else old).length <= _DAY:
            return by_calendar(count, old.length, new.length)
        # The weeks may fit in 64 bits where the days do not, so whole eras are set aside.
        period = math.lcm(old.length, new.length, _ERA_DAYS * _DAY)
        _require_fits(period // _DAY)
        periods, rest = _divided(count, period // old.length)
        within, lost = by_calendar(rest, old.length, new.length)
        return periods * (period // new.length) + within, lost
    except OverflowError:
        raise TypeError(
            f"the ratio of the units of {source} and {target} needs more than 64 bits; convert "
            "to a unit without a multiple first"
        ) from None


@functools.cache
def range_for(source: DType, target: DType) -> tuple[int, int]:
    """The first and the last count of `source` that `target` holds, once it is rounded down."""

    def first_above(limit: int) -> int:
        low, high = -LATEST, LATEST + 1
        while low < high:
            middle = (low + high) // 2
            is_above = floored(middle, source, target)[0] > limit
            low, high = (low, middle) if is_above else (middle + 1, high)
        return low

    return first_above(NAT), first_above(LATEST) - 1


def _require_fits(number: int) -> None:
    if number > LATEST:
        raise OverflowError


def _divided(count: Any, divisor: int) -> tuple[Any, Any]:
    """`divmod`. For a divisor beyond 64 bits, the rest in IR only tells whether it is 0."""
    if isinstance(count, int):
        return divmod(count, divisor)
    if divisor == 1:
        return count, count.like(0)
    if divisor > LATEST:
        return count >> 63, count
    quotient = count // divisor
    rest = count - quotient * divisor
    return select(rest < 0, quotient - 1, quotient), select(rest < 0, rest + divisor, rest)


def _scaled(count: Any, old: int, new: int) -> tuple[Any, Any]:
    common = math.gcd(old, new)
    divisor = new // common
    whole, part = divmod(old // common, divisor)
    quotient, rest = _divided(count, divisor)
    if part > 1:
        _require_fits(part * divisor)
        more, rest = _divided(rest * part, divisor)
        quotient = quotient * part + more
    if not whole:
        return quotient, rest
    return count * whole + quotient if part else count * whole, rest


def _days_before(year: Any) -> Any:
    """Within an era."""
    return year * 365 + year // 4 - year // 100


def _from_months(count: Any, old: int, new: int) -> tuple[Any, Any]:
    eras, months = _divided(count * (old // _MONTH), _ERA_MONTHS)
    months = months + _EPOCH_MONTHS
    eras, months = eras + months // _ERA_MONTHS, months % _ERA_MONTHS
    days = _days_before(months // 12) + (months % 12 * 153 + 2) // 5
    return _scaled(eras * _ERA_DAYS + days - _EPOCH_DAYS, _DAY, new)


def _to_months(count: Any, old: int, new: int) -> tuple[Any, Any]:
    days, of_day = _scaled(count, old, _DAY)
    eras, days = _divided(days, _ERA_DAYS)
    days = days + _EPOCH_DAYS
    eras, days = eras + days // _ERA_DAYS, days % _ERA_DAYS
    year = (days - days // 1460 + days // 36_524 - days // 146_096) // 365
    days = days - _days_before(year)
    month = (days * 5 + 2) // 153
    months, rest = _scaled(eras * _ERA_MONTHS + year * 12 + month - _EPOCH_MONTHS, _MONTH, new)
    return months, of_day | days - (month * 153 + 2) // 5 | rest
