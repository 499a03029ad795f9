"""NumPy's dtypes and the MLIR types that stand for them."""

import importlib
from typing import Any, TypeAlias

import numpy as np
from mlir import ir

from linfuse.dialect.builder import element_of, int_type

DType: TypeAlias = np.dtype[Any]

BOOL, INT32, INT64, UINT64 = map(np.dtype, ("bool", "int32", "int64", "uint64"))
FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("float16", "float32", "float64"))

NOWHERE = np.iinfo(INT64).max
"""Stands for no position, and loses to any in a minimum."""

ZONE = "linfuse.zone"
"""The key of a zone in a dtype's metadata."""

_FLOATS = {
    "float16": ir.F16Type,
    "bfloat16": ir.BF16Type,
    "float32": ir.F32Type,
    "float64": ir.F64Type,
}
_NAMES = ("bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)), *_FLOATS)


def named(name: str) -> DType:
    if name == "bfloat16":  # Loading ml_dtypes takes longer than loading all else.
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16)  # type: ignore[no-any-return]
    return np.dtype(name)


def as_dtype(spec: Any, name: str, *, times: bool = False) -> DType:
    """The supported dtype, in native byte order, that the argument `name` asks for."""
    try:
        found = None if spec is None else named(spec) if isinstance(spec, str) else np.dtype(spec)
    except (TypeError, ValueError, SyntaxError):
        found = None
    if found is not None and found.name in _NAMES:
        return named(found.name)
    if found is not None and times and is_time(found) and np.datetime_data(found)[1]:
        return found if zone_of(found) else named(found.name)
    allowed = (*_NAMES, "datetime64", "timedelta64") if times else _NAMES
    raise TypeError(f"{name} must be one of {', '.join(allowed)}; got {spec!r}")


def is_time(dtype: DType) -> bool:
    """Whether it is of times or of durations."""
    return dtype.kind in "Mm"


def zone_of(dtype: DType) -> Any:
    """For instants, the `Zone` of runtime/inputs/times.py; else None. `==` does not look at it."""
    return None if dtype.metadata is None else dtype.metadata.get(ZONE)


def is_bfloat16(dtype: DType | None) -> bool:
    return dtype is not None and dtype.type.__name__ == "bfloat16"


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_half(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize == 2


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def element_type(dtype: DType) -> ir.Type:
    if is_float(dtype):
        return _FLOATS[dtype.name].get()
    return int_type(1 if dtype == BOOL else 8 * dtype.itemsize)


def dtype_of(type: ir.Type, unsigned: bool = False) -> DType | None:
    """The dtype of a scalar type or of a shaped type's elements; None if there is none."""
    element = element_of(type)
    if isinstance(element, ir.IndexType):
        return UINT64 if unsigned else INT64
    if isinstance(element, ir.IntegerType) and element.is_signless:
        name = "bool" if element.width == 1 else f"{'u' * unsigned}int{element.width}"
        return np.dtype(name) if name in _NAMES else None
    return next((named(name) for name, kind in _FLOATS.items() if isinstance(element, kind)), None)


def accumulator(dtype: DType) -> DType:
    """The dtype in which values of `dtype` are summed."""
    return FLOAT32 if is_half(dtype) else dtype


def limits_of(dtype: DType) -> Any:
    """The `finfo` of a float dtype."""
    return (importlib.import_module("ml_dtypes") if is_bfloat16(dtype) else np).finfo(dtype)


def ends_of(dtype: DType) -> tuple[Any, Any]:
    """The least and the greatest number that it holds. For floats, they are the infinities."""
    if is_float(dtype):
        return -np.inf, np.inf
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
