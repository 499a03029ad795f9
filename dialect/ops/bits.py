"""Bits."""

import numpy as np

from linfuse.dialect.builder import Expr, select
from linfuse.dialect.core.promotion import elementwise
from linfuse.dialect.core.registry import operator
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir.scalars import cast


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


@operator
def bitwise_left_shift(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 << x2`. A count that is negative, or at least the width, gives 0."""

    def shifted(a: Expr, b: Expr) -> Expr:
        return select(b.compare("ult", a.bits), a << (b & a.bits - 1), 0)

    return elementwise(np.left_shift, shifted, x1, x2)


@operator
def bitwise_right_shift(x1: Tensor, x2: Tensor) -> Tensor:
    """`x1 >> x2`. A count that is negative, or at least the width, leaves only the sign."""

    def shifted(a: Expr, b: Expr) -> Expr:
        most = a >> b.apply("arith.minui", a.bits - 1)
        return select(b < a.bits, most, 0) if a.unsigned else most

    return elementwise(np.right_shift, shifted, x1, x2)


@operator
def bitwise_count(x: Tensor) -> Tensor:
    """The number of bits that are set in the absolute value, as uint8."""

    def count(a: Expr) -> Expr:
        return cast(select(a < 0, -a, a).apply("math.ctpop"), np.dtype(np.uint8))

    return elementwise(np.bitwise_count, count, x)
