"""A `Bucketizer`'s fit: the features that have one number of bins are fitted together."""

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from linfuse._quantiles.applying import Cuts
from linfuse._quantiles.data.arguments import epsilon_for, sets_apart
from linfuse._quantiles.data.boundaries import (
    Dtypes,
    Zones,
    in_own_dtypes,
    joined,
    ragged,
    widened_dtypes,
)
from linfuse._quantiles.data.column_types import by_key, described, is_blank, numbers_of
from linfuse._quantiles.data.dataset import of_columns
from linfuse._quantiles.data.times import in_finest_unit
from linfuse._quantiles.methods.edges import Goal
from linfuse._quantiles.summary import QuantileSummary
from linfuse._quantiles.uniform import spanning, uniform_edges
from linfuse._support.chunks import is_mapped
from linfuse._tables.conversions import as_row
from linfuse.dialect.ir.dtypes import FLOAT64, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.columns import Columns, ColumnType
from linfuse.runtime.inputs.exactness import MAX_WHOLE

from ._request import Request

_GIVEN = 0
"""In place of a number of bins, it groups the features whose boundaries are given."""

_NO_SUMMARY = (
    "partial_fit needs a summary of the earlier rows, which a Bucketizer lacks after "
    "load, or after a fit with strategy='uniform'; call fit, or keep it by pickle"
)


class Learned(NamedTuple):
    edges: Array
    zones: Zones | None
    """If any feature has one."""
    summaries: dict[int, QuantileSummary]
    """For each number of bins, that of the features whose quantiles are learned."""
    dtypes: Dtypes | None = None
    """Of each feature's uniform edges, if `edges` is a matrix that has widened some. The next
    edges depend on them."""


def learned(
    table: Columns,
    weights: Array | None,
    request: Request,
    strategy: str,
    ties: str,
    earlier: Learned | None,
) -> Learned:
    """Nothing of the `earlier` fit is changed."""
    if earlier and earlier.summaries and strategy != "quantile":
        raise ValueError(f"strategy must stay 'quantile' for partial_fit, got {strategy!r}")
    _require_kinds(table, request)
    width = len(request.counts)
    groups = by_key(_GIVEN if k in request.given else n for k, n in enumerate(request.counts))
    parts, summaries = [], {}
    before = in_own_dtypes(earlier.edges, earlier.dtypes) if earlier else None
    rows: Any
    for count, at in groups.items():
        part = table._replace(names=None) if len(at) == width else _some_columns(table, at)
        dataset = of_columns(part, weights, True)
        if count == _GIVEN:
            pairs = zip(at.tolist(), uniform_edges(dataset, 1), strict=True)
            if before is not None:
                rows = ragged([_widened(before[k], ends) for k, ends in pairs])
            else:
                rows = ragged([_framed(as_row(request.given[k]), ends) for k, ends in pairs])
        elif strategy == "uniform":
            rows = uniform_edges(dataset, count, () if before is None else before[at])
        else:
            summaries[count] = summary = _summary_for(count, earlier)
            rows = summary._edges_with(dataset, Goal(count, sets_apart(ties)))
        parts.append((at, rows))
    if len(parts) == 1 and summaries:
        edges, dtypes = parts[0][1], None
    else:
        found = {k: row for at, rows in parts for k, row in zip(at.tolist(), rows, strict=True)}
        edges, dtypes = _joined([found[k] for k in range(width)], strategy == "uniform")
    return Learned(edges, zones_kept(edges, _zones(table, request, earlier)), summaries, dtypes)


def merged(a: Learned, b: Learned, request: Request, ties: str) -> Learned:
    """The fits of two sets of rows, as that of all. Neither is changed."""
    if a.summaries.keys() != b.summaries.keys():
        raise ValueError(_NO_SUMMARY)
    summaries = {count: copy.copy(x).merge(b.summaries[count]) for count, x in a.summaries.items()}
    quantiles = {n: iter(x._edges(Goal(n, sets_apart(ties)))) for n, x in summaries.items()}
    zones = list(zip(*(x.zones or [None] * len(x.edges) for x in (a, b)), strict=True))
    ours, theirs = (in_own_dtypes(x.edges, x.dtypes) for x in (a, b))

    def row(k: int) -> Array:
        first, second = ours[k], theirs[k]
        if k not in request.given and summaries:
            return np.asarray(next(quantiles[request.counts[k]]))
        if is_blank(first) or is_blank(second):
            return np.asarray(second if is_blank(first) else first)
        pairs = zip((first, second), zones[k], strict=True)
        kinds = [described(ColumnType(row.dtype, zone=zone)) for row, zone in pairs]
        if kinds[0] != kinds[1]:
            raise TypeError(f"column {k} of X has {kinds[0]} in some rows and {kinds[1]} in others")
        return _widened(first, second[[0, -1]]) if k in request.given else spanning(first, second)

    edges, dtypes = _joined(list(map(row, range(len(zones)))), not summaries)
    return Learned(edges, zones_kept(edges, [x or y for x, y in zones]), summaries, dtypes)


