"""DLPack's C structures: reads another library's capsule, and makes one for a result."""

import ctypes
import functools
from ctypes import (
    POINTER,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from linfuse.runtime.cpython import python_api

from .dtypes import DTYPES, dtype_named

CPU, CUDA, PINNED, CUDA_MANAGED = 1, 2, 3, 13

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_FLOAT8 = "e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu".split()
_SMALL_FLOATS = dict(enumerate([*_FLOAT8, "e2m3fn", "e3m2fn", "e2m1fn"], start=7))
_READ_ONLY, _IS_COPY = 1, 2

_is_named = python_api("PyCapsule_IsValid", c_int32, py_object, c_char_p)
_pointer_in = python_api("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


class Described(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...] | None
    """In bytes."""
    is_writable: bool | None
    """None for an unversioned capsule, which does not say."""
    device: int


def capsule_of(value: Any, **options: Any) -> Any:
    try:
        return value.__dlpack__(**options, max_version=(1, 0))
    except TypeError:  # It is from before DLPack 1.0.
        return value.__dlpack__(**options)


def _opened(capsule: Any) -> tuple[_Tensor, _Versioned | None]:
    """The tensor and its header. The capsule stays unused, so dropping it calls the deleter."""
    if not _is_named(capsule, b"dltensor_versioned"):
        if _is_named(capsule, b"dltensor"):
            return _Tensor.from_address(_pointer_in(capsule, b"dltensor")), None
        raise TypeError(f"__dlpack__ must give an unused DLPack capsule, got {capsule!r:.60}")
    managed = _Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))
    if managed.major != 1:
        raise TypeError(f"its DLPack version must be 1, got {managed.major}")
    return managed.tensor, managed


def _dtype_name(code: int, bits: int, lanes: int) -> str:
    if code in _SMALL_FLOATS:
        name = f"float{bits}_{_SMALL_FLOATS[code]}"
    else:
        kind = _KINDS.get(code, f"DLPack's code {code}, of bits: ")
        name = "bool" if (kind, bits) == ("bool", 8) else f"{kind}{bits}"
    return name if lanes == 1 else f"{name}_x{lanes}"


@functools.cache
def _dtype(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    if (name := _dtype_name(code, bits, lanes)) not in DTYPES:
        raise TypeError(f"its dtype must be one of {', '.join(DTYPES)}; got {name}")
    return dtype_named(name)


def describe(capsule: Any) -> Described:
    tensor, header = _opened(capsule)
    dtype = _dtype(tensor.code, tensor.bits, tensor.lanes)
    rank, strides = tensor.ndim, tensor.strides
    return Described(
        (tensor.data or 0) + tensor.byte_offset,
        tuple(tensor.shape[:rank]),
        dtype,
        tuple([_wrapped(step * dtype.itemsize) for step in strides[:rank]]) if strides else None,
        None if header is None else not header.flags & (_READ_ONLY | _IS_COPY),
        tensor.device_type,
    )


def _wrapped(stride: int) -> int:
    """To 64 bits. Some releases of CuPy give a stride of -1 as 2^62 - 1 elements of 4 bytes."""
    return (stride + (1 << 63)) % (1 << 64) - (1 << 63)


def capsule_for(
    address: int,
    array: Any,
    device: tuple[int, int],
    max_version: tuple[int, int] | None,
    is_copy: bool,
) -> Any:
    """For a C-contiguous array, which the capsule's consumer then keeps alive.

    NumPy makes the capsule of a view that nothing reads. Its deleter is C, and so is safe on any
    thread and while Python shuts down.
    """
    is_bfloat16 = array.dtype.name == "bfloat16"
    interface = {
        "version": 3,
        "shape": array.shape,
        "typestr": "<u2" if is_bfloat16 else array.dtype.str,
        "data": (address, False) if address else bytearray(),
    }
    view = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    capsule = view.__dlpack__(max_version=max_version)
    tensor, header = _opened(capsule)
    if header is not None and is_copy:
        header.flags |= _IS_COPY
    tensor.data, (tensor.device_type, tensor.device_id) = address, device
    if is_bfloat16:
        tensor.code = 4
    return capsule
