"""Distinct values.

They come in ascending order. As the Array API says, each NaN is a value of its own.
"""

from typing import NamedTuple

from linfuse.dialect.core.registry import operator
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.distinct import Asked, distinct_by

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


def distinct(x: Tensor, asked: Asked, equal_nan: bool = False) -> list[Tensor]:
    """The distinct values, followed by what else is `asked`."""
    results = distinct_by(
        x.reshape(-1), lambda y, positions: in_order(y, 0, False, positions), asked, equal_nan
    )
    if asked.inverse and x.ndim != 1:
        results[1 + asked.indices] = results[1 + asked.indices].reshape(x.shape)
    return results


@operator
def unique_values(x: Tensor) -> Tensor:
    """The distinct values.

    >>> lf.unique_values([[3, 1], [3, 2]])
    array([1, 2, 3])
    """
    return distinct(x, Asked())[0]


@operator
def unique_counts(x: Tensor) -> UniqueCountsResult:
    """The distinct `values`, and the `counts` of each."""
    return UniqueCountsResult(*distinct(x, Asked(counts=True)))


@operator
def unique_inverse(x: Tensor) -> UniqueInverseResult:
    """The distinct `values`, and as `inverse_indices` the place of each element among them."""
    return UniqueInverseResult(*distinct(x, Asked(inverse=True)))


@operator
def unique_all(x: Tensor) -> UniqueAllResult:
    """The distinct `values`, their first `indices`, the `inverse_indices` and the `counts`."""
    return UniqueAllResult(*distinct(x, Asked(True, True, True)))
