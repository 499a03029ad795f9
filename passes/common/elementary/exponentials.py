"""exp and the hyperbolic functions: x = n ln 2 + r, a polynomial in r, and 2**n made of bits."""

from linfuse.dialect.builder import Expr, select

from .coefficients import COSH, EXP, EXP2, EXPM1, SINH, TANH
from .constants import LN2
from .floats import (
    Format,
    Pair,
    at_most,
    bits_of,
    clamp,
    from_bits,
    magnitude,
    ordered_sum,
    with_sign,
)

_LN2 = float(LN2)

_SATURATED = 32
"""From this n on, 2**-n is lost beside 2**n in either format."""


def reach(f: Format) -> float:
    """Well beyond where exp is infinite or 0, so that no slow subnormal arises on the way to 0."""
    return 1.5 * f.bias * _LN2


def _reduce(f: Format, x: Expr, offset: int) -> tuple[Expr, Expr]:
    """r, and a word that ends in n + offset."""
    n, word = f.nearest(x, 1 / _LN2, offset)
    high, low = f.short_pair(LN2)
    return f.multiply_add(n, -low, f.multiply_add(n, -high, x)), word


def scale(f: Format, x: Expr, word: Expr) -> Expr:
    """x * 2**n, from n + 2 * bias. 2**n itself may not be a normal number, but each half is."""
    half = word >> 1
    return x * f.power_of_two(half) * f.power_of_two(word - half)


def exp(f: Format, x: Expr) -> Expr:
    r, word = _reduce(f, clamp(x, -reach(f), reach(f)), 2 * f.bias)
    return scale(f, f.horner(r, [1, 1, f.polynomial(r, EXP)]), word)


def exp2(f: Format, x: Expr) -> Expr:
    return scale(f, *unscaled_exp2(f, clamp(x, -1.5 * f.bias, 1.5 * f.bias), 2 * f.bias))


def unscaled_exp2(f: Format, x: Expr, offset: int) -> tuple[Expr, Expr]:
    """2**(x - n), and a word that ends in n + offset."""
    n, word = f.nearest(x, offset=offset)
    r = x - n
    return f.multiply_add(f.polynomial(r, EXP2), r, 1), word


def unscaled_exp(f: Format, x: Pair) -> tuple[Pair, Expr]:
    """exp(x) / 2**n to a fraction of the last place, and the word for `scale`. x is in `reach`."""
    n, word = f.nearest(x[0], 1 / _LN2, 2 * f.bias)
    high, low = f.short_pair(LN2)
    r, lost = ordered_sum(f.multiply_add(n, -high, x[0]), f.multiply_add(n, -low, x[1]))
    lead, small = ordered_sum(r.like(1), r)
    small = f.multiply_add(lost, lead, small)
    return (lead, f.multiply_add(r * r, f.polynomial(r, EXP), small)), word


def expm1(f: Format, x: Expr) -> Expr:
    # Half the result is computed first, since 2**n may overflow where the result does not.
    r, word = _reduce(f, clamp(x, -2 * _SATURATED * _LN2, (f.bias + 1.25) * _LN2), f.bias - 1)
    power = f.power_of_two(word)
    half = f.multiply_add(power, f.multiply_add(r * r, f.polynomial(r, EXPM1), r), power - 0.5)
    return select(magnitude(x) < 2.0**-f.precision, x, half + half)


def sinh(f: Format, x: Expr) -> Expr:
    return with_sign(_hyperbolic(f, x, is_sine=True), x)


def cosh(f: Format, x: Expr) -> Expr:
    return _hyperbolic(f, x, is_sine=False)


def _hyperbolic(f: Format, x: Expr, is_sine: bool) -> Expr:
    """By the sum formulas, as sinh and cosh of n ln 2 are (2**n -+ 2**-n) / 2: no division."""
    r, word = _reduce(f, at_most(magnitude(x), (f.bias + 3) * _LN2), f.bias - 1)
    # What n has beyond _SATURATED is a plain factor. Applied last, it overflows only if due.
    limit = 1.5 * 2.0**f.fraction_bits + f.bias - 1 + _SATURATED
    capped = bits_of(at_most(from_bits(word), limit))
    up, down = f.power_of_two(capped), f.power_of_two(2 * (f.bias - 1) - capped)
    even, odd = (up - down, up + down) if is_sine else (up + down, up - down)
    square, linear = r * r, odd * r
    rest = f.multiply_add(linear, f.polynomial(square, SINH), even * f.polynomial(square, COSH))
    if is_sine:  # Here the first two terms may cancel.
        result = f.multiply_add(square, rest, f.multiply_add(odd, r, even))
    else:
        result = f.multiply_add(square, rest, linear) + even
    return result * f.power_of_two(word - capped + f.bias)


def tanh(f: Format, x: Expr) -> Expr:
    """By the sum formula, as tanh(n ln 2 / 2) is (2**n - 1) / (2**n + 1)."""
    size = at_most(magnitude(x), _SATURATED * _LN2)
    n, word = f.nearest(size, 2 / _LN2, f.bias)
    # One part of ln 2 is enough: tanh flattens faster than the error grows with n.
    t = f.odd_series(f.multiply_add(n, -_LN2 / 2, size), TANH)
    power = f.power_of_two(word)
    below, above = power - 1, power + 1
    return with_sign(f.multiply_add(above, t, below) / f.multiply_add(below, t, above), x)
