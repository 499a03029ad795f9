"""What the functions are made of: a float's fields, polynomials, and sums and products in pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from mlir import ir

from linfuse.dialect.builder import Expr, Number, int_type, select

from .coefficients import Polynomial

Pair = tuple[Expr, Expr]
"""A number in about twice the precision, as the sum of a large part and a small one."""

_SERIAL_TERMS = 4
"""A long polynomial's first terms, which decide its rounding error, keep Horner's order."""


@dataclass(frozen=True)
class Format:
    """float32 or float64, on a machine with or without a fused multiply-add."""

    bits: int
    fused: bool

    @property
    def fraction_bits(self) -> int:
        return 23 if self.bits == 32 else 52

    @property
    def precision(self) -> int:
        return self.fraction_bits + 1

    @property
    def bias(self) -> int:
        return 127 if self.bits == 32 else 1023

    def parts(self, value: Fraction, *widths: int) -> list[float]:
        """Floats that add up to `value`: one with each of `widths` bits, and a full one."""
        parts = []
        for width in (*widths, self.precision):
            unit = Fraction(2) ** (math.frexp(value)[1] - width)
            parts.append(float(round(value / unit) * unit))
            value -= Fraction(parts[-1])
        return parts

    def pair(self, value: Fraction) -> list[float]:
        return self.parts(value, self.precision)

    def short_pair(self, value: Fraction) -> list[float]:
        """The first part is so short that its product with an exponent is exact."""
        return self.parts(value, self.precision - (self.bits - self.precision))

    def multiply_add(self, a: Expr, b: Number, c: Number) -> Expr:
        return a.apply("math.fma", b, c) if self.fused else a * b + c

    def residual(self, a: Expr, b: Expr, c: Expr) -> Expr:
        """a * b - c, where the two nearly cancel, without the product's rounding error."""
        if self.fused:
            return self.multiply_add(a, b, -c)
        a_high, b_high = self.upper_half(a), self.upper_half(b)
        a_low, b_low = a - a_high, b - b_high
        return a_high * b_high - c + a_high * b_low + a_low * b_high + a_low * b_low

    def product(self, a: Expr, b: Number) -> Pair:
        rounded = a * b
        return rounded, self.residual(a, a.like(b), rounded)

    def upper_half(self, x: Expr) -> Expr:
        """The leading bits of `x`: so few that the product of two such numbers is exact."""
        return from_bits(bits_of(x) & -1 << (self.precision + 1) // 2)

    def polynomial(self, x: Expr, polynomial: Polynomial) -> Expr:
        terms: list[Number] = list(polynomial[self.bits])
        if len(terms) > 2 * _SERIAL_TERMS + 2:  # Two chains, since each step waits for the last.
            square = x * x
            even, odd = (self.horner(square, terms[_SERIAL_TERMS + k :: 2]) for k in (0, 1))
            terms[_SERIAL_TERMS:] = [even, odd]
        return self.horner(x, terms)

    def horner(self, x: Expr, terms: Sequence[Number]) -> Expr:
        result = x.like(terms[-1])
        for term in reversed(terms[:-1]):
            result = self.multiply_add(result, x, term)
        return result

    def odd_series(self, x: Expr, polynomial: Polynomial) -> Expr:
        """x + x**3 P(x**2)."""
        square = x * x
        return self.multiply_add(square * self.polynomial(square, polynomial), x, x)

    def nearest(self, x: Expr, factor: float = 1, offset: int = 0) -> tuple[Expr, Expr]:
        """The integer n nearest to x * factor, as a float, and a word that ends in n + offset.

        Adding a large number rounds and converts at once. AVX2 has no such conversion of 64 bits.
        """
        large = 1.5 * 2.0**self.fraction_bits + offset
        shifted = x + large if factor == 1 else self.multiply_add(x, factor, large)
        return shifted - large, bits_of(shifted)

    def power_of_two(self, biased: Expr) -> Expr:
        """The float whose exponent field is the end of the word `biased`."""
        return from_bits(biased << self.fraction_bits)

    def decompose(self, x: Expr, is_normal: bool = False) -> tuple[Expr, Expr]:
        """n and m, with m between sqrt(1/2) and sqrt(2), for a positive, finite x = 2**n * m."""
        large = x.like(2.0**self.fraction_bits)
        zero = large + self.bias
        if not is_normal:
            is_subnormal = x < 2.0 ** (1 - self.bias)
            x = select(is_subnormal, x * large, x)
            zero = select(is_subnormal, zero + self.fraction_bits, zero)
        lowest = bits_of(x.like(math.sqrt(0.5)))
        word = bits_of(x) + (bits_of(x.like(1)) - lowest)
        n = from_bits(word >> self.fraction_bits | bits_of(large)) - zero
        return n, from_bits((word & (1 << self.fraction_bits) - 1) + lowest)


def bits_of(x: Expr) -> Expr:
    return Expr(x.convert("arith.bitcast", int_type(x.bits)).value, unsigned=True)


def from_bits(word: Expr) -> Expr:
    return word.convert("arith.bitcast", ir.F32Type.get() if word.bits == 32 else ir.F64Type.get())


def ordered_sum(large: Expr, small: Expr) -> Pair:
    """Exact if `large` is a multiple of the last place of `small`, as it is if it is larger."""
    rounded = large + small
    return rounded, large - rounded + small


def at_most(x: Expr, limit: float) -> Expr:
    """Keeps a NaN. x86 has this as one instruction, unlike `minimumf`."""
    return select(x > limit, limit, x)


def clamp(x: Expr, low: float, high: float) -> Expr:
    return at_most(select(x < low, low, x), high)


def magnitude(x: Expr) -> Expr:
    return x.apply("math.absf")


def with_sign(x: Expr, of: Expr) -> Expr:
    return x.apply("math.copysign", of)


def sqrt(x: Expr) -> Expr:
    return x.apply("math.sqrt")
