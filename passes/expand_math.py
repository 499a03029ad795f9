"""`expand-math`: writes `exp` and `log` as arithmetic, which stays in vector registers.

    %y = math.exp %x     ->     n = round(x / ln 2);  r = x - n * ln 2;  %y = 2**n * polynomial(r)

Upstream lowers them to one libm call for each lane, and does not expose its approximations.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from mlir import ir

from ..dialect.builder import Expr, Number, int_type, select
from .machine import machine_of
from .registry import register
from .rewriting import before, replace, walk

_LN2 = Fraction("0.693147180559945309417232121458176568")


@dataclass(frozen=True)
class _Format:
    fraction_bits: int
    bias: int
    exp_degree: int
    log_terms: int
    """With `exp_degree`, where the series' remainder falls below a tenth of the last place."""
    fused: bool

    @property
    def ln2(self) -> tuple[float, float]:
        """ln 2 in two parts. The first is short, so that its product with an exponent is exact."""
        scale = 1 << (self.fraction_bits - 11)
        high = Fraction(round(_LN2 * scale), scale)
        return float(high), float(_LN2 - high)

    def multiply_add(self, a: Expr, b: Number, c: Number) -> Expr:
        return a.apply("math.fma", b, c) if self.fused else a * b + c

    def polynomial(self, x: Expr, coefficients: Sequence[float]) -> Expr:
        result = x.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = self.multiply_add(result, x, coefficient)
        return result


@register
def expand_math(module: ir.Operation) -> None:
    fused = machine_of(module).has_fma
    formats = {32: _Format(23, 127, 7, 4, fused), 64: _Format(52, 1023, 13, 10, fused)}
    for op in walk(module, "math.exp", "math.log"):
        x = Expr(op.operands[0])
        if x.bits in formats and not isinstance(x.type, ir.ShapedType):
            with before(op):
                replace(op, [(_exp if op.name == "math.exp" else _log)(x, formats[x.bits])])
    for op in walk(module, "math.isinf", "math.isfinite", "math.isnan"):  # Upstream lacks some.
        with before(op):
            size = Expr(op.operands[0]).apply("math.absf")
            relation = {"math.isinf": "oeq", "math.isfinite": "olt", "math.isnan": "uno"}[op.name]
            replace(op, [size.compare(relation, math.inf)])


def _bits(x: Expr) -> Expr:
    return x.convert("arith.bitcast", int_type(x.bits))


def _exp(x: Expr, format: _Format) -> Expr:
    # Beyond these the result is 0 or infinite. A NaN passes both comparisons.
    low, high = (
        -(format.bias + format.fraction_bits + 1) * math.log(2),
        (format.bias + 2) * math.log(2),
    )
    x = select(x < low, low, select(x > high, high, x))
    magic = x.like(
        1.5 * 2.0**format.fraction_bits
    )  # Adding it rounds to an integer, in the low bits.
    shifted = format.multiply_add(x, 1 / math.log(2), magic)
    n = shifted - magic
    rest = format.multiply_add(n, -format.ln2[1], format.multiply_add(n, -format.ln2[0], x))
    result = format.polynomial(rest, [1 / math.factorial(k) for k in range(format.exp_degree + 1)])
    # 2**n itself may not be a normal number, but each half of it is.
    exponent = _bits(shifted) - _bits(magic)
    for part in (exponent >> 1, exponent - (exponent >> 1)):
        result *= ((part + format.bias) << format.fraction_bits).convert("arith.bitcast", x.type)
    return result


def _log(x: Expr, format: _Format) -> Expr:
    is_subnormal = x < 2.0 ** (1 - format.bias)
    bits = _bits(select(is_subnormal, x * 2.0**format.fraction_bits, x))
    # x = 2**n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    exponent = (bits - _bits(x.like(math.sqrt(0.5)))) >> format.fraction_bits
    f = (bits - (exponent << format.fraction_bits)).convert("arith.bitcast", x.type) - 1
    exponent = select(is_subnormal, exponent - format.fraction_bits, exponent)
    n = exponent.resize(int_type(32)).convert("arith.sitofp", x.type)
    # log(1 + f) = 2 atanh(s) = f - s * (f - tail), which keeps the leading term exact.
    s = f / (f + 2)
    square = s * s
    tail = square * format.polynomial(square, [2 / (2 * k + 3) for k in range(format.log_terms)])
    small = format.multiply_add(s, tail - f, n * format.ln2[1])
    result = format.multiply_add(n, format.ln2[0], f + small)
    special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special)
