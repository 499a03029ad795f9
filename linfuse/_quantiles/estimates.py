"""The edges of columns as far as a summary's ranks tell them."""

import numpy as np

from ..dialect.dtypes import INT64
from ..runtime.arrays import Array
from .cells import Cells, running
from .edges import Goal
from .keys import with_one_zero
from .ranks import Ranks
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

    # A wide gap can hold two boundaries though no value does.
    own, share = lower - upper, totals / goal.num_buckets
    is_value = (own > share) | (np.diff(through, prepend=0) - own < share)
    values = with_one_zero(edges, are_floats[:, None])
    ties = (values[:, :-2] == values[:, 1:-1]) & np.take_along_axis(is_value, found[:, 1:-1], 1)
    if len(tied := np.flatnonzero(ties.any(1) & (ranks.counts > 0))):
        keys = with_one_zero(ranks.keys[tied], are_floats[tied, None])
        cells = _as_cells(keys, through[tied], ranks.counts[tied])
        edges[tied], _ = edges_apart(cells, goal.num_buckets)
    return edges


def _as_cells(keys: Array, through: Array, counts: Array) -> Cells:
    """One for each distinct key."""
    place, last = np.arange(keys.shape[1]), counts[:, None] - 1
    is_end = (place == last) | ((place < last) & (keys != np.roll(keys, -1, 1)))
    units, starts = np.ldexp(through[is_end], UNIT_BITS).astype(INT64), running(is_end.sum(1))
    weights = np.diff(units, prepend=0)
    weights[starts[:-1]] = units[starts[:-1]]
    return Cells(keys[is_end], keys[is_end], running(np.maximum(weights, 1)), starts)
