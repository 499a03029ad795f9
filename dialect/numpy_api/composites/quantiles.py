"""Medians, quantiles and percentiles: NumPy's arithmetic on the values of a few ranks.

Each step rounds as NumPy's does, so a position is a float32 where `q` is one, and else a float64.
A float16 `q` is treated as in NumPy 2.6: only the share between two ranks is rounded to float16.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, Extent, index, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute, element, read
from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    accumulator,
    is_bfloat16,
    is_float,
    is_time,
)
from linfuse.dialect.ir.scalars import cast, dtype_of, scalar, typed
from linfuse.dialect.ir.times import Time
from linfuse.dialect.ir.units import NAT
from linfuse.dialect.numpy_api.ufuncs import written
from linfuse.dialect.ops.comparisons import where
from linfuse.dialect.ops.gathering import take_along_axis
from linfuse.dialect.ops.reductions import cumulative_sum
from linfuse.dialect.ops.reshaping import as_rows, broadcast_to, moveaxis
from linfuse.dialect.ops.searching import searchsorted
from linfuse.dialect.ops.selecting import NEGLIGIBLE, count_numbers, of_ranks, selects
from linfuse.dialect.ops.sorting import argsort

from .declaring import COMPOSITES
from .moments import lined_up


def _floor(x: Expr) -> Expr:
    return x.apply("math.floor")


def _ceil(x: Expr) -> Expr:
    return x.apply("math.ceil")


def _plotted(alpha: float, beta: float) -> Callable[[Expr, Expr, Expr], Expr]:
    """One of Hyndman and Fan's continuous methods."""
    return lambda q, n, last: n * q + (q * (1 - alpha - beta) + alpha) - 1


def _closest(q: Expr, n: Expr, last: Expr) -> Expr:
    """A tie goes to the odd rank."""
    at = n * q - 1 - 0.5
    return select((at == _floor(at)) & (cast(at, INT64) & 1 == 1), at, _floor(at) + 1)


_PICKING: dict[str, Callable[[Expr, Expr, Expr], Expr]] = {
    "inverted_cdf": lambda q, n, last: _ceil(n * q - 1),
    "closest_observation": _closest,
    "lower": lambda q, n, last: _floor(last * q),
    "higher": lambda q, n, last: _ceil(last * q),
    "nearest": lambda q, n, last: (last * q).apply("math.roundeven"),
}
"""The methods that give an element. Each has the rank of quantile `q` among `n = last + 1`."""

_POSITIONS = _PICKING | {
    "linear": lambda q, n, last: last * q,
    "midpoint": lambda q, n, last: (_floor(last * q) + _ceil(last * q)) * 0.5,
    "averaged_inverted_cdf": lambda q, n, last: n * q - 1,
    "interpolated_inverted_cdf": _plotted(0, 1),
    "hazen": _plotted(1 / 2, 1 / 2),
    "weibull": _plotted(0, 0),
    "median_unbiased": _plotted(1 / 3, 1 / 3),
    "normal_unbiased": _plotted(3 / 8, 3 / 8),
}
"""All methods. The others interpolate between the two ranks around a position."""


def _has_nan(dtype: DType) -> bool:
    return is_float(dtype) or is_time(dtype)


def _nan(dtype: DType) -> Expr:
    return scalar(NAT if is_time(dtype) else np.nan, dtype)


class _Ranked:
    """The values of `count` ranks in each row. `rank_of` takes a rank's number, and the size of the
    row, without its NaNs if those are skipped."""

    def __init__(
        self,
        a: Tensor,
        axes: list[int],
        skips_nan: bool,
        count: Dim,
        rank_of: Callable[[Expr, Expr], Expr],
    ) -> None:
        rows = as_rows(a, axes)
        *self.shape, self._length = rows.shape
        has_nan = _has_nan(a.dtype)
        is_long = selects(rows.shape, count)
        self._counts = None
        if has_nan and skips_nan:
            self._counts = count_numbers(rows) if is_long else (a == a).sum(tuple(axes))
        self.attributes = NEGLIGIBLE if is_long or not self.shape else {}
        """For a kernel with a few steps for each rank."""

        def rank(*i: Expr) -> Expr:
            size = self.size(i[:-1])
            return rank_of(i[-1], size).minimum(size - 1).maximum(0)

        if self._counts is None:
            ranks = compute([count], rank, **NEGLIGIBLE)
        else:
            ranks = compute([*self.shape, count], rank, **self.attributes)
        self._values = of_ranks(rows, ranks, has_nan and not skips_nan)

    def size(self, row: Sequence[Expr]) -> Expr:
        if self._counts is None:
            return cast(index(sizes.extent(self._length)), INT64)
        return read(self._counts, row)

    def value(self, row: Sequence[Expr], number: Extent) -> Expr:
        return element(self._values, *row, number)

    def unless_nan(self, row: Sequence[Expr], result: Expr) -> Expr:
        """NaN for a row that is empty. Arithmetic on the counts of times does not keep NaT."""
        dtype, is_nan = dtype_of(result), self.size(row) == 0
        is_nan = is_nan | self.value(row, 0).is_nan() if is_time(dtype) else is_nan
        return select(is_nan, _nan(dtype), result) if _has_nan(dtype) else result


