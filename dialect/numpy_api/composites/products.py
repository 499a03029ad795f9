"""Products of arrays."""

from typing import Any

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ops import arithmetic, contractions, joining, reshaping

from .declaring import as_array, numpy_function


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


@numpy_function
def vdot(a: Tensor, b: Tensor) -> Tensor:
    return contractions.tensordot(a.reshape(-1), b.reshape(-1), 1)


@numpy_function
def kron(a: Any, b: Any) -> Tensor:
    a, b = as_array(a, "a"), as_array(b, "b")
    if not a.ndim or not b.ndim:
        return arithmetic.multiply(a, b)
    rank = max(a.ndim, b.ndim)
    a, b = (reshaping.expand_dims(x, range(rank - x.ndim)) for x in (a, b))
    blocks = reshaping.expand_dims(a, range(1, 2 * rank, 2))
    product = arithmetic.multiply(blocks, reshaping.expand_dims(b, range(0, 2 * rank, 2)))
    return reshaping.merge_axes(product, [2] * rank)


@numpy_function
def cross(
    a: Tensor, b: Tensor, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis

    def components(x: Tensor, along: int, name: str) -> list[Tensor]:
        arguments.require_rank(x, name, 1)
        x = reshaping.moveaxis(x, along, 0)
        message = f"cross: {name} must hold vectors of 3 components, got {{0}}"
        sizes.require(x.shape[0], "==", 3, ValueError, message)
        return [x[k] for k in range(3)]

    u, v = components(a, axisa, "a"), components(b, axisb, "b")
    return joining.stack([u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)], axisc)
