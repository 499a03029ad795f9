"""Evenly spaced edges. Each is the exact one, rounded once."""

import math
from collections.abc import Iterable, Iterator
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
from linfuse.runtime.inputs.exactness import MAX_WHOLE

from .data.column_types import by_key, float_dtype, numbers_of
from .data.dataset import GROUP, Dataset
from .data.times import ticks_of

FURTHER_PLACES = 18
"""A column of decimals has no more digits than that."""

_UNROUNDED = Context(prec=2000)
_DECIMAL = np.dtype(object)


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


class _Span:
    """What the batches of one column have shown. Their order makes no difference."""

    def __init__(self, dtype: DType, n_bins: int) -> None:
        """`dtype` counts only if no batch has a value."""
        self._blank, self._n_bins = dtype if is_time(dtype) else float_dtype(dtype), n_bins
        self._ends: list[Any] = []
        self._dtypes: set[DType] = set()
        """Of the edges that each batch would get by itself."""

    def add(self, ends: list[Any], dtype: DType) -> None:
        """The extremes of a batch, whose `dtype` is `object` for decimals."""
        if ends := list(filter(_is_finite, ends)):
            self._ends += ends
            if dtype.kind in "iu" and max(map(abs, ends)) * self._n_bins > MAX_WHOLE:
                self._dtypes.add(INT64)
            else:
                self._dtypes.add(dtype if dtype.kind in "MmO" else float_dtype(dtype))

    def add_edges(self, row: Array) -> None:
        self.add(numbers_of(row[[0, -1]]), row.dtype)

    def settled(self, name: Any) -> tuple[DType, tuple[Any, Any]]:
        """The dtype of the edges, and the first and the last one.

        The most exact dtype wins: the finest unit, or decimals, integers, float64 and float32 in
        that order. Integers are for those that floats could not tell apart. An edge that is rounded
        up to one leaves each integer in its bin. So it is with the ticks of times.
        """
        ends, dtypes = self._ends, self._dtypes
        if not ends:
            return self._blank, (NAT, NAT) if is_time(self._blank) else (np.nan, np.nan)
        if any(map(is_time, dtypes)):
            times = _in_one_unit(ends, name)
            ticks = ticks_of(times).tolist()
            return times.dtype, (min(ticks), max(ticks))
        if _DECIMAL in dtypes:
            ends = [Decimal(repr(x) if isinstance(x, float) else x) for x in ends]
            return _DECIMAL, (min(ends), max(ends))
        if INT64 in dtypes:
            low, high = math.floor(min(ends)), math.ceil(max(ends))
            for whole in (INT64, UINT64):
                if np.iinfo(whole).min <= low and high <= np.iinfo(whole).max:
                    return whole, (low, high)
        return float_dtype(*dtypes), (min(ends), max(ends))


def uniform_edges(dataset: Dataset, n_bins: int, earlier: Iterable[Array] = ()) -> list[Array]:
    """For each column, a row that spans its finite values and its `earlier` edges. Those must have
    the dtype that they were given here, and not that of a matrix of all rows."""
    types = dataset.layout.types
    spans = [_Span(type.dtype, n_bins) for type in types]
    for span, row in zip(spans, earlier, strict=False):
        span.add_edges(row)
    for at, table in dataset.tables:
        type = types[at[0]]
        for x, weights in table.slabs():
            *extremes, has_any = _finite_range(ticks_of(x), weights, is_time(x.dtype))
            if is_time(x.dtype):
                extremes = [ticks.view(x.dtype) for ticks in extremes]
            lows, highs = (numbers_of(each[has_any], type.scale) for each in extremes)
            for number, *ends in zip(at[has_any].tolist(), lows, highs, strict=True):
                spans[number].add(ends, type.dtype if type.scale is None else _DECIMAL)
    return _rows(spans, dataset.layout.names or range(len(spans)), n_bins)


def spanning(first: Array, second: Array) -> Array:
    """The edges for all values of a column, from those for two parts of them."""
    span = _Span(first.dtype, n_bins := len(first) - 1)
    span.add_edges(first)
    span.add_edges(second)
    return _rows([span], [0], n_bins)[0]


def _rows(spans: list[_Span], names: Iterable[Any], n_bins: int) -> list[Array]:
    settled = [span.settled(name) for span, name in zip(spans, names, strict=True)]
    rows: dict[int, Array] = {}
    for dtype, at in by_key(dtype for dtype, _ in settled).items():
        ranges = [settled[k][1] for k in at.tolist()]
        if is_float(dtype):
            parts = np.split(np.array(ranges, FLOAT64), range(GROUP, len(at), GROUP))
            edges = np.concatenate([_nearest_floats(part, n_bins, dtype) for part in parts])
        elif dtype == _DECIMAL:
            edges = np.array([_decimals(low, high, n_bins) for low, high in ranges])
        else:
            exact = (_exact(low, high, n_bins) for low, high in ranges)
            edges = np.array([list(map(math.ceil, row)) for row in exact], dtype)
        rows.update(zip(at.tolist(), edges, strict=True))
    return [rows[k] for k in range(len(spans))]


def _is_finite(end: Any) -> bool:
    return bool(end == end) and (isinstance(end, np.generic) or abs(end) != math.inf)


def _in_one_unit(ends: list[Any], name: Any) -> Array:
    """For a column's extremes, of which some are times."""
    try:
        return from_objects(ends).values
    except (TypeError, ValueError) as error:
        raise type(error)(f"column {name!r}, over all batches, {error}") from None


def _exact(low: Any, high: Any, n_bins: int) -> Iterator[Fraction]:
    first, step = Fraction(low), (Fraction(high) - Fraction(low)) / n_bins
    return (first + k * step for k in range(n_bins + 1))


def _decimals(low: Decimal, high: Decimal, n_bins: int) -> list[Decimal]:
    """Rounded up, far beyond the places of both ends. Earlier edges have no trailing zeros, so
    those never count."""
    exponents = (int(x.normalize(_UNROUNDED).as_tuple().exponent) for x in (low, high))
    places = FURTHER_PLACES - min(0, *exponents)
    units = (math.ceil(x * 10**places) for x in _exact(low, high, n_bins))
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
