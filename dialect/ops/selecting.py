"""Selecting by rank.

As in a sort, NaN is above all else.
"""

from typing import NamedTuple

from linfuse.dialect.builder import Expr
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import as_position, compute, element, filled, reduce
from linfuse.dialect.core.tensor import Tensor

from .sorting import in_order


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def of_ranks(x: Tensor, ranks: Tensor) -> Tensor:
    """The elements that a sort of each row would put at `ranks`, which the caller keeps in range.

    `ranks` is a vector, or has one for each row. An empty row gives zeros.
    """
    shape, length = [*x.shape[:-1], ranks.shape[-1]], x.shape[-1]
    if sizes.identical(length, 0):
        return filled(shape, 0, x.dtype)
    [ordered] = in_order(x, x.ndim - 1, False, False)

    def picked(*i: Expr) -> Expr:
        at = i[: x.ndim]
        return element(ordered, *at[:-1], as_position(ranks[at[-ranks.ndim :]]))

    if sizes.decided(length, ">", 0):
        return compute(shape, picked)
    return reduce(shape, [sizes.minimum(length, 1)], picked, lambda _, new: new, 0)


def partitioned(x: Tensor, ranks: Tensor, of_positions: bool) -> Tensor:
    """Each row, or its positions, in an order that agrees with a sort at the vector `ranks`."""
    return in_order(x, x.ndim - 1, False, of_positions)[-1]
