"""Fits the polynomials of the elementary functions. Needs mpmath.

python tools/fit_polynomials.py > passes/common/elementary/coefficients.py
"""

import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from mpmath import mp

mp.dps = 80
NODES = 160
ROUNDS = 12

Real = Any


class Fit(NamedTuple):
    """The polynomial P for which `formula` holds at each x in `interval`."""

    formula: str
    terms: dict[int, int]
    """For each width of float."""
    interval: tuple[Real, Real]
    point: Callable[[Real], tuple[Real, Real, Real]]
    """From x: P's argument, its ideal value, and the result's relative change for each of P's."""


def series(f: Callable[[Real], Real], lead: Callable[[Real], Real], power: int, step: int) -> Any:
    """For f(x) = lead(x) + x**power * P(x**step)."""
    return lambda x: (x**step, (f(x) - lead(x)) / x**power, x**power / f(x))


def odd(name: str, f: Callable[[Real], Real], terms: dict[int, int], end: Real) -> Fit:
    return Fit(f"{name}(x) = x + x**3 P(x**2)", terms, (0, end), series(f, lambda x: x, 3, 2))


def even(name: str, f: Callable[[Real], Real], terms: dict[int, int], end: Real) -> Fit:
    return Fit(f"{name}(x) = 1 + x**2 P(x**2)", terms, (0, end), series(f, lambda x: 1, 2, 2))


def erf_tail(bits: int, terms: int, end: int, floor: float) -> Fit:
    """Without a floor under the weight, P would stray where erf is almost 1."""
    return Fit(
        "erf(x) = 1 - 2**P(x - 1)",
        {bits: terms},
        (1, end),
        lambda x: (x - 1, mp.log(mp.erfc(x), 2), (mp.erfc(x) + floor) * mp.ln2 / mp.erf(x)),
    )


def erfc(bits: int, terms: int, end: float) -> Fit:
    def point(t: Real) -> tuple[Real, Real, Real]:
        x = 3 * t / (1 - t)
        scaled = mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)
        return 2 * t - 1, (scaled - 1) / t, t / scaled

    formula = "erfc(x) = exp(-x**2) (1 + t P(2 t - 1)) / (1 + 2 x), t = x / (x + 3)"
    return Fit(formula, {bits: terms}, (0, end / (end + 3)), point)


# A reduced argument may lie a little outside, as the quotient that picks it is rounded.
HALF_LN2, EIGHTH_TURN = mp.ln2 / 2 * 1.001, mp.pi / 4 * 1.01
AROUND_0, ROOT_2 = (-HALF_LN2, HALF_LN2), mp.sqrt(2)

