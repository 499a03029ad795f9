"""The cells that one pass counts in. They are in the order of the columns, and then of the keys.

The first pass has the cells of the root, which cover all keys. Each later one cuts up some
intervals, each of which lies in one cell of the root, and passes over all other keys.
"""

from typing import NamedTuple

import numpy as np

from linfuse._quantiles.data.keys import key_dtype, keys_of
from linfuse.dialect.builder import Expr, select
from linfuse.dialect.ir.dtypes import INT64, UINT64, DType, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import NAT, is_time

GAP_SHARE = 512
"""One in so many of a sample's values are so near 0 that they share a cell. Most keys of floats
lie there, and would leave few cells for the other values."""

LEAST_BITS = 3
"""A column, and each interval, is cut into at least 2**3 cells."""


def _bit_lengths(numbers: Array) -> Array:
    """Of uint64. A float64 holds either half exactly."""
    upper, lower = (np.frexp(half)[1] for half in (numbers >> 32, numbers & 0xFFFFFFFF))
    return np.asarray(np.where(upper > 0, upper + 32, lower), INT64)


class Root(NamedTuple):
    """Equal ranges of keys between a `low` and a `high` one, but for a `gap` on both sides of 0.
    Keys beyond count as `low` or `high`, and 0 has a cell to itself."""

    fields: Array
    """For each column: `low`, `high`, `gap`, and the `shift` and `offset` that give the cell."""
    bits: int
    """A column has 2**bits cells."""

    @property
    def cells(self) -> int:
        return int(self.fields.shape[1]) << self.bits

    @property
    def widest(self) -> int:
        """A cell within the range and outside the gap has at most 2**widest keys."""
        return int(self.fields[3].max())


def root_cell(key: Expr, low: Expr, high: Expr, gap: Expr, shift: Expr, offset: Expr) -> Expr:
    key = key.maximum(low).minimum(high)
    cell = ((key - key.maximum(-gap).minimum(gap)) >> shift) + offset
    return select(key > 0, cell + 1, select(key < 0, cell - 1, cell))


def _root(low: Array, high: Array, gap: Array, dtype: DType, bits: int) -> Root:
    first, last = (keys - np.clip(keys, -gap, gap) for keys in (low, high))
    # Two cells go to the signs, and two to the rounding of both ends.
    shift = _bit_lengths((last - first).view(UINT64) // ((1 << bits) - 4))
    offset = (np.arange(len(low)) << bits) - (first >> shift) - np.sign(low)
    return Root(np.stack([low, high, gap, shift, offset]).astype(key_dtype(dtype)), bits)


def root_for_any(dtype: DType, columns: int, bits: int) -> Root:
    is_narrow = dtype.kind in "iu" and dtype.itemsize < 4
    limits, zeros = np.iinfo(dtype if is_narrow else key_dtype(dtype)), np.zeros(columns, INT64)
    return _root(zeros + limits.min, zeros + limits.max, zeros, dtype, bits)


def root_like(sample: Array, bits: int) -> Root:
    """For data like these rows. Other data takes more passes, and gives the same result."""
    keys, limits = keys_of(sample), np.iinfo(key_dtype(sample.dtype))
    gap = np.zeros(sample.shape[1], INT64)
    if is_time(sample.dtype):
        keys = np.where(keys == NAT, keys.max(0), keys)
    elif is_float(sample.dtype):
        keys = np.where(np.isfinite(sample), keys, 0)
        sizes = np.where(keys < 0, ~keys, keys)
        rank = len(keys) // GAP_SHARE
        nearest = np.partition(np.where(sizes > 0, sizes, limits.max), rank, axis=0)[rank]
        gap = np.where(nearest < limits.max, nearest, 0)
    return _root(keys.min(0), keys.max(0), gap, sample.dtype, bits)


class Intervals(NamedTuple):
    low: Array
    high: Array
    home: Array
    """The cell of the root that each lies in."""


class Grid(NamedTuple):
    root: Root
    intervals: Intervals | None = None
    bits: int = 0
    """An interval has 2**bits cells."""
    is_nested: bool = False
    """Whether each interval lies in one of the pass before."""

    @property
    def cells(self) -> int:
        return len(self.intervals.low) << self.bits if self.intervals else self.root.cells

    def tables(self) -> tuple[Array, Array, Array]:
        """For the kernel: each interval's `low`, `high` and `shift`, and for each cell of the root
        its first interval, and whether it has any. No size is 1, which would compile again."""
        if self.intervals is None:
            return np.zeros((2, 3), INT64), np.zeros(2, INT64), np.zeros(2, np.uint8)
        low, high, home = self.intervals
        shift = np.maximum(_bit_lengths((high - low).view(UINT64)) - self.bits, 0)
        counts = np.bincount(home, minlength=self.root.cells + 1)
        firsts = np.concatenate([[0], np.cumsum(counts)])
        rows = np.concatenate([np.stack([low, high, shift], 1), np.zeros((1, 3), INT64)])
        return rows, firsts, (counts > 0).view(np.uint8)
