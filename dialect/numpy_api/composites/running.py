"""Running totals."""

from typing import Any

from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ops.reductions import cumulative_prod, cumulative_sum

from .declaring import numpy_function


@numpy_function
def cumsum(a: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    return cumulative_sum(a.reshape(-1) if axis is None else a, axis, dtype)


@numpy_function
def cumprod(a: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    return cumulative_prod(a.reshape(-1) if axis is None else a, axis, dtype)
