"""The NumPy functions that everyday.py times, each with its inputs and its forms in the peers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from workloads import Array

Function = Callable[..., Any]


class Inputs:
    """Draws arrays of `size` elements."""

    def __init__(self, size: int) -> None:
        self.size, self._rng = size, np.random.default_rng(0)

    def floats(self, size: int | None = None) -> Array:
        return self._rng.standard_normal(size or self.size, np.float32)

    def rows(self, length: int) -> Array:
        return self.floats(self.size // length * length).reshape(-1, length)

    def below(self, end: int) -> Array:
        return self._rng.integers(end, size=self.size)

    def ids(self, distinct: int) -> Array:
        """Spread over 48 bits, as hashes are."""
        return self._rng.choice(self._rng.integers(1 << 48, size=distinct), self.size)

    def with_gaps(self, x: Array) -> Array:
        x[self._rng.random(x.shape) < 1 / 8] = np.nan
        return x


class Program(NamedTuple):
    numpy: Function
    inputs: Callable[[Inputs], list[Array]]
    polars: Function | None = None
    """Takes a Series for each input."""
    torch: Function | None = None
    """Takes a tensor for each input."""


def _vector(draw: Inputs) -> list[Array]:
    return [draw.floats()]


def _rows(length: int) -> Callable[[Inputs], list[Array]]:
    return lambda draw: [draw.rows(length)]


def _members(draw: Inputs) -> list[Array]:
    ids = draw.ids(draw.size)
    return [ids, ids[: draw.size // 200 + 2]]


def _totals_at(ufunc: np.ufunc, count: int | None = None) -> Function:
    def program(x: Array, places: Array) -> Array:
        totals = np.zeros_like(x[:count])
        ufunc.at(totals, places, x)
        return totals

    return program


def _standardized(x: Array) -> Any:
    centred = x - np.nanmean(x, 0)
    return centred / np.nanstd(x, 0)


PROGRAMS = {
    "sort": Program(np.sort, _vector, lambda x: x.sort(), lambda x: x.sort()),
    "sort, int64": Program(np.sort, lambda d: [d.below(1 << 62)], lambda x: x.sort()),
    "sort, rows of 64": Program(np.sort, _rows(64), torch=lambda x: x.sort()),
    "argsort, stable": Program(
        lambda x: np.argsort(x, stable=True), _vector, lambda x: x.arg_sort()
    ),
    "the 20 smallest": Program(
        lambda x: np.sort(np.partition(x, 19)[:20]),
        _vector,
        lambda x: x.bottom_k(20),
        lambda x: x.topk(20, largest=False),
    ),
    "median": Program(np.median, _vector, lambda x: x.median(), lambda x: x.median()),
    "quartiles": Program(
        lambda x: np.quantile(x, [0.25, 0.5, 0.75]),
        _vector,
        lambda x: [x.quantile(q, "linear") for q in (0.25, 0.5, 0.75)],
    ),
    "nanmedian of 16 columns": Program(
        lambda x: np.nanmedian(x, 0),
        lambda d: [d.with_gaps(d.rows(16))],
        torch=lambda x: x.nanmedian(0),
    ),
    "unique, 500 values": Program(np.unique, lambda d: [d.ids(500)], lambda x: x.unique().sort()),
    "unique with counts, many": Program(
        lambda x: np.unique(x, return_counts=True),
        lambda d: [d.ids(d.size)],
        lambda x: x.sort().rle(),
    ),
    "isin": Program(np.isin, _members, lambda x, wanted: x.is_in(wanted.implode())),
    "a mask": Program(
        lambda x: x[x < 0.5], _vector, lambda x: x.filter(x < 0.5), lambda x: x[x < 0.5]
    ),
    "nonzero": Program(
        lambda x: np.nonzero(x < -1),
        _vector,
        lambda x: (x < -1).arg_true(),
        lambda x: (x < -1).nonzero(),
    ),
    "maximum.accumulate": Program(
        lambda x: np.maximum.accumulate(x), _vector, lambda x: x.cum_max(), lambda x: x.cummax(0)
    ),
    "add.reduceat, segments of 50": Program(
        lambda x, starts: np.add.reduceat(x, starts),
        lambda d: [d.floats(), np.arange(0, d.size, 50)],
    ),
    "add.at, large": Program(
        _totals_at(np.add),
        lambda d: [d.floats(), d.below(d.size)],
        torch=lambda x, places: x.new_zeros(len(x)).index_add_(0, places, x),
    ),
    "minimum.at, 500 groups": Program(
        _totals_at(np.minimum, 500),
        lambda d: [d.floats(), d.below(500)],
        torch=lambda x, places: x.new_zeros(500).scatter_reduce_(0, places, x, "amin"),
    ),
    "histogram, 50 bins": Program(
        lambda x: np.histogram(x, 50), _vector, torch=lambda x: x.histogram(50)
    ),
    "interp, 100 knots": Program(
        np.interp, lambda d: [d.floats(), np.sort(d.floats(100)), d.floats(100)]
    ),
    "maximum over windows of 12": Program(
        lambda x: sliding_window_view(x, 12).max(-1), _vector, lambda x: x.rolling_max(12)
    ),
    "convolve, 15 taps": Program(np.convolve, lambda d: [d.floats(), d.floats(15)]),
    "standardize 16 columns with NaN": Program(
        _standardized, lambda d: [d.with_gaps(d.rows(16)).astype(np.float64)]
    ),
    "repeat rows of 3": Program(
        lambda x: np.repeat(x, 4, 0), _rows(3), torch=lambda x: x.repeat_interleave(4, 0)
    ),
    "centre rows of 3": Program(
        lambda x, centre: x - centre,
        lambda d: [d.rows(3), d.floats(3)],
        torch=lambda x, centre: x - centre,
    ),
    "square, Fortran order": Program(
        lambda x: x * x, lambda d: [np.asfortranarray(d.rows(16))], torch=lambda x: x * x
    ),
}
