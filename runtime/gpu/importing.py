"""Takes another library's device array where it is, by DLPack or `__cuda_array_interface__`."""

import contextlib
import functools
import math
import operator
from typing import Any

import numpy as np

from linfuse.runtime.inputs.arrays import Array, as_array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.dlpack import CUDA, CUDA_MANAGED, capsule_of, describe
from linfuse.runtime.inputs.dtypes import DTYPES
from linfuse.runtime.inputs.tensors import exportable, is_mutable, may_write

from .arrays import DeviceArray, Layout, Origin
from .cuda import LEGACY_STREAM, cuda
from .driver import DeviceError

MAX_RANK = 64

_MISALIGNED = "its address and strides must be multiples of {} bytes"

_ON_HOST = (np.ndarray, np.generic, int, float, list, tuple)


def as_any_array(value: Any, name: str) -> Array | DeviceArray:
    """As `as_array`, but an array on a GPU stays there."""
    array = as_device_array(value, name)
    return as_array(value, name) if array is None else array


def as_device_array(value: Any, name: str) -> DeviceArray | None:
    if isinstance(value, _ON_HOST):
        return None
    try:
        return value if isinstance(value, DeviceArray) else _imported(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as a device array: {error}") from error
    except (TypeError, RuntimeError, BufferError, AttributeError, LookupError) as error:
        raise TypeError(f"{name} cannot be read as a device array: {error}") from error


def _imported(value: Any) -> DeviceArray | None:
    has_dlpack = hasattr(value, "__dlpack__") and hasattr(value, "__dlpack_device__")
    if has_dlpack and (device := value.__dlpack_device__())[0] in (CUDA, CUDA_MANAGED):
        return _checked(_by_dlpack(value, int(device[1])))
    source = exportable(value)
    interface = getattr(source, "__cuda_array_interface__", None)
    return (
        None if interface is None else _checked(_by_interface(source, interface, source is value))
    )


def _by_dlpack(value: Any, ordinal: int) -> DeviceArray:
    """The producer makes our stream wait for its own. PyTorch needs its device to be current."""
    try:
        current: Any = cuda(ordinal).current
    except DeviceError:  # The simulator needs no driver, and a call for a GPU will say so.
        current = contextlib.nullcontext()
    with current:
        source = exportable(value)
        capsule = capsule_of(source, stream=LEGACY_STREAM)
    found = describe(capsule)
    origin = Origin(capsule, source is value and may_write(value, found), ordinal)
    return DeviceArray(found.address, found.shape, found.dtype, found.strides, origin=origin)


def _by_interface(value: Any, interface: dict[str, Any], is_original: bool) -> DeviceArray:
    dtype, (address, is_read_only) = np.dtype(interface["typestr"]), interface["data"]
    if not (dtype.name in DTYPES or is_time(dtype)) or not dtype.isnative:
        raise TypeError(f"its dtype must be one of {', '.join(DTYPES)}; got {dtype.str}")
    if interface.get("mask") is not None:
        raise TypeError("it has a mask, which would be lost")
    stream = interface.get("stream")
    if stream is not None and not 0 < operator.index(stream) < 1 << 64:
        raise ValueError(f"its stream must be None or above 0, got {stream}")
    shape, strides = (
        None if given is None else tuple(map(operator.index, given))
        for given in (interface["shape"], interface.get("strides"))
    )
    if shape is None or len(shape if strides is None else strides) != len(shape):
        raise ValueError(f"its shape {shape} and strides {strides} are not an array's")
    # One that has arithmetic, but none in place, is immutable whatever its interface says.
    is_writable = not is_read_only and (is_mutable(value) or not hasattr(type(value), "__add__"))
    origin = Origin(value, is_original and is_writable, stream=stream)
    return DeviceArray(operator.index(address or 0), shape, dtype, strides, origin=origin)


def _checked(array: DeviceArray) -> DeviceArray:
    """A GPU cannot read a misaligned element, and the attempt would spoil its whole context."""
    _check_layout(array._layout)
    if array.size and array._address % array.itemsize:
        raise ValueError(_MISALIGNED.format(array.itemsize))
    low, length = array._layout.span
    if length and not 0 < array._address + low <= (1 << 63) - length:
        raise ValueError(f"its address {array._address:#x} cannot hold it")
    return array


@functools.lru_cache(maxsize=256)
def _check_layout(layout: Layout) -> None:
    shape = layout.shape
    if len(shape) > MAX_RANK:
        raise ValueError(f"it can have {MAX_RANK} dimensions, got {len(shape)}")
    if math.prod(max(size, 1) for size in shape) >= 1 << 63 or min(shape, default=0) < 0:
        raise ValueError(f"its shape {shape} is not an array's")
    axes = zip(shape, layout.strides, strict=True)
    if any(stride % layout.itemsize for size, stride in axes if size > 1):
        raise ValueError(_MISALIGNED.format(layout.itemsize))
