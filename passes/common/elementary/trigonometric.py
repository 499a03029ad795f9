"""sin, cos, tan and their inverses."""

import math

from linfuse.dialect.builder import Expr, Number, select

from .coefficients import ASIN, ATAN, COS, SIN, TAN
from .constants import HALF_PI
from .floats import Format, bits_of, from_bits, magnitude, sqrt, with_sign
from .quadrants import reduce


def _flipped(x: Expr, word: Expr) -> Expr:
    """-x if the top bit of `word` is set."""
    return from_bits(bits_of(x) ^ word & 1 << x.bits - 1)


def _sine(f: Format, r: Expr, quadrant: Expr) -> Expr:
    """sin(r) or cos(r), as the quadrant asks, but for the sign."""
    square = r * r
    cosine = f.multiply_add(square, f.polynomial(square, COS), 1)
    return select((quadrant & 1) == 0, f.odd_series(r, SIN), cosine)


def sin(f: Format, x: Expr) -> Expr:
    r, quadrant = reduce(f, magnitude(x))
    return _flipped(_sine(f, r, quadrant), quadrant << f.bits - 2 ^ bits_of(x))


def cos(f: Format, x: Expr) -> Expr:
    r, quadrant = reduce(f, magnitude(x))
    return _flipped(_sine(f, r, quadrant + 1), quadrant + 1 << f.bits - 2)


def tan(f: Format, x: Expr) -> Expr:
    r, quadrant = reduce(f, magnitude(x), round_once=True)  # The reciprocal may double an error.
    t = f.odd_series(r, TAN)
    return _flipped(select((quadrant & 1) == 0, t, t.like(-1) / t), bits_of(x))


def _choice(condition: Expr, like: Expr, on_true: float, on_false: Number) -> Expr:
    return select(condition, like.like(on_true), on_false)


def _arcsine(f: Format, x: Expr) -> tuple[Expr, Expr, Expr]:
    """Whether |x| > 1/2; s, which is then sqrt((1 - |x|) / 2) and else |x|; and asin(s) - s."""
    size = magnitude(x)
    is_steep = size > 0.5
    square = select(is_steep, f.multiply_add(size, -0.5, 0.5), x * x)
    s = select(is_steep, sqrt(square), size)
    return is_steep, s, s * square * f.polynomial(square, ASIN)


def _turned(f: Format, quadrants: Expr, factor: Expr, s: Expr, tail: Expr) -> Expr:
    """quadrants * pi/2 + factor * (s + tail), with the large terms and the small ones apart."""
    high, low = f.pair(HALF_PI)
    small = f.multiply_add(factor, tail, quadrants * low)
    return f.multiply_add(factor, s, quadrants * high) + small


def asin(f: Format, x: Expr) -> Expr:
    is_steep, s, tail = _arcsine(f, x)
    return with_sign(
        _turned(f, _choice(is_steep, x, 1, 0), _choice(is_steep, x, -2, 1), s, tail), x
    )


def acos(f: Format, x: Expr) -> Expr:
    is_steep, s, tail = _arcsine(f, x)
    quadrants = select(is_steep, _choice(x < 0, x, 2, 0), 1)
    return _turned(f, quadrants, _flipped(_choice(is_steep, x, 2, -1), bits_of(x)), s, tail)


def atan(f: Format, x: Expr) -> Expr:
    size = magnitude(x)
    is_steep = size > 1
    angle = f.odd_series(select(is_steep, size.like(1) / size, size), ATAN)
    high, low = f.pair(HALF_PI)
    return with_sign(select(is_steep, low - angle + high, angle), x)


def atan2(f: Format, y: Expr, x: Expr) -> Expr:
    rise, run = magnitude(y), magnitude(x)
    is_steep = rise > run
    angle = f.odd_series(select(is_steep, run, rise) / select(is_steep, rise, run), ATAN)
    # 0 / 0 and inf / inf have angles too.
    angle = select(rise == run, _choice(run == 0, x, 0, math.pi / 4), angle)
    angle = _flipped(select(is_steep, -angle, angle), bits_of(x))
    quadrants = select(is_steep, 1, 1 - with_sign(x.like(1), x))
    high, low = f.pair(HALF_PI)
    return with_sign(f.multiply_add(quadrants, high, f.multiply_add(quadrants, low, angle)), y)
