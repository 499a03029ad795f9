"""Elementary functions."""

import math

import numpy as np

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.core.promotion import elementwise, float_dtype, map_elements
from linfuse.dialect.core.registry import operator
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import FLOAT64, accumulator
from linfuse.dialect.ir.scalars import cast, dtype_of


def _math(name: str, x: Tensor) -> Tensor:
    return map_elements(name, lambda a: a.apply(f"math.{name}"), [x], [float_dtype(x)])


@operator
def exp(x: Tensor) -> Tensor:
    """e to the power of each element.

    >>> lf.exp([0.0, -np.inf])
    array([1., 0.])
    """
    return _math("exp", x)


@operator
def exp2(x: Tensor) -> Tensor:
    """2 to the power of each element."""
    return _math("exp2", x)


@operator
def expm1(x: Tensor) -> Tensor:
    """`exp(x) - 1`, accurate near 0."""
    return _math("expm1", x)


@operator
def log(x: Tensor) -> Tensor:
    """The natural logarithm."""
    return _math("log", x)


@operator
def log2(x: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return _math("log2", x)


@operator
def log10(x: Tensor) -> Tensor:
    """The logarithm to base 10."""
    return _math("log10", x)


@operator
def log1p(x: Tensor) -> Tensor:
    """`log(1 + x)`, accurate near 0."""
    return _math("log1p", x)


@operator
def sqrt(x: Tensor) -> Tensor:
    """The square root."""
    return _math("sqrt", x)


@operator
def cbrt(x: Tensor) -> Tensor:
    """The cube root."""
    return _math("cbrt", x)


@operator
def sin(x: Tensor) -> Tensor:
    """The sine."""
    return _math("sin", x)


@operator
def cos(x: Tensor) -> Tensor:
    """The cosine."""
    return _math("cos", x)


@operator
def tan(x: Tensor) -> Tensor:
    """The tangent."""
    return _math("tan", x)


@operator
def asin(x: Tensor) -> Tensor:
    """The inverse sine."""
    return _math("asin", x)


@operator
def acos(x: Tensor) -> Tensor:
    """The inverse cosine."""
    return _math("acos", x)


@operator
def atan(x: Tensor) -> Tensor:
    """The inverse tangent."""
    return _math("atan", x)


@operator
def sinh(x: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return _math("sinh", x)


@operator
def cosh(x: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return _math("cosh", x)


@operator
def tanh(x: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return _math("tanh", x)


@operator
def asinh(x: Tensor) -> Tensor:
    """The inverse hyperbolic sine."""
    return _math("asinh", x)


@operator
def acosh(x: Tensor) -> Tensor:
    """The inverse hyperbolic cosine."""
    return _math("acosh", x)


@operator
def atanh(x: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    return _math("atanh", x)


@operator
def erf(x: Tensor) -> Tensor:
    """The error function."""
    return _math("erf", x)


@operator
def erfc(x: Tensor) -> Tensor:
    """`1 - erf(x)`, accurate where that is small."""
    return _math("erfc", x)


@operator
def atan2(x1: Tensor, x2: Tensor) -> Tensor:
    """The angle of the point `(x2, x1)`, from -pi to pi."""
    return elementwise(np.arctan2, lambda a, b: a.apply("math.atan2", b), x1, x2)


@operator
def hypot(x1: Tensor, x2: Tensor) -> Tensor:
    """`sqrt(x1**2 + x2**2)`, without overflow or underflow on the way."""

    def length(a: Expr, b: Expr) -> Expr:
        x, y = (cast(side, FLOAT64).apply("math.absf") for side in (a, b))
        scale, longer = x.like(1), select(x > y, x, y)
        if a.bits == 64:
            scale = select(
                longer > 2.0**500, 2.0**-600, select(longer < 2.0**-400, 2.0**700, scale)
            )
        result = ((x * scale) * (x * scale) + (y * scale) * (y * scale)).apply("math.sqrt") / scale
        return cast(select((x == math.inf) | (y == math.inf), math.inf, result), dtype_of(a))

    return elementwise(np.hypot, length, x1, x2)


@operator
def logaddexp(x1: Tensor, x2: Tensor) -> Tensor:
    """`log(exp(x1) + exp(x2))`, without overflow on the way."""

    def combined(a: Expr, b: Expr) -> Expr:
        x, y = (cast(side, accumulator(dtype_of(a))) for side in (a, b))
        gap = select(x == y, 0, (x - y).apply("math.absf"))  # Two infinities have no difference.
        return cast(select(x > y, x, y) + (-gap).apply("math.exp").apply("math.log1p"), dtype_of(a))

    return elementwise(np.logaddexp, combined, x1, x2)
