"""Reads a `.pdiparams` file: the program's parameters, nameless, in the order of their names.

Each is a header, a description and the elements, all little-endian. The header holds a version,
a count of levels of detail and another version, which are all 0, and the length of the description.
That is a protobuf message, with the dtype in field 1 and the sizes in field 2.
"""

import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from linfuse._support.files import opened, wrong_kind
from linfuse.dialect.ir.dtypes import named
from linfuse.runtime.inputs.arrays import Array

from .program import Program, Type

_HEADER = struct.Struct("<IQIi")
_ZEROS = 16  # The bytes of a header before its length.
_MAX_DESCRIPTION = 1024  # A size takes at most 11 bytes, and there are at most 64.
_DTYPE_FIELD, _SIZE_FIELD = 1 << 3, 2 << 3
_DTYPES = {
    **dict(enumerate(["bool", "int16", "int32", "int64", "float16", "float32", "float64"])),
    **dict(enumerate(["uint8", "int8", "bfloat16", "complex64", "complex128"], 20)),
}


def read_parameters(path: Path, program: Program) -> dict[int, Array]:
    """The array for each value that is a parameter. Paddle writes no file if there is none."""
    types = {variable.name: variable.type for variable in program.parameters}
    if not types:
        return {}
    if not path.exists():
        raise FileNotFoundError(
            f"{path} does not exist; it must hold the {len(types)} parameters of {program.path}"
        )
    arrays = {}
    foreign = f"it may belong to another model than {program.path}"
    with opened(path) as (file, start):
        if any(start[:_ZEROS]):
            raise wrong_kind("a file of parameters, as paddle.jit.save writes", start)
        length = os.fstat(file.fileno()).st_size
        for number, name in enumerate(sorted(types)):
            if file.tell() == length:
                raise ValueError(
                    f"it ends after {number} of {len(types)} parameters: it is truncated, or "
                    + foreign
                )
            label = f"parameter {name!a:.80}"
            found = _description(file, label)
            if found != types[name]:
                raise ValueError(f"{label} must be {types[name]}, got {found}: {foreign}")
            arrays[name] = _elements(file, length - file.tell(), found, label)
        if extra := length - file.tell():
            raise ValueError(f"it has {extra} more bytes after the last parameter: {foreign}")
    return {variable.value: arrays[variable.name] for variable in program.parameters}


def _varints(message: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in message:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield min(number, 1 << 64)
            number = shift = 0


def _description(file: BinaryIO, label: str) -> Type:
    start = file.tell()
    damaged = ValueError(f"it is damaged: there is no tensor at byte {start} for {label}")
    truncated = ValueError(f"it is truncated: it ends in the header of {label}")
    header = file.read(_HEADER.size)
    *zeros, length = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
    if any(zeros) or not 0 <= length <= _MAX_DESCRIPTION:
        raise damaged
    message = file.read(length)
    if len(header) < _HEADER.size or len(message) < length:
        raise truncated
    numbers = list(_varints(message))
    fields, values = numbers[::2], numbers[1::2]
    if not values or fields != [_DTYPE_FIELD] + [_SIZE_FIELD] * (len(values) - 1):
        raise damaged
    return Type(_DTYPES.get(values[0], f"dtype {values[0]}"), tuple(values[1:]))


def _elements(file: BinaryIO, available: int, type: Type, label: str) -> Array:
    dtype = named(type.dtype)
    needed = math.prod(type.shape) * dtype.itemsize
    if needed > available:
        raise ValueError(
            f"it is truncated: {label}, {type}, takes {needed} bytes, and {available} are left"
        )
    bits = np.frombuffer(file.read(needed), f"<u{dtype.itemsize}").reshape(type.shape)
    return (
        bits.astype(bool)
        if dtype.kind == "b"
        else bits.astype(f"u{bits.itemsize}", copy=False).view(dtype)
    )
