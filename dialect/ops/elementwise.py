"""Operators that work on each element alone, under the Array API's names."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..builder import Expr, fold, select
from ..checks import check
from ..compute import compute
from ..dtypes import BOOL, as_dtype, is_float, is_integer
from ..promotion import elementwise, map_elements, result_dtype
from ..registry import operator
from ..scalars import cast, floor_divmod, sorts_before
from ..tensor import Tensor


def plus(a: Expr, b: Expr) -> Expr:
    return a | b if a.is_bool else a + b


def times(a: Expr, b: Expr) -> Expr:
    return a & b if a.is_bool else a * b


@operator
def astype(x: Tensor, dtype: Any) -> Tensor:
    """Converts each element to `dtype`. Integers wrap, and floats are truncated towards zero.

    >>> lf.astype([1.9, -1.9], "int8")
    array([ 1, -1], dtype=int8)
    """
    dtype = as_dtype(dtype, "dtype")
    return compute(x.shape, lambda *i: cast(x[i], dtype))


@operator
def where(condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    """`x1` where `condition` is true, and `x2` elsewhere.

    >>> lf.where([True, False], [1, 2], -1)
    array([ 1, -1])
    """
    dtype = result_dtype("where", x1, x2)
    return map_elements("where", select, [condition, x1, x2], [BOOL, dtype, dtype])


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


@operator
def pow(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 ** x2`. For integers, a negative exponent is a ValueError."""

    def power(base: Expr, exponent: Expr) -> Expr:
        if x2.literal == 2:
            return base * base
        if not base.is_float:
            return _integer_power(base, exponent)
        general = base.apply("math.powf", exponent)
        # For a scalar 0.5 NumPy takes the square root, which differs at -0.0 and -inf.
        return general if x2.ndim else select(exponent == 0.5, base.apply("math.sqrt"), general)

    return elementwise(np.power, power, x1, x2)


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
def exp(x: Tensor) -> Tensor:
    """e to the power of each element.

    >>> lf.exp([0.0, -np.inf])
    array([1., 0.])
    """
    return elementwise(np.exp, lambda a: a.apply("math.exp"), x)


@operator
def log(x: Tensor) -> Tensor:
    """The natural logarithm."""
    return elementwise(np.log, lambda a: a.apply("math.log"), x)


@operator
def sqrt(x: Tensor) -> Tensor:
    """The square root."""
    return elementwise(np.sqrt, lambda a: a.apply("math.sqrt"), x)


@operator
def bitwise_and(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 & x2`."""
    return elementwise(np.bitwise_and, Expr.__and__, x1, x2)


@operator
def bitwise_or(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 | x2`."""
    return elementwise(np.bitwise_or, Expr.__or__, x1, x2)


@operator
def bitwise_xor(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 ^ x2`."""
    return elementwise(np.bitwise_xor, Expr.__xor__, x1, x2)


@operator
def bitwise_invert(x: Tensor) -> Tensor:
    """`~x`."""
    return elementwise(np.invert, Expr.__invert__, x)


def _compare(
    ufunc: np.ufunc, relation: Callable[[Expr, Any], Expr], x1: Tensor, x2: Tensor
) -> Tensor:
    if is_float(x1.dtype) or is_float(x2.dtype):
        return elementwise(ufunc, relation, x1, x2)

    # NumPy compares any two integers exactly, even a Python int outside the other's dtype.
    def exactly(a: Expr, b: Expr) -> Expr:
        return relation(sorts_before(b, a), sorts_before(a, b))

    dtypes = [x1.dtype, x2.dtype]
    for literal, other in ((x1, x2), (x2, x1)):
        if literal.literal is not None and is_integer(other.dtype):
            if np.iinfo(other.dtype).min <= literal.literal <= np.iinfo(other.dtype).max:
                dtypes = [other.dtype, other.dtype]
    return map_elements(
        ufunc.__name__, relation if dtypes[0] == dtypes[1] else exactly, [x1, x2], dtypes
    )


@operator
def equal(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 == x2`."""
    return _compare(np.equal, Expr.__eq__, x1, x2)


@operator
def not_equal(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 != x2`."""
    return _compare(np.not_equal, Expr.__ne__, x1, x2)


@operator
def less(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 < x2`."""
    return _compare(np.less, Expr.__lt__, x1, x2)


@operator
def less_equal(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 <= x2`."""
    return _compare(np.less_equal, Expr.__le__, x1, x2)


@operator
def greater(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 > x2`."""
    return _compare(np.greater, Expr.__gt__, x1, x2)


@operator
def greater_equal(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 >= x2`."""
    return _compare(np.greater_equal, Expr.__ge__, x1, x2)
