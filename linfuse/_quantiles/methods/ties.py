"""Boundaries for columns whose quantiles would leave a bucket empty.

1. A value is heavy if it outweighs an equal share of what the heavier ones leave.
2. Heavy values are set apart, the heaviest first, while each run of values around them can still
   have a bucket.
3. Each further bucket goes to the run whose buckets are the fullest.
4. A run is cut between the values that lie nearest to equal parts of it. For that no value counts
   for more than an equal share, so that no two cuts meet.

All of it works on cells as though each were one value, and names those for which that matters.
Cutting up a cell only raises the equal share, so a cell that is not heavy holds no heavy value.
"""

from typing import NamedTuple

import numpy as np

from linfuse.dialect.ir.dtypes import INT64
from linfuse.runtime.inputs.arrays import Array

from .cells import Cells, group_of, numbered, running, steps

STAGES = 3
"""Steps 1 and 4, and the heavy values within a run: each can take as many passes as a plain fit."""


class Shares(NamedTuple):
    """For each group, an equal share is `rest / left`."""

    heavy: Array
    rest: Array
    """The weight that is not heavy."""
    left: Array
    """The buckets that are left for it."""


def shares(weights: Array, starts: Array, totals: Array, buckets: Array | int) -> Shares:
    """For groups of weights. `totals` may count further weight, none of which is heavy."""
    divide = np.divide if weights.dtype.kind == "f" else np.floor_divide
    found, lengths = (
        Shares(np.zeros(0, INT64), totals, np.full(len(totals), buckets)),
        steps(starts),
    )
    while True:
        heavy = np.flatnonzero(weights > divide(found.rest, found.left).repeat(lengths))
        if len(heavy) <= len(found.heavy):
            return found
        group, rest = group_of(heavy, starts), totals.copy()
        np.subtract.at(rest, group, weights[heavy])
        left = buckets - np.bincount(group, minlength=len(totals))
        found = Shares(heavy, np.maximum(rest, 0), np.maximum(left, 1))  # Floats may round.


def _capped(
    cells: Cells, weights: Array, starts: Array, buckets: Array | int
) -> tuple[Shares, Array]:
    """Running weights in which a heavy cell has just one share, in units of `1 / left`."""
    found = shares(weights, starts, steps(cells.below[starts]).astype(weights.dtype), buckets)
    capped = weights * found.left.repeat(steps(starts))
    capped[found.heavy] = found.rest[group_of(found.heavy, starts)]
    return found, running(capped)


def _places(groups: Array) -> Array:
    """Of each member in its group, for members that are in the order of their groups."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def _runs(starts: Array, weights: Array, heavy: Array, num_buckets: int) -> Array:
    """Where each run starts, and the end. A value that is set apart is a run."""
    heavy = heavy[np.argsort(-weights[heavy], kind="stable")]
    heavy = heavy[np.argsort(group_of(heavy, starts), kind="stable")]
    column, turn = group_of(heavy, starts), np.arange(len(heavy))
    turns = np.full(len(weights) + 1, len(heavy))
    turns[heavy] = turn
    cuts_before = (heavy > starts[column]) & (turns[heavy - 1] > turn)
    cuts_after = (heavy + 1 < starts[column + 1]) & (turns[heavy + 1] > turn)
    cuts = running(cuts_before.astype(INT64) + cuts_after)
    apart = heavy[cuts[1:] - cuts[turn - _places(column)] < num_buckets]
    is_start = np.zeros(len(turns), bool)
    is_start[np.concatenate([starts, apart, apart + 1])] = True
    return np.flatnonzero(is_start)


def _buckets(column: Array, weight: Array, share: Array, num_buckets: int) -> Array:
    """For each run. It gets no more than it has shares, and so no more than it has values."""
    most = -(-weight // np.maximum(share, 1))
    run, held = numbered(np.maximum(most.astype(INT64) - 1, 0))
    fullness = (weight[run] / ((held + 1) * share[run])).astype(float)
    run = run[np.lexsort((-fullness, column[run]))]
    spare = num_buckets - np.bincount(column)
    return 1 + np.bincount(run[_places(column[run]) < spare[column[run]]], minlength=len(column))


def edges_apart(cells: Cells, num_buckets: int) -> tuple[Array, Array]:
    """For columns that are not empty: the least key, the boundaries and the greatest key; and the
    cells that must be cut up before those are certain."""
    weights, starts = cells.weights, cells.starts
    if int(cells.below[-1]) * num_buckets >> 62:
        weights = weights.astype(object)
    whole, below = _capped(cells, weights, starts, num_buckets)
    runs = _runs(starts, weights, whole.heavy, num_buckets)
    column = group_of(runs[:-1], starts)
    buckets = _buckets(column, steps(below[runs]), whole.rest[column], num_buckets)

    own, below = _capped(cells, weights, runs, buckets)
    run, k = numbered(buckets)
    ranks = below[runs[run]] + k * own.rest[run]
    cell = group_of(ranks, below)
    before = ranks - below[cell]
    nearest = cell + (before > below[cell + 1] - ranks)
    keys = cells.high[starts[1:] - 1, None].repeat(num_buckets + 1, 1)
    keys[column[run], _places(column[run])] = cells.low[nearest]
    return keys, cells.impure(np.concatenate([whole.heavy, own.heavy, cell[before > 0]]))
