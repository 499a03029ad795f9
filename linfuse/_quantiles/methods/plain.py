"""The exact fit of a table without weights or ties, by the selection that `np.quantile` gets.

It is several times as fast as the histograms, but copies the table, and counts no ties.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from linfuse._jit import jit
from linfuse._quantiles.data.keys import keys_of, with_one_zero
from linfuse._quantiles.data.table import Table
from linfuse._support.chunks import is_mapped
from linfuse.dialect.builder import Expr, index
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import compute, read
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import INT64, is_float
from linfuse.dialect.ir.scalars import cast
from linfuse.dialect.ops.selecting import MAX_RANKS, NEGLIGIBLE, count_numbers, of_ranks
from linfuse.dialect.support import scope
from linfuse.runtime.inputs.arrays import Array

from .edges import Goal
from .selection import SAMPLE

MIN_ELEMENTS, MAX_ELEMENTS = 1 << 18, 1 << 22
"""Fewer would not repay compiling a second method. More would take over 100 MB for the copies."""

MAX_ROWS = 1 << 20
"""One thread selects many ranks from a column. With more rows, the histograms are faster."""


def _select(x: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    """For each column, its edges, and how many of its values are not NaN. `steps` counts from 0."""
    rows, edges = x.T, steps.shape[0]
    totals = count_numbers(rows)

    def rank(column: Expr, k: Expr) -> Expr:
        total, buckets = read(totals, [column]), cast(index(sizes.extent(edges - 1)), INT64)
        return (total * read(steps, [k]) // buckets).minimum(total - 1).maximum(0)

    return of_ranks(rows, compute([x.shape[1], edges], rank, **NEGLIGIBLE), False), totals


_compiled: Callable[..., Any] = jit(_select, target="cpu")


def plain_edges(table: Table, goal: Goal) -> tuple[Array, Array] | None:
    """The edges as keys, and which columns are empty. None if this method does not suit."""
    if table.weights is not None or goal.pieces or is_mapped(table.x):
        return None
    if goal.num_buckets >= MAX_RANKS or table.rows > MAX_ROWS:
        return None
    if not MIN_ELEMENTS <= table.x.size <= MAX_ELEMENTS:
        return None
    if goal.sets_apart:  # A value that fills half a bucket of a sample may well fill a whole one.
        sample, step = np.sort(table.sample(SAMPLE), axis=0), SAMPLE // (2 * goal.num_buckets)
        if (sample[:-step] == sample[step:]).any():
            return None
    with scope.entered(None):  # It may be called on plain arrays while a function is traced.
        values, totals = _compiled(table.matrices()[0], np.arange(goal.num_buckets + 1))
    edges = np.where(totals[:, None] > 0, keys_of(values), 0)
    distinct = with_one_zero(edges[totals > 0], is_float(table.dtype))
    if goal.sets_apart and (distinct[:, :-2] == distinct[:, 1:-1]).any():
        return None
    return edges, totals == 0
