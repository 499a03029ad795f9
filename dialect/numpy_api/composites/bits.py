"""Bits that are packed into bytes."""

from typing import Any

import numpy as np

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ops import creation, joining, reshaping

from .declaring import along, at, numpy_function


def _places(bitorder: str, axis: int, ndim: int) -> Tensor:
    """The place of each bit in its byte, on a new axis behind `axis`."""
    is_big = arguments.choice(bitorder, "bitorder", "big", "little") == "big"
    places = along(creation.arange(8, dtype=np.uint8), axis, ndim)
    return 7 - places if is_big else places


@numpy_function
def packbits(a: Tensor, axis: Any = None, bitorder: str = "big") -> Any:
    if a.dtype.kind not in "biu":
        raise TypeError(f"a must hold bools or integers, got {a.dtype}")
    x, axis = arguments.array_and_axis(a if a.ndim else a.reshape(1), axis)
    count = (x.shape[axis] + 7) // 8
    rims = [(0, 8 * count - size if k == axis else 0) for k, size in enumerate(x.shape)]
    bits = joining.pad((x != 0).astype(np.uint8), rims)
    bits = bits.reshape(*x.shape[:axis], count, 8, *x.shape[axis + 1 :])
    return (bits << _places(bitorder, axis, x.ndim)).sum(axis + 1, np.uint8)


@numpy_function
def unpackbits(a: Tensor, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    if a.dtype != np.uint8:
        raise TypeError(f"a must hold uint8, got {a.dtype}")
    x, axis = arguments.array_and_axis(a if a.ndim else a.reshape(1), axis)
    bits = reshaping.expand_dims(x, axis + 1) >> _places(bitorder, axis, x.ndim) & 1
    bits = reshaping.merge_axes(bits, [1 + (k == axis) for k in range(x.ndim)])
    if count is None:
        return bits
    count, size = arguments.dim(count, "count"), bits.shape[axis]
    sizes.require(count, ">=", -size, ValueError, "count must be at least {1}, got {0}")
    if not sizes.decided(count, "<=", size):
        missing = sizes.at_least(count - size, 0)
        bits = joining.pad(bits, [(0, missing if k == axis else 0) for k in range(x.ndim)])
    return bits[at(axis, slice(count))].copy()
