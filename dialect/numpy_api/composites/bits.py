"""Bits that are packed into bytes."""

from typing import Any

import numpy as np

from linfuse.dialect.core import arguments
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ops import creation, joining, reshaping

from .declaring import along, at, numpy_function


@numpy_function
def unpackbits(a: Tensor, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    if a.dtype != np.uint8:
        raise TypeError(f"a must hold uint8, got {a.dtype}")
    x, axis = arguments.array_and_axis(a if a.ndim else a.reshape(1), axis)
    is_big = arguments.choice(bitorder, "bitorder", "big", "little") == "big"
    places = along(creation.arange(8, dtype=np.uint8), axis, x.ndim)
    bits = reshaping.expand_dims(x, axis + 1) >> (7 - places if is_big else places) & 1
    bits = reshaping.merge_axes(bits, [1 + (k == axis) for k in range(x.ndim)])
    if count is None:
        return bits
    count, size = arguments.dim(count, "count"), bits.shape[axis]
    if count < -size:
        raise ValueError(f"count must be at least {-size}, got {count}")
    if count <= size:
        return bits[at(axis, slice(count))].copy()
    return joining.pad(bits, [(0, count - size if k == axis else 0) for k in range(x.ndim)])
