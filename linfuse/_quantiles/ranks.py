"""Some values of each column with bounds on their ranks: what a summary consists of.

For a value v, `lower` is at most the weight of all values up to v, and `upper` at least the weight
of all values below v. The gap between neighbours, `upper[i + 1] - lower[i]`, is twice the error
with which they can answer for a rank. Merging adds gaps as it adds weights, so their share of the
whole never grows. Only pruning widens them. This is the summary of Greenwald and Khanna, with
weights.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._jit import jit
from ..dialect import scope, windows
from ..dialect.builder import Expr, index, select
from ..dialect.compute import as_position, element, extents
from ..dialect.dtypes import BOOL, FLOAT64, INT64, DType
from ..dialect.scalars import scalar
from ..dialect.sweeps import Position, State, sweep
from ..dialect.tensor import Tensor
from ..runtime.arrays import Array
from .keys import keys_of, values_of
from .selection import Leaves

_PADDING = np.iinfo(INT64).max


class Ranks(NamedTuple):
    """Matrices with a row for each column of the data, whose first `counts` entries ascend. The
    first and last of those are the column's extremes. All further entries have its whole weight."""

    keys: Array
    lower: Array
    upper: Array
    counts: Array

    @property
    def totals(self) -> Array:
        return self.lower[:, -1]

    def check(self, width: int) -> None:
        """For those from a pickle. A kernel reads as many entries as `counts` says."""
        shape = np.shape(self.keys)
        wanted = [(INT64, shape), (FLOAT64, shape), (FLOAT64, shape), (INT64, (width,))]
        found = [(x.dtype, x.shape) if isinstance(x, np.ndarray) else None for x in self]
        if found != wanted or len(shape) != 2 or shape[0] != width or shape[1] < 2:
            raise ValueError(f"the ranks of {width} columns have other dtypes or shapes")
        is_finite = np.isfinite(self.lower).all() and np.isfinite(self.upper).all()
        if not is_finite or self.counts.min() < 0 or self.counts.max() > shape[1]:
            raise ValueError("a rank or a count is out of range")

    def steps(self) -> tuple[Array, Array, Array]:
        """The keys, and what each entry adds to `lower` from itself on and to `upper` after it."""
        following = self.totals[:, None]
        return self.keys, np.diff(self.lower, prepend=0), np.diff(self.upper, append=following)


def _running_totals(weights: Array) -> Array:
    """With a 0 in front."""
    totals = np.zeros((len(weights), weights.shape[1] + 1))
    with np.errstate(over="ignore"):
        np.cumsum(weights, 1, out=totals[:, 1:])
    if not np.isfinite(totals[:, -1]).all():
        raise ValueError("weights must add up to less than the largest float64, got more")
    return totals


def _by_keys(*matrices: Array) -> list[Array]:
    """Each row in the order of the first. NumPy's stable sort only merges the runs it finds."""
    rows, length = matrices[0].shape
    order = np.argsort(matrices[0], kind="stable") + length * np.arange(rows)[:, None]
    return [matrix.take(order) for matrix in matrices]


def _packed(column: Array, width: int, *fields: tuple[Array, Array | float]) -> list[Array]:
    """Entries that are in the order of their columns, as padded matrices, and then their counts."""
    counts = np.bincount(column, minlength=width)
    is_entry = np.arange(counts.max(initial=0) + 2) < counts[:, None]
    matrices = []
    for entries, padding in fields:
        matrices.append(np.full(is_entry.shape, padding, entries.dtype))
        matrices[-1][is_entry] = entries
    return [*matrices, counts]


