"""Arithmetic and rounding."""

from collections.abc import Callable

import numpy as np

from linfuse.dialect.builder import Expr, fold, if_else, int_type, loop_while, select
from linfuse.dialect.core import arguments
from linfuse.dialect.core.promotion import elementwise, map_elements, result_dtype
from linfuse.dialect.core.registry import operator, view
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import BOOL, FLOAT16, FLOAT64, is_bfloat16, is_integer
from linfuse.dialect.ir.scalars import cast, dtype_of, floor_divmod


def plus(a: Expr, b: Expr) -> Expr:
    return a | b if a.is_bool else a + b


def times(a: Expr, b: Expr) -> Expr:
    return a & b if a.is_bool else a * b


@operator
def add(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 + x2`."""
    return elementwise(np.add, plus, x1, x2)


@operator
def subtract(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 - x2`."""
    return elementwise(np.subtract, Expr.__sub__, x1, x2)


@operator
def multiply(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 * x2`."""
    return elementwise(np.multiply, times, x1, x2)


@operator
def divide(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 / x2`."""
    return elementwise(np.divide, Expr.__truediv__, x1, x2)


@operator
def floor_divide(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 // x2`. An integer divided by zero gives 0."""
    return elementwise(np.floor_divide, lambda a, b: floor_divmod(a, b)[0], x1, x2)


@operator
def remainder(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 % x2`, which has the sign of `x2`."""
    return elementwise(np.remainder, lambda a, b: floor_divmod(a, b)[1], x1, x2)


def _magnitude(a: Expr) -> Expr:
    """Unsigned, so that it holds that of the least integer too."""
    return Expr(select(a < 0, -a, a).value, unsigned=True)


def _euclid(a: Expr, b: Expr) -> Expr:
    return loop_while([a, b], lambda _, b: b != 0, lambda a, b: [b, a % b])[0]


@operator
def gcd(x1: Tensor, x2: Tensor) -> Tensor:
    """The greatest common divisor of integers, whatever their signs."""

    def divisor(a: Expr, b: Expr) -> Expr:
        return a.with_value(_euclid(_magnitude(a), _magnitude(b)).value)

    return elementwise(np.gcd, divisor, x1, x2)


@operator
def lcm(x1: Tensor, x2: Tensor) -> Tensor:
    """The least common multiple of integers, whatever their signs. It wraps as a product does."""

    def multiple(a: Expr, b: Expr) -> Expr:
        m, n = _magnitude(a), _magnitude(b)
        return a.with_value((m // _euclid(m, n).maximum(1) * n).value)

    return elementwise(np.lcm, multiple, x1, x2)


@operator
def pow(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 ** x2`. For integers, a negative exponent is a ValueError."""

    def power(base: Expr, exponent: Expr) -> Expr:
        if x2.literal == 2:
            return base * base
        if not base.is_float:
            return _integer_power(base, exponent)
        is_general = x2.ndim or is_bfloat16(dtype_of(base))
        return base.apply("math.powf", exponent) if is_general else _by_scalar(base, exponent)

    return elementwise(np.power, power, x1, x2)


def _by_scalar(base: Expr, exponent: Expr) -> Expr:
    """NumPy has shortcuts for a scalar exponent. The square root differs at -0.0 and -inf."""

    def shortcut() -> list[Expr]:
        root, inverse = base.apply("math.sqrt"), base.like(1) / base
        return [select(exponent == 2, base * base, select(exponent == 0.5, root, inverse))]

    def general() -> list[Expr]:
        return [base.apply("math.powf", exponent)]

    return if_else(
        (exponent == 2) | (exponent == 0.5) | (exponent == -1), [base.type], shortcut, general
    )[0]


def _integer_power(base: Expr, exponent: Expr) -> Expr:
    if not exponent.unsigned:
        check(
            exponent >= 0,
            ValueError,
            "pow: an integer's exponent must not be negative, got {0}",
            exponent,
        )

    def step(_: Expr, carried: list[Expr]) -> list[Expr]:
        result, square, bits = carried
        return [select((bits & 1) != 0, result * square, result), square * square, bits >> 1]

    return fold(0, base.bits, 1, [base.like(1), base, exponent], step)[0]


@operator
def negative(x: Tensor) -> Tensor:
    """`-x`."""
    return elementwise(np.negative, Expr.__neg__, x)


@operator
def positive(x: Tensor) -> Tensor:
    """`+x`."""
    return elementwise(np.positive, lambda a: a, x)


@operator
def abs(x: Tensor) -> Tensor:
    """The absolute value."""
    return elementwise(
        np.absolute, lambda a: a.apply("math.absf") if a.is_float else select(a < 0, -a, a), x
    )


@operator
def maximum(x1: Tensor, x2: Tensor) -> Tensor:
    """The larger of two elements; NaN if either is."""
    return elementwise(np.maximum, Expr.maximum, x1, x2)


@operator
def minimum(x1: Tensor, x2: Tensor) -> Tensor:
    """The smaller of two elements; NaN if either is."""
    return elementwise(np.minimum, Expr.minimum, x1, x2)


@operator
def clip(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    """Limits each element to the range from `min` to `max`; either may be None.

    >>> lf.clip([1, 5, 9], 2, 6)
    array([2, 5, 6])
    """
    if min is not None and min.weak and is_integer(min.dtype) and is_integer(x.dtype):
        min = _within(min, maximum, np.iinfo(x.dtype).min)
    if max is not None and max.weak and is_integer(max.dtype) and is_integer(x.dtype):
        max = _within(max, minimum, np.iinfo(x.dtype).max)
    given = [x, *(bound for bound in (min, max) if bound is not None)]

    def clipped(value: Expr, *bounds: Expr) -> Expr:
        value = value if min is None else value.maximum(bounds[0])
        return value if max is None else value.minimum(bounds[-1])

    return map_elements("clip", clipped, given, [result_dtype("clip", *given)] * len(given))


def _within(bound: Tensor, tighter: Callable[..., Tensor], limit: int) -> Tensor:
    """A Python int that lies beyond the array's dtype limits nothing, and is no error."""
    if not np.iinfo(bound.dtype).min <= limit <= np.iinfo(bound.dtype).max:
        return bound
    result = tighter(bound, np.array(limit, bound.dtype))
    result.weak = True
    return result


@operator
def sign(x: Tensor) -> Tensor:
    """-1, 0 or 1 by the sign, and NaN for NaN."""

    def signum(a: Expr) -> Expr:
        rest = select(a.is_nan(), a, 0) if a.is_float else a.like(0)
        if is_bfloat16(dtype_of(a)):  # ml_dtypes keeps the sign of a zero.
            rest = a
        return select(a > 0, 1, select(a < 0, -1, rest))

    return elementwise(np.sign, signum, x)


@operator
def copysign(x1: Tensor, x2: Tensor) -> Tensor:
    """The magnitude of `x1` with the sign of `x2`."""
    return elementwise(np.copysign, lambda a, b: a.apply("math.copysign", b), x1, x2)


@operator
def square(x: Tensor) -> Tensor:
    """`x * x`."""
    return elementwise(np.square, lambda a: a * a, x)


@operator
def reciprocal(x: Tensor) -> Tensor:
    """`1 / x`, in the dtype of `x`."""

    def inverse(a: Expr) -> Expr:
        wide = a if a.is_float else cast(a, FLOAT64)
        return cast(wide.like(1) / wide, dtype_of(a))

    return elementwise(np.reciprocal, inverse, x)


@operator
def fmod(x1: Tensor, x2: Tensor) -> Tensor:
    """The remainder that has the sign of `x1`, as in C."""

    def rest(a: Expr, b: Expr) -> Expr:
        return a % (b if a.is_float else select((b == 0) | (b == (0 if a.unsigned else -1)), 1, b))

    return elementwise(np.fmod, rest, x1, x2)


def _rounding(ufunc: np.ufunc, name: str, x: Tensor) -> Tensor:
    return elementwise(ufunc, lambda a: a.apply(f"math.{name}") if a.is_float else a, x)


@operator
def floor(x: Tensor) -> Tensor:
    """Rounds down to a whole number."""
    return _rounding(np.floor, "floor", x)


@operator
def ceil(x: Tensor) -> Tensor:
    """Rounds up to a whole number."""
    return _rounding(np.ceil, "ceil", x)


@operator
def trunc(x: Tensor) -> Tensor:
    """Rounds towards zero to a whole number."""
    return _rounding(np.trunc, "trunc", x)


@operator
def round(x: Tensor, decimals: int = 0) -> Tensor:
    """Rounds to `decimals` places, and a tie to the even neighbour.

    >>> lf.round([0.5, 1.5, 2.5])
    array([0., 2., 2.])
    """
    places = arguments.integer(decimals, "decimals")
    if not -308 <= places <= 308:
        raise ValueError(f"decimals must lie in [-308, 308], got {places}")
    if is_integer(x.dtype) and places >= 0:
        return x
    if not places:
        return _rounding(np.rint, "roundeven", x)
    if x.dtype == BOOL:
        raise TypeError("round with decimals is not defined for bool; convert with astype first")
    scale = 10.0 ** max(places, -places)
    nearest = round(x * scale) / scale if places > 0 else round(x / scale) * scale
    rounded: Tensor = nearest.astype(x.dtype)
    return rounded


@operator
def nextafter(x1: Tensor, x2: Tensor) -> Tensor:
    """The float next to `x1` in the direction of `x2`."""

    def neighbour(a: Expr, b: Expr) -> Expr:
        bits, towards = (x.convert("arith.bitcast", int_type(x.bits)) for x in (a, b))
        moved = select((a < b) ^ (a < 0), bits + 1, bits - 1)
        moved = select(a == 0, towards & 1 << a.bits - 1 | 1, moved)
        # For two zeros, NumPy's float16 keeps the first.
        same = a if dtype_of(a) == FLOAT16 else b
        result = select(a == b, same, moved.convert("arith.bitcast", a.type))
        return select(a.compare("uno", b), a + b, result)

    return elementwise(np.nextafter, neighbour, x1, x2)


@view
def real(x: Tensor) -> Tensor:
    """`x` itself, as there are no complex dtypes."""
    return x


@operator
def imag(x: Tensor) -> Tensor:
    """Zeros, as there are no complex dtypes."""
    return map_elements("imag", lambda a: a.like(0), [x], [x.dtype])


@operator
def conj(x: Tensor) -> Tensor:
    """A copy of `x`, as there are no complex dtypes."""
    return elementwise(np.conjugate, lambda a: a, x)
