"""Evenly spaced edges. Each is the exact one, rounded once."""

import array
import math
from collections.abc import Iterator
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from linfuse._jit import jit
from linfuse._types import Tensor
from linfuse.dialect.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import NAT, is_time
from linfuse.runtime.inputs.column_readers import from_objects
from linfuse.runtime.inputs.columns import ColumnType
from linfuse.runtime.inputs.exactness import MAX_WHOLE

from .data.boundaries import packed
from .data.column_types import by_key, float_dtype, numbers_of
from .data.dataset import GROUP, Dataset
from .data.times import ticks_of

FURTHER_PLACES = 18
"""A column of decimals has no more digits than that."""

_UNROUNDED = Context(prec=2000)


@jit(target="cpu", static_argnames="has_nat")
def _finite_range(x: Tensor, weights: Tensor | None, has_nat: bool = False) -> tuple[Any, Any, Any]:
    """The least and the greatest finite value of each column, and whether it has any. With
    `has_nat`, `x` holds the ticks of times."""
    xp, x = x.__array_namespace__(), x.astype("uint8") if x.dtype == BOOL else x
    counts = x != NAT if has_nat else xp.isfinite(x)
    counts = counts if weights is None else counts & (weights > 0)
    limits = None if is_float(x.dtype) else np.iinfo(x.dtype)
    least, most = (-np.inf, np.inf) if limits is None else (limits.min, limits.max)
    low, high = xp.where(counts, x, most).min(axis=0), xp.where(counts, x, least).max(axis=0)
    return low, high, counts.any(axis=0)


def uniform_edges(dataset: Dataset, n_bins: int, earlier: Array | None) -> Array:
    """Rows that span each column's finite values and its `earlier` edges."""
    types = list(dataset.layout.types)
    ends: list[list[Any]] = [[] for _ in types]
    for number, row in enumerate(() if earlier is None else earlier):
        ends[number] += [x for x in numbers_of(row[[0, -1]]) if _is_finite(x)]
    for at, table in dataset.tables:
        for x, weights in table.slabs():
            *extremes, has_any = _finite_range(ticks_of(x), weights, is_time(x.dtype))
            if is_time(x.dtype):
                extremes = [ticks.view(x.dtype) for ticks in extremes]
            lows, highs = (numbers_of(each[has_any], types[at[0]].scale) for each in extremes)
            for number, low, high in zip(at[has_any].tolist(), lows, highs, strict=True):
                ends[number] += low, high
    for number, own in enumerate(ends):
        if any(isinstance(x, np.generic) for x in own):
            times = _in_one_unit(own, names[number] if (names := dataset.layout.names) else number)
            types[number], ends[number] = ColumnType(times.dtype), ticks_of(times).tolist()
        elif own and is_time(types[number].dtype):  # Only NaT has followed the numbers.
            assert earlier is not None
            dtype = earlier[number].dtype
            types[number] = ColumnType(INT64, 0) if dtype.kind == "O" else ColumnType(dtype)
    kinds = by_key(_dtype_for(own, type, n_bins) for own, type in zip(ends, types, strict=True))
    groups = []
    for dtype, at in kinds.items():
        ranges = [
            (min(own), max(own)) if (own := ends[k]) else (np.nan, np.nan) for k in at.tolist()
        ]
        if is_float(dtype):
            parts = np.split(np.array(ranges, FLOAT64), range(GROUP, len(at), GROUP))
            edges = np.concatenate([_nearest_floats(part, n_bins, dtype) for part in parts])
        elif dtype.kind == "O":
            edges = np.array([_decimals(low, high, n_bins) for low, high in ranges])
        else:  # Only times can be without values here.
            known = ((low, high) if low == low else (NAT, NAT) for low, high in ranges)
            exact = (_exact(low, high, n_bins) for low, high in known)
            edges = np.array([list(map(math.ceil, row)) for row in exact], dtype)
        groups.append((at, edges))
    return packed(groups)


