"""erf and erfc."""

from linfuse.dialect.builder import Expr, select

from .coefficients import ERF, ERF_TAIL, ERFC
from .exponentials import scale, unscaled_exp, unscaled_exp2
from .floats import Format, at_most, clamp, magnitude, with_sign

_ERF_IS_ONE = {32: 4.0, 64: 6.0}
_ERFC_IS_ZERO = {32: 10.5, 64: 27.5}
"""By width, from where the result rounds to that. The polynomials are fitted up to there."""


def erf(f: Format, x: Expr) -> Expr:
    size = at_most(magnitude(x), _ERF_IS_ONE[f.bits])
    near = f.multiply_add(f.polynomial(size * size, ERF), size, size)
    rest, word = unscaled_exp2(f, f.polynomial(size - 1, ERF_TAIL), f.bias)
    far = f.multiply_add(-rest, f.power_of_two(word), 1)
    return with_sign(select(size > 1, far, near), x)


def erfc(f: Format, x: Expr) -> Expr:
    size = magnitude(clamp(x, -_ERF_IS_ONE[f.bits], _ERFC_IS_ZERO[f.bits]))
    (lead, small), word = unscaled_exp(f, f.product(-size, size))
    # What is left of erfc(x) after exp(-x**2) / (1 + 2 x) lies between 1 and 1.3.
    t = size / (size + 3)
    excess = t * f.polynomial(f.multiply_add(t, 2, -1), ERFC)
    numerator = lead + f.multiply_add(lead + small, excess, small)
    result = scale(f, numerator / f.multiply_add(size, 2, 1), word)
    return select(x < 0, 2 - result, result)
