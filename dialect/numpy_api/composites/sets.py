"""Distinct values, and operations on sets."""

from typing import Any

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import as_position, compute, element
from linfuse.dialect.core.promotion import check_range, result_dtype
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.distinct import Asked
from linfuse.dialect.ops.joining import concat
from linfuse.dialect.ops.sets import distinct
from linfuse.dialect.ops.sorting import sort

from .declaring import numpy_function
from .distinct_rows import distinct_along
from .membership import isin


@numpy_function
def unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """With `sorted=False` NumPy promises no order, so the same one serves."""
    asked = Asked(bool(return_index), bool(return_inverse), bool(return_counts))
    axis = None if axis is None else arguments.axis(axis, ar.ndim)
    if axis is None or ar.ndim == 1:
        results = distinct(ar, asked, bool(equal_nan))
    else:
        results = distinct_along(ar, axis, asked)
    return tuple(results) if any(asked) else results[0]


def _in_common(name: str, *arrays: Tensor, weak: bool = False) -> list[Tensor]:
    dtype = result_dtype(name, *arrays, weak=weak)
    for x in arrays:
        check_range(name, x, dtype)
    return [x.reshape(-1).astype(dtype) for x in arrays]


@numpy_function
def union1d(ar1: Tensor, ar2: Tensor) -> Any:
    return unique(concat(_in_common("union1d", ar1, ar2, weak=True)))


@numpy_function
def intersect1d(
    ar1: Tensor, ar2: Tensor, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    a, b = _in_common("intersect1d", ar1, ar2)
    if not return_indices:
        return unique(a[isin(a, b)])

    def shared(x: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        [positions] = isin(x, other).nonzero()
        values, firsts = unique(x[positions], True)
        return values, positions[firsts]

    values, in_a = shared(a, b)
    return values, in_a, shared(b, values)[1]


@numpy_function
def setdiff1d(ar1: Tensor, ar2: Tensor, assume_unique: bool = False) -> Any:
    rest = ar1[isin(ar1, ar2, invert=True)]
    return rest if assume_unique else unique(rest)


@numpy_function
def setxor1d(ar1: Tensor, ar2: Tensor, assume_unique: bool = False) -> Any:
    a, b = _in_common("setxor1d", ar1, ar2)
    rest = concat([a, b])[concat([isin(a, b, invert=True), isin(b, a, invert=True)])]
    if assume_unique:
        return sort(rest)
    values = unique(rest)
    if a.dtype.kind in "biu":
        return values
    # The NaN of one array does not equal that of the other, so the last value may count twice.
    extra = sizes.symbol(as_position(element((a != a).any() & (b != b).any())))
    last = sizes.extent(values.size) - 1
    return compute([values.size + extra], lambda k: element(values, k.minimum(last)))
