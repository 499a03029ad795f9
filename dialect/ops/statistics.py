"""Statistics."""

from typing import Any

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.registry import Scalar, operator
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import FLOAT64, DType, accumulator, as_dtype, is_float

from .arithmetic import maximum
from .comparisons import where
from .creation import zeros
from .elementary import sqrt
from .reductions import sum


def real_dtype(x: Tensor, dtype: Any = None) -> DType:
    """The float `dtype` that is asked for, or else that of the mean of `x`."""
    if dtype is None:
        return x.dtype if is_float(x.dtype) else FLOAT64
    if not is_float(wanted := as_dtype(dtype, "dtype")):
        raise TypeError(f"dtype must be a float, got {wanted}")
    return wanted


def _count(x: Tensor, axis: Any, keepdims: bool, counted: Tensor | None) -> Tensor:
    if counted is not None:
        return sum(counted, axis, keepdims=keepdims).astype(FLOAT64)
    count = sizes.total([x.shape[k] for k in arguments.axes(axis, x.ndim)])
    return as_tensor(count, "the count").astype(FLOAT64)


def _only(counted: Tensor | None, x: Tensor) -> Tensor:
    return x if counted is None else where(counted, x, zeros((), x.dtype))


def mean_of(x: Tensor, counted: Tensor | None, axis: Any, dtype: Any, keepdims: bool) -> Tensor:
    """The mean of the elements that the mask `counted`, of the same shape, selects, or of all."""
    dtype = real_dtype(x, dtype)
    total = sum(_only(counted, x), axis, accumulator(dtype), keepdims=keepdims)
    quotient: Tensor = total / _count(x, axis, keepdims, counted)
    return quotient.astype(accumulator(dtype)).astype(dtype)


def variance_of(
    x: Tensor,
    counted: Tensor | None,
    axis: Any,
    dtype: DType,
    correction: Tensor,
    keepdims: bool,
    centre: Tensor | None = None,
) -> Tensor:
    """As `mean_of`. The result is still in the dtype in which `dtype` is summed."""
    x = x.astype(accumulator(dtype))
    centre = mean_of(x, counted, axis, None, True) if centre is None else centre.astype(x.dtype)
    deviations = _only(counted, x - centre)
    freedom = maximum(_count(x, axis, keepdims, counted) - correction, 0)
    variance: Tensor = sum(deviations * deviations, axis, keepdims=keepdims) / freedom
    return variance.astype(x.dtype)


@operator
def mean(x: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The mean over `axis`: one, several or all. Of integers, it is a float64.

    >>> lf.mean([[1, 2], [3, 5]], axis=0)
    array([2. , 3.5])
    """
    return mean_of(x, None, axis, dtype, keepdims)


@operator
def var(
    x: Tensor,
    axis: Any = None,
    dtype: Any = None,
    *,
    correction: Scalar = 0,
    keepdims: bool = False,
) -> Tensor:
    """The variance over `axis`: the sum of n squared deviations, divided by `n - correction`."""
    dtype = real_dtype(x, dtype)
    return variance_of(x, None, axis, dtype, correction, keepdims).astype(dtype)


@operator
def std(
    x: Tensor,
    axis: Any = None,
    dtype: Any = None,
    *,
    correction: Scalar = 0,
    keepdims: bool = False,
) -> Tensor:
    """The standard deviation over `axis`: the square root of `var`."""
    dtype = real_dtype(x, dtype)
    return sqrt(variance_of(x, None, axis, dtype, correction, keepdims)).astype(dtype)
