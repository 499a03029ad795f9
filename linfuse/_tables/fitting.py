"""What a fit has seen of each column. That merges, so batches and workers can each fit a part."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from linfuse._quantiles.data.arguments import epsilon_for, sets_apart
from linfuse._quantiles.data.column_types import kind_of, plural
from linfuse._quantiles.data.dataset import Dataset, of_columns
from linfuse._quantiles.methods.edges import Goal
from linfuse._quantiles.summary import QuantileSummary
from linfuse._quantiles.uniform import spanning, uniform_edges
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import Block, Column, Columns

from .coders import BinCoder, CategoryCoder, Coder, HashCoder, Passer, kind_refusal
from .conversions import as_row
from .counting import Counts, counted
from .data.tables import Table
from .data.values import NUMBER, TEXT, as_column, blamed, is_categorical, is_text, kind_in, read
from .entries import PASSTHROUGH, Bins, Categories, Cross, Entry, Hashed, Name, as_name, given_edges

AUTOMATIC_BINS, AUTOMATIC_CATEGORIES, AUTOMATIC_HASHES = 16, 10_000, 1 << 18
"""With no entry given: whole numbers of up to 16 distinct values are categories, since bins would
merge none of them. So is text of up to 10,000. Other numbers get bins, and other text hashes."""

_AUTOMATIC = Bins(AUTOMATIC_BINS)


class Tally(NamedTuple):
    """Of one column. It holds what its entry needs, or all that a choice may need."""

    kind: str | None = None
    """None while there have been only nulls."""
    zone: str | None = None
    counts: Counts | None = None
    summary: QuantileSummary | None = None
    edges: Array | None = None
    """Uniform ones, or the exact quantiles while there has been one table."""
    most_distinct: int | None = None
    """With no entry given, the counts are dropped beyond this."""


class Fit(NamedTuple):
    entries: Mapping[Name, Entry] | None
    """As they were given."""
    names: Sequence[Hashable]
    """Those of the first table."""
    tallies: dict[Name, Tally]
    rows: int

    @staticmethod
    def of(
        table: Table, entries: Mapping[Name, Entry] | None, earlier: "Fit | None", is_exact: bool
    ) -> "Fit":
        """Of one table, with the columns of an `earlier` one. `is_exact` pays for a first."""
        names = columns_read(entries, earlier, table.names)
        tallies = {}
        for name, column in zip(names, table.columns(names), strict=True):
            try:
                values = read(column)[0]
                so_far = earlier.tallies[name] if earlier else Tally()
                tallies[name] = _tally(values, entries[name] if entries else None, so_far, is_exact)
            except (TypeError, ValueError) as error:
                raise blamed(error, name) from None
        return Fit(entries, table.names, tallies, table.rows)

    def added(self, table: Table) -> "Fit":
        return self.merged(Fit.of(table, self.entries, self, not self.rows))

    def merged(self, other: "Fit") -> "Fit":
        tallies = {}
        for name, tally in self.tallies.items():
            try:
                tallies[name] = _merged(tally, other.tallies[name])
            except (TypeError, ValueError) as error:
                raise blamed(error, name) from None
        return self._replace(tallies=tallies, rows=self.rows + other.rows)

    def result(self) -> tuple[dict[Name, Entry], dict[Name, Coder]]:
        """The entries, chosen if none were given, and the coders of those that have learned."""
        entries = dict(self.entries or {name: _chosen(x) for name, x in self.tallies.items()})
        coders = {}
        for name, tally in self.tallies.items():
            try:
                if entries[name] != PASSTHROUGH:
                    coders[name] = _coder(entries[name], tally)
            except ValueError as error:
                raise blamed(error, name) from None
        return entries, coders


def columns_read(
    entries: Mapping[Name, Entry] | None, earlier: Fit | None, names: Sequence[Hashable]
) -> list[Name]:
    """Those that a fit reads, of a table with these `names`."""
    if entries is not None:
        return [name for name, entry in entries.items() if not isinstance(entry, Cross)]
    if earlier is not None:
        return list(earlier.tallies)
    return [as_name(name, "the names of columns") for name in names]


def _as_table(column: Column) -> Columns:
    x, missing, scale, zone = column
    mask = None if missing is None else missing[:, None]
    block = Block(np.zeros(1, int), x[:, None], mask, scale, zone)
    return Columns((len(x), 1), None, [block])


def _dataset(column: Column) -> Dataset:
    return of_columns(_as_table(column), None, True)


def _kinds_for(entry: Entry | None) -> tuple[str, ...]:
    if isinstance(entry, Bins):
        edges = () if entry.edges is None else tuple(entry.edges)
        return (kind_of(given_edges(edges).type),) if edges else BinCoder.kinds
    if entry == PASSTHROUGH:
        return Passer.kinds
    return HashCoder.kinds if isinstance(entry, Hashed) else Coder.kinds


def _tally(given: Any, entry: Entry | None, so_far: Tally, is_exact: bool) -> Tally:
    values = given if is_text(given) else as_column(given)
    if (kind := kind_in(values)) is None:
        return Tally()
    if kind not in (kinds := _kinds_for(entry)):
        raise kind_refusal(kinds, kind)
    tally = Tally(kind, values.zone if isinstance(values, Column) else None)
    if entry is None and kind in (NUMBER, TEXT):
        most = AUTOMATIC_CATEGORIES if kind == TEXT or is_categorical(given) else AUTOMATIC_BINS
        has_too_many = so_far.kind is not None and so_far.counts is None
        tally = tally._replace(
            counts=None if has_too_many else counted(values, most), most_distinct=most
        )
    elif isinstance(entry, Categories):
        tally = tally._replace(counts=counted(values))
    bins = _AUTOMATIC if entry is None and kind != TEXT else entry
    if not isinstance(bins, Bins) or bins.n_bins is None:
        return tally
    count = int(bins.n_bins)
    if bins.strategy == "uniform":
        return tally._replace(edges=uniform_edges(_dataset(values), count)[0])
    summary = QuantileSummary(epsilon_for(count), True)
    if not is_exact:
        return tally._replace(summary=summary.add(_as_table(values)))
    edges = summary._edges_with(_dataset(values), Goal(count, sets_apart(bins.ties)))
    return tally._replace(summary=summary, edges=edges[0])


def _merged(a: Tally, b: Tally) -> Tally:
    if a.kind is None or b.kind is None:
        return b if a.kind is None else a
    if a.kind != b.kind:
        raise TypeError(
            f"holds {plural(a.kind)} in some batches and {plural(b.kind)} in others; "
            "convert them to one kind"
        )
    counts = None if a.counts is None or b.counts is None else a.counts.merged(b.counts)
    most = a.most_distinct and b.most_distinct and min(a.most_distinct, b.most_distinct)
    if counts is not None and most is not None and counts.size > most:
        counts = None
    summary = edges = None
    try:
        if a.summary is not None and b.summary is not None:
            summary = copy.copy(a.summary).merge(b.summary)
        elif a.edges is not None and b.edges is not None:
            edges = spanning(a.edges, b.edges)
    except (TypeError, ValueError):  # Their messages know the column only as number 0.
        raise ValueError(
            "has different types in different batches, and no type holds the values of all "
            "exactly; convert the batches to one"
        ) from None
    return Tally(a.kind, a.zone, counts, summary, edges, most)


def _chosen(tally: Tally) -> Entry:
    if tally.kind is None:
        return Categories()
    if tally.counts is not None and tally.counts.settled().size <= (tally.most_distinct or 0):
        if tally.most_distinct == AUTOMATIC_CATEGORIES:
            return Categories()
        if all(x % 1 == 0 for x in tally.counts.vocabulary(1, None).tolist()):
            return Categories()
    return Hashed(AUTOMATIC_HASHES) if tally.kind == TEXT else _AUTOMATIC


def _coder(entry: Entry, tally: Tally) -> Coder:
    kind, zone = tally.kind, tally.zone
    if isinstance(entry, Hashed):
        return HashCoder(int(entry.size) + 1, kind)
    if isinstance(entry, Categories):
        limits = int(entry.min_count), None if entry.max_size is None else int(entry.max_size)
        found = np.empty(0) if tally.counts is None else tally.counts.vocabulary(*limits)
        return CategoryCoder(found, kind, zone)
    assert isinstance(entry, Bins)
    if entry.n_bins is None:
        edges = given_edges(entry.edges or ())
        kind = kind_of(edges.type) if len(edges.values) else kind
        return BinCoder(as_row(edges), kind, zone or edges.zone, False)
    if tally.edges is not None:
        return BinCoder(tally.edges, kind, zone, True)
    if tally.summary is None:
        return BinCoder(np.full(int(entry.n_bins) + 1, np.nan), None, None, True)
    goal = Goal(int(entry.n_bins), sets_apart(entry.ties))
    return BinCoder(tally.summary._edges(goal)[0], kind, zone, True)
