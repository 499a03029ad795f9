"""The exact fit of a dataset, a group of columns at a time, with a summary if one is wanted."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linfuse._quantiles.data.dataset import Dataset
from linfuse._quantiles.data.table import Table
from linfuse.dialect.ir.dtypes import INT64, is_float
from linfuse.runtime.inputs.arrays import Array

from . import ranks, sorting
from .edges import Goal, edges_in
from .plain import plain_edges
from .ranks import Ranks
from .selection import select

SORTED_AT_ONCE = 1 << 17
"""Elements. The arrays that are made of them stay in the L2 cache."""


class Fit(NamedTuple):
    edges: Array
    """As keys."""
    is_empty: Array
    ranks: list[Ranks]
    """For each group of columns, if the goal has a summary."""


def fit(dataset: Dataset, goal: Goal) -> Fit:
    """For a dataset that has elements."""
    width = len(dataset.layout.types)
    whole = Fit(np.empty((width, goal.num_buckets + 1), INT64), np.empty(width, bool), [])
    for group in dataset.groups():
        positions, summaries = [], []
        for at, part in itertools.chain.from_iterable(_fits(*each, goal) for each in group):
            whole.edges[at], whole.is_empty[at] = part.edges, part.is_empty
            positions.append(at)
            summaries += part.ranks
        if summaries:
            order = np.concatenate(positions).argsort()
            whole.ranks.append(ranks.stacked(summaries).of_columns(order).stored())
    return whole


def _fits(at: Array, table: Table, goal: Goal) -> Iterator[tuple[Array, Fit]]:
    if not sorting.has_few_rows(table):
        if (plain := plain_edges(table, goal)) is not None:
            yield at, Fit(*plain, [])
            return
        found = select(table, goal)
        leaves, unit = found.leaves, found.scale.unit
        summary = [] if leaves is None else [ranks.from_cells(leaves, unit, goal.pieces)]
        yield at, Fit(found.keys, found.cells.totals == 0, summary)
        return
    step = max(SORTED_AT_ONCE // max(table.rows, goal.num_buckets), 1)
    for start in range(0, table.width, step):
        stop = min(start + step, table.width)
        cells, unit = sorting.sorted_cells(table.some_columns(start, stop))
        edges, _ = edges_in(cells, goal, is_float(table.dtype))
        summary = [ranks.from_values(cells, unit, goal.pieces)] if goal.pieces else []
        yield at[start:stop], Fit(edges, cells.totals == 0, summary)
