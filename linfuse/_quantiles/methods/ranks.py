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

from linfuse._jit import jit
from linfuse._quantiles.data.weights import as_floats, too_much_weight
from linfuse._types import Tensor
from linfuse.dialect.builder import Expr, index, select
from linfuse.dialect.core import tensor
from linfuse.dialect.core.compute import as_position, element, extents
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.sweeps import Position, State, sweep
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, INT64
from linfuse.dialect.ir.scalars import scalar
from linfuse.dialect.support import scope
from linfuse.runtime.inputs.arrays import Array

from .cells import Cells, steps
from .ties import shares

_PADDING, _COUNTS = np.iinfo(INT64).max, (np.dtype("uint8"), np.dtype("uint16"))

WORTH_SHRINKING = 1 << 14
"""Entries. For fewer, that would take a tenth of the fit's time and save next to nothing."""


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

    def equal_shares(self, pieces: int) -> Array:
        """For each column, of the weight that is not known to be a heavy value's."""
        own, (width, length) = self.lower - self.upper, self.keys.shape
        own[:, 1:][self.keys[:, 1:] == self.keys[:, :-1]] = 0
        _, rest, left = shares(own.reshape(-1), np.arange(width + 1) * length, self.totals, pieces)
        return np.asarray(rest / left)

    def of_columns(self, columns: Array | slice) -> "Ranks":
        return Ranks._make(field[columns] for field in self)

    def stored(self) -> "Ranks":
        """In far less memory if the ranks are small counts, as in a wide table of few rows."""
        if self.keys.size < WORTH_SHRINKING or (most := self.totals.max()) >= 1 << 16:
            return self
        lower, upper = (x.astype(np.min_scalar_type(int(most))) for x in (self.lower, self.upper))
        is_same = (lower == self.lower).all() and (upper == self.upper).all()
        return self._replace(lower=lower, upper=upper) if is_same else self

    def restored(self) -> "Ranks":
        lower, upper = (np.asarray(bound, FLOAT64) for bound in (self.lower, self.upper))
        return self._replace(lower=lower, upper=upper)

    def check(self, width: int) -> None:
        """For those from a pickle. A kernel reads as many entries as `counts` says."""
        shape = np.shape(self.keys)
        bound = next((x for x in _COUNTS if getattr(self.lower, "dtype", None) == x), FLOAT64)
        wanted = [(INT64, shape), (bound, shape), (bound, shape), (INT64, (width,))]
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
        raise too_much_weight()
    return totals


def _by_keys(*matrices: Array) -> list[Array]:
    """Each row in the order of the first. NumPy's stable sort only merges the runs it finds."""
    rows, length = matrices[0].shape
    order = np.argsort(matrices[0], kind="stable") + length * np.arange(rows)[:, None]
    return [matrix.take(order) for matrix in matrices]


def _packed(counts: Array, *fields: tuple[Array, Array | float]) -> list[Array]:
    """Entries that are in the order of their columns, as padded matrices, and then their counts."""
    is_entry = np.arange(counts.max(initial=0) + 2) < counts[:, None]
    matrices = []
    for entries, padding in fields:
        matrices.append(np.full(is_entry.shape, padding, entries.dtype))
        matrices[-1][is_entry] = entries
    return [*matrices, counts]


def from_cells(cells: Cells, unit: int, pieces: int) -> Ranks:
    """For cells of which none is `too_heavy`. A cell gives its least and its greatest key, and its
    weight is the gap between them."""
    width = len(cells.starts) - 1
    fields = (cells.low, _PADDING), (cells.high, _PADDING), (as_floats(cells.weights, unit), 0)
    low, high, weight, counts = _packed(steps(cells.starts), *fields)
    totals = _running_totals(weight)
    below, through = totals[:, :-1], totals[:, 1:]
    pairs = (low, high), (np.where(low == high, through, below), through), (below, below)
    keys, lower, upper = (np.stack(pair, 2).reshape(width, -1) for pair in pairs)
    return pruned(Ranks(keys, lower, upper, 2 * counts), pieces)


