"""Mathematical constants, to more digits than a float has."""

from decimal import Context
from fractions import Fraction

_PI_BITS = 1280
"""Enough to reduce the largest float64 by multiples of pi."""


def _arccot(n: int) -> Fraction:
    """By its series. Each term gains at least four bits."""
    one = 1 << _PI_BITS
    terms = ((-1) ** k * (one // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(_PI_BITS // 4))
    return Fraction(sum(terms), one)


HALF_PI = 8 * _arccot(5) - 2 * _arccot(239)  # Machin's formula.
LN2 = Fraction(Context(prec=50).ln(2))
LN10 = Fraction(Context(prec=50).ln(10))
