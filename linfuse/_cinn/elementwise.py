"""CINN's unary and binary operators, and the others that work on each element alone."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from linfuse import dialect as op
from linfuse._support import activations
from linfuse.dialect.core import arguments
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import FLOAT32, is_float, is_half, limits_of

from .conventions import cast_to, number, of_one_type, on_axes, require, scalar, shape_of, unsigned
from .methods import method, register


def _round(x: Tensor) -> Any:
    """The nearest whole number. Halves go away from zero."""
    if not is_float(x.dtype):
        return x
    whole = op.trunc(x)
    return op.where(abs(x - whole) >= _like(x, 0.5), whole + op.sign(x), whole)


def _like(x: Tensor, value: float) -> Tensor:
    """Beside a Python float, NumPy would make bfloat16 wider."""
    return scalar(value, x.dtype, "value")


def _relu(x: Tensor) -> Any:
    """`max(x, 0)`."""
    return op.maximum(x, _like(x, 0))


def _widened(x: Tensor) -> Tensor:
    return cast_to(x, FLOAT32) if is_half(x.dtype) else x


def _rounded_once(formula: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Computes halves in float32, as CINN does. linfuse's own operators do so by themselves."""

    @functools.wraps(formula)
    def apply(x: Tensor) -> Tensor:
        return cast_to(formula(_widened(x)), x.dtype)

    return apply


def _rsqrt(x: Tensor) -> Any:
    """`1 / sqrt(x)`."""
    return op.reciprocal(op.sqrt(x))


def _identity(x: Tensor) -> Any:
    """The same values."""
    return x


def _popc(x: Tensor) -> Any:
    """The number of bits that are set, in two's complement."""
    return op.bitwise_count(unsigned(x)).astype(x.dtype)


def _clz(x: Tensor) -> Any:
    """The number of zero bits above the highest one that is set."""
    bits = unsigned(x)
    for step in range((8 * x.dtype.itemsize - 1).bit_length()):
        bits = bits | op.bitwise_right_shift(bits, 1 << step)
    return op.bitwise_count(~bits).astype(x.dtype)


def _divide(x: Tensor, y: Tensor) -> Any:
    """`x / y`. Integers give an integer, truncated towards zero."""
    return x / y if is_float(x.dtype) else (x - op.fmod(x, y)) // y


def _floor_divide(x: Tensor, y: Tensor) -> Any:
    """`floor(x / y)`, where floats round the quotient first."""
    return op.floor(x / y) if is_float(x.dtype) else x // y


def _pow(x: Tensor, y: Tensor) -> Any:
    """`x ** y`. An integer's negative power is truncated towards zero; that of 0 is -1."""
    if x.dtype.kind != "i":
        return x**y
    power = x ** op.where(y < 0, y & 1, y)
    return op.where((y >= 0) | (abs(x) == 1), power, -(x == 0).astype(x.dtype))


def _logical_right_shift(x: Tensor, y: Tensor) -> Any:
    """`x >> y`, filled with zeros whatever the sign."""
    return op.bitwise_right_shift(unsigned(x), unsigned(y)).view(x.dtype)


