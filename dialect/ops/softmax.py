"""Softmax and its relatives.

Each subtracts the largest element first, so that nothing overflows.
"""

from typing import Any

from linfuse.dialect.core import arguments
from linfuse.dialect.core.registry import operator
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import FLOAT64, DType, accumulator, is_float

from .comparisons import isfinite, where
from .elementary import exp, log
from .reductions import extremum, sum
from .reshaping import squeeze


def _widened(x: Tensor) -> tuple[Tensor, DType]:
    """What to compute with, and the result's dtype."""
    dtype = x.dtype if is_float(x.dtype) else FLOAT64
    return x.astype(accumulator(dtype)), dtype


def _finite_peak(x: Tensor, axis: Any) -> Tensor:
    peak = extremum(x, axis, True, True)
    return where(isfinite(peak), peak, 0)


@operator
def softmax(x: Tensor, axis: Any = -1) -> Tensor:
    """`exp(x)` divided by its sum along `axis`. An element of -inf gets 0.

    >>> lf.softmax([1000, -np.inf, 1000])
    array([0.5, 0. , 0.5])
    """
    x, dtype = _widened(x)
    weights = exp(x - extremum(x, axis, True, True))
    shares: Tensor = weights / sum(weights, axis, keepdims=True)
    return shares.astype(dtype)


@operator
def log_softmax(x: Tensor, axis: Any = -1) -> Tensor:
    """The logarithm of `softmax`, accurate where that underflows."""
    x, dtype = _widened(x)
    shifted = x - _finite_peak(x, axis)
    logarithms: Tensor = shifted - log(sum(exp(shifted), axis, keepdims=True))
    return logarithms.astype(dtype)


@operator
def logsumexp(x: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))` over `axis`: one, several or all."""
    x, dtype = _widened(x)
    peak = _finite_peak(x, axis)
    total: Tensor = (log(sum(exp(x - peak), axis, keepdims=True)) + peak).astype(dtype)
    return (
        total
        if arguments.flag(keepdims, "keepdims")
        else squeeze(total, arguments.axes(axis, x.ndim))
    )
