"""The exact fit of many rows: passes that cut up the cells in which the edges lie."""

import numpy as np

from linfuse._quantiles.data.table import Table
from linfuse._quantiles.data.weights import Scale, as_integers, common_scale
from linfuse.dialect.ir.dtypes import INT64, DType, is_float
from linfuse.runtime.inputs.arrays import Array

from .cells import Cells, running
from .edges import Goal, edges_in, too_heavy
from .grid import LEAST_BITS, Grid, Intervals, Root, root_like
from .reader import Reader
from .tally import HIGH, LOW, STRIP_COLUMNS, WEIGHT

SAMPLE = 1024
"""Rows that give the root its range. About one in as many then lies beyond each end."""

ROOT_CELLS, COLUMN_CELLS = 1 << 17, 1 << 14
"""For the columns that a task works on together, and for one. Fewer leave more to the second pass,
and more leave the L2 cache. Half or twice as many cost 20 columns of float32 up to a tenth."""

CELLS_FOR_A_PIECE = 32
"""With many buckets the root grows, so that most of its cells still hold no boundary."""

MAX_CELLS = 1 << 19
"""In one pass, unless that leaves an interval or a column fewer than 2**LEAST_BITS."""


def bits_within(cells: int, parts: int) -> int:
    """How finely each of `parts` can be cut."""
    return max((cells // max(parts, 1)).bit_length() - 1, LEAST_BITS)


class Selection:
    """Give `advance` the tally of each `grid`, until that is None. `keys` then has the edges.

    A later pass has about `budget` cells, and 2**`least_bits` for each interval. `advance` changes
    no array in place, so a shallow copy can go on alone.
    """

    cells: Cells
    keys: Array

    def __init__(
        self, root: Root, scale: Scale, dtype: DType, goal: Goal, budget: int, least_bits: int = 0
    ) -> None:
        self.grid: Grid | None = Grid(root)
        self.scale, self._is_float, self._goal = scale, is_float(dtype), goal
        self._budget, self._least_bits = budget, least_bits
        self.leaves: Cells | None = None
        """The first cells that were fine enough for the summary, if the goal has one."""
        self._opened: Array = np.zeros(0, INT64)

    def advance(self, tally: Array) -> None:
        assert self.grid is not None
        root, intervals, bits, _ = self.grid
        filled = np.flatnonzero(tally[:, LOW] <= tally[:, HIGH])
        starts = filled.searchsorted(np.arange(0, len(tally) + 1, 1 << (bits or root.bits)))
        tally = tally.take(filled, 0)
        below = running(as_integers(tally[:, WEIGHT:], self.scale))
        new = Cells(tally[:, LOW].copy(), tally[:, HIGH].copy(), below, starts)
        if intervals is None:
            self.cells, self._homes = new, filled
            opened, is_nested = self._needed(), False
        else:
            below, last = self.cells.below, self._opened
            if not np.array_equal(new.totals, below[last + 1] - below[last]):
                raise ValueError(
                    "x and weights must stay the same during the fit, "
                    "which reads them several times"
                )
            self.cells, old = self.cells.refined(last, new)
            self._homes, opened = self._homes[old], self._needed()
            is_nested = bool(np.isin(old[opened], last).all())
        finer = Intervals(self.cells.low[opened], self.cells.high[opened], self._homes[opened])
        self.grid = Grid(root, finer, self._bits_for(finer), is_nested) if len(opened) else None
        self._opened = opened

    def _needed(self) -> Array:
        """The cells that the next pass must cut up."""
        self.keys, needed = edges_in(self.cells, self._goal, self._is_float)
        if self._goal.pieces and self.leaves is None:
            heavy = too_heavy(self.cells, self._goal.pieces)
            needed, self.leaves = np.append(needed, heavy), None if len(heavy) else self.cells
        is_needed = np.zeros(len(self.cells.low), bool)
        is_needed[needed] = True
        return np.flatnonzero(is_needed)

    def _bits_for(self, intervals: Intervals) -> int:
        """No more than give each key a cell."""
        widest = int((intervals.high - intervals.low).view(np.uint64).max())
        bits = max(bits_within(self._budget, len(intervals.low)), self._least_bits)
        return min(bits, widest.bit_length())


def select(table: Table, goal: Goal) -> Selection:
    """Runs all passes over a table that has elements."""
    pieces = max(goal.num_buckets, min(goal.pieces, MAX_CELLS) // 4)
    in_cache = min(ROOT_CELLS // min(table.width, STRIP_COLUMNS), COLUMN_CELLS)
    wanted = max(in_cache, CELLS_FOR_A_PIECE * pieces)
    bits = bits_within(min(wanted, table.rows // 8, MAX_CELLS // table.width), 1)
    root = root_like(table.sample(min(SAMPLE, table.rows // 8 + 2)), bits)
    # Settling a cell in Python costs about as much as reading a hundred elements.
    budget = min(max(table.x.size // 256, 1 << 10, 16 * pieces * table.width), MAX_CELLS)
    selection = Selection(root, common_scale([table.scale]), table.dtype, goal, budget)
    reader = Reader(table, selection.scale)
    while selection.grid is not None:
        selection.advance(reader.cells(selection.grid))
    return selection