def _same(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


# By the dtypes that they take: CINN's name, and linfuse's operator or a function above.
_Table = dict[str, dict[str, str | Callable[..., Any]]]
_UNARY: _Table = {
    "floats": {
        **_same("sqrt cbrt reciprocal exp erf log log2 log10"),
        **_same("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
        "rsqrt": _rounded_once(_rsqrt),
        "sigmoid": _rounded_once(activations.sigmoid),
        "gelu": _rounded_once(activations.gelu),
    },
    "integers or floats": {
        **_same("negative sign abs floor ceil trunc"),
        "round": _round,
        "relu": _relu,
        "is_nan": "isnan",
        "is_inf": "isinf",
        "is_finite": "isfinite",
    },
    "integers": {"clz": _clz, "popc": _popc},
    "integers or bools": {"bitwise_not": "bitwise_invert"},
    "any": {"identity": _identity, "logical_not": "logical_not"},
}
_BINARY: _Table = {
    "floats": {"atan2": "atan2"},
    "integers or floats": {
        **_same("subtract remainder"),
        "mod": "remainder",
        "divide": _divide,
        "floor_divide": _floor_divide,
        "pow": _pow,
    },
    "integers": {
        "left_shift": "bitwise_left_shift",
        "right_shift": "bitwise_right_shift",
        "logical_right_shift": _logical_right_shift,
    },
    "integers or bools": {**_same("bitwise_and bitwise_or bitwise_xor")},
    "any": {
        **_same("add multiply logical_and logical_or logical_xor"),
        **_same("equal not_equal greater_equal less_equal"),
        "elementwise_add": "add",
        "elementwise_mul": "multiply",
        "max": "maximum",
        "min": "minimum",
        "greater_than": "greater",
        "less_than": "less",
    },
}


def _aligned(x: Tensor, y: Tensor, axis: int) -> list[Tensor]:
    """The operand of lower rank starts at `axis` of the other. With -1, their ends meet."""
    start, low, high = arguments.integer(axis, "axis"), *sorted([x.ndim, y.ndim])
    if not -1 <= start <= high - low:
        raise ValueError(
            f"axis must lie in [-1, {high - low}] for operands of {x.ndim} and {y.ndim} "
            f"dimensions, got {start}"
        )
    if start == -1 or low == 0:
        return [x, y]
    return [on_axes(operand, range(start, start + low), high) for operand in (x, y)]


def _unary(kind: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def unary(x: Tensor) -> Tensor:
        result: Tensor = function(require(kind, x))
        return result

    return unary


def _binary(kind: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def binary(x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
        x, y = of_one_type(kind, x=x, y=y)
        result: Tensor = function(*_aligned(x, y, axis))
        return result

    return binary


def _register(table: _Table, adapt: Callable[..., Callable[..., Any]]) -> None:
    for kind, entries in table.items():
        for name, entry in entries.items():
            if isinstance(entry, str):
                register(name, adapt(kind, OPERATORS[entry]), f"As `linfuse.{entry}`.")
            else:
                register(name, adapt(kind, entry), entry.__doc__)


_register(_UNARY, _unary)
_register(_BINARY, _binary)


@method
def select(condition: Tensor, true_value: Tensor, false_value: Tensor) -> Tensor:
    """`true_value` where `condition` holds, and `false_value` elsewhere."""
    values = of_one_type(true_value=true_value, false_value=false_value)
    chosen: Tensor = op.where(require("bools", condition, "condition"), *values)
    return chosen


@method
def scale(
    x: Tensor, scale: float = 1.0, bias: float = 0.0, bias_after_scale: bool = True
) -> Tensor:
    """`scale * x + bias`, or `scale * (x + bias)`. Both numbers are first cast to x's dtype."""
    dtype = require("integers or floats", x).dtype
    factor, offset = scalar(scale, dtype, "scale"), scalar(bias, dtype, "bias")
    after = arguments.flag(bias_after_scale, "bias_after_scale")
    scaled: Tensor = factor * x + offset if after else factor * (x + offset)
    return scaled


@method
def sum_(inputs: Sequence[Tensor]) -> Tensor:
    """Adds a list of tensors of one shape."""
    named = {f"inputs[{k}]": x for k, x in enumerate(inputs)}
    shapes = [shape_of(x, name) for name, x in named.items()]
    if others := [shape for shape in shapes if shape != shapes[0]]:
        raise ValueError(f"inputs must have one shape, got {shapes[0]} and {others[0]}")
    terms = of_one_type(**named)
    return cast_to(functools.reduce(op.add, map(_widened, terms)), terms[0].dtype)


@method
def isclose(
    x: Tensor, y: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    """`|x - y| <= atol + rtol * |y|`, give or take the dtype's epsilon."""
    x, y = of_one_type("floats", x=x, y=y)
    close: Tensor = op.isclose(
        x,
        y,
        rtol=number(rtol, "rtol"),
        atol=number(atol, "atol") + float(limits_of(x.dtype).eps),
        equal_nan=arguments.flag(equal_nan, "equal_nan"),
    )
    return close


@method
def elementwise_add_grad(dout: Tensor, x: Tensor, y: Tensor, axis: int = -1) -> list[Tensor]:
    """The gradients of `add(x, y, axis)`: `dout`, summed over where each was broadcast."""
    dout, x, y = of_one_type(dout=dout, x=x, y=y)
    aligned = _aligned(x, y, axis)
    if (shape := shape_of(op.add(*aligned), "x + y")) != shape_of(dout, "dout"):
        raise ValueError(f"dout must have the shape of x + y, {shape}, got {list(dout.shape)}")

    def gradient(operand: Tensor, placed: Tensor) -> Tensor:
        sizes = [1] * (dout.ndim - placed.ndim) + shape_of(placed)
        spread = [k for k, size in enumerate(sizes) if size == 1]
        total: Tensor = op.sum(dout, axis=tuple(spread), dtype=dout.dtype)
        return total.reshape(operand.shape)

    return list(map(gradient, (x, y), aligned))