def _is_finite(end: Any) -> bool:
    return bool(end == end) and (isinstance(end, np.generic) or abs(end) != math.inf)


def _in_one_unit(ends: list[Any], name: Any) -> Array:
    """For a column's extremes, of which some are times."""
    try:
        return from_objects(ends).values
    except (TypeError, ValueError) as error:
        raise type(error)(f"column {name!r}, over all batches, {error}") from None


def _dtype_for(ends: list[Any], type: ColumnType, n_bins: int) -> DType:
    """Integers where floats could not tell the values apart. An edge that is rounded up to one
    leaves each integer in its bin. So it is with the ticks of times."""
    if is_time(type.dtype):
        return type.dtype
    if not ends:
        return float_dtype(type.dtype)
    if type.scale is not None:
        return np.dtype(object)
    low, high = min(ends), max(ends)
    has_integers = not is_float(type.dtype) or isinstance(low, int) or isinstance(high, int)
    if has_integers and max(-low, high) * n_bins > MAX_WHOLE and low % 1 == high % 1 == 0:
        for whole in (INT64, UINT64):
            if np.iinfo(whole).min <= low and high <= np.iinfo(whole).max:
                return whole
    is_single = type.dtype == FLOAT32 and array.array("f", (low, high)).tolist() == [low, high]
    return FLOAT32 if is_single else FLOAT64


def _exact(low: Any, high: Any, n_bins: int) -> Iterator[Fraction]:
    first, step = Fraction(low), (Fraction(high) - Fraction(low)) / n_bins
    return (first + k * step for k in range(n_bins + 1))


def _decimals(low: Any, high: Any, n_bins: int) -> list[Decimal]:
    """Rounded up, far beyond the places that the values have shown."""
    ends = [Decimal(repr(x) if isinstance(x, float) else x) for x in (low, high)]
    places = max(0, *(-int(x.as_tuple().exponent) for x in ends)) + FURTHER_PLACES
    units = (math.ceil(x * 10**places) for x in _exact(ends[0], ends[1], n_bins))
    return [_UNROUNDED.divide(x, 10**places) for x in units]


def _nearest_floats(ranges: Array, n_bins: int, dtype: DType) -> Array:
    """Wider floats settle most edges. Those near the middle of two floats take Python's ints."""
    is_single = dtype == FLOAT32
    wide = ranges.astype(FLOAT64 if is_single else np.longdouble)
    k, limits = np.arange(n_bins + 1), np.finfo(wide.dtype)
    with np.errstate(all="ignore"):
        a, b = wide[:, :1] * (n_bins - k) / n_bins, wide[:, 1:] * k / n_bins
        error = (
            2 * limits.eps * (abs(a) + abs(b))
            + limits.smallest_normal * (ranges != 0).any(1)[:, None]
        )
        edges, above = (a + b - error).astype(dtype), (a + b + error).astype(dtype)
        edges[:, [0, -1]] = above[:, [0, -1]] = ranges
        columns, places = np.nonzero((edges != above) & (ranges == ranges)[:, :1])
        open_edges = zip(ranges[columns].tolist(), places.tolist(), strict=True)
        edges[columns, places] = [
            _edge(low, high, k, n_bins, is_single) for (low, high), k in open_edges
        ]
    return np.asarray(edges)


def _edge(low: float, high: float, k: int, n_bins: int, is_single: bool) -> float:
    """A float64, which for float32 is never rounded onto the middle between two of those."""
    (a, below_a), (b, below_b) = low.as_integer_ratio(), high.as_integer_ratio()
    above, below = a * below_b * (n_bins - k) + b * below_a * k, below_a * below_b * n_bins
    near = above / below
    if is_single and (math.frexp(near)[0] * (1 << 25)).is_integer():
        c, below_c = near.as_integer_ratio()
        if excess := above * below_c - c * below:
            return math.nextafter(near, math.inf if excess > 0 else -math.inf)
    return near
