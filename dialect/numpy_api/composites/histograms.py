"""NumPy's histograms, and its rules for the number of bins."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import from_elements
from linfuse.dialect.core.conversion import as_in_numpy, as_tensor
from linfuse.dialect.core.promotion import agree, result_dtype
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.forms.equal_bins import Coverage, EqualBins, bin_count
from linfuse.dialect.ir.dtypes import FLOAT64, INT64, is_float, is_integer
from linfuse.dialect.ops import counting, creation
from linfuse.dialect.ops.comparisons import where

from .declaring import numpy_function


def _by_quartiles(x: Any, n: Any) -> Any:
    upper, lower = np.percentile(x, [75, 25])
    return 2.0 * (upper - lower) * n ** (-1 / 3)


def _automatic(x: Any, n: Any) -> Any:
    least = _WIDTHS["sqrt"](x, n) / 2
    return np.minimum(np.maximum(_by_quartiles(x, n), least), _WIDTHS["sturges"](x, n))


_WIDTHS: dict[str, Callable[[Any, Any], Any]] = {
    "auto": _automatic,
    "fd": _by_quartiles,
    "rice": lambda x, n: np.ptp(x) / (2.0 * n ** (1 / 3)),
    "scott": lambda x, n: (24.0 * math.pi**0.5 / n) ** (1 / 3) * x.std(),
    "sqrt": lambda x, n: np.ptp(x) / np.sqrt(n),
    "sturges": lambda x, n: np.ptp(x) / (np.log2(n) + 1.0),
}
"""The width of a bin for `n` values `x`."""


def _bins(a: Tensor, bins: Any, range: Any, weights: Any) -> Any:
    """A number of bins, or a Tensor of edges."""
    if not isinstance(bins, str):
        is_count = sizes.is_whole_number(bins) or isinstance(bins, sizes.Size)
        return bins if is_count else as_in_numpy(bins, "bins")
    rule = _WIDTHS[arguments.choice(bins, "a rule for bins", *_WIDTHS)]
    if weights is not None:
        raise TypeError(f"bins={bins!r} takes no weights; pass a number of bins, or edges")
    x: Any = a.reshape(-1)
    span = Coverage(x, range)
    low, high = (from_elements([end], []) for end in (span.low, span.high))
    x = x.astype(x.dtype if is_float(x.dtype) else FLOAT64)
    if range is not None:
        x = x[(x >= low.astype(span.dtype)) & (x <= high.astype(span.dtype))]
    # An empty vector gets one bin, as a single value does.
    x = OPERATORS["pad"](x, (0, sizes.at_least(1 - x.shape[0], 0)))
    width = rule(x, as_tensor(x.shape[0], "the size"))
    least = width if is_float(a.dtype) else np.maximum(width, 1)
    return where(width > 0, np.ceil((high - low) / least), 1).astype(INT64)


@numpy_function
def histogram(
    a: Tensor, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    weights = None if weights is None else as_in_numpy(weights, "weights")
    bins, density = _bins(a, bins, range, weights), False if density is None else density
    return counting.histogram(a, bins, range=range, weights=weights, density=density)


@numpy_function
def histogram_bin_edges(a: Tensor, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    counting.flat_weights(None if weights is None else as_in_numpy(weights, "weights"), a)
    bins = _bins(a, bins, range, weights)
    if isinstance(bins, Tensor) and bins.ndim:
        counting.check_edges(bins)
        return bins.copy()
    return EqualBins(a.reshape(-1), bins, range).edges


def _edges(x: Tensor, bins: Any, range: Any) -> Tensor:
    """For one of several dimensions, where NumPy does not round the edges to the dtype of `x`."""
    if (edges := as_in_numpy(bins, "bins")).ndim:
        return edges.copy()
    span = Coverage(x, range)
    low, high = (from_elements([end], []) for end in (span.low, span.high))
    return creation.linspace(low, high, bin_count(bins) + 1)


def _for_each(value: Any, count: int, name: str) -> list[Any]:
    is_one = value is None or not (arguments.is_sequence(value) or as_tensor(value, name).ndim)
    values = [value] * count if is_one else list(value)
    if len(values) != count:
        raise ValueError(
            f"{name} must have an entry for each of {count} dimensions, got {len(values)}"
        )
    return values


@numpy_function
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, list[Tensor]]:
    if isinstance(sample, list | tuple):
        columns = [as_in_numpy(x, "sample") for x in sample]
    else:
        table = as_in_numpy(sample, "sample")
        columns = [table] if table.ndim < 2 else list(table.T)
    for x in columns:
        arguments.require_rank(x, "each coordinate", 1, 1)
        agree(x.shape[0], columns[0].shape[0], "the coordinates have the lengths {1} and {0}")
    dtype, count = result_dtype("histogramdd", *columns), len(columns)
    columns = [x.astype(dtype) for x in columns]
    edges = list(
        map(_edges, columns, _for_each(bins, count, "bins"), _for_each(range, count, "range"))
    )
    shape = [along.shape[0] - 1 for along in edges]
    cells: Any = 0
    for x, along, length in zip(columns, edges, shape, strict=True):
        if is_integer(dtype) and is_float(along.dtype):
            x = x.astype(FLOAT64)  # The outer edges are rounded, and the extremes must round too.
        own = counting.bins_between(along, x).astype(INT64)
        cells = where((cells >= 0) & (own >= 0) & (own < length), cells * length + own, -1)
    if weights is not None:
        weights = counting.flat_weights(as_in_numpy(weights, "weights"), columns[0])
    summed = INT64 if weights is None else FLOAT64
    totals = counting.bin_totals(cells, weights, sizes.total(shape), summed)
    result: Any = totals.astype(FLOAT64).reshape(shape)
    if density is None or not arguments.flag(density, "density"):
        return result, edges
    for axis, along in enumerate(edges):
        result = result / (along[1:] - along[:-1])[(..., *[None] * (count - 1 - axis))]
    return result / totals.sum(), edges


@numpy_function
def histogram2d(
    x: Tensor,
    y: Tensor,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> tuple[Any, ...]:
    shape = [len(bins)] if isinstance(bins, list | tuple) else as_tensor(bins, "bins").shape
    are_edges = bool(shape) and shape[0] not in (1, 2)
    totals, edges = histogramdd([x, y], [bins] * 2 if are_edges else bins, range, density, weights)
    return totals, *edges
