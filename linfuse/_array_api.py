"""The part of the Array API that computes on no array: dtypes, constants and inspection."""

from __future__ import annotations

from typing import Any

import numpy as np

from .dialect.core.hints import ArrayLike, DTypeLike
from .dialect.core.tensor import Tensor
from .dialect.ir.dtypes import (
    DType,
    as_dtype,
    is_bfloat16,
    is_float,
    is_integer,
    is_time,
    limits_of,
)
from .dialect.ir.shaped import MAX_RANK
from .dialect.numpy_api.composites.shapes import result_type as _result_type
from .runtime.inputs.dtypes import DTYPES

CONSTANTS = {
    **{name: getattr(np, name) for name in ("e", "inf", "nan", "newaxis", "pi")},
    **{name: getattr(np, name) for name in DTYPES if name != "bfloat16"},
}
"""The dtypes are NumPy's own. `bfloat16` is loaded when it is first asked for."""


def _dtype_of(value: Any, name: str) -> DType:
    is_array = hasattr(value, "dtype") and not isinstance(value, type)
    return as_dtype(value.dtype if is_array else value, name, times=True)


def finfo(type: DTypeLike | ArrayLike) -> np.finfo[Any]:
    """The limits of a float dtype, or of an array's: `bits`, `eps`, `max`, `min` and so on."""
    dtype = _dtype_of(type, "type")
    if not is_float(dtype):
        raise ValueError(f"type must be a float dtype, got {dtype}; use iinfo for integers")
    limits: np.finfo[Any] = limits_of(dtype)
    return limits


def iinfo(type: DTypeLike | ArrayLike) -> np.iinfo[Any]:
    """The limits of an integer dtype, or of an array's: `bits`, `max` and `min`."""
    dtype = _dtype_of(type, "type")
    if not is_integer(dtype):
        raise ValueError(f"type must be an integer dtype, got {dtype}; use finfo for floats")
    return np.iinfo(dtype)


def isdtype(dtype: DTypeLike, kind: Any) -> bool:
    """Whether `dtype` matches `kind`: a name such as `"integral"`, a dtype, or a tuple of those."""
    dtype = as_dtype(dtype, "dtype", times=True)
    if isinstance(kind, tuple):
        return any([isdtype(dtype, each) for each in kind])  # noqa: C419 (each is checked)
    if not isinstance(kind, str):
        return bool(dtype == (as_dtype(kind, "kind") if is_bfloat16(dtype) else np.dtype(kind)))
    if is_time(dtype):  # NumPy counts durations among the integers, which the standard does not.
        return np.isdtype(np.dtype(object), kind)
    return np.isdtype(np.dtype("float32") if is_bfloat16(dtype) else dtype, kind)


def can_cast(from_: DTypeLike | ArrayLike, to: DTypeLike) -> bool:
    """Whether NumPy casts `from_`, a dtype or an array, safely to the dtype `to`."""
    return np.can_cast(_dtype_of(from_, "from_"), as_dtype(to, "to", times=True))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype of a result that combines these arrays, dtypes and numbers, by NumPy's rules."""
    given = [
        x.dtype if hasattr(x, "shape") and not isinstance(x, Tensor | type | np.dtype) else x
        for x in arrays_and_dtypes
    ]
    return as_dtype(_result_type(*given), "the common dtype", times=True)


class Info:
    """What `__array_namespace_info__()` gives. The one device, None, is a function's target."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> None:
        return None

    def devices(self) -> list[None]:
        return [None]

    def default_dtypes(self, *, device: None = None) -> dict[str, Any]:
        real, whole = np.dtype("float64"), np.dtype("int64")
        return {
            "real floating": real,
            "complex floating": None,
            "integral": whole,
            "indexing": whole,
        }

    def dtypes(self, *, device: None = None, kind: Any = None) -> dict[str, DType]:
        """The dtypes that the Array API standard defines, which has no 16-bit floats."""
        standard = {name: np.dtype(name) for name in DTYPES if not name.endswith("float16")}
        return {name: x for name, x in standard.items() if kind is None or isdtype(x, kind)}