def _joined(rows: list[Array], is_uniform: bool) -> tuple[Array, Dtypes | None]:
    edges = joined(rows)
    return edges, widened_dtypes(rows, edges) if is_uniform else None


def zones_kept(edges: Array, zones: Sequence[str | None] | None) -> Zones | None:
    """A feature without values has no zone."""
    own = tuple(x and (None if is_blank(edges[k]) else x) for k, x in enumerate(zones or ()))
    return own if any(own) else None


def _zones(table: Columns, request: Request, earlier: Learned | None) -> list[str | None]:
    """That of the given boundaries, or else that of the first values."""
    zones = np.full(len(request.counts), None)
    for block in table.blocks:
        zones[block.positions] = block.zone
    for k, row in enumerate(earlier.edges if earlier else ()):
        if earlier and not is_blank(row):
            zones[k] = earlier.zones[k] if earlier.zones else None
    for k, column in request.given.items():
        if len(column.values):
            zones[k] = column.zone
    return list(zones)


def _require_kinds(table: Columns, request: Request) -> None:
    if request.given:
        given = [request.given.get(k) for k in range(len(request.counts))]
        rows = ragged([np.empty(0) if x is None else as_row(x) for x in given])
        zones = tuple(None if x is None else x.zone for x in given)
        Cuts(rows, (len(rows), 0), None, zones).require_kinds(table, "X")


def _summary_for(count: int, earlier: Learned | None) -> QuantileSummary:
    if earlier is None:
        return QuantileSummary(epsilon_for(count), True)
    if count not in earlier.summaries:
        raise ValueError(_NO_SUMMARY)
    return copy.copy(earlier.summaries[count])


def _some_columns(table: Columns, at: Array) -> Columns:
    """They are named by their positions in `table`, for messages."""
    places, blocks = np.full(table.shape[1], -1), []
    places[at] = np.arange(len(at))
    for block in table.blocks:
        own = places[block.positions]
        for some in _subscripts(np.flatnonzero(own >= 0), is_mapped(block.values)):
            missing = None if block.missing is None else block.missing[:, some]
            values = block.values[:, some]
            blocks.append(block._replace(positions=own[some], values=values, missing=missing))
    return Columns((table.shape[0], len(at)), tuple(at.tolist()), blocks)


def _subscripts(columns: Array, must_not_copy: bool) -> Iterator[Any]:
    """Together they select the columns. A slice takes no copy."""
    gaps = np.flatnonzero(np.diff(columns) > 1) + 1
    if len(gaps) and not must_not_copy:
        yield columns
    elif len(columns):
        for start, stop in itertools.pairwise([0, *gaps, len(columns)]):
            yield slice(columns[start], columns[stop - 1] + 1)


def _framed(boundaries: Array, ends: Array) -> Array:
    """Given boundaries, between the least and the greatest value where those lie further out.
    No boundary changes, so an end that their type lacks is rounded."""
    if not len(boundaries):
        return ends
    if is_blank(ends):
        ends = boundaries[[0, -1]]
    elif is_time(boundaries.dtype):
        boundaries, ends = in_finest_unit([boundaries, ends]) or (boundaries, boundaries[[0, -1]])
    else:
        if boundaries.dtype.kind in "biu" and max(map(abs, boundaries.tolist())) <= MAX_WHOLE:
            boundaries = boundaries.astype(FLOAT64)
        ends = _as_type_of(boundaries, *numbers_of(ends))
    low, high = min(ends[0], boundaries[0]), max(boundaries[-1], ends[1])
    return np.array([low, *boundaries, high], boundaries.dtype)


def _widened(edges: Array, ends: Array) -> Array:
    """What `_framed` has given, for further values."""
    return ends if is_blank(edges) else np.delete(_framed(edges, ends), [1, -2])


def _as_type_of(row: Array, low: Any, high: Any) -> Array:
    if row.dtype == object:
        return np.array([Decimal(str(low)), Decimal(str(high))], object)
    if is_float(row.dtype):
        with np.errstate(over="ignore", under="ignore"):
            return np.array([low, high], FLOAT64).astype(row.dtype)
    limits = np.iinfo(row.dtype)
    whole = math.floor(low), math.ceil(high)
    return np.array([min(max(x, limits.min), limits.max) for x in whole], row.dtype)
