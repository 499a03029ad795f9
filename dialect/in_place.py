"""`x += y` and its relatives on a traced array, which keep the dtype and shape, as in NumPy."""

import numpy as np

from . import sizes
from .dtypes import accumulator
from .tensor import OPERATORS, Tensor


def updated(name: str, x: Tensor, result: Tensor) -> Tensor:
    """The `result` of the operator `name`, as NumPy would store it in `x`."""
    if not np.can_cast(accumulator(result.dtype), accumulator(x.dtype), "same_kind"):
        raise TypeError(
            f"{name} in place must give the kind of the array's {x.dtype}, got {result.dtype}; "
            "assign the result instead, as in x = x / y"
        )
    rule = f"{name} in place must keep the array's shape"
    if result.ndim != x.ndim:
        raise ValueError(f"{rule} {x.shape}, got {result.shape}")
    for axis, (old, new) in enumerate(zip(x.shape, result.shape, strict=True)):
        message = f"{rule}, but axis {axis} goes from size {{0}} to {{1}}"
        sizes.require(old, "==", new, ValueError, message)
    return result if result.dtype == x.dtype else OPERATORS["astype"](result, x.dtype)
