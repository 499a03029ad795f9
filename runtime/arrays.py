"""Turns what users pass into NumPy arrays that compiled code can read, if possible in place."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
DTYPES = {dtype.name: dtype for dtype in map(np.dtype, [*_NAMES.split(), ml_dtypes.bfloat16])}
_SUPPORTED = frozenset(DTYPES.values())

_DLPACK_CPU, _DLPACK_PINNED = 1, 3


class RangeError(OverflowError, ValueError):
    """A Python int that its dtype cannot hold: an OverflowError in NumPy, and a bad argument."""


def as_array(value: Any, name: str) -> Array:
    """An aligned array of a supported dtype, in native byte order and with any strides."""
    array = value if type(value) is np.ndarray else _convert(value, name)
    if array.dtype in _SUPPORTED and array.flags.aligned:
        return array
    if array.dtype.name not in DTYPES:
        got = f"dtype {array.dtype}" if hasattr(value, "dtype") else f"{value!r:.60}"
        raise TypeError(
            f"{name} must hold numbers of one of the dtypes {', '.join(DTYPES)}; got {got}"
        )
    return array.astype(DTYPES[array.dtype.name], order="C")


def _convert(value: Any, name: str) -> Array:
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        raise RangeError(
            f"{name} must fit in 64 bits, got an int of {value.bit_length()} bits; pass a float"
        )
    if isinstance(value, int | float | np.generic):
        return np.asarray(value)
    if isinstance(value, np.ndarray):
        if np.ma.is_masked(value):
            raise TypeError(
                f"{name} is a masked array, whose mask would be lost; pass {name}.filled(value)"
            )
        return np.asarray(value)
    try:
        if not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        if (device := value.__dlpack_device__()[0]) not in (_DLPACK_CPU, _DLPACK_PINNED):
            raise TypeError(
                f"it is on a device of DLPack type {int(device)}, and must be on the CPU"
            )
        return _from_dlpack(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error
    except (TypeError, RuntimeError, BufferError, AttributeError) as error:
        raise TypeError(f"{name} cannot be read as an array: {error}") from error


def _from_dlpack(value: Any) -> Array:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError):
        if not hasattr(value, "__array__"):
            raise
        return np.asarray(value)  # NumPy's DLPack has no bfloat16.


def unit_strides(array: Array) -> tuple[bool, ...] | None:
    """Which axes have a stride of one element; None if the array is C-contiguous."""
    if array.flags.c_contiguous:
        return None
    return tuple(stride == array.itemsize for stride in array.strides)
