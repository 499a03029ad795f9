"""Distinct values.

They come in ascending order. As the Array API says, each NaN is a value of its own.
"""

from typing import NamedTuple

from linfuse.dialect.builder import Expr, index
from linfuse.dialect.core.compute import as_position, compute, element, filled, gather
from linfuse.dialect.core.registry import operator
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.scatters import scatter
from linfuse.dialect.forms.sweeps import scan
from linfuse.dialect.ir.dtypes import INT64
from linfuse.dialect.ir.scalars import sorts_before
from linfuse.dialect.support.lazy import cached_property

from .gathering import nonzero
from .joining import diff
from .sorting import in_order


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


class Groups:
    """The runs of equal values in the sorted elements of an array."""

    def __init__(self, x: Tensor, with_positions: bool, equal_nan: bool = False) -> None:
        self._x = x
        self._sorted, *self._order = in_order(x.reshape(-1), 0, False, with_positions)

        def is_first(i: Expr) -> Expr:
            before, value = element(self._sorted, (i - 1).maximum(0)), self._sorted[i]
            return (i == index(0)) | (sorts_before(before, value) if equal_nan else before != value)

        self._is_first = compute(self._sorted.shape, is_first)

    @cached_property
    def _starts(self) -> Tensor:
        starts: Tensor = nonzero(self._is_first)[0]
        return starts

    def values(self) -> Tensor:
        return gather(self._sorted, self._starts, 0)

    def indices(self) -> Tensor:
        return gather(self._order[0], self._starts, 0)

    def counts(self) -> Tensor:
        counts: Tensor = diff(self._starts, append=self._x.size)
        return Tensor(counts.value, INT64, self._starts.shape)

    def inverse(self) -> Tensor:
        group, order = scan(self._is_first, 0, Expr.__add__, 0, INT64), self._order[0]
        start = filled(order.shape, -1, INT64)
        flat = scatter(start, order.shape, lambda at, _: (as_position(order[at]), group[at]))
        return flat.reshape(self._x.shape)


@operator
def unique_values(x: Tensor) -> Tensor:
    """The distinct values.

    >>> lf.unique_values([[3, 1], [3, 2]])
    array([1, 2, 3])
    """
    return Groups(x, False).values()


@operator
def unique_counts(x: Tensor) -> UniqueCountsResult:
    """The distinct `values`, and the `counts` of each."""
    groups = Groups(x, False)
    return UniqueCountsResult(groups.values(), groups.counts())


@operator
def unique_inverse(x: Tensor) -> UniqueInverseResult:
    """The distinct `values`, and as `inverse_indices` the place of each element among them."""
    groups = Groups(x, True)
    return UniqueInverseResult(groups.values(), groups.inverse())


@operator
def unique_all(x: Tensor) -> UniqueAllResult:
    """The distinct `values`, their first `indices`, the `inverse_indices` and the `counts`."""
    groups = Groups(x, True)
    return UniqueAllResult(groups.values(), groups.indices(), groups.inverse(), groups.counts())
