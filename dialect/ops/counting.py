"""Counting."""

from collections.abc import Sequence
from typing import Any

from linfuse.dialect.builder import Expr, index, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import as_position, compute, element, filled, reduce
from linfuse.dialect.core.promotion import agree
from linfuse.dialect.core.registry import Sizes, operator
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.equal_bins import EqualBins
from linfuse.dialect.forms.scatters import scatter
from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.dialect.ir.checks import RangeError, check
from linfuse.dialect.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, is_float
from linfuse.dialect.ir.scalars import cast, scalar, sorts_before

from .joining import diff
from .searching import check_sorted, searchsorted

_HALF = 32
"""Of the bits of the widest integers."""


def flat_weights(weights: Tensor | None, x: Tensor) -> Tensor | None:
    """As a vector. They must have the shape of `x`."""
    if weights is None:
        return None
    arguments.require_rank(weights, "weights", x.ndim, x.ndim)
    for axis, pair in enumerate(zip(weights.shape, x.shape, strict=True)):
        agree(*pair, f"weights must have the size {{1}} of x on axis {axis}, got {{0}}")
    return weights.reshape(-1)


def bin_totals(bins: Tensor, weights: Tensor | None, length: Dim, dtype: DType) -> Tensor:
    """The weight in each of `length` bins. Any other bin is left out."""

    def update(at: Sequence[Expr], _: Sequence[Expr]) -> tuple[Expr, Expr]:
        weight = scalar(1, dtype) if weights is None else cast(weights[at], dtype)
        return as_position(bins[at]), weight

    return scatter(filled([length], 0, dtype), bins.shape, update)


def _whole_totals(bins: Tensor, weights: Tensor | None, length: Dim) -> Tensor:
    """In 64 bits. For weights that are as wide, the sum of their upper halves shows whether a
    total fits, even if it has wrapped around and back on the way."""
    if weights is None or weights.dtype not in (INT64, UINT64):
        return bin_totals(bins, weights, length, INT64)
    dtype = weights.dtype
    totals = bin_totals(bins, weights, length, dtype)
    uppers = bin_totals(bins, compute(weights.shape, lambda *i: weights[i] >> _HALF), length, dtype)

    def overflowing(i: Expr) -> Expr:
        lower = cast(totals[i] - (uppers[i] << _HALF), UINT64)
        upper = uppers[i] + cast(lower >> _HALF, dtype)
        return select(upper == totals[i] >> _HALF, -1, cast(i, INT64))

    last = element(reduce([], [length], overflowing, Expr.maximum, -1, **{AUXILIARY: True}))
    rule = f"the weights in a bin must add up to a number that {dtype} holds"
    check(last < 0, RangeError, f"{rule}, but those in bin {{0}} do not; pass floats", last)
    return totals


@operator
def bincount(x: Tensor, weights: Tensor | None = None, minlength: Sizes = 0) -> Tensor:
    """How often each integer from 0 occurs in a vector, or the sum of its `weights` in float64.

    >>> lf.bincount([0, 2, 2])
    array([1, 0, 2])
    """
    arguments.require_rank(x, "x", 1, 1)
    if x.dtype != BOOL:
        arguments.require_integers(x, "x")
    least, attributes = arguments.length(minlength, "minlength"), {AUXILIARY: True}
    bins = x.astype(UINT64 if x.dtype == UINT64 else INT64)
    # As unsigned, a negative element is larger than any other.
    largest = element(
        reduce([], x.shape, lambda i: cast(bins[i], UINT64), Expr.maximum, 0, **attributes)
    )
    if x.dtype.kind == "i":
        check(cast(largest, INT64) >= 0, ValueError, "x must not be negative, got {0}", largest)
    count = select(index(sizes.extent(x.shape[0])) > 0, largest.minimum(1 << 62) + 1, 0)
    length = sizes.maximum(sizes.from_data(count), least)
    return bin_totals(bins, flat_weights(weights, x), length, INT64 if weights is None else FLOAT64)


@operator
def histogram(
    x: Tensor,
    bins: Tensor | Dim = 10,
    *,
    range: Any = None,
    weights: Tensor | None = None,
    density: bool = False,
) -> tuple[Tensor, Tensor]:
    """The count or weight of the elements in each bin, and the bins' edges.

    `bins` are the edges, or a number of equal bins. Those cover `range`, a pair of numbers, or else
    all of `x`. The last bin holds its right edge too. With `density`, the bins' areas add up to 1.
    Integer weights give int64, or uint64 for uint64, and 16-bit floats give float32.

    >>> lf.histogram([1, 2, 4, 9], [0, 2, 4])
    (array([1, 2]), array([0, 2, 4]))
    >>> lf.histogram([1, 2, 4, 9], 2, range=(0, 10))
    (array([3, 1]), array([ 0.,  5., 10.]))
    """
    weights, x = flat_weights(weights, x), x.reshape(-1)
    if isinstance(bins, Tensor) and bins.ndim:
        edges, codes = bins, bins_between(bins, x)
    else:
        equal = EqualBins(x, bins, range)
        edges, codes = equal.edges, equal.bins_of(x)
    length = edges.shape[0] - 1
    if arguments.flag(density, "density"):
        totals = bin_totals(codes, weights, length, INT64 if weights is None else FLOAT64)
        return totals / diff(edges).astype(FLOAT64) / totals.sum(), edges
    if weights is not None and is_float(weights.dtype):
        totals = bin_totals(codes, weights, length, FLOAT64)
        return totals.astype(FLOAT64 if weights.dtype == FLOAT64 else FLOAT32), edges
    return _whole_totals(codes, weights, length), edges


def check_edges(edges: Tensor) -> None:
    if edges.ndim != 1:
        raise ValueError(f"bins must be a number or a vector of edges, got shape {edges.shape}")
    sizes.require(edges.shape[0], ">", 0, ValueError, "bins must hold at least one edge, got none")
    check_sorted(edges, "bins must be in ascending order")


def bins_between(edges: Tensor, x: Tensor) -> Tensor:
    """The bin of each element of a vector: from -1, below the edges, to one past the last bin."""
    check_edges(edges)
    above = searchsorted(edges, x, "right", out_int32=True)
    last = element(edges, sizes.extent(edges.shape[0] - 1))

    def bin_of(i: Expr) -> Expr:
        is_last = ~sorts_before(x[i], last) & ~sorts_before(last, x[i])
        return select(is_last, above[i] - 2, above[i] - 1)

    return compute(x.shape, bin_of)
