"""log and the inverse hyperbolic functions: x = 2**n (1 + u), and a series for log(1 + u)."""

import math
from fractions import Fraction

from linfuse.dialect.builder import Expr, select

from .coefficients import ATANH, LOG1P, LONG_ATANH
from .constants import LN2, LN10
from .floats import Format, Pair, bits_of, from_bits, magnitude, ordered_sum, sqrt, with_sign

_LARGE = 2.0**30
"""From here on, 1 is lost beside a square in either format."""


def _tail(f: Format, u: Expr) -> Pair:
    """Two factors of log(1 + u) - u. Keeping the leading term apart keeps it exact."""
    if f.bits in LOG1P:  # Five more terms cost less than a division, but not a dozen.
        return u * u, f.polynomial(u, LOG1P)
    s = u / (u + 2)  # log(1 + u) = 2 atanh(s), and 2 s = u - s u.
    square = s * s
    return s, f.multiply_add(square, f.polynomial(square, ATANH), -u)


def _natural(f: Format, n: Expr, u: Expr) -> Expr:
    high, low = f.short_pair(LN2)
    return f.multiply_add(n, high, u + f.multiply_add(*_tail(f, u), n * low))


def _times(f: Format, u: Expr, factor: Fraction) -> Expr:
    """factor * log(1 + u)."""
    (high, low), (first, second) = f.pair(factor), _tail(f, u)
    return f.multiply_add(u, high, f.multiply_add(first * second, high, u * low))


def _in_domain(x: Expr, result: Expr) -> Expr:
    """`result` if x is positive and finite, and else the logarithm of x."""
    result = select(x < math.inf, result, x)
    return select(x <= 0, select(x == 0, -math.inf, x.like(math.nan)), result)


def log(f: Format, x: Expr) -> Expr:
    n, m = f.decompose(x)
    return _in_domain(x, _natural(f, n, m - 1))


def log2(f: Format, x: Expr) -> Expr:
    n, m = f.decompose(x)
    return _in_domain(x, n + _times(f, m - 1, 1 / LN2))


def log10(f: Format, x: Expr) -> Expr:
    n, m = f.decompose(x)
    high, low = f.short_pair(LN2 / LN10)
    small = f.multiply_add(n, low, _times(f, m - 1, 1 / LN10))
    return _in_domain(x, f.multiply_add(n, high, small))


def long_log(f: Format, x: Expr) -> Pair:
    """log(x) for x from 0, with a dozen more bits: `pow` multiplies the error by up to 745."""
    n, m = f.decompose(x)
    u = m - 1
    # log(m) = 2 atanh(s + lost), where s + lost = u / (u + 2).
    inverse = u.like(1) / (u + 2)
    s = u * inverse
    lost = f.residual(-s, u, f.multiply_add(s, 2, -u)) * inverse
    square, square_low = f.product(s, s)
    cube, cube_low = f.product(square, s)
    cube_low = f.multiply_add(square_low, s, cube_low)
    third, third_low = f.pair(Fraction(1, 3))
    rest = f.multiply_add(square, f.polynomial(square, LONG_ATANH), third_low)
    factor, factor_low = ordered_sum(s.like(third), rest)
    tail, low = f.product(cube, factor)
    low = f.multiply_add(cube, factor_low, f.multiply_add(cube_low, factor, low))
    slope = f.horner(square, [1, 1, 1])  # Of atanh.
    half, half_low = ordered_sum(s, tail)
    half_low += f.multiply_add(lost, slope, low)
    ln2, ln2_low = f.short_pair(LN2)
    high, low = ordered_sum(n * ln2, half + half)
    low = f.multiply_add(n, ln2_low, f.multiply_add(half_low, 2, low))
    return select(x == 0, -math.inf, select(x < math.inf, high, x)), low


def _log1p(f: Format, x: Expr, doubled: Expr | None = None) -> Expr:
    """For a finite x above -1. Where `doubled` holds, ln 2 is added."""
    rounded = x + 1
    n, m = f.decompose(rounded, is_normal=True)
    # 1 + x has lost bits of x, so u is made from x itself, while 2**-n is a normal number.
    inverse = from_bits(bits_of(m) - bits_of(rounded) + bits_of(x.like(1)))
    u = select(x < _LARGE, f.multiply_add(x, inverse, inverse - 1), m - 1)
    return _natural(f, n if doubled is None else select(doubled, n + 1, n), u)


def log1p(f: Format, x: Expr) -> Expr:
    return with_sign(_in_domain(x + 1, _log1p(f, x)), x)


def asinh(f: Format, x: Expr) -> Expr:
    size = magnitude(x)
    is_large = size > _LARGE
    near = f.multiply_add(size, size / (sqrt(f.multiply_add(size, size, 1)) + 1), size)
    result = _log1p(f, select(is_large, size - 1, near), is_large)
    return with_sign(select(size < math.inf, result, size), x)


def acosh(f: Format, x: Expr) -> Expr:
    above, is_large = x - 1, x > _LARGE
    near = above + sqrt(f.multiply_add(above, above, above + above))
    result = _log1p(f, select(is_large, above, near), is_large)
    return select(x < 1, math.nan, select(x < math.inf, result, x))


def atanh(f: Format, x: Expr) -> Expr:
    size = magnitude(x)
    twice = size + size
    result = _log1p(f, f.multiply_add(twice, size / (1 - size), twice)) * 0.5
    return with_sign(select(size < 1, result, select(size == 1, math.inf, x.like(math.nan))), x)
