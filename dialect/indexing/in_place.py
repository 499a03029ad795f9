"""`x += y` and its relatives on a traced array, which keep the dtype and shape, as in NumPy."""

import numpy as np

from linfuse.dialect.core import sizes
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import DType, accumulator


def require_same_kind(name: str, dtype: DType, x: Tensor) -> None:
    if not np.can_cast(accumulator(dtype), accumulator(x.dtype), "same_kind"):
        raise TypeError(
            f"{name} in place must give the kind of the array's {x.dtype}, got {dtype}; "
            "assign the result instead, as in x = x / y"
        )


def has_no_elements(new: Tensor) -> bool:
    """Then an update keeps the old value. Otherwise an array of unknown size would get a value with
    a fixed size of 0, of which upstream rejects a slice whose size is unknown."""
    return any(isinstance(size, int) and size == 0 for size in new.shape)


def updated(name: str, x: Tensor, result: Tensor) -> Tensor:
    """The `result` of the operator `name`, as NumPy would store it in `x`."""
    require_same_kind(name, result.dtype, x)
    rule = f"{name} in place must keep the array's shape"
    if result.ndim != x.ndim:
        raise ValueError(f"{rule} {x.shape}, got {result.shape}")
    for axis, (old, new) in enumerate(zip(x.shape, result.shape, strict=True)):
        message = f"{rule}, but axis {axis} goes from size {{0}} to {{1}}"
        sizes.require(old, "==", new, ValueError, message)
    if has_no_elements(result):
        return x.detached()
    return result if result.dtype == x.dtype else OPERATORS["astype"](result, x.dtype)
