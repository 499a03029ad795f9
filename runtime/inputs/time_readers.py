"""Reads one column of times or durations, for `column_readers`. A null becomes NaT, a time with a
zone its instant in UTC, and a time of day the duration since midnight."""

import datetime
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .attoseconds import (
    DAY,
    EPOCH,
    EPOCH_DAY,
    LENGTHS,
    MICROSECOND,
    NAT,
    UTC_EPOCH,
    attoseconds_of,
    counts_months,
    in_one_unit,
)
from .columns import Column

TIME_OBJECTS = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
"""pandas' Timestamp, Timedelta and NaT are among their subclasses."""

_DAYS, _TIMES, _DURATIONS = map(np.dtype, ("M8[D]", "M8[us]", "m8[us]"))
_PLAIN = {datetime.date: _DAYS, datetime.datetime: _TIMES}


def from_numpy(values: NDArray[Any]) -> Column:
    if np.datetime_data(values.dtype)[0] != "generic":
        return Column(np.require(values, values.dtype.newbyteorder("="), "A"))
    if not np.isnat(values).all():
        raise _no_unit()
    return Column(np.full(values.shape, np.nan))


def from_zoned_pandas(array: Any) -> Column:
    return Column(array.to_numpy(f"M8[{array.dtype.unit}]"), zone=zone_name(array.dtype.tz))


def from_polars(series: Any) -> Column:
    polars, dtype = sys.modules["polars"], series.dtype
    kind = "M" if dtype in (polars.Date, polars.Datetime) else "m"
    unit = "D" if dtype == polars.Date else getattr(dtype, "time_unit", "ns")
    ticks = series.to_physical().cast(polars.Int64)
    ticks = ticks.fill_null(NAT) if ticks.null_count() else ticks
    return Column(ticks.to_numpy().view(f"{kind}8[{unit}]"), zone=getattr(dtype, "time_zone", None))


def from_arrow(array: Any) -> Column:
    """For an Array of a temporal type other than an interval."""
    arrow, type = sys.modules["pyarrow"], array.type
    is_narrow, is_date = type.bit_width == 32, arrow.types.is_date(type)
    kind = "M" if is_date or arrow.types.is_timestamp(type) else "m"
    unit = ("D" if is_narrow else "ms") if is_date else type.unit
    ticks = array.view(arrow.int32() if is_narrow else arrow.int64()).cast(arrow.int64())
    ticks = ticks.fill_null(NAT) if ticks.null_count else ticks
    return Column(ticks.to_numpy().view(f"{kind}8[{unit}]"), zone=getattr(type, "tz", None) or None)


def is_null(item: Any) -> bool:
    """NaN or NaT."""
    return isinstance(item, (float, np.floating, Decimal, *TIME_OBJECTS)) and bool(item != item)


def from_objects(items: Sequence[Any]) -> Column:
    """For items of which none is a null, and some are TIME_OBJECTS."""
    if len(set(map(type, items))) == 1:
        dtype = _PLAIN.get(type(items[0]))
        if dtype is not None and not any(getattr(x, "tzinfo", None) for x in items):
            return Column(np.array(items, dtype))
        if isinstance(items[0], np.generic) and len({item.dtype for item in items}) == 1:
            return from_numpy(np.array(items))
    examples = {_kind(item): item for item in items}
    if len(examples) > 1:
        got = " and ".join(f"{kind} ({item!r:.60})" for kind, item in examples.items())
        raise TypeError(f"must hold values of one kind, got {got}")
    moments, dtypes = zip(*map(_moment, items), strict=True)
    if (values := in_one_unit(moments, set(dtypes))) is None:
        raise ValueError(
            f"has {next(iter(examples))} that no unit holds together in 64 bits; "
            "round them to a coarser unit"
        )
    if "zoned times" not in examples:
        return Column(values)
    zones = set(map(zone_name, {id(item.tzinfo): item.tzinfo for item in items}.values()))
    return Column(values, zone=zones.pop() if len(zones) == 1 else "UTC")


def zone_name(zone: datetime.tzinfo) -> str:
    """As pandas and Arrow take it: "Asia/Tokyo" or "+09:00". A zone with no such name is "UTC"."""
    if isinstance(name := getattr(zone, "key", None) or getattr(zone, "zone", None), str):
        return name
    offset = zone.utcoffset(None)
    if not offset or offset % datetime.timedelta(minutes=1):
        return "UTC"
    hours, minutes = divmod(abs(offset).seconds // 60, 60)
    return f"{'-' if offset.days < 0 else '+'}{hours:02}:{minutes:02}"


def _no_unit() -> TypeError:
    return TypeError("has durations without a unit; give them one, as in timedelta64[s]")


def _kind(item: Any) -> str:
    if isinstance(item, datetime.datetime) and item.utcoffset() is not None:
        return "zoned times"
    if isinstance(item, datetime.date | np.datetime64):
        return "naive times"
    if isinstance(item, datetime.time) and item.tzinfo is not None:
        raise TypeError(f"has the time of day {item}, whose zone needs a date; drop the zone")
    if isinstance(item, np.timedelta64) and counts_months(item.dtype):
        return "durations in months"
    return "durations" if isinstance(item, TIME_OBJECTS) else "other values"


def _moment(item: Any) -> tuple[int | None, np.dtype[Any]]:
    """In attoseconds, and the dtype that it would have by itself."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(item, (pandas.Timestamp, pandas.Timedelta)):
        item = item.to_numpy()
    if isinstance(item, np.generic):
        return attoseconds_of(from_numpy(np.array([item])).values)[0], item.dtype
    if isinstance(item, datetime.datetime):
        since = item - (EPOCH if item.utcoffset() is None else UTC_EPOCH)
        return since // MICROSECOND * LENGTHS["us"], _TIMES
    if isinstance(item, datetime.date):
        return (item.toordinal() - EPOCH_DAY) * DAY, _DAYS
    if isinstance(item, datetime.time):
        item = datetime.datetime.combine(EPOCH, item) - EPOCH
    return item // MICROSECOND * LENGTHS["us"], _DURATIONS
