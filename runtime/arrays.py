"""Turns what users pass into NumPy arrays that compiled code can read, if possible in place."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .dtypes import DTYPES, SUPPORTED, dtype_named
from .tensors import from_dlpack

Array: TypeAlias = NDArray[Any]

_DLPACK_CPU, _DLPACK_PINNED = 1, 3
_ON_CPU = "and must be on the CPU, unless it is on an NVIDIA GPU and an argument for target='cuda'"


class Strided(Protocol):
    """What NumPy's arrays and those on a device have in common."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def flags(self) -> Any: ...


class RangeError(OverflowError, ValueError):
    """A Python int that its dtype cannot hold: an OverflowError in NumPy, and a bad argument."""


def as_array(value: Any, name: str) -> Array:
    """An aligned array of a supported dtype, in native byte order and with any strides."""
    array = value if type(value) is np.ndarray else _convert(value, name)
    if array.dtype in SUPPORTED and array.flags.aligned:
        return array
    if array.dtype.name not in DTYPES:
        got = f"dtype {array.dtype}" if hasattr(value, "dtype") else f"{value!r:.60}"
        if hasattr(value, "columns"):
            got = f"a frame whose columns together have the dtype {array.dtype}"
        raise TypeError(
            f"{name} must hold numbers of one of the dtypes {', '.join(DTYPES)}; got {got}"
        )
    dtype = dtype_named(array.dtype.name)
    return array if array.dtype == dtype and array.flags.aligned else array.astype(dtype, order="C")


def pinned(value: Any) -> Any:
    """For an array, a view that keeps its shape and dtype even if another thread sets those."""
    return value.view() if type(value) is np.ndarray else value


def refuse_masked(value: Any, name: str) -> None:
    if isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise TypeError(
            f"{name} is a masked array, whose mask would be lost; pass {name}.filled(value)"
        )


def _convert(value: Any, name: str) -> Array:
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        raise RangeError(
            f"{name} must fit in 64 bits, got an int of {value.bit_length()} bits; pass a float"
        )
    if isinstance(value, int | float | np.generic):
        return np.asarray(value)
    if isinstance(value, np.ndarray):
        refuse_masked(value, name)
        return np.asarray(value)
    try:
        if not hasattr(value, "__dlpack__"):
            if hasattr(value, "__cuda_array_interface__"):
                raise TypeError(f"it is on a GPU, {_ON_CPU}")
            return np.asarray(value)
        if (device := value.__dlpack_device__()[0]) not in (_DLPACK_CPU, _DLPACK_PINNED):
            raise TypeError(f"it is on a device of DLPack type {int(device)}, {_ON_CPU}")
        return from_dlpack(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error
    except (TypeError, RuntimeError, BufferError, AttributeError) as error:
        raise TypeError(f"{name} cannot be read as an array: {error}") from error


def c_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def span_of(array: Strided) -> tuple[int, int]:
    """The bytes that an array lies in: their start, from its first element, and their number."""
    if 0 in array.shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + array.itemsize


def layout_key(array: Strided) -> Hashable:
    """All that traced code takes for granted of an array, apart from its guards."""
    shape = array.shape
    ones = tuple([size == 1 for size in shape]) if 1 in shape else len(shape)
    return array.dtype, ones, unit_strides(array)


def unit_strides(array: Strided) -> tuple[bool, ...] | None:
    """Which axes have a stride of one element; None if the array is C-contiguous."""
    if array.flags.c_contiguous:
        return None
    return tuple(stride == array.itemsize for stride in array.strides)
