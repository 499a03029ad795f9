"""The edges of columns as far as a summary's ranks tell them."""

import numpy as np

from linfuse._quantiles.data.keys import with_one_zero
from linfuse.dialect.ir.dtypes import INT64
from linfuse.runtime.inputs.arrays import Array

from .cells import Cells, numbered, running, steps
from .edges import Goal
from .ranks import Ranks, tightened
from .ties import edges_apart

UNIT_BITS = 40
"""A column's weight is cut into about 2**40 whole units, which keeps counts up to there exact."""


def estimated_edges(ranks: Ranks, goal: Goal, are_floats: Array) -> Array:
    """An entry stands for its own weight, and for half of the gap on either side."""
    # In units of about the total, no product overflows and no quotient loses digits.
    totals, exponents = np.frexp(ranks.totals[:, None])
    with np.errstate(under="ignore"):
        lower, upper = np.ldexp(ranks.lower, -exponents), np.ldexp(ranks.upper, -exponents)
        through = np.hstack([lower[:, :-1] + (upper[:, 1:] - lower[:, :-1]) / 2, totals])
    targets = totals * np.arange(goal.num_buckets + 1) / goal.num_buckets
    found = np.zeros(targets.shape, INT64)
    for column, last in enumerate(np.maximum(ranks.counts - 1, 0)):
        found[column, 1:] = np.searchsorted(through[column, :last], targets[column, 1:], "right")
        found[column, -1] = last
    edges = np.take_along_axis(ranks.keys, found, 1)
    if not goal.sets_apart:
        return edges

    values = with_one_zero(edges, are_floats[:, None])
    ties = values[:, :-2] == values[:, 1:-1]
    if len(tied := np.flatnonzero(ties.any(1) & (ranks.counts > 0))):
        keys = with_one_zero(ranks.keys[tied], are_floats[tied, None])
        part = tightened(Ranks(keys, lower[tied], upper[tied], ranks.counts[tied]))
        edges[tied], _ = edges_apart(_as_cells(part, through[tied], goal), goal.num_buckets)
    return edges


def _as_cells(ranks: Ranks, through: Array, goal: Goal) -> Cells:
    """Only its own weight makes an entry heavy, and then it has no more than that. Any other
    stands for the values in its gaps too, so it is cut into cells of at most a share."""
    keys, lower, upper, counts = ranks
    share = ranks.equal_shares(goal.num_buckets)
    is_heavy = lower - upper > share[:, None]
    through = np.where(is_heavy, lower, through)
    through[:, :-1] = np.where(is_heavy[:, 1:], upper[:, 1:], through[:, :-1])

    place, last = np.arange(keys.shape[1]), counts[:, None] - 1
    is_end = (place == last) | ((place < last) & (keys != np.roll(keys, -1, 1)))
    units, starts = np.ldexp(through[is_end], UNIT_BITS).astype(INT64), running(is_end.sum(1))
    weights = np.diff(units, prepend=0)
    weights[starts[:-1]] = units[starts[:-1]]
    weights = np.maximum(weights, 1)

    most = np.ldexp(share, UNIT_BITS).astype(INT64).repeat(steps(starts)) + 1
    pieces = np.where(is_heavy[is_end], 1, np.minimum(-(-weights // most), goal.num_buckets))
    entry, k = numbered(pieces)
    keys, weights = keys[is_end][entry], (weights[entry] + k) // pieces[entry]
    return Cells(keys, keys, running(weights), running(pieces)[starts])
