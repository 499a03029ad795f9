"""`QuantileSummary`: the approximate fit, for data that is seen once or in several places."""

import math
import operator
from typing import Any, Self

import numpy as np

from .._chunks import CHUNK, is_mapped, progress
from ..dialect.arguments import flag
from ..dialect.dtypes import DType, as_dtype
from ..runtime.arrays import Array
from . import ranks
from .arguments import bucket_count, rank_error, require_data
from .keys import values_of
from .ranks import Ranks
from .selection import Selection, select
from .stream import common_dtype, tables_of
from .table import Table

FORMAT_VERSION = 1
"""Of a pickled summary."""

PIECE = 4 * CHUNK
"""Elements of a memory map that are summarized at once: their second pass finds them in memory."""

FIRST_ALLOWANCE, HALF_WAY = 0.25, 12
"""One table uses a quarter of `epsilon`. Half of the rest is in use after 2**12 of them."""


def widest_gap(epsilon: float, tables: int) -> float:
    """As a share of the weight. It grows with each doubling, which is what lets a merged summary
    be pruned again, and never reaches twice `epsilon`."""
    unused = (1 - FIRST_ALLOWANCE) * HALF_WAY / (HALF_WAY + math.log2(tables))
    return 2 * epsilon * (1 - unused)


class QuantileSummary:
    """A small summary of any amount of data, from which boundaries come within `epsilon` in rank.

    That holds for every order of the data and of merging; nothing is random. It can be pickled.

    >>> left, right = lf.QuantileSummary(0.01), lf.QuantileSummary(0.01)
    >>> left.add(np.arange(50)).merge(right.add(np.arange(50, 100))).quantiles(4)
    array([25, 50, 75])
    """

    __module__ = "linfuse"

    def __init__(self, epsilon: float = 0.01, elementwise: bool = False) -> None:
        self._epsilon, self._elementwise = rank_error(epsilon), flag(elementwise, "elementwise")
        if not self._epsilon:
            raise ValueError(
                "epsilon must be above 0 for data that is read once, as an iterator is; "
                "for the exact answer, pass an array, a memory map or a Dask array"
            )
        self._ranks: Ranks | None = None
        self._dtype: DType = np.dtype(bool)
        self._columns: tuple[int, ...] = ()
        self._tables = 0

    def add(self, x: Any, weights: Any = None) -> Self:
        """Takes in an array, a memory map, a sparse matrix or an iterator of those, with `weights`
        as for `quantiles`. If that fails, the summary stays as it was."""
        new = QuantileSummary(self._epsilon, self._elementwise)
        for table in tables_of(x, weights, self._elementwise):
            with progress("fitting", table.x.size, table.x) as count:
                for piece in table.pieces(PIECE) if is_mapped(table.x) else [table]:
                    if piece.x.size:
                        new._add_leaves(piece, select(piece, 1, self._first_gap))
                    count(piece.x.size)
        return self.merge(new)

    def merge(self, other: "QuantileSummary") -> Self:
        """Takes in all that `other` has seen. That one stays as it is."""
        if not isinstance(other, QuantileSummary):
            raise TypeError(f"other must be a QuantileSummary, got {type(other).__name__}")
        if (other._epsilon, other._elementwise) != (self._epsilon, self._elementwise):
            raise ValueError(f"other must be made with the arguments of {self}, got {other}")
        if other._ranks is not None:
            self._join(other._ranks, other._dtype, other._columns, other._tables)
        return self

    def quantiles(self, num_buckets: int) -> Array:
        """The boundaries, as `lf.quantiles` defines them."""
        edges, is_empty = self._edges(bucket_count(num_buckets))
        require_data(is_empty, self._columns)
        return boundaries_in(edges, self._columns)

    @property
    def _first_gap(self) -> float:
        return widest_gap(self._epsilon, 1)

    def _edges(self, num_buckets: int) -> tuple[Array, Array]:
        """As `Selection` has them, and which columns are empty."""
        if self._ranks is None:
            return np.zeros((1, num_buckets + 1)), np.ones(1, bool)
        keys = ranks.edge_keys(self._ranks, num_buckets)
        return values_of(keys, self._dtype), self._ranks.counts == 0

    def _add_leaves(self, table: Table, selection: Selection) -> None:
        found = ranks.from_leaves(selection.leaves, table.width)
        self._join(ranks.pruned(found, self._first_gap), table.dtype, table.columns, 1)

    def _join(self, new: Ranks, dtype: DType, columns: tuple[int, ...], tables: int) -> None:
        if self._ranks is not None:
            if columns != self._columns:
                raise ValueError(
                    f"with elementwise, all data must have rows of the shape {self._columns}, "
                    f"got {columns}"
                )
            old, dtype = dtype, common_dtype(self._dtype, dtype)
            both = (
                ranks.converted(self._ranks, self._dtype, dtype),
                ranks.converted(new, old, dtype),
            )
            tables += self._tables
            new = ranks.pruned(ranks.joined(*both), widest_gap(self._epsilon, tables))
        self._ranks, self._dtype, self._columns, self._tables = new, dtype, columns, tables

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "epsilon": self._epsilon,
            "elementwise": self._elementwise,
            "dtype": self._dtype.name,
            "columns": self._columns,
            "tables": self._tables,
            "ranks": None if self._ranks is None else tuple(self._ranks),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if type(version := state.get("version")) is not int or version != FORMAT_VERSION:
            raise ValueError(
                f"this linfuse reads summaries of version {FORMAT_VERSION}, got {version!r:.60}"
            )
        try:
            QuantileSummary.__init__(self, state["epsilon"], state["elementwise"])
            self._dtype = as_dtype(state["dtype"], "dtype")
            self._columns = tuple(map(operator.index, state["columns"]))
            self._tables = operator.index(state["tables"])
            if state["ranks"] is not None:
                self._ranks = Ranks(*state["ranks"])
                if min([self._tables, *self._columns]) < 1:
                    raise ValueError("it has ranks, but of no data")
                self._ranks.check(math.prod(self._columns))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the pickled summary is damaged: {error!r:.200}") from None

    def __repr__(self) -> str:
        return f"QuantileSummary(epsilon={self._epsilon}, elementwise={self._elementwise})"


def exact_with_summary(
    table: Table, num_buckets: int, epsilon: float
) -> tuple[Array, Array, QuantileSummary]:
    """The exact edges, which columns are empty, and a summary from the same passes."""
    summary = QuantileSummary(epsilon, bool(table.columns))
    selection = select(table, num_buckets, summary._first_gap)
    summary._add_leaves(table, selection)
    return selection.edges(table.dtype), selection.is_empty, summary


def boundaries_in(edges: Array, columns: tuple[int, ...]) -> Array:
    return edges[:, 1:-1].reshape(*columns, edges.shape[1] - 2).copy()
