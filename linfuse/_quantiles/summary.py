"""`QuantileSummary`: the approximate fit, for data that is seen once or in several places."""

import math
import operator
from collections.abc import Iterator
from typing import Any, Self, SupportsFloat

from linfuse._support.chunks import CHUNK, is_mapped, progress
from linfuse._types import AnyArray
from linfuse.dialect.core.hints import Flag, Integer
from linfuse.dialect.ir.dtypes import INT64
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import ColumnType

from .data.arguments import bucket_count, by_column, nothing_to_fit, rank_error, sets_apart
from .data.boundaries import rows_of
from .data.column_types import stored_dtype
from .data.dataset import Dataset, Layout, of_table
from .data.stream import datasets_of
from .methods import ranks
from .methods.edges import Goal
from .methods.exact import fit
from .methods.merging import Seen, in_groups, pieces_for
from .methods.ranks import Ranks

FORMAT_VERSION = 3
"""Of a pickled summary. The types of version 2 have no zone."""

PIECE = 4 * CHUNK
"""Elements of a memory map that are summarized at once: their second pass finds them in memory."""

FIT_TABLES = 64
"""An exact fit counts as so many tables, which doubles its gaps. Few fits are ever added to, and
finer gaps cost one of 255 buckets a third reading of the data."""

MAX_SCALE = 1000
"""Of decimals in a pickle. A column's is far smaller."""