def from_leaves(leaves: Sequence[Leaves], width: int) -> Ranks:
    """A cell gives its least and its greatest key, and its weight is the gap between them."""
    column, low, high, weight = map(np.concatenate, zip(*leaves, strict=True))
    order = np.argsort(column, kind="stable")
    fields = (low[order], _PADDING), (high[order], _PADDING), (weight[order], 0)
    *matrices, counts = _packed(column[order], width, *fields)
    low, high, weight = _by_keys(*matrices) if len(leaves) > 1 else matrices
    totals = _running_totals(weight)
    below, through = totals[:, :-1], totals[:, 1:]
    pairs = (low, high), (np.where(low == high, through, below), through), (below, below)
    keys, lower, upper = (np.stack(pair, 2).reshape(width, -1) for pair in pairs)
    return Ranks(keys, lower, upper, 2 * counts)


def joined(a: Ranks, b: Ranks) -> Ranks:
    keys, lower, upper = _by_keys(*map(np.hstack, zip(a.steps(), b.steps(), strict=True)))
    lower, upper = _running_totals(lower)[:, 1:], _running_totals(upper)[:, :-1]
    # Equal keys share their tightest bounds, so that data with few distinct values loses nothing.
    is_repeated = keys[:, 1:] == keys[:, :-1]
    lower[:, :-1][is_repeated], upper[:, 1:][is_repeated] = np.inf, 0
    lower = np.minimum.accumulate(lower[:, ::-1], 1)[:, ::-1].copy()
    return Ranks(keys, lower, np.maximum.accumulate(upper, 1), a.counts + b.counts)


def converted(ranks: Ranks, old: DType, new: DType) -> Ranks:
    """To a wider dtype, which keeps the order."""
    if old == new:
        return ranks
    is_entry, keys = np.arange(ranks.keys.shape[1]) < ranks.counts[:, None], ranks.keys.copy()
    keys[is_entry] = keys_of(values_of(keys[is_entry], old).astype(new))
    return ranks._replace(keys=keys)


@jit(target="cpu")
def _needed(lower: Tensor, upper: Tensor, counts: Tensor, widest: Tensor) -> Tensor:
    """Both ends, and each entry without which the gap from the one before would be too wide."""

    def step(position: Position, state: State) -> tuple[list[Expr], State]:
        column, at = position[0], index(position[1])
        last = as_position(element(counts, column)) - 1
        gap = element(upper, column, (at + 1).minimum(last).maximum(0)) - state[0]
        is_needed = (at <= last) & ((at == 0) | (at == last) | (gap > element(widest, column)))
        return [is_needed], [select(is_needed, element(lower, column, at), state[0])]

    blank = windows.blank(lower.shape, BOOL).value
    [flags] = sweep([blank], extents(lower.shape), 1, lambda _: [scalar(0, FLOAT64)], step)
    return Tensor(flags, BOOL, lower.shape)


def pruned(ranks: Ranks, share: float) -> Ranks:
    """With as few entries as keep each gap within a share of the weight, if it was before."""
    with scope.entered(None):
        needed = _needed(ranks.lower, ranks.upper, ranks.counts, share * ranks.totals)
    paddings: tuple[Any, ...] = _PADDING, ranks.totals[:, None], ranks.totals[:, None]
    fields = zip((matrix[needed] for matrix in ranks[:3]), paddings, strict=True)
    return Ranks(*_packed(np.nonzero(needed)[0], len(needed), *fields))


def edge_keys(ranks: Ranks, num_buckets: int) -> Array:
    """For each column that has entries: its least key, its boundaries and its greatest."""
    # In units of about the total, no product overflows and no quotient loses digits.
    totals, exponents = np.frexp(ranks.totals[:, None])
    with np.errstate(under="ignore"):
        lower, upper = np.ldexp(ranks.lower, -exponents), np.ldexp(ranks.upper, -exponents)
        middles = lower[:, :-1] + (upper[:, 1:] - lower[:, :-1]) / 2
    targets = totals * np.arange(num_buckets + 1) / num_buckets
    found = np.zeros(targets.shape, INT64)
    for column, last in enumerate(np.maximum(ranks.counts - 1, 0)):
        found[column, 1:] = np.searchsorted(middles[column, :last], targets[column, 1:], "right")
        found[column, -1] = last
    return np.take_along_axis(ranks.keys, found, 1)
