"""What an array is, and its shapes."""

import functools
from typing import Any

import numpy as np

from linfuse.dialect.core import arguments, sizes, views
from linfuse.dialect.core.conversion import as_shared, list_as
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import BOOL
from linfuse.dialect.numpy_api.creators import CREATORS
from linfuse.dialect.numpy_api.ufuncs import refuse
from linfuse.dialect.ops import contractions, creation, joining, reshaping
from linfuse.dialect.ops.comparisons import where as choose

from .declaring import COMPOSITES, numpy_function

COMPOSITES.update(shape=lambda a: a.shape, ndim=lambda a: a.ndim)
COMPOSITES.update(iscomplexobj=lambda x: False, isrealobj=lambda x: True)


@numpy_function
def size(a: Tensor, axis: Any = None) -> Any:
    return sizes.total([a.shape[k] for k in arguments.axes(axis, a.ndim)])


@numpy_function
def result_type(*arrays_and_dtypes: Any) -> Any:
    def sample(x: Any) -> Any:
        if isinstance(x, sizes.Size):
            x = x.as_tensor()
        return x if not isinstance(x, Tensor) else x.dtype.type(0).item() if x.weak else x.dtype

    return np.result_type(*map(sample, arrays_and_dtypes))


@numpy_function
def can_cast(from_: Tensor, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(from_.dtype, to, casting)


@numpy_function
def copy(a: Tensor, order: Any = None) -> Any:
    return CREATORS["array"](a, order=order)


@numpy_function
def ravel(a: Tensor, order: str = "C") -> Tensor:
    if order == "F":
        a = a.T
    elif order != "C":
        refuse("ravel", " with this order=")
    return reshaping.reshaped_view(a, [a.size], views.contiguity(a))


@numpy_function
def transpose(a: Tensor, axes: Any = None) -> Tensor:
    return a.T if axes is None else reshaping.permute_dims(a, axes)


@numpy_function
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    order, first, second = list(range(a.ndim)), *(arguments.axis(k, a.ndim) for k in (axis1, axis2))
    order[first], order[second] = second, first
    return reshaping.permute_dims(a, order)


@numpy_function
def fliplr(m: Tensor) -> Tensor:
    return reshaping.flip(m, 1)


@numpy_function
def flipud(m: Tensor) -> Tensor:
    return reshaping.flip(m, 0)


def at_least(rank: int, x: Tensor) -> Tensor:
    return x if x.ndim >= rank else reshaping.expand_dims(x, range(rank - x.ndim))


def _each_at_least(rank: int, *arys: Any) -> Any:
    """The first two axes come in front, and a third behind."""
    arrays = [at_least(min(rank, 2), as_shared(list_as(x, None, "arys"), "arys")) for x in arys]
    results = tuple(x if x.ndim >= rank else x[..., None] for x in arrays)
    return results[0] if len(results) == 1 else results


COMPOSITES.update({f"atleast_{k}d": functools.partial(_each_at_least, k) for k in (1, 2, 3)})


@numpy_function
def broadcast_arrays(*args: Any) -> Any:
    return reshaping.broadcast_arrays(*args)


@numpy_function
def meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    return creation.meshgrid(*xi, indexing=indexing)


@numpy_function
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    matrices, k = (
        reshaping.moveaxis(a, (axis1, axis2), (-2, -1)),
        arguments.integer(offset, "offset"),
    )
    corner = matrices[..., max(-k, 0) :, max(k, 0) :]
    side = sizes.minimum(*corner.shape[-2:])
    line = contractions.einsum("...ii->...i", corner[..., :side, :side])
    return reshaping.broadcast_to(line, line.shape)  # Which is read-only, as NumPy's is.


@numpy_function
def diag(v: Tensor, k: int = 0) -> Any:
    arguments.require_rank(v, "v", 1, 2)
    if v.ndim == 2:
        return diagonal(v, k)
    k = arguments.integer(k, "k")
    by_column = joining.pad(v, (max(k, 0), max(-k, 0)))
    return choose(
        creation.eye(by_column.shape[0], k=k, dtype=BOOL), by_column, creation.zeros((), v.dtype)
    )


@numpy_function
def trace(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@numpy_function
def diagflat(v: Tensor, k: int = 0) -> Any:
    return diag(v.reshape(-1), k)


@numpy_function
def rot90(m: Tensor, k: int = 1, axes: Any = (0, 1)) -> Any:
    plane, turns = arguments.several(axes), arguments.integer(k, "k") % 4
    if len(plane) != 2:
        raise ValueError(f"axes must name two axes, got {axes!r:.60}")
    first, second = arguments.axes(plane, m.ndim, "axes")
    flipped = reshaping.flip(m, [(), second, (first, second), first][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped
