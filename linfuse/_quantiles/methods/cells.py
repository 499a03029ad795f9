"""What is known of some columns' values: ranges of keys, each with its exact weight."""

from typing import NamedTuple

import numpy as np

from linfuse.dialect.ir.dtypes import INT64
from linfuse.runtime.inputs.arrays import Array


def running(weights: Array) -> Array:
    """The sums before each weight, and that of all."""
    totals = np.zeros(len(weights) + 1, weights.dtype)
    np.cumsum(weights, out=totals[1:])
    return totals


def steps(totals: Array) -> Array:
    """`np.diff`, which takes several times as long on a short vector."""
    differences: Array = totals[1:] - totals[:-1]
    return differences


def numbered(counts: Array) -> tuple[Array, Array]:
    """For groups of these sizes: the group of each member, and its place in that."""
    group = np.arange(len(counts)).repeat(counts)
    return group, np.arange(len(group)) - running(counts)[group]


def group_of(members: Array, starts: Array) -> Array:
    return starts.searchsorted(members, "right") - 1


class Cells(NamedTuple):
    """In the order of the columns, and then of the keys. None is empty. A cell is pure if it has
    one key only."""

    low: Array
    high: Array
    below: Array
    """The weight of all cells before each, and then the whole, as int64 or as Python's ints."""
    starts: Array
    """The first cell of each column, and then the number of cells."""

    @property
    def weights(self) -> Array:
        return steps(self.below)

    @property
    def totals(self) -> Array:
        return steps(self.below[self.starts])

    def impure(self, cells: Array) -> Array:
        found: Array = cells[self.low[cells] < self.high[cells]]
        return found

    def key_at(self, cell: Array, within: Array) -> tuple[Array, Array]:
        """The key that has so much of its cell's weight before it, and whether that is certain."""
        low, high = self.low[cell], self.high[cell]
        is_first = (within == 0) | (low == high)
        is_last = within == self.below[cell + 1] - self.below[cell] - 1
        return np.where(is_first, low, high), is_first | is_last

    def of_columns(self, columns: Array) -> tuple["Cells", Array]:
        """Also where each of their cells is among these."""
        counts = steps(self.starts)[columns]
        column, place = numbered(counts)
        at = self.starts[columns][column] + place
        weights = self.below[at + 1] - self.below[at]
        return Cells(self.low[at], self.high[at], running(weights), running(counts)), at

    def refined(self, opened: Array, parts: "Cells") -> tuple["Cells", Array]:
        """With each column of `parts` in place of an `opened` cell. Also each cell's old number."""
        counts = np.ones(len(self.low), INT64)
        counts[opened] = steps(parts.starts)
        firsts, old = running(counts), np.arange(len(counts)).repeat(counts)
        parent, place = numbered(counts[opened])
        at = firsts[opened][parent] + place
        low, high, below = self.low[old], self.high[old], self.below[np.append(old, -1)]
        low[at], high[at] = parts.low, parts.high
        below[at] += (parts.below[:-1] - parts.below[parts.starts][parent]).astype(below.dtype)
        return Cells(low, high, below, firsts[self.starts]), old
