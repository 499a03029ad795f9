"""Bins of equal width. Their edges round as NumPy's do, and a value's bin takes no search."""

from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, index, int_type, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute, element, from_elements, reduce
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.promotion import result_dtype
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import (
    BOOL,
    FLOAT64,
    INT32,
    DType,
    accumulator,
    ends_of,
    is_float,
    is_time,
)
from linfuse.dialect.ir.scalars import cast, sorts_before
from linfuse.dialect.ir.times import refuse

MAX_BINS = 1 << 30
"""A bin's number has 32 bits, since only AVX-512 converts vectors of floats to wider integers."""


def _inexact(*operands: Tensor) -> DType:
    dtype = result_dtype("histogram", *operands)
    return dtype if is_float(dtype) else FLOAT64


def _extremes(x: Tensor) -> list[Tensor]:
    """The least and the greatest element of a vector, or 0 and 1 if it has none."""
    wide, limits = x.astype(accumulator(x.dtype)), ends_of(x.dtype)[::-1]
    has_any = index(sizes.extent(x.shape[0])) > 0
    found = [
        element(reduce([], x.shape, lambda i: wide[i], combine, start))
        for combine, start in zip((Expr.minimum, Expr.maximum), limits, strict=True)
    ]
    return [from_elements([cast(select(has_any, found[k], k), x.dtype)], []) for k in (0, 1)]


def _pair(range: Any) -> list[Tensor]:
    ends = [as_tensor(end, "range") for end in arguments.several(range)]
    if len(ends) == 1 and ends[0].ndim == 1:
        sizes.require(ends[0].shape[0], "==", 2, ValueError, "range must hold 2 numbers, got {0}")
        ends = [ends[0][0], ends[0][1]]
    if len(ends) != 2 or any(end.ndim for end in ends):
        raise ValueError(f"range must be None or a pair of numbers, got {range!r:.60}")
    return ends


class Coverage:
    """What the bins of a vector cover: `range`, or else all its elements. It is never one point."""

    def __init__(self, x: Tensor, range: Any) -> None:
        if is_time(x.dtype):
            refuse("a histogram of times or durations needs edges as bins, not a number of bins")
        x = x.astype("uint8") if x.dtype == BOOL else x
        self.ends = _extremes(x) if range is None else _pair(range)
        self.real = _inexact(*self.ends)
        """In which the edges are computed."""
        self.dtype = _inexact(*self.ends, x)
        """To which they are then rounded."""
        low, high = (cast(element(end), self.real) for end in self.ends)
        is_finite = (low.apply("math.absf") < np.inf) & (high.apply("math.absf") < np.inf)
        name = "without a range, x" if range is None else "range"
        check(is_finite, ValueError, f"{name} must be finite, but holds NaN or an infinity")
        check(low <= high, ValueError, "range must not end below its start")
        self.low = select(low == high, low - 0.5, low)
        self.high = select(low == high, high + 0.5, high)


def bin_count(bins: Any) -> Dim:
    count = arguments.size(bins, "bins")
    sizes.require(count, ">", 0, ValueError, "bins must be at least 1, got {0}")
    sizes.require(count, "<=", MAX_BINS, ValueError, "bins must be at most {1}, got {0}")
    return count


class EqualBins(Coverage):
    """A number of `bins` for a vector. It has their `edges`."""

    def __init__(self, x: Tensor, bins: Any, range: Any) -> None:
        super().__init__(x, range)
        count = bin_count(bins)
        self.count = index(sizes.extent(count)).resize(int_type(32))
        self.step = (self.high - self.low) / cast(self.count, self.real)
        has_no_values = index(sizes.extent(x.shape[0])) == 0

        def edge(i: Expr) -> Expr:
            k = i.resize(int_type(32))
            at = select(k == self.count, cast(self.high, self.dtype), self._start(k))
            if range is not None or self.real == FLOAT64:
                return at
            # For an empty array, NumPy's range is (0, 1) in Python's numbers.
            count = cast(self.count, FLOAT64)
            share = cast(k, FLOAT64) * (count.like(1) / count)
            return select(has_no_values & (k < self.count), cast(share, self.dtype), at)

        self.edges = compute([count + 1], edge, **{AUXILIARY: True})

        def has_no_width(i: Expr) -> Expr:
            return cast(~(element(self.edges, i) < element(self.edges, i + 1)), INT32)

        too_narrow = element(reduce([], [count], has_no_width, Expr.__or__, 0, **{AUXILIARY: True}))
        message = f"the range is too narrow for {{0}} bins whose edges differ in {self.dtype}"
        check(too_narrow == 0, ValueError, message, self.count)

    def _start(self, k: Expr) -> Expr:
        return cast(cast(k, self.real) * self.step + self.low, self.dtype)

    def bins_of(self, x: Tensor) -> Tensor:
        """The bin of each element of a vector, or -1. A quotient gives it to within one, and then
        the edges on both sides decide. To compute those again is faster than to read them."""
        wide, last = np.result_type(self.real, self.dtype), self.count - 1
        low, high = cast(self.low, self.dtype), cast(self.high, self.dtype)
        origin, width = cast(self.low, wide), cast(self.high, wide) - cast(self.low, wide)
        count = cast(self.count, wide)
        # Where the edges have the widest type, the inverse of a tiny width might overflow.
        scale = count / width if wide.itemsize > self.dtype.itemsize else None

        def bin_of(i: Expr) -> Expr:
            value = cast(x[i], self.dtype)
            is_inside = (value >= low) & (value <= high)
            if x.dtype.itemsize == 8 and not any(is_float(y.dtype) for y in (x, *self.ends)):
                # float64 may have rounded an integer into the range.
                first, final = map(element, self.ends)
                is_inside &= ~sorts_before(x[i], first) & ~sorts_before(final, x[i])
            offset = cast(value, wide) - origin
            guess = offset / width * count if scale is None else offset * scale
            guess = select(guess > 0, guess, 0)
            guess = select(guess < MAX_BINS, guess, MAX_BINS)
            k = guess.convert("arith.fptosi", last.type).minimum(last)
            k = k + cast(value >= self._start(k + 1), INT32) - cast(value < self._start(k), INT32)
            return select(is_inside, k.minimum(last), -1)

        return compute(x.shape, bin_of)
