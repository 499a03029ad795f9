"""Orders by several keys."""

from typing import Any

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.ops.gathering import take_along_axis
from linfuse.dialect.ops.sorting import argsort

from .declaring import as_array, numpy_function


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
