"""Arithmetic, comparisons and casts. Paddle casts operands to one dtype before it saves them."""

import functools
from collections.abc import Callable
from typing import Literal

from linfuse._paddle.program import Type
from linfuse._paddle.rules import rule
from linfuse._paddle.values import Value, converted, xp
from linfuse.dialect.builder import Expr
from linfuse.dialect.core.compute import compute
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import FLOAT32, FLOAT64, is_float, named
from linfuse.dialect.ir.scalars import cast

_OF_FLOATS = (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "sin", "sinh", "tan"),
    *("erf", "exp", "expm1", "log", "log10", "log1p", "log2", "reciprocal", "sqrt", "tanh"),
)
_UNARY = (
    *("abs", "ceil", "floor", "isfinite", "isinf", "isnan", "logical_not", "sign", "square"),
    "trunc",
)
_BINARY = (
    *("add", "subtract", "multiply", "maximum", "minimum", "atan2"),
    *("equal", "not_equal", "greater_equal", "less_equal"),
    *(f"{kind}_{name}" for kind in ("bitwise", "logical") for name in ("and", "or", "xor")),
)
_RENAMED = {"elementwise_pow": "pow", "greater_than": "greater", "less_than": "less"}


def real(x: Tensor) -> Tensor:
    """In the dtype in which Paddle computes a function: float32, unless it is float64."""
    return x if x.dtype in (FLOAT32, FLOAT64) else xp.astype(x, FLOAT32)


def _unary(name: str, prepare: Callable[[Tensor], Tensor] = lambda x: x) -> Callable[..., Tensor]:
    def apply(x: Tensor) -> Tensor:
        return getattr(xp, name)(prepare(x))  # type: ignore[no-any-return]

    return apply


def _binary(name: str) -> Callable[..., Tensor]:
    def apply(x: Tensor, y: Tensor) -> Tensor:
        return getattr(xp, name)(x, y)  # type: ignore[no-any-return]

    return apply


for _name in _OF_FLOATS:
    rule(_name)(_unary(_name, real))
for _name in _UNARY:
    rule(_name)(_unary(_name))
for _name in (*_BINARY, *_RENAMED):
    rule(_name)(_binary(_RENAMED.get(_name, _name)))


@rule()
def bitwise_not(x: Tensor) -> Tensor:
    return xp.bitwise_invert(x)


@rule()
def bitwise_left_shift(x: Tensor, y: Tensor) -> Tensor:
    return xp.bitwise_left_shift(x, y)


@rule()
def bitwise_right_shift(x: Tensor, y: Tensor, *, is_arithmetic: Literal[True]) -> Tensor:
    return xp.bitwise_right_shift(x, y)


@rule()
def isclose(x: Tensor, y: Tensor, rtol: Value, atol: Value, *, equal_nan: bool) -> Tensor:
    """Unlike in NumPy, all numbers are close to an infinite `y`."""
    x, y = real(x), real(y)
    bound = atol.scalar(FLOAT64) + rtol.scalar(FLOAT64) * abs(y)
    close = xp.logical_or(x == y, abs(x - y) <= bound)
    return xp.logical_or(close, xp.isnan(x) & xp.isnan(y)) if equal_nan else close


@rule()
def rsqrt(x: Tensor) -> Tensor:
    return xp.reciprocal(xp.sqrt(real(x)))


def _divisor(y: Value) -> Tensor:
    x = y.tensor()
    if is_float(y.dtype) or (y.constant is not None and y.items and 0 not in y.items):
        return x

    def checked(*i: Expr) -> Expr:
        check(x[i] != 0, ValueError, "an integer is divided by zero")
        return cast(x[i], x.dtype)

    return compute(x.shape, checked)


@rule()
def divide(x: Tensor, y: Tensor) -> Tensor:
    return xp.divide(x, y) if is_float(x.dtype) else xp.divide(real(x), real(y))


@rule()
def floor_divide(x: Tensor, y: Value) -> Tensor:
    return xp.floor_divide(x, _divisor(y))


@rule()
def remainder(x: Tensor, y: Value) -> Tensor:
    return xp.remainder(x, _divisor(y))


@rule("pow")
def power(x: Tensor, *, y: float) -> Tensor:
    if y == 2:
        return xp.square(x)
    return xp.pow(x, int(y)) if not is_float(x.dtype) and y % 1 == 0 else xp.pow(real(x), y)


@rule()
def fmax(x: Tensor, y: Tensor) -> Tensor:
    return xp.where((x > y) | (y != y), x, y)


@rule()
def fmin(x: Tensor, y: Tensor) -> Tensor:
    return xp.where((x < y) | (y != y), x, y)


@rule("round")
def rounded(x: Tensor, *, decimals: int = 0) -> Tensor:
    return xp.round(real(x) if is_float(x.dtype) else x, decimals)


@rule()
def scale(x: Tensor, factor: Value, *, bias: float, bias_after_scale: bool) -> Tensor:
    """Stands for all arithmetic with a Python number. Both numbers take the dtype of `x`."""
    times, shift = factor.scalar(x.dtype), converted(bias, x.dtype)
    return xp.add(x * times, shift) if bias_after_scale else xp.multiply(x + shift, times)


@rule()
def clip(x: Tensor, low: Value, high: Value) -> Tensor:
    return xp.clip(x, low.scalar(x.dtype), high.scalar(x.dtype))


@rule("cast")
def astype(x: Tensor, *, result: Type) -> Tensor:
    return xp.astype(x, named(result.dtype))


@rule()
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return xp.where(condition, x, y)


@rule()
def masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return xp.where(mask, xp.astype(value, x.dtype), x)


@rule()
def lerp(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return xp.add(x, weight * (y - x))


@rule()
def add_n(terms: list[Tensor]) -> Tensor:
    return functools.reduce(xp.add, terms)
