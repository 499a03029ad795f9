"""The value that stands for each bin."""

import datetime
import importlib
import zoneinfo
from decimal import Decimal
from typing import Any

import numpy as np

from linfuse.dialect.ir.dtypes import FLOAT64, DType, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import attoseconds_of, exact_times, is_time

from .data.boundaries import Zones, ragged
from .data.column_types import nulls, numbers_of
from .data.times import ticks_of

_DATETIMES = np.array(["0001-01-02", "9999-12-31"], "M8[us]")
"""Between these, Python's datetime holds an instant in any zone."""


def decoded_bins(edges: Array, zones: Zones | None, depth: int, dtype: DType) -> Array:
    """For each feature its `centres`, and NaN or NaT up to `depth`. Zoned times are objects."""
    middles = centres(edges, dtype)
    rest = len(edges), depth - middles.shape[1]
    table = np.hstack([middles, nulls(rest, middles.dtype)])
    if zones is None:
        return table
    if table.dtype != object:
        table = np.array(list(map(numbers_of, table)), object)
    for feature, zone in enumerate(zones):
        if zone is not None:
            times = in_zone(centres(edges[feature][None], dtype)[0], zone)
            table[feature] = times + [np.datetime64("NaT", "s")] * rest[1]
    return table


def in_zone(instants: Array, name: str) -> list[Any]:
    """As Python's datetimes, or as pandas' where those would lose nanoseconds or years."""
    is_offset = name.startswith(("+", "-"))
    zone = datetime.datetime.strptime(name, "%z").tzinfo if is_offset else zoneinfo.ZoneInfo(name)
    plain = exact_times(attoseconds_of(instants), _DATETIMES.dtype)
    if plain is not None and ((_DATETIMES[0] < plain) & (plain < _DATETIMES[1])).all():
        return [x.replace(tzinfo=datetime.UTC).astimezone(zone) for x in plain.tolist()]
    pandas = importlib.import_module("pandas")
    return [pandas.Timestamp(x, tz="UTC").tz_convert(zone) for x in instants]


def centres(edges: Array, dtype: DType) -> Array:
    """The middle of each bin, or its lower edge where the middle would not lie in the bin. They
    are objects if `dtype` would round such an edge. Times keep their own dtype, and beside other
    dtypes they are NumPy's scalars among objects."""
    if is_time(edges.dtype):
        low, high = ticks_of(edges[:, :-1]), ticks_of(edges[:, 1:])
        return np.asarray((low >> 1) + (high >> 1) + (low & high & 1)).view(edges.dtype)
    if edges.ndim == 1 and any(is_time(row.dtype) for row in edges):
        rows = (centres(row[None] if is_time(row.dtype) else ragged([row]), dtype) for row in edges)
        return np.array([numbers_of(row[0]) for row in rows], object)
    with np.errstate(all="ignore"):
        near = edges.astype(FLOAT64) if edges.ndim == 2 else np.array(list(edges), FLOAT64)
        low, high = near[:, :-1], near[:, 1:]
        middles = (low / 2 + high / 2).astype(dtype)
        is_inside = (low < middles) & (middles < high)
        table = np.where(is_inside, middles, low.astype(dtype))
    for feature in () if is_float(edges.dtype) else np.flatnonzero(~is_inside.all(1)):
        exact = numbers_of(edges[feature])
        for k in np.flatnonzero(~is_inside[feature]):
            edge, shown = exact[k], low[feature, k].item()
            if edge == edge != (Decimal(repr(shown)) if isinstance(edge, Decimal) else shown):
                table = table.astype(object, copy=False)
                table[feature, k] = edge
    return table