class QuantileSummary:
    """A small summary of any amount of data, from which boundaries come within `epsilon` in rank.

    That holds for every order of the data and of merging; nothing is random. It can be pickled.
    Unless `elementwise` says otherwise, frames are summarized by column and arrays as a whole.

    >>> left, right = lf.QuantileSummary(0.01), lf.QuantileSummary(0.01)
    >>> left.add(np.arange(50)).merge(right.add(np.arange(50, 100))).quantiles(4)
    array([25, 50, 75])
    """

    __module__ = "linfuse"

    def __init__(self, epsilon: SupportsFloat = 0.01, elementwise: Flag | None = None) -> None:
        self._epsilon, self._elementwise = rank_error(epsilon), by_column(elementwise)
        if not self._epsilon:
            raise ValueError(
                "epsilon must be above 0 for data that is read once, as an iterator is; "
                "for the exact answer, pass an array, a memory map or a Dask array"
            )
        self._seen: Seen | None = None

    def add(self, x: Any, weights: Any = None) -> Self:
        """Takes in an array, a frame, a sparse matrix or an iterator of those, with `weights` as
        for `quantiles`. If that fails, the summary stays as it was."""
        has_columns = self._seen is not None and bool(self._seen.layout.shape)
        return self._add(datasets_of(x, weights, has_columns or self._elementwise))

    def merge(self, other: "QuantileSummary") -> Self:
        """Adds the data that the summary `other` has seen to this one. `other` does not change."""
        if not isinstance(other, QuantileSummary):
            raise TypeError(f"other must be a QuantileSummary, got {type(other).__name__}")
        if other._epsilon != self._epsilon or {other._elementwise, self._elementwise} == {0, 1}:
            raise ValueError(f"other must be made with the arguments of {self}, got {other}")
        if other._seen is not None:
            if self._elementwise not in (None, bool(other._seen.layout.shape)):
                raise ValueError(f"other must be made with the arguments of {self}, got {other}")
            self._join(other._seen)
        return self

    def quantiles(self, num_buckets: Integer, *, ties: str = "apart") -> AnyArray:
        """The boundaries, as `lf.quantiles` defines them, of up to `1 / epsilon` buckets."""
        goal = Goal(bucket_count(num_buckets), sets_apart(ties))
        if self._epsilon > 1 / goal.num_buckets:
            raise ValueError(
                f"num_buckets must be at most 1 / epsilon, which is {1 / self._epsilon:g} for this "
                f"summary, got {goal.num_buckets}; summarize with a smaller epsilon"
            )
        if self._seen is None:
            raise nothing_to_fit()
        return self._seen.layout.boundaries(*self._seen.edges(goal))

    def _add(self, datasets: Iterator[Dataset]) -> Self:
        new, goal = QuantileSummary(self._epsilon), Goal(1, pieces=pieces_for(self._epsilon))
        for dataset in datasets:
            for piece in _pieces(dataset):
                new._join(Seen(piece.layout, fit(piece, goal).ranks))
        return self.merge(new)

    def _edges_with(self, dataset: Dataset, goal: Goal) -> Array:
        """Takes in a dataset, and gives the edges of all so far: exact, if it is the first."""
        if self._seen is None:
            pieces = pieces_for(self._epsilon, FIT_TABLES)
            edges, is_empty, groups = fit(dataset, goal._replace(pieces=pieces))
            self._seen = Seen(dataset.layout, groups, FIT_TABLES)
        else:
            self._add(iter([dataset]))
            return self._edges(goal)
        return rows_of(edges, self._seen.layout.types, is_empty)

    def _edges(self, goal: Goal) -> Array:
        """A row for each column: its least value, its boundaries and its greatest value."""
        assert self._seen is not None
        edges, is_empty = self._seen.edges(goal)
        return rows_of(edges, self._seen.layout.types, is_empty)

    def __copy__(self) -> "QuantileSummary":
        return QuantileSummary(self._epsilon, self._elementwise).merge(self)

    def _join(self, new: Seen) -> None:
        self._seen = new if self._seen is None else self._seen.union(new, self._epsilon)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = {"version": FORMAT_VERSION, "epsilon": self._epsilon}
        state |= {"elementwise": self._elementwise, "ranks": None}
        if self._seen is None:
            return state
        (shape, names, types), groups, tables = self._seen
        named = {type: (type.dtype.name, type.scale, type.zone) for type in set(types)}
        state |= {"columns": shape, "names": names, "types": [named[type] for type in types]}
        return state | {"tables": tables, "ranks": list(map(tuple, groups))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if type(version := state.get("version")) is not int or not 1 <= version <= FORMAT_VERSION:
            raise ValueError(
                f"this linfuse reads summaries up to version {FORMAT_VERSION}, got {version!r:.60}"
            )
        try:
            QuantileSummary.__init__(self, state["epsilon"], state["elementwise"])
            if state["ranks"] is not None:
                self._seen = _unpickled(_from_version_1(state) if version == 1 else state)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the pickled summary is damaged: {error!r:.200}") from None

    def __repr__(self) -> str:
        return f"QuantileSummary(epsilon={self._epsilon}, elementwise={self._elementwise})"


def _pieces(dataset: Dataset) -> Iterator[Dataset]:
    """A memory map in parts, and anything else whole."""
    (_, table), *others = dataset.tables
    if others or not is_mapped(table.x):
        yield dataset
        return
    with progress("fitting", table.x.size, table.x) as count:
        for piece in table.pieces(PIECE):
            yield of_table(piece)._replace(layout=dataset.layout)
            count(piece.x.size)


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """That had one dtype, no names, and the ranks of all columns together."""
    types = [(state["dtype"], None)] * len(Ranks(*state["ranks"]).counts)
    return state | {"names": None, "types": types, "ranks": [state["ranks"]]}


def _unpickled(state: dict[str, Any]) -> Seen:
    shape, tables = tuple(map(operator.index, state["columns"])), operator.index(state["tables"])
    if min([tables, *shape]) < 1:
        raise ValueError("it has ranks, but of no data")
    groups = [Ranks(*group) for group in state["ranks"]]
    for group in groups:
        group.check(len(group.counts))
    listed = list(map(tuple, state["types"]))
    known = {key: _column_type(*key) for key in set(listed)}
    names = None if state["names"] is None else tuple(state["names"])
    widths = math.prod(shape), sum(len(group.counts) for group in groups), len(listed)
    if len({*widths, len(listed if names is None else names)}) > 1:
        raise ValueError("its parts have different numbers of columns")
    layout = Layout(shape, names, tuple(known[key] for key in listed))
    return Seen(layout, in_groups(ranks.stacked([group.restored() for group in groups])), tables)


def _column_type(name: str, scale: int | None, zone: str | None = None) -> ColumnType:
    dtype = stored_dtype(name)
    if scale is not None and not (dtype == INT64 and 0 <= operator.index(scale) <= MAX_SCALE):
        raise ValueError(f"there are no decimals of {dtype} with the scale {scale}")
    if zone is not None and not (dtype.kind == "M" and isinstance(zone, str) and zone):
        raise ValueError(f"there are no times of {dtype} in the zone {zone!r}")
    return ColumnType(dtype, scale, zone)
