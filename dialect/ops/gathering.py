"""Picking elements."""

from linfuse.dialect.builder import Expr, unravel
from linfuse.dialect.core import arguments
from linfuse.dialect.core.compute import (
    as_position,
    broadcast_at,
    compute,
    element,
    extents,
    gather,
)
from linfuse.dialect.core.promotion import broadcast_shapes
from linfuse.dialect.core.registry import operator
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.compaction import chosen_by
from linfuse.dialect.indexing.selection import checked_positions
from linfuse.dialect.ir.dtypes import BOOL, INT64
from linfuse.dialect.ir.scalars import cast


@operator
def take(x: Tensor, indices: Tensor, axis: int | None = None) -> Tensor:
    """The elements at `indices` along `axis`, or of the flattened array if there is none.

    A negative index counts from the end, and one that is out of range is an IndexError.

    >>> lf.take([10, 20, 30], [2, -3])
    array([30, 10])
    """
    if axis is None or x.ndim == 0:
        x = x.reshape(-1)
    axis = 0 if axis is None else arguments.axis(axis, x.ndim)
    if indices.dtype != BOOL:
        arguments.require_integers(indices, "indices")
    return gather(x, checked_positions(indices, x.shape[axis], axis), axis)


@operator
def take_along_axis(x: Tensor, indices: Tensor, axis: int | None = -1) -> Tensor:
    """From each row along `axis`, the elements at that row's `indices`, as `argsort` gives them."""
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = arguments.axis(axis, x.ndim)
    arguments.require_integers(indices, "indices")
    arguments.require_rank(indices, "indices", x.ndim, x.ndim)
    positions, rows = checked_positions(indices, x.shape[axis], axis), list(x.shape)
    rows[axis] = 1
    shape = broadcast_shapes("take_along_axis", rows, indices.shape, error=IndexError)

    def picked(*i: Expr) -> Expr:
        at = list(broadcast_at(x, i))
        at[axis] = as_position(positions[broadcast_at(positions, i)])
        return element(x, *at)

    return compute(shape, picked)


@operator
def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements that are not zero, in C order.

    >>> lf.nonzero([[0, 7], [3, 0]])
    (array([0, 1]), array([1, 0]))
    """
    arguments.require_rank(x, "x", 1)
    flat, lengths = chosen_by(x.astype(BOOL)).positions(), extents(x.shape)

    def along(axis: int) -> Tensor:
        return compute(
            flat.shape, lambda i: cast(unravel(as_position(flat[i]), lengths)[axis], INT64)
        )

    return (flat,) if x.ndim == 1 else tuple(map(along, range(x.ndim)))
