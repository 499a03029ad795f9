"""Statistics."""

from typing import Any

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.registry import Scalar, operator
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import FLOAT64, DType, accumulator, as_dtype, is_float

from .arithmetic import maximum
from .elementary import sqrt
from .reductions import sum


def _real_dtype(x: Tensor, dtype: Any) -> DType:
    if dtype is None:
        return x.dtype if is_float(x.dtype) else FLOAT64
    if not is_float(wanted := as_dtype(dtype, "dtype")):
        raise TypeError(f"dtype must be a float, got {wanted}")
    return wanted


def _count(x: Tensor, axis: Any) -> Tensor:
    count = sizes.total([x.shape[k] for k in arguments.axes(axis, x.ndim)])
    return as_tensor(count, "the count").astype(FLOAT64)


@operator
def mean(x: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The mean over `axis`: one, several or all. Of integers, it is a float64.

    >>> lf.mean([[1, 2], [3, 5]], axis=0)
    array([2. , 3.5])
    """
    dtype = _real_dtype(x, dtype)
    total: Tensor = sum(x, axis, accumulator(dtype), keepdims=keepdims) / _count(x, axis)
    return total.astype(accumulator(dtype)).astype(dtype)


def _variance(x: Tensor, axis: Any, dtype: DType, correction: Tensor, keepdims: bool) -> Tensor:
    x = x.astype(accumulator(dtype))
    deviations = x - mean(x, axis, keepdims=True)
    freedom = maximum(_count(x, axis) - correction, 0)
    variance: Tensor = sum(deviations * deviations, axis, keepdims=keepdims) / freedom
    return variance.astype(x.dtype)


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
    dtype = _real_dtype(x, dtype)
    return _variance(x, axis, dtype, correction, keepdims).astype(dtype)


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
    dtype = _real_dtype(x, dtype)
    return sqrt(_variance(x, axis, dtype, correction, keepdims)).astype(dtype)
