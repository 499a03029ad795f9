"""Running totals."""

from typing import Any

import numpy as np

from linfuse.dialect.core import arguments
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import is_float
from linfuse.dialect.numpy_api.ufuncs import call_ufunc
from linfuse.dialect.ops.comparisons import where as choose

from .declaring import numpy_function


def _running(ufunc: np.ufunc, a: Tensor, axis: int | None, dtype: Any) -> Any:
    rows = a.reshape(-1) if axis is None or not a.ndim else a
    options = {"axis": 0 if axis is None else arguments.axis(axis, rows.ndim), "dtype": dtype}
    return call_ufunc(ufunc, "accumulate", (rows,), options)


@numpy_function
def cumsum(a: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    return _running(np.add, a, axis, dtype)


@numpy_function
def cumprod(a: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    return _running(np.multiply, a, axis, dtype)


@numpy_function
def nancumsum(a: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    return cumsum(choose(a != a, 0, a) if is_float(a.dtype) else a, axis, dtype)


@numpy_function
def nancumprod(a: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    return cumprod(choose(a != a, 1, a) if is_float(a.dtype) else a, axis, dtype)
