"""NumPy's dtypes and the MLIR types that stand for them."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from mlir import ir

from .builder import element_of, int_type

DType: TypeAlias = np.dtype[Any]

BOOL, INT32, INT64, UINT64 = map(np.dtype, ("bool", "int32", "int64", "uint64"))
FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("float16", "float32", "float64"))
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

_FLOATS: dict[DType, Any] = {
    FLOAT16: ir.F16Type,
    BFLOAT16: ir.BF16Type,
    FLOAT32: ir.F32Type,
    FLOAT64: ir.F64Type,
}
_INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
_BY_NAME = {dtype.name: dtype for dtype in (BOOL, *_INTEGERS, *_FLOATS)}


def as_dtype(spec: Any, name: str) -> DType:
    """The supported dtype, in native byte order, that the argument `name` asks for."""
    try:
        dtype = None if spec is None else _BY_NAME.get(np.dtype(spec).name)
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None:
        raise TypeError(f"{name} must be one of {', '.join(_BY_NAME)}; got {spec!r}")
    return dtype


def is_float(dtype: DType) -> bool:
    return dtype in _FLOATS  # bfloat16's `kind` is "V"


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def element_type(dtype: DType) -> ir.Type:
    if is_float(dtype):
        return _FLOATS[dtype].get()
    return int_type(1 if dtype == BOOL else 8 * dtype.itemsize)


def dtype_of(type: ir.Type, unsigned: bool = False) -> DType | None:
    """The dtype of a scalar type or of a shaped type's elements; None if there is none."""
    element = element_of(type)
    if isinstance(element, ir.IndexType):
        return UINT64 if unsigned else INT64
    if isinstance(element, ir.IntegerType) and element.is_signless:
        return BOOL if element.width == 1 else _BY_NAME.get(f"{'u' * unsigned}int{element.width}")
    return next((dtype for dtype, kind in _FLOATS.items() if isinstance(element, kind)), None)


def accumulator(dtype: DType) -> DType:
    """The dtype in which values of `dtype` are summed."""
    return FLOAT32 if dtype in (FLOAT16, BFLOAT16) else dtype