def _dtype_of(function: Callable[..., Any], a: Tensor, *others: Any, **options: Any) -> DType:
    """That of NumPy's result, which differs between versions. NumPy refuses some dtypes here."""
    model = np.zeros(2, FLOAT16 if is_bfloat16(a.dtype) else a.dtype)
    dtype: DType = function(model, *others, **options).dtype
    return a.dtype if is_time(dtype) or (dtype == FLOAT16 and is_bfloat16(a.dtype)) else dtype


def _finished(name: str, y: Tensor, a: Tensor, axes: list[int], keepdims: Any, out: Any) -> Any:
    if arguments.flag(keepdims, "keepdims"):
        kept = [1 if k in axes else size for k, size in enumerate(a.shape)]
        y = y.reshape([*y.shape[: y.ndim - a.ndim + len(axes)], *kept]).copy()
    y._is_scalar = not y.ndim
    return written(name, y, out)


def _median(
    name: str,
    a: Tensor,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    axes, dtype = arguments.axes(axis, a.ndim), _dtype_of(np.mean, a)
    middle = _Ranked(a, axes, name == "nanmedian", 2, lambda k, n: (n - 1 + cast(k, INT64)) >> 1)

    def mean(*row: Expr) -> Expr:
        wide = INT64 if is_time(dtype) else accumulator(dtype)
        low, high = (cast(_number(middle.value(row, k)), wide) for k in range(2))
        if is_time(dtype):
            result = typed(((low + high) // 2).value, dtype)
            result = select(middle.size(row) & 1 == 1, typed(low.value, dtype), result)
        else:  # NumPy's sum starts from 0.0, so it is never -0.0.
            low += 0.0
            result = cast(select(middle.size(row) & 1 == 1, low, (low + high) / 2), dtype)
        return middle.unless_nan(row, result)

    means = compute(middle.shape, mean, **middle.attributes)
    return _finished(name, means, a, axes, keepdims, out)


def _number(x: Expr) -> Expr:
    return x.count if isinstance(x, Time) else x


def _between(low: Expr, high: Expr, share: Expr, dtype: DType) -> Expr:
    """Measures from the nearer end, so that both ends are exact. A difference of integers wraps."""
    is_far, gap = share >= 0.5, _number(high) - _number(low)
    part = select(is_far, 1 - share, share)
    if is_time(dtype):
        step = cast(cast(gap, FLOAT64) * cast(part, FLOAT64), INT64)
        return typed(select(is_far, _number(high) - step, _number(low) + step).value, dtype)
    step = cast(gap, dtype) * cast(part, dtype)
    return select(is_far, cast(high, dtype) - step, cast(low, dtype) + step)


def _by_rank(
    a: Tensor, q: Tensor, axes: list[int], skips_nan: bool, method: str, dtype: DType, picks: bool
) -> Tensor:
    """For a vector `q`, whose axis comes first in the result."""
    wide = FLOAT64 if q.dtype == FLOAT16 else q.dtype

    def position(k: Expr, size: Expr) -> Expr:
        fraction = element(q, k.minimum(sizes.extent(q.size - 1)))
        return _POSITIONS[method](cast(fraction, wide), cast(size, wide), cast(size - 1, wide))

    def rank_of(k: Expr, size: Expr) -> Expr:
        if picks:
            return cast(position(k, size), INT64)
        return cast(_floor(position(k >> 1, size)), INT64) + cast(k & 1, INT64)

    ranked = _Ranked(a, axes, skips_nan, q.size if picks else 2 * q.size, rank_of)

    def quantile(k: Expr, *row: Expr) -> Expr:
        if picks:
            return ranked.unless_nan(row, cast(ranked.value(row, k), dtype))
        at = position(k, ranked.size(row))
        share = at - _floor(at)
        if method == "averaged_inverted_cdf":
            share = select(share == 0, share.like(0.5), 1)
        low, high = (ranked.value(row, k * 2 + side) for side in range(2))
        return ranked.unless_nan(row, _between(low, high, cast(share, q.dtype), dtype))

    return compute([q.size, *ranked.shape], quantile, **ranked.attributes)


def _by_weight(a: Tensor, q: Tensor, axes: list[int], skips_nan: bool, weights: Tensor) -> Tensor:
    """The first values at which the running share of the weight reaches `q`."""
    check(~element((weights < 0).any()), ValueError, "weights must not be negative")
    rows = as_rows(a, axes)
    order = argsort(rows)
    rows, weights = (take_along_axis(x, order) for x in (rows, as_rows(weights, axes)))
    weights = where(rows == rows, weights, 0) if skips_nan else weights
    totals = cumulative_sum(weights, -1, FLOAT64)
    whole, end = totals[..., -1, None], rows[..., 0 if skips_nan else -1, None]
    is_fine = (whole > 0) & (whole < np.inf)
    is_fine = is_fine | (end != end) if skips_nan else is_fine
    check(element(is_fine.all()), ValueError, "weights must be finite, and not all zero")
    shares = (totals / whole).astype(q.dtype)
    wanted = broadcast_to(q, [*rows.shape[:-1], q.size])
    places = searchsorted(where(shares == 0, -1, shares), wanted)
    found = take_along_axis(rows, places.clip(0, rows.shape[-1] - 1))
    return moveaxis(where(end != end, end, found), -1, 0).copy()


def _fractions(q: Tensor, whole: int) -> Tensor:
    """`q / whole` as a vector of floats from 0 to 1."""
    if is_time(q.dtype):
        raise TypeError(f"q must hold numbers, got {q.dtype}")
    if q.ndim > 2:
        raise ValueError(f"q must have at most 2 dimensions, got shape {q.shape}")
    flat = q.reshape(-1)

    def fraction(k: Expr) -> Expr:
        number = (flat[k] if is_float(q.dtype) else cast(flat[k], FLOAT64)) / whole
        check((number >= 0) & (number <= 1), ValueError, f"q must lie in [0, {whole}]")
        return cast(number, q.dtype if q.dtype in (FLOAT16, FLOAT32) else FLOAT64)

    return compute(flat.shape, fraction, **NEGLIGIBLE)


def _quantile(
    name: str,
    a: Tensor,
    q: Tensor,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Any:
    axes, skips_nan = arguments.axes(axis, a.ndim), name.startswith("nan")
    method = arguments.choice(method, "method", *_POSITIONS)
    is_percent = name.endswith("percentile")
    fractions = _fractions(q, 100 if is_percent else 1)
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"with weights, method must be 'inverted_cdf', got {method!r}")
    if skips_nan and sizes.decided(a.size, "==", 0):  # NumPy's result has no axis for q.
        return _median("nanmedian", a, axis, out, keepdims=keepdims)
    model = np.zeros((), FLOAT16 if is_bfloat16(q.dtype) else q.dtype)
    function = np.percentile if is_percent else np.quantile
    dtype = _dtype_of(function, a, model.item() if q.weak else model, method=method)
    if not (skips_nan and _has_nan(dtype) and weights is None):
        length = sizes.total([a.shape[k] for k in axes])
        sizes.require(length, ">", 0, IndexError, f"{name} needs an element, but an axis is empty")
    if weights is None:
        is_whole = method == "linear" and not is_percent and not is_float(q.dtype)
        picks = method in _PICKING or is_whole or not _has_nan(dtype)
        y = _by_rank(a, fractions, axes, skips_nan, method, dtype, picks)
    else:
        weights = lined_up(as_in_numpy(weights, "weights"), a, None if axis is None else axes)
        y = _by_weight(a, fractions, axes, skips_nan, broadcast_to(weights, a.shape))
    return _finished(name, y.reshape([*q.shape, *y.shape[1:]]).copy(), a, axes, keepdims, out)


for _name in ("median", "quantile", "percentile"):
    for _form in (_name, f"nan{_name}"):
        COMPOSITES[_form] = functools.partial(_median if _name == "median" else _quantile, _form)
