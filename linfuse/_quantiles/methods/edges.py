"""Finds the edges of columns among their cells, or the cells that must be cut up to find them.

A column's edges are its least key, its boundaries and its greatest key.
"""

from typing import NamedTuple

import numpy as np

from linfuse._quantiles.data.keys import NEGATIVE_ZERO, with_one_zero
from linfuse.dialect.ir.dtypes import INT64
from linfuse.runtime.inputs.arrays import Array

from .cells import Cells, group_of
from .ties import edges_apart, shares


class Goal(NamedTuple):
    num_buckets: int
    sets_apart: bool = False
    """Whether heavy values get buckets of their own, where the quantiles leave one empty."""
    pieces: int = 0
    """For a summary: into how many equal shares its entries cut a column, heavy values aside."""


def edges_in(cells: Cells, goal: Goal, is_float: bool) -> tuple[Array, Array]:
    """The edges, which are certain once no cell is returned with them. An empty column has 0s."""
    count, totals = goal.num_buckets, cells.totals
    columns, k = np.flatnonzero(totals), np.arange(count + 1)
    totals = totals[columns, None]
    ranks = np.minimum(totals // count * k + totals % count * k // count, totals - 1)
    ranks += cells.below[cells.starts[columns], None]
    cell = group_of(ranks, cells.below)
    keys, is_certain = cells.key_at(cell, ranks - cells.below[cell])

    needed = [np.zeros(0, INT64)]
    # Two boundaries can be one value only in one cell, or as the neighbours -0.0 and 0.0.
    may_tie = (cells.high[cell[:, :-2]] >= cells.low[cell[:, 1:-1]] - is_float).any(1)
    if goal.sets_apart and may_tie.any():
        values = with_one_zero(keys, is_float)
        are_equal = (values[:, :-2] == values[:, 1:-1]) & is_certain[:, :-2] & is_certain[:, 1:-1]
        is_tied = are_equal.any(1)
        part, at = cells.of_columns(columns[may_tie])
        if is_float:
            part, at, needed[0] = _with_zeros_joined(part, at)
        found, open_cells = edges_apart(part, count)
        keys[is_tied], is_certain[is_tied] = found[is_tied[may_tie]], True
        needed.append(at[open_cells])

    edges = np.zeros((len(cells.starts) - 1, count + 1), INT64)
    edges[columns] = keys
    return edges, np.concatenate([*needed, cell[~is_certain]])


def _with_zeros_joined(cells: Cells, at: Array) -> tuple[Cells, Array, Array]:
    """-0.0 and 0.0 in one cell, with what becomes of `at`; and what must be cut up for that."""
    first = np.flatnonzero((cells.high[:-1] == NEGATIVE_ZERO) & (cells.low[1:] == 0))
    if not len(first):
        return cells, at, first
    first = first[~np.isin(first + 1, cells.starts)]
    needed = at[cells.impure(np.concatenate([first, first + 1]))]
    first = first[(cells.low[first] == NEGATIVE_ZERO) & (cells.high[first + 1] == 0)]
    low, high, at = (np.delete(field, first) for field in (cells.low, cells.high, at))
    starts = cells.starts - first.searchsorted(cells.starts)
    return Cells(low, high, np.delete(cells.below, first + 1), starts), at, needed


def too_heavy(cells: Cells, pieces: int) -> Array:
    """The cells that must be cut up for a summary."""
    return cells.impure(shares(cells.weights, cells.starts, cells.totals, pieces).heavy)
