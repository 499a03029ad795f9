"""The exact fit: finds the values at given ranks by cutting up the cells that hold them.

A rank is settled once its cell has one key only, or it is the cell's first or last.
"""

from typing import NamedTuple

import numpy as np

from ..dialect.dtypes import INT64, DType
from ..runtime.arrays import Array
from .grid import LEAST_BITS, Grid, Intervals, Root, root_like
from .keys import values_of
from .reader import Reader
from .table import Table
from .tally import HIGH, LOW, STRIP_COLUMNS, WEIGHT
from .weights import Scale, as_floats, as_integers, common_scale

SAMPLE = 1024
"""Rows that give the root its range. About one in as many then lies beyond each end."""

ROOT_CELLS, COLUMN_CELLS = 1 << 17, 1 << 14
"""For the columns that a task works on together, and for one. Fewer leave more to the second pass,
and more leave the L2 cache. Half or twice as many cost 20 columns of float32 up to a tenth."""

CELLS_FOR_A_PIECE = 32
"""With many buckets the root grows, so that most of its cells still hold no boundary."""

MAX_CELLS = 1 << 19
"""In one pass, unless that leaves an interval or a column fewer than 2**LEAST_BITS."""


class Leaves(NamedTuple):
    """Cells that together hold all the data, in no order."""

    column: Array
    low: Array
    high: Array
    weight: Array


def bits_within(cells: int, parts: int) -> int:
    """How finely each of `parts` can be cut."""
    return max((cells // max(parts, 1)).bit_length() - 1, LEAST_BITS)


class Selection:
    """Give `advance` the cells of each `grid`, until that is None.

    With a `share`, it also gathers `leaves`, none of which has both several keys and more than
    that share of its column's weight. A later pass has about `budget` cells.
    """

    def __init__(
        self, root: Root, scale: Scale, num_buckets: int, budget: int, share: float | None = None
    ) -> None:
        self.grid: Grid | None = Grid(root)
        self.scale, self._num_buckets, self._budget, self._share = scale, num_buckets, budget, share
        self.leaves: list[Leaves] = []
        width = root.fields.shape[1]
        self._keys = np.zeros((width, num_buckets + 1), INT64)
        self.is_empty: Array = np.ones(width, bool)
        # For each rank that is not settled. `_places` are in `_keys`.
        self._ranks: Array = np.zeros(0, INT64)
        self._places: Array = np.zeros(0, INT64)
        # For each interval. Before the first pass, a column is one.
        self._columns, self._is_heavy = np.arange(width), np.ones(width, bool)
        self._weights: Array = np.zeros(width, INT64)

    def advance(self, cells: Array) -> None:
        assert self.grid is not None
        root, intervals, bits = self.grid
        filled = np.flatnonzero(cells[:, LOW] <= cells[:, HIGH])
        cells, parent = cells.take(filled, 0), filled >> (bits or root.bits)
        low, high, weight = cells[:, LOW], cells[:, HIGH], as_integers(cells[:, WEIGHT:])
        below = np.concatenate([np.zeros(1, weight.dtype), np.cumsum(weight)])
        starts = below[np.searchsorted(parent, np.arange(len(self._columns) + 1))]
        if intervals is None:
            self._set_ranks(starts)
        elif not np.array_equal(np.diff(starts), self._weights):
            raise ValueError(
                "x and weights must stay the same during the fit, which reads them several times"
            )

        cell = np.searchsorted(below, self._ranks, "right") - 1
        within = self._ranks - below[cell]
        is_first = (within == 0) | (low[cell] == high[cell])
        is_settled = is_first | (within == weight[cell] - 1)
        np.put(self._keys, self._places, np.where(is_first, low[cell], high[cell]))

        is_heavy = self._gather_leaves(cells, parent, intervals is None)
        is_open, cell = is_heavy.copy(), cell[~is_settled]
        is_open[cell] = True
        weight = np.where(is_open, weight, 0)
        self._ranks = np.cumsum(weight)[cell] - weight[cell] + within[~is_settled]
        self._places = self._places[~is_settled]

        opened = np.flatnonzero(is_open)
        self._weights, self._is_heavy = weight[opened], is_heavy[opened]
        self._columns = self._columns[parent[opened]]
        home = filled[opened] if intervals is None else intervals.home[parent[opened]]
        finer = Intervals(low[opened], high[opened], home)
        self.grid = Grid(root, finer, self._bits_for(finer)) if len(opened) else None

    def _bits_for(self, intervals: Intervals) -> int:
        """No more than give each key a cell."""
        widest = int((intervals.high - intervals.low).view(np.uint64).max())
        return min(bits_within(self._budget, len(intervals.low)), widest.bit_length())

    def _set_ranks(self, starts: Array) -> None:
        """A rank counts the weight before it in all intervals, which lets one search find all."""
        self._weights = np.diff(starts)
        self.is_empty = self._weights == 0
        columns, count = np.flatnonzero(~self.is_empty), self._num_buckets
        totals, k = self._weights[columns, None], np.arange(count + 1)
        ranks = np.minimum(totals // count * k + totals % count * k // count, totals - 1)
        self._ranks = (starts[columns, None] + ranks).ravel()
        self._places = (columns[:, None] * (count + 1) + k).ravel()

    def _gather_leaves(self, cells: Array, parent: Array, is_root: bool) -> Array:
        """Says which cells are too heavy to be leaves."""
        is_heavy = np.zeros(len(cells), bool)
        if self._share is not None:
            wanted = np.flatnonzero(self._is_heavy[parent])
            cells, column = cells.take(wanted, 0), self._columns[parent[wanted]]
            weight = as_floats(cells[:, WEIGHT:], self.scale)
            if is_root:
                self._limits = self._share * np.bincount(column, weight, len(self._columns))
            heavy = (weight > self._limits[column]) & (cells[:, LOW] < cells[:, HIGH])
            found = column, cells[:, LOW], cells[:, HIGH], weight
            self.leaves.append(Leaves(*(field[~heavy] for field in found)))
            is_heavy[wanted] = heavy
        return is_heavy

    def edges(self, dtype: DType) -> Array:
        """For each column that is not empty: its least value, its boundaries and its greatest."""
        return values_of(self._keys, dtype)


def select(table: Table, num_buckets: int, share: float | None = None) -> Selection:
    """Runs all passes over a table that has elements."""
    pieces = max(num_buckets, round(1 / max(share, 1 / MAX_CELLS)) // 4 if share else 0)
    in_cache = min(ROOT_CELLS // min(table.width, STRIP_COLUMNS), COLUMN_CELLS)
    wanted = max(in_cache, CELLS_FOR_A_PIECE * pieces)
    bits = bits_within(min(wanted, table.rows // 8, MAX_CELLS // table.width), 1)
    root = root_like(table.sample(min(SAMPLE, table.rows // 8 + 2)), bits)
    # Settling a cell in Python costs about as much as reading a hundred elements.
    budget = min(max(table.x.size // 256, 1 << 10, 16 * pieces * table.width), MAX_CELLS)
    selection = Selection(root, common_scale([table.scale]), num_buckets, budget, share)
    reader = Reader(table, selection.scale)
    while selection.grid is not None:
        selection.advance(reader.cells(selection.grid))
    return selection