FITS = {
    "EXP": [
        Fit(
            "exp(x) = 1 + x + x**2 P(x)",
            {32: 5, 64: 10},
            AROUND_0,
            series(mp.exp, lambda x: 1 + x, 2, 1),
        )
    ],
    "EXP2": [
        Fit(
            "2**x = 1 + x P(x)",
            {32: 6, 64: 11},
            (-0.5, 0.5),
            series(lambda x: 2**x, lambda x: 1, 1, 1),
        )
    ],
    "EXPM1": [
        Fit(
            "expm1(x) = x + x**2 P(x)",
            {32: 5, 64: 11},
            AROUND_0,
            series(mp.expm1, lambda x: x, 2, 1),
        )
    ],
    "SINH": [odd("sinh", mp.sinh, {32: 3, 64: 5}, HALF_LN2)],
    "COSH": [even("cosh", mp.cosh, {32: 3, 64: 5}, HALF_LN2)],
    "TANH": [odd("tanh", mp.tanh, {32: 3, 64: 6}, HALF_LN2 / 2)],
    "LOG1P": [
        Fit(
            "log1p(x) = x + x**2 P(x)",
            {32: 9},
            (1 / ROOT_2 - 1, ROOT_2 - 1),
            series(mp.log1p, lambda x: x, 2, 1),
        )
    ],
    "ATANH": [
        Fit(
            "2 atanh(x) = 2 x + x**3 P(x**2)",
            {64: 7},
            (0, 3 - 2 * ROOT_2),
            series(lambda x: 2 * mp.atanh(x), lambda x: 2 * x, 3, 2),
        )
    ],
    "LONG_ATANH": [
        Fit(
            "atanh(x) = x + x**3 / 3 + x**5 P(x**2)",
            {32: 3, 64: 8},
            (0, 3 - 2 * ROOT_2),
            series(mp.atanh, lambda x: x + x**3 / 3, 5, 2),
        )
    ],
    "CBRT": [
        Fit(
            "cbrt(x) = P(x), as a first guess",
            {32: 3, 64: 7},
            (1 / ROOT_2, ROOT_2),
            series(mp.cbrt, lambda x: 0, 0, 1),
        )
    ],
    "SIN": [odd("sin", mp.sin, {32: 3, 64: 6}, EIGHTH_TURN)],
    "COS": [even("cos", mp.cos, {32: 4, 64: 7}, EIGHTH_TURN)],
    "TAN": [odd("tan", mp.tan, {32: 7, 64: 15}, EIGHTH_TURN)],
    "ASIN": [odd("asin", mp.asin, {32: 5, 64: 12}, 0.5)],
    "ATAN": [odd("atan", mp.atan, {32: 8, 64: 20}, 1)],
    "ERF": [
        Fit("erf(x) = x + x P(x**2)", {32: 7, 64: 12}, (0, 1), series(mp.erf, lambda x: x, 1, 2))
    ],
    "ERF_TAIL": [erf_tail(32, 7, 4, 1e-6), erf_tail(64, 19, 6, 1e-14)],
    "ERFC": [erfc(32, 10, 10.5), erfc(64, 23, 27.5)],
}


def solve(fit: Fit, bits: int) -> tuple[list[Any], Real]:
    """The coefficients, and the largest relative error that they leave.

    Lawson's method: least squares, weighted ever more towards the nodes of the largest errors.
    """
    (low, high), count = map(mp.mpf, fit.interval), fit.terms[bits]
    nodes = (low + (high - low) * mp.sinpi((k + 0.5) / NODES / 2) ** 2 for k in range(NODES))
    points = [fit.point(x) for x in nodes]
    basis = np.array([[weight * x**k for k in range(count)] for x, _, weight in points])
    ideal = np.array([weight * value for _, value, weight in points])
    emphasis = np.ones(NODES, object)

    def least_squares(fixed: list[Any]) -> Any:
        free = basis[:, len(fixed) :]
        rest = ideal - basis[:, : len(fixed)] @ exactly(fixed)
        weighted = free.T * emphasis
        return mp.lu_solve((weighted @ free).tolist(), (weighted @ rest).tolist())

    for _ in range(ROUNDS):
        emphasis *= abs(basis @ list(least_squares([])) - ideal)
        emphasis /= emphasis.max()
    rounded: list[Any] = []
    while len(rounded) < count:  # The later ones make up for the rounding of the earlier.
        rounded.append(np.dtype(f"float{bits}").type(least_squares(rounded)[0]))
    return rounded, max(abs(basis @ exactly(rounded) - ideal))


def exactly(numbers: list[Any]) -> Any:
    return np.array([mp.mpf(float(number)) for number in numbers], object)


def main() -> None:
    print('"""Polynomials for each width of float, from the constant term up.\n')
    print('Written by tools/fit_polynomials.py. Each error is the largest relative one.\n"""\n')
    print("Polynomial = dict[int, tuple[float, ...]]\n\n# fmt: off")
    for name, fits in FITS.items():
        print(f"\n# {fits[0].formula}\n{name}: Polynomial = {{")
        for fit in fits:
            for bits in fit.terms:
                coefficients, error = solve(fit, bits)
                print(f"    {bits}: (  # Error 2**{float(mp.log(error, 2)):.1f}")
                text = " ".join(f"{c!s}," for c in coefficients)
                print(textwrap.indent(textwrap.fill(text, 92, break_on_hyphens=False), " " * 8))
                print("    ),")
        print("}")


if __name__ == "__main__":
    main()
