"""Products of arrays."""

from typing import Any

from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ops import (
    arithmetic,
    contractions,
)

from .declaring import numpy_function


@numpy_function
def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Tensor:
    return contractions.einsum(subscripts, *operands)


@numpy_function
def dot(a: Tensor, b: Tensor) -> Tensor:
    if not a.ndim or not b.ndim:
        return arithmetic.multiply(a.astype(a.dtype), b.astype(b.dtype))
    return contractions.tensordot(a, b, (-1, -min(b.ndim, 2)))


@numpy_function
def inner(a: Tensor, b: Tensor) -> Tensor:
    return contractions.tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else dot(a, b)


@numpy_function
def outer(a: Tensor, b: Tensor) -> Tensor:
    return arithmetic.multiply(a.reshape(-1, 1), b.reshape(-1))