def from_values(cells: Cells, unit: int, pieces: int) -> Ranks:
    """For pure cells. It keeps those at ranks just over a share apart, each that follows a heavy
    one, and a column's last."""
    counts, totals = steps(cells.starts), cells.totals
    heavy, rest, left = shares(cells.weights, cells.starts, totals, pieces)
    step, before = (rest // left + 1).repeat(counts), cells.below[cells.starts[:-1]].repeat(counts)
    below, through = cells.below[:-1] - before, cells.below[1:] - before
    is_kept = (through - 1) // step * step >= below
    is_kept[cells.starts[1:][counts > 0] - 1] = True
    is_kept.put(heavy + 1, True, mode="clip")
    kept, whole = np.flatnonzero(is_kept), as_floats(totals, unit)[:, None]
    bounds = ((as_floats(bound[kept], unit), whole) for bound in (through, below))
    counts = steps(kept.searchsorted(cells.starts))
    return Ranks(*_packed(counts, (cells.low[kept], _PADDING), *bounds))


def stacked(parts: Sequence[Ranks]) -> Ranks:
    """The columns of all."""
    if len(parts) == 1:
        return parts[0]
    length = max(part.keys.shape[1] for part in parts)

    def padded(matrix: Array) -> Array:
        return matrix.take(np.arange(length), 1, mode="clip")

    matrices = (np.concatenate([padded(part[k]) for part in parts]) for k in range(3))
    return Ranks._make([*matrices, np.concatenate([part.counts for part in parts])])


def joined(a: Ranks, b: Ranks) -> Ranks:
    keys, lower, upper = _by_keys(*map(np.hstack, zip(a.steps(), b.steps(), strict=True)))
    lower, upper = _running_totals(lower)[:, 1:], _running_totals(upper)[:, :-1]
    return tightened(Ranks(keys, lower, upper, a.counts + b.counts))


def tightened(ranks: Ranks) -> Ranks:
    """Equal keys share their tightest bounds, so that data with few distinct values loses nothing.
    It overwrites the bounds that it gets."""
    keys, lower, upper, counts = ranks
    is_repeated = keys[:, 1:] == keys[:, :-1]
    lower[:, :-1][is_repeated], upper[:, 1:][is_repeated] = np.inf, 0
    lower = np.minimum.accumulate(lower[:, ::-1], 1)[:, ::-1].copy()
    return Ranks(keys, lower, np.maximum.accumulate(upper, 1), counts)


@jit(target="cpu")
def _needed(lower: Tensor, upper: Tensor, counts: Tensor, widest: Tensor) -> Tensor:
    """Both ends, and each entry without which the gap from the one before would be too wide."""

    def step(position: Position, state: State) -> tuple[list[Expr], State]:
        column, at = position[0], index(position[1])
        last = as_position(element(counts, column)) - 1
        gap = element(upper, column, (at + 1).minimum(last).maximum(0)) - state[0]
        is_needed = (at <= last) & ((at == 0) | (at == last) | (gap > element(widest, column)))
        return [is_needed], [select(is_needed, element(lower, column, at), state[0])]

    uninitialized = windows.uninitialized(lower.shape, BOOL).value
    [flags] = sweep([uninitialized], extents(lower.shape), 1, lambda _: [scalar(0, FLOAT64)], step)
    return tensor.Tensor(flags, BOOL, lower.shape)


def _widest_gaps(ranks: Ranks, pieces: int) -> Array:
    """Heavy values take none of the room. So a column that is nearly all zeros has as many entries
    for its other values as any column has."""
    share, present = ranks.equal_shares(pieces), (ranks.upper[:, 1:] - ranks.lower[:, :-1]).max(1)
    # A pickle of version 1 can have wider gaps, and within those nothing could ever be pruned.
    return np.where(present > share, np.minimum(present, ranks.totals / pieces / 2) * 2, share)


def pruned(ranks: Ranks, pieces: int) -> Ranks:
    """With few entries, and each gap within one in `pieces` of the weight, if it was before."""
    with scope.entered(None), np.errstate(under="ignore"):
        widest = _widest_gaps(ranks, pieces)
        needed = _needed(ranks.lower, ranks.upper, ranks.counts, widest)
    # The value after a heavy one ends that one's bucket.
    is_heavy = (ranks.lower - ranks.upper)[:, :-1] > widest[:, None]
    is_entry = np.arange(1, needed.shape[1]) < ranks.counts[:, None]
    needed[:, 1:] |= is_heavy & is_entry & (ranks.keys[:, 1:] != ranks.keys[:, :-1])
    paddings: tuple[Any, ...] = _PADDING, ranks.totals[:, None], ranks.totals[:, None]
    fields = zip((matrix[needed] for matrix in ranks[:3]), paddings, strict=True)
    return Ranks(*_packed(needed.sum(1), *fields))
