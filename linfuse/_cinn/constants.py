"""CINN's operators that make a tensor from attributes, and those that change its dtype."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from linfuse import dialect as op
from linfuse.common import Type
from linfuse.dialect.core import arguments
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import BOOL, FLOAT32, FLOAT64, DType, is_float

from .conventions import (
    at_least_1d,
    cast_to,
    dtype_named,
    lengths,
    number,
    require,
    scalar,
    shape_of,
    text,
    unsigned,
)
from .methods import method

_FALSE = ("", "0", "f", "F", "false", "False", "FALSE", "n", "N", "no", "No", "NO")


def _is_empty(dtype: Any) -> bool:
    return isinstance(dtype, str) and not dtype


@method
def constant(value: Any, name: str = "", dtype: str | Type = "") -> Tensor:
    """A number, with shape [1], or nested lists. By default bool, int64 or float64."""
    text(name, "name")
    x = at_least_1d(as_tensor(value, "value"))
    return x if _is_empty(dtype) else cast_to(x, dtype_named(dtype))


@method
def fill_constant(
    shape: Sequence[int],
    value: float | str,
    name: str = "",
    dtype: str | Type | bool = "",
    force_cpu: bool = False,
) -> Tensor:
    """`value` everywhere. By default bool, int64 or float64; a string needs a `dtype`."""
    text(name, "name")
    if isinstance(dtype, bool):  # CINN's overload without a dtype.
        force_cpu = dtype
        dtype = ""
    arguments.flag(force_cpu, "force_cpu")
    if isinstance(value, str):
        value = _parsed(value, dtype_named(dtype))
    given = as_tensor(number(value, "value"), "value")
    filler = scalar(value, given.dtype if _is_empty(dtype) else dtype_named(dtype), "value")
    filled: Tensor = op.broadcast_to(filler, lengths(shape, "shape"))
    return filled


def _parsed(value: str, dtype: DType) -> float:
    if dtype == BOOL:
        return value not in _FALSE
    try:
        is_whole = not is_float(dtype) and value.strip().lstrip("+-").isdecimal()
        return int(value) if is_whole else float(value)
    except ValueError:
        raise ValueError(f"value must spell a number, got {value!r:.60}") from None


@method
def arange(start: float, stop: float, step: float, dtype: str | Type) -> Tensor:
    """`start + step * i` up to `stop`, each then cast to `dtype`."""
    wanted = dtype_named(dtype)
    given = {"start": start, "stop": stop, "step": step}
    for name, value in given.items():
        if not abs(number(value, name)) < 1 << 62:
            raise ValueError(f"{name} must lie between -2**62 and 2**62, got {value}")
    if np.float32(step) == 0:
        raise ValueError(f"step must not be 0, got {step}")
    if all(value == int(value) for value in given.values()):
        count, working = len(range(int(start), int(stop), int(step))), np.dtype("int64")
    else:  # CINN counts in float32, where 1 to 1.3 by 0.1 has three elements and not four.
        with np.errstate(over="ignore"):
            steps = float((np.float32(stop) - np.float32(start)) / np.float32(step))
        count = math.ceil(min(max(steps, 0), 1 << 62))
        working = FLOAT64 if wanted == FLOAT64 else FLOAT32
    offsets = cast_to(op.arange(count), working) * scalar(step, working, "step")
    return cast_to(scalar(start, working, "start") + offsets, wanted)


@method
def cast(x: Tensor, dtype: str | Type) -> Tensor:
    """Converts each element. Integers wrap, and floats are truncated towards zero."""
    return x.astype(dtype_named(dtype))


@method
def bitcast_convert(x: Tensor, dtype: str | Type) -> Tensor:
    """The same bytes as `dtype`. A narrower one adds a last axis, and a wider one takes it away."""
    wanted, bits = dtype_named(dtype), unsigned(require("integers or floats", x))
    if wanted == BOOL:
        raise TypeError("dtype must be that of integers or floats, got bool")
    narrow, wide = sorted([x.dtype.itemsize, wanted.itemsize])
    shifts = np.arange(0, 8 * wide, 8 * narrow, dtype=f"u{wide}")
    if wanted.itemsize < wide:
        bits = op.bitwise_right_shift(bits[..., None], shifts).astype(f"u{narrow}")
    elif wanted.itemsize > narrow:
        if shape_of(x)[-1:] != [len(shifts)]:
            raise ValueError(
                f"the last axis of x must have size {len(shifts)} for {x.dtype} to become "
                f"{wanted}, got shape {shape_of(x)}"
            )
        bits = op.bitwise_left_shift(bits.astype(shifts.dtype), shifts).sum(-1, shifts.dtype)
    return bits.view(wanted)
