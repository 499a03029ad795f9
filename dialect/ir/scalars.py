"""What NumPy's dtypes mean for single elements: casts, and exact comparison across dtypes."""

from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from linfuse.dialect.builder import Expr, constant, defining_op, int_type, select

from . import dtypes
from .dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, element_type, is_float, is_time
from .times import Time, converted, require_alike


def dtype_of(x: Expr) -> DType:
    if isinstance(x, Time):
        return x.dtype
    dtype = dtypes.dtype_of(x.type, x.unsigned)
    assert dtype is not None
    return dtype


def scalar(value: float, dtype: DType) -> Expr:
    return typed(constant(value, element_type(dtype)).value, dtype)


def typed(value: ir.Value, dtype: DType) -> Expr:
    return Time(value, dtype) if is_time(dtype) else Expr(value, dtype.kind == "u")


def cast(x: Expr, dtype: DType) -> Expr:
    """`x.astype(dtype)`, but times and numbers never become each other."""
    if isinstance(x, Time):
        return converted(x, dtype)
    if is_time(dtype):
        require_alike("a conversion", [dtype_of(x), dtype])
    target = element_type(dtype)
    if x.type == target:
        result = x
    elif is_float(dtype) and (known := _constant_value(x)) is not None:
        with np.errstate(over="ignore"):  # Upstream folds only what converts exactly.
            result = scalar(float(known.astype(dtype)), dtype)
    elif dtype == BOOL:
        result = x != 0
    elif not x.is_float and not is_float(dtype):
        result = x.resize(target)
    elif not x.is_float:
        name = "arith.uitofp" if x.unsigned or x.is_bool else "arith.sitofp"
        result = x.resize(element_type(dtype_of(x))).convert(name, target)
    elif not is_float(dtype):
        result = _float_to_integer(cast(x, dtypes.accumulator(dtype_of(x))), dtype)
    elif x.bits == target.width:  # float16 and bfloat16
        result = cast(cast(x, FLOAT32), dtype)
    else:
        result = x.convert("arith.extf" if x.bits < target.width else "arith.truncf", target)
    return typed(result.value, dtype)


def _constant_value(x: Expr) -> NDArray[Any] | None:
    op = defining_op(x.value, "arith.constant")
    return None if op is None else np.array(op.attributes["value"].value).astype(dtype_of(x))


def _float_to_integer(x: Expr, dtype: DType) -> Expr:
    """LLVM leaves NaN and overflow undefined; this gives what NumPy gives on x86-64."""
    bits = 64 if dtype.itemsize == 8 or dtype == np.uint32 else 32
    fits = x.apply("math.absf") < 2.0 ** (bits - 1)
    result = select(fits, x.convert("arith.fptosi", int_type(bits)), 1 << (bits - 1))
    if dtype == UINT64:
        large = select(x < 2.0**64, x.convert("arith.fptoui", int_type(64)), 0)
        result = select(x >= 2.0**63, large, result)
    return result.resize(element_type(dtype))


def _common(a: DType, b: DType) -> DType | None:
    """A dtype that holds every value of both, if there is one."""
    if not is_float(a) and not is_float(b):
        common = np.result_type(a, b)
        return None if is_float(common) else common
    if any(dtype in (INT64, UINT64) for dtype in (a, b)):
        return None
    fit_float32 = all(dtype.itemsize <= 2 or dtype == FLOAT32 for dtype in (a, b))
    return FLOAT32 if fit_float32 else FLOAT64


def sorts_before(a: Expr, b: Expr) -> Expr:
    """Whether `a < b` as numbers, whatever their dtypes, with NaN above all else."""
    if isinstance(a, Time) or isinstance(b, Time):
        require_alike("a comparison", [dtype_of(a), dtype_of(b)])
    if isinstance(a, Time):
        return a.sorts_before(b)
    common = _common(dtype_of(a), dtype_of(b))
    if common is not None and is_float(common):
        a, b = cast(a, common), cast(b, common)
        return a.compare("ult", b) & a.compare("ord", a)
    if common is not None:
        return cast(a, common) < cast(b, common)
    if not a.is_float and not b.is_float:  # uint64 and a signed integer
        below = cast(a, UINT64) < cast(b, UINT64)
        return below & (b >= 0) if a.unsigned else below | (a < 0)

    # A 64-bit integer and a float. Rounding is monotone, so only a tie needs a second look.
    integer = dtype_of(b if a.is_float else a)
    wide_a, wide_b = cast(a, FLOAT64), cast(b, FLOAT64)
    below = cast(a, integer) < cast(b, integer)
    past_end = wide_a == float(np.iinfo(integer).max)
    tie = below & ~past_end if a.is_float else below | past_end
    return select(wide_a == wide_b, tie, sorts_before(wide_a, wide_b))


def floor_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """NumPy's `divmod`. Integer division by zero gives 0 and `INT_MIN // -1` wraps: no trap."""
    if a.is_float:
        return _float_divmod(a, b)
    if a.unsigned:
        divisor = b.maximum(1)
        return select(b == 0, 0, a // divisor), a % divisor
    divisor = select((b == 0) | (b == -1), 1, b)
    quotient, rest = select(b == 0, 0, select(b == -1, -a, a // divisor)), a % divisor
    adjust = (rest != 0) & ((rest ^ b) < 0)
    return select(adjust, quotient - 1, quotient), select(adjust, rest + b, rest)


def _float_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    dtype = dtype_of(a)
    a, b = (cast(x, dtypes.accumulator(dtype)) for x in (a, b))
    rest = a % b
    adjust = (rest != 0) & ((b < 0) ^ (rest < 0))
    quotient = (a - rest) / b
    quotient = select(adjust, quotient - 1, quotient)
    nearest = quotient.apply("math.floor")
    nearest = select(quotient - nearest > 0.5, nearest + 1, nearest)
    zero = a.like(0)
    nearest = select(quotient == 0, zero.apply("math.copysign", a / b), nearest)
    rest = select(rest == 0, zero.apply("math.copysign", b), select(adjust, rest + b, rest))
    return cast(select(b == 0, a / b, nearest), dtype), cast(rest, dtype)
