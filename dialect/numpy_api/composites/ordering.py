"""Orders other than a plain sort's: partial ones, and those by several keys."""

from typing import Any

from linfuse.dialect.builder import Expr, index, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import BOOL, INT64, is_integer
from linfuse.dialect.ir.scalars import cast
from linfuse.dialect.numpy_api.falling import opposite
from linfuse.dialect.ops.gathering import take_along_axis
from linfuse.dialect.ops.reshaping import moveaxis
from linfuse.dialect.ops.selecting import NEGLIGIBLE, partitioned
from linfuse.dialect.ops.sorting import argsort

from .declaring import as_array, numpy_function


def _ranks(kth: Tensor, length: Dim, size: Dim) -> Tensor:
    """As in NumPy, any will do for an array whose `size` is 0."""
    if not is_integer(kth.dtype):
        error = ValueError if kth.dtype == BOOL else TypeError
        raise error(f"kth must hold integers, got {kth.dtype}")
    if kth.ndim > 1:
        raise ValueError(f"kth must have at most 1 dimension, got shape {kth.shape}")
    flat = kth.reshape(-1)

    def from_start(k: Expr) -> Expr:
        given, n = cast(flat[k], INT64), cast(index(sizes.extent(length)), INT64)
        rank = given if kth.dtype.kind == "u" else select(given < 0, given + n, given)
        is_fine = (rank >= 0) & (rank < n) | (index(sizes.extent(size)) == 0)
        check(is_fine, ValueError, "kth must lie in [-{1}, {1}), got {0}", given, n)
        return rank.minimum(n - 1).maximum(0)

    return compute(flat.shape, from_start, **NEGLIGIBLE)


def _partition(
    a: Tensor, kth: Tensor, axis: Any, kind: Any, order: Any, descending: Any, of_positions: bool
) -> Tensor:
    arguments.choice(kind, "kind", "introselect")
    if order is not None:
        raise ValueError(f"order must be None, as a traced array has no fields; got {order!r:.60}")
    a, axis = arguments.array_and_axis(a, axis)
    turned = opposite if arguments.flag(descending, "descending") else lambda x: x
    rows = turned(moveaxis(a, axis, -1))
    rows = partitioned(rows, _ranks(kth, a.shape[axis], a.size), of_positions)
    return moveaxis(rows if of_positions else turned(rows), -1, axis).copy()


@numpy_function
def partition(
    a: Tensor,
    kth: Tensor,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
    descending: bool = False,
) -> Tensor:
    return _partition(a, kth, axis, kind, order, descending, False)


@numpy_function
def argpartition(
    a: Tensor,
    kth: Tensor,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
    descending: bool = False,
) -> Tensor:
    return _partition(a if a.ndim else a.reshape(1), kth, axis, kind, order, descending, True)


@numpy_function
def lexsort(keys: Any, axis: int = -1) -> Any:
    """A stable sort by each key in turn, so that the last one decides."""
    arrays = [as_array(key, f"keys[{k}]") for k, key in enumerate(keys)]
    if not arrays:
        raise TypeError("keys must have at least one array, got none")
    first, *others = arrays
    for k, key in enumerate(others, 1):
        if key.ndim != first.ndim:
            raise ValueError(f"keys[{k}] must have {first.ndim} dimensions, got {key.ndim}")
        for found, wanted in zip(key.shape, first.shape, strict=True):
            message = f"keys[{k}] must have the shape of keys[0], got a size of {{0}} for {{1}}"
            sizes.require(found, "==", wanted, ValueError, message)
    axis = arguments.axis(axis, max(first.ndim, 1))
    order = argsort(first, axis)
    if not first.ndim:
        return order[0]
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order
