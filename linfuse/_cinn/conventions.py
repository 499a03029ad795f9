"""CINN's rules for dtypes, shapes and attributes, which many of its operators share."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from linfuse import dialect as op
from linfuse.common import Type
from linfuse.dialect.core import arguments
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.sizes import is_whole_number
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import RangeError
from linfuse.dialect.ir.dtypes import BOOL, DType, as_dtype, is_float, is_integer

_C_NAMES = {"float": "float32", "int": "int32", "uint": "uint32"}
"""NumPy reads these as 64 bits."""

_KINDS: dict[str, Callable[[DType], bool]] = {
    "any": lambda dtype: True,
    "bools": lambda dtype: dtype == BOOL,
    "floats": is_float,
    "integers": is_integer,
    "integers or bools": lambda dtype: not is_float(dtype),
    "integers or floats": lambda dtype: dtype != BOOL,
}


def dtype_named(spec: Any, name: str = "dtype") -> DType:
    """The dtype for a `common.Type`, for CINN's name of one, or for what NumPy takes."""
    if isinstance(spec, Type):
        spec = spec._dtype
    elif isinstance(spec, str):
        spec = _C_NAMES.get(spec, spec.removesuffix("_t"))
    return as_dtype(spec, name)


def require(kind: str, x: Tensor, name: str = "x") -> Tensor:
    if not _KINDS[kind](x.dtype):
        raise TypeError(f"{name} must hold {kind}, got {x.dtype}; convert it with cast")
    return x


def of_one_type(kind: str = "any", /, **operands: Tensor) -> list[Tensor]:
    """CINN promotes nothing. A Python number takes the dtype of the other operands."""
    first = min(operands, key=lambda name: operands[name].weak)
    dtype = require(kind, operands[first], first).dtype

    def matched(name: str, x: Tensor) -> Tensor:
        if x.weak and (is_float(dtype) or (is_integer(dtype) and not is_float(x.dtype))):
            if is_integer(dtype) and not np.iinfo(dtype).min <= x.literal <= np.iinfo(dtype).max:
                raise RangeError(f"{name} must fit in {dtype}, like {first}, got {x.literal}")
            return scalar(x.literal, dtype, name)
        if x.dtype != dtype:
            raise TypeError(
                f"{name} must have the type of {first}, {dtype}, got {x.dtype}; "
                "convert it with cast"
            )
        return x

    return [matched(name, x) for name, x in operands.items()]


def number(value: Any, name: str) -> float:
    if not (is_whole_number(value) or isinstance(value, float | np.bool | np.floating)):
        raise TypeError(f"{name} must be a number, got {value!r:.60}")
    plain: float = as_tensor(value, name).literal
    return plain


def scalar(value: Any, dtype: DType, name: str) -> Tensor:
    """An attribute in an operand's dtype, converted as C does: truncated, and wrapped."""
    plain = number(value, name)
    if is_integer(dtype):
        if not -(1 << 63) <= plain < 1 << 64:
            raise RangeError(f"{name} must fit in 64 bits to become {dtype}, got {plain}")
        plain = int(plain)
    with np.errstate(over="ignore"):
        return as_tensor(np.array(plain).astype(dtype), name)


def text(value: Any, name: str, allowed: Collection[str] = ()) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, got {value!r:.60}")
    if allowed and value not in allowed:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r:.60}"
        )
    return value


def integers(values: Any, name: str) -> list[int]:
    return [arguments.integer(value, name) for value in arguments.several(values)]


def lengths(values: Any, name: str) -> list[int]:
    shape = integers(values, name)
    if any(size < 0 for size in shape):
        raise ValueError(f"{name} must hold sizes from 0, got {shape}")
    return shape


def axes_of(values: Any, ndim: int, name: str) -> list[int]:
    return arguments.axes(integers(values, name), ndim, name)


def axis_set(values: Any, ndim: int, name: str) -> tuple[int, ...]:
    """Where their order means nothing, CINN lets axes repeat."""
    return tuple(sorted({arguments.axis(value, ndim, name) for value in arguments.several(values)}))


def shape_of(x: Tensor, name: str = "x") -> list[int]:
    if not all(isinstance(size, int) for size in x.shape):
        raise ValueError(f"the shape of {name} must not depend on the data, got {list(x.shape)}")
    return list(map(int, x.shape))


def at_least_1d(x: Tensor) -> Tensor:
    """Where an operator removes the last axis, CINN leaves one of size 1."""
    return x if x.ndim else x[None]


def on_axes(x: Tensor, axes: Collection[int], ndim: int) -> Tensor:
    """`x` with its axes at `axes` of `ndim`, and the others of size 1."""
    if x.ndim == ndim:
        return x
    spread: Tensor = x[tuple(slice(None) if axis in axes else None for axis in range(ndim))]
    return spread


def unsigned(x: Tensor) -> Tensor:
    """The same bits, as unsigned integers."""
    return x.view(f"u{x.dtype.itemsize}")


def cast_to(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else op.astype(x, dtype)
