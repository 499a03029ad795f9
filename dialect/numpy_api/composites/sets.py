"""Distinct values, and membership."""

from typing import Any

from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.numpy_api.ufuncs import refuse
from linfuse.dialect.ops.searching import searchsorted
from linfuse.dialect.ops.sets import Groups

from .declaring import numpy_function


@numpy_function
def unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    if axis is not None:
        refuse("unique", " with axis=")
    groups = Groups(ar, bool(return_index or return_inverse), bool(equal_nan))
    asked = {
        groups.indices: return_index,
        groups.inverse: return_inverse,
        groups.counts: return_counts,
    }
    others = [part() for part, is_asked in asked.items() if is_asked]
    return (groups.values(), *others) if others else groups.values()


@numpy_function
def isin(
    element: Tensor, test_elements: Tensor, assume_unique: bool = False, invert: bool = False
) -> Any:
    ordered = test_elements.reshape(-1).copy()
    ordered.sort()
    found = (searchsorted(ordered, element) != searchsorted(ordered, element, "right")) & (
        element == element
    )
    return ~found if invert else found
