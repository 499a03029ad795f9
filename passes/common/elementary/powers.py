"""pow and cbrt. Both err by less than half a place before they round, so exact results are."""

import math

from linfuse.dialect.builder import Expr, select

from .coefficients import CBRT
from .exponentials import reach, scale, unscaled_exp
from .floats import Format, bits_of, clamp, from_bits, magnitude, with_sign
from .logarithms import long_log


def pow(f: Format, x: Expr, y: Expr) -> Expr:
    size = magnitude(x)
    log, log_low = long_log(f, size)
    # So large an exponent acts as an infinite one does, but its product with log 1 is 0.
    finite = clamp(y, -(2.0**f.bits), 2.0**f.bits)
    high, low = f.product(finite, log)
    low = select(magnitude(high) < reach(f), f.multiply_add(finite, log_low, low), 0)
    (lead, small), word = unscaled_exp(f, (clamp(high, -reach(f), reach(f)), low))
    result = scale(f, lead + small, word)

    is_integer = _is_integer(y)
    result = select(is_integer & ~_is_integer(y * 0.5), with_sign(result, x), result)
    result = select((x < 0) & (size < math.inf) & ~is_integer, math.nan, result)
    return select((x == 1) | (y == 0), 1, result)


def _is_integer(x: Expr) -> Expr:
    return x.apply("math.trunc") == x


def cbrt(f: Format, x: Expr) -> Expr:
    size = magnitude(x)
    n, m = f.decompose(size)
    third, word = f.nearest(n, 1 / 3, f.bias)
    left = f.multiply_add(third, -3, n)  # -1, 0 or 1.
    cube = from_bits(bits_of(m) + (f.nearest(left)[1] << f.fraction_bits))
    up, down = 2 ** (1 / 3), 2 ** (-1 / 3)
    root_of_left = f.horner(left, [1, (up - down) / 2, (up + down) / 2 - 1])
    guess = f.upper_half(f.polynomial(m, CBRT) * root_of_left)
    # One step of Halley's method triples the correct bits.
    excess = f.residual(guess * guess, guess, cube)
    root = f.multiply_add(guess, excess / f.multiply_add(cube, -3, excess * -2), guess)
    return select((x != 0) & (size < math.inf), with_sign(root * f.power_of_two(word), x), x)
