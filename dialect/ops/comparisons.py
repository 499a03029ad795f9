"""Comparisons and logic."""

from collections.abc import Callable
from operator import eq, ge, gt, le, lt, ne
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, constant, emit, int_type, select
from linfuse.dialect.core import arguments
from linfuse.dialect.core.promotion import elementwise, map_elements, result_dtype
from linfuse.dialect.core.registry import Scalar, operator
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.dtypes import BOOL, FLOAT64, is_float, is_integer, is_time
from linfuse.dialect.ir.scalars import sorts_before
from linfuse.dialect.ir.times import require_alike


@operator
def where(condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    """`x1` where `condition` is true, and `x2` elsewhere.

    >>> lf.where([True, False], [1, 2], -1)
    array([ 1, -1])
    """
    dtype = result_dtype("where", x1, x2)
    return map_elements("where", select, [condition, x1, x2], [BOOL, dtype, dtype])


def _compare(
    ufunc: np.ufunc, relation: Callable[[Expr, Any], Expr], x1: Tensor, x2: Tensor
) -> Tensor:
    if is_time(x1.dtype) or is_time(x2.dtype):
        require_alike(ufunc.__name__, [x1.dtype, x2.dtype])
        return map_elements(ufunc.__name__, relation, [x1, x2], [x1.dtype, x2.dtype])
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
    return _compare(np.equal, eq, x1, x2)


@operator
def not_equal(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 != x2`."""
    return _compare(np.not_equal, ne, x1, x2)


@operator
def less(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 < x2`."""
    return _compare(np.less, lt, x1, x2)


@operator
def less_equal(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 <= x2`."""
    return _compare(np.less_equal, le, x1, x2)


@operator
def greater(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 > x2`."""
    return _compare(np.greater, gt, x1, x2)


@operator
def greater_equal(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 >= x2`."""
    return _compare(np.greater_equal, ge, x1, x2)


@operator
def logical_and(x1: Tensor, x2: Tensor) -> Tensor:
    """Whether both elements are true: that is, not zero."""
    return map_elements("logical_and", Expr.__and__, [x1, x2], [BOOL, BOOL])


@operator
def logical_or(x1: Tensor, x2: Tensor) -> Tensor:
    """Whether either element is true."""
    return map_elements("logical_or", Expr.__or__, [x1, x2], [BOOL, BOOL])


@operator
def logical_xor(x1: Tensor, x2: Tensor) -> Tensor:
    """Whether just one of two elements is true."""
    return map_elements("logical_xor", Expr.__xor__, [x1, x2], [BOOL, BOOL])


@operator
def logical_not(x: Tensor) -> Tensor:
    """Whether an element is zero."""
    return map_elements("logical_not", Expr.__invert__, [x], [BOOL])


def _of_floats(name: str, x: Tensor, otherwise: bool) -> Tensor:
    def test(a: Expr) -> Expr:
        return (
            emit(f"math.{name}", int_type(1), a) if a.is_float else constant(otherwise, int_type(1))
        )

    return map_elements(name, test, [x], [x.dtype])


@operator
def isnan(x: Tensor) -> Tensor:
    """Whether an element is NaN."""
    return _of_floats("isnan", x, False)


@operator
def isinf(x: Tensor) -> Tensor:
    """Whether an element is infinite."""
    return _of_floats("isinf", x, False)


@operator
def isfinite(x: Tensor) -> Tensor:
    """Whether an element is neither infinite nor NaN."""
    return _of_floats("isfinite", x, True)


@operator
def signbit(x: Tensor) -> Tensor:
    """Whether the sign bit is set, as for -0.0."""
    return elementwise(np.signbit, lambda a: a.convert("arith.bitcast", int_type(a.bits)) < 0, x)


@operator
def isclose(
    x1: Tensor, x2: Tensor, rtol: Scalar = 1e-5, atol: Scalar = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `abs(x1 - x2) <= atol + rtol * abs(x2)`, or both are the same infinity."""
    if not is_float(x2.dtype):
        x2, is_weak = x2.astype(FLOAT64), x2.weak
        x2.weak = is_weak
    close: Tensor = (abs(x1 - x2) <= atol + rtol * abs(x2)) & isfinite(x2) | (x1 == x2)
    return close | isnan(x1) & isnan(x2) if arguments.flag(equal_nan, "equal_nan") else close
