"""Writes an angle as n pi/2 + r with |r| <= pi/4, where r is accurate however small it is."""

from linfuse.dialect.builder import Expr, if_else, select

from .constants import HALF_PI
from .floats import Format, bits_of, from_bits, ordered_sum

_NEAR_BITS = {(32, True): 17, (64, True): 40, (32, False): 12, (64, False): 20}
"""By width and FMA: below 2**this, a few parts of pi/2 are enough for the float that is nearest
to a multiple, and n is found to within the 1% that the polynomials allow."""


def reduce(f: Format, size: Expr, round_once: bool = False) -> tuple[Expr, Expr]:
    """r, and a word that ends in n, for an angle from 0. `round_once` takes four more steps."""
    near_bits = _NEAR_BITS[f.bits, f.fused]
    near = _near(f, size, near_bits, round_once)
    types = [part.type for part in near]
    r, word = if_else(size > 2.0**near_bits, types, lambda: _far(f, size), lambda: near)
    return r, word


def _near(f: Format, x: Expr, near_bits: int, round_once: bool) -> tuple[Expr, Expr]:
    """Cody and Waite's method: takes off n times each part of pi/2, with exact products."""
    n, word = f.nearest(x, float(1 / HALF_PI))
    if f.fused:
        first, *middle, last = f.parts(-HALF_PI, f.precision, f.precision)
    else:
        count = 4 if f.bits == 32 else 3
        first, *middle, last = f.parts(-HALF_PI, *[f.precision - near_bits] * count)
    r = f.multiply_add(n, first, x)
    if f.fused and not round_once:
        return f.multiply_add(n, last, f.multiply_add(n, middle[0], r)), word
    low = n * last
    for part in middle:
        r, lost = ordered_sum(r, n * part)
        low += lost + f.product(n, part)[1] if f.fused else lost
    return r + low, word


def _far(f: Format, x: Expr) -> tuple[Expr, Expr]:
    """Payne and Hanek's method: x * 2/pi modulo 4, in integers as wide as x."""
    width, fraction = f.bits, f.fraction_bits
    word, ones = bits_of(x), (1 << fraction) - 1
    significand = word & ones | ones + 1
    first, second, third = _digits(f, (word >> fraction) - f.bias)
    carried = _high_product(significand, third)
    lower = significand * second + carried
    upper = significand * first + _high_product(significand, second)
    # The top two bits are n. Half a quadrant more rounds it to the nearest.
    upper = select(lower < carried, upper + 1, upper) + (1 << width - 3)

    def piece(bits: Expr, place: int, less: float) -> Expr:
        """The fraction `bits`, less a constant, from `place` fractions down."""
        unit = x.like(2.0 ** (-place * fraction))
        return from_bits(bits & ones | bits_of(unit)) - unit * (1 + less)

    spare = width - 2 - fraction
    rest = width + spare - fraction
    high, low = ordered_sum(
        piece(upper >> spare, 0, 0.5), piece(upper << fraction - spare | lower >> rest, 1, 0)
    )
    low += piece(lower << fraction - rest, 2, 0)
    half_pi, half_pi_low = f.pair(HALF_PI)
    r, lost = f.product(high, half_pi)
    lost = f.multiply_add(low, half_pi, f.multiply_add(high, half_pi_low, lost))
    return r + f.multiply_add(x, 0, lost), upper >> width - 2  # An infinite x gives NaN.


def _digits(f: Format, exponent: Expr) -> list[Expr]:
    """Three words of 2/pi, from the first bit whose product with x is not a multiple of 4.

    There is no memory for a table here, so each bit of the exponent selects among constants.
    """
    width = f.bits
    starts = (f.bias + 1) // width
    table = int(2 ** ((starts + 3) * width - f.fraction_bits - 2) / HALF_PI)
    words = [exponent.like(table >> k * width) for k in reversed(range(starts + 3))]
    while starts := starts // 2:
        skips = (exponent & starts * width) != 0
        words = [select(skips, words[k + starts], words[k]) for k in range(starts + 3)]
    shift = exponent & width - 1
    back = width - 1 - shift  # A shift by the whole width would be undefined.
    return [words[k] << shift | words[k + 1] >> 1 >> back for k in range(3)]


def _high_product(a: Expr, b: Expr) -> Expr:
    """The upper word of a * b, for a short `a`. Upstream's would be computed lane by lane."""
    half = a.bits // 2
    mask = (1 << half) - 1
    a_high, a_low, b_high, b_low = a >> half, a & mask, b >> half, b & mask
    cross = a_low * b_high
    middle = a_high * b_low + (a_low * b_low >> half) + (cross & mask)
    return a_high * b_high + (cross >> half) + (middle >> half)
