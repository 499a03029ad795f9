"""Times and durations of any unit as Python's ints of attoseconds, NumPy's finest unit.

NumPy's own casts between units wrap around silently. Arithmetic on these ints is always exact.
A time counts from 1970. A duration in months counts each as the calendar's average month, which
orders it rightly only among other durations in months or years.
"""

import datetime
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

NAT, MAX_TICKS = -(2**63), 2**63 - 1
"""As int64. A tick is one unit of a dtype, and the least time has `-MAX_TICKS` of them."""

SECOND = 10**18
DAY = 86400 * SECOND

_CYCLE_MONTHS, _CYCLE_DAYS = 4800, 146097
"""The calendar repeats every 400 years."""
_MONTH = _CYCLE_DAYS * DAY // _CYCLE_MONTHS

EPOCH = datetime.datetime(1970, 1, 1)
UTC_EPOCH, EPOCH_DAY = EPOCH.replace(tzinfo=datetime.UTC), EPOCH.toordinal()
MICROSECOND = datetime.timedelta(microseconds=1)
"""The tick of Python's own times."""

LENGTHS = {"Y": 12 * _MONTH, "M": _MONTH, "W": 7 * DAY, "D": DAY, "h": 3600 * SECOND}
LENGTHS |= {"m": 60 * SECOND, "s": SECOND, "ms": 10**15, "us": 10**12, "ns": 10**9}
LENGTHS |= {"ps": 10**6, "fs": 10**3, "as": 1}


def is_time(dtype: np.dtype[Any]) -> bool:
    """Whether it is of times or of durations."""
    return dtype.kind in "Mm"


def counts_months(dtype: np.dtype[Any]) -> bool:
    return is_time(dtype) and np.datetime_data(dtype)[0] in ("Y", "M")


def tick_length(dtype: np.dtype[Any]) -> int:
    unit, count = np.datetime_data(dtype)
    return LENGTHS[unit] * count


def attoseconds_of(values: NDArray[Any]) -> list[int | None]:
    """Of a vector. NaT is None."""
    ticks = values.astype(np.int64).tolist()
    if all(tick == NAT for tick in ticks):  # These need no unit.
        return [None] * len(ticks)
    length = tick_length(values.dtype)
    if values.dtype.kind == "M" and counts_months(values.dtype):
        return [None if x == NAT else _start_of_month(x * length // _MONTH) for x in ticks]
    return [None if x == NAT else x * length for x in ticks]


def ticks_up(moment: int, dtype: np.dtype[Any]) -> int:
    """The first tick that is not before `moment`. It may be beyond int64."""
    if dtype.kind == "M" and counts_months(dtype):
        moment = (_month_of(moment - 1) + 1) * _MONTH
    return -(-moment // tick_length(dtype))


def exact_times(moments: Sequence[int | None], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """A vector of `dtype`, if that holds them all."""
    ticks = [None if moment is None else ticks_up(moment, dtype) for moment in moments]
    if any(tick is not None and abs(tick) > MAX_TICKS for tick in ticks):
        return None
    values = np.array([NAT if tick is None else tick for tick in ticks], np.int64).view(dtype)
    return values if attoseconds_of(values) == list(moments) else None


def in_one_unit(
    moments: Sequence[int | None], dtypes: Iterable[np.dtype[Any]]
) -> NDArray[Any] | None:
    """Values that came in `dtypes`, in the finest of those that holds them all, or else in any
    unit that does. The dtypes are all of times or all of durations."""
    given = sorted(dtypes, key=lambda dtype: (tick_length(dtype), dtype.str))
    others = [np.dtype(f"{given[0].kind}8[{unit}]") for unit in LENGTHS if unit not in "YMW"]
    found = (exact_times(moments, dtype) for dtype in given + others)
    return next((values for values in found if values is not None), None)


def _start_of_month(months: int) -> int:
    cycles, month = divmod(months, _CYCLE_MONTHS)
    day = datetime.date(1970 + month // 12, month % 12 + 1, 1).toordinal() - EPOCH_DAY
    return (cycles * _CYCLE_DAYS + day) * DAY


def _month_of(moment: int) -> int:
    cycles, day = divmod(moment // DAY, _CYCLE_DAYS)
    date = datetime.date.fromordinal(EPOCH_DAY + day)
    return cycles * _CYCLE_MONTHS + (date.year - 1970) * 12 + date.month - 1
