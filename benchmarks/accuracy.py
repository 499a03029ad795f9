"""Measures the error of the elementary functions, and prints a Markdown table.

The reference is float64 for float32, and long double for float64.
"""

import argparse
import ctypes
import ctypes.util
import functools
import math
import os
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

import linfuse as lf
from linfuse.passes.common.elementary.constants import HALF_PI

Array = np.ndarray[Any, Any]

SAMPLES = 100_000
"""In each of a function's spans, and over all exponents."""

MACHINES = [("cpu", "native"), ("cpu", "x86-64-v2"), ("cuda-sim", "native")]


class _LongDouble(ctypes.c_longdouble):
    """ctypes would round a result of the class itself to a Python float."""


def _from_libm(name: str) -> Callable[[Array], Array]:
    """For what NumPy lacks."""

    def reference(x: Array) -> Array:
        if x.dtype == np.float64:
            return np.array(list(map(getattr(math, name), x.tolist())))
        function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), f"{name}l")
        function.argtypes, function.restype = [ctypes.c_longdouble], _LongDouble
        return np.frombuffer(b"".join(map(function, x.astype(float).tolist())), np.longdouble)

    return reference


class Function(NamedTuple):
    reference: Callable[..., Array]
    spans: Sequence[tuple[float, float]] = ()
    """Where samples are dense, beside those that every function gets."""
    arity: int = 1


_EXPONENTIAL = [(-110, 95), (87, 90), (-760, 715), (709, 711)]
_ANGLES = [(-2e5, 2e5), (-3e6, 3e6), (-2e12, 2e12)]

FUNCTIONS = {
    "exp": Function(np.exp, _EXPONENTIAL),
    "exp2": Function(np.exp2, [(-155, 130), (-1080, 1030)]),
    "expm1": Function(np.expm1, _EXPONENTIAL),
    "log": Function(np.log),
    "log2": Function(np.log2),
    "log10": Function(np.log10),
    "log1p": Function(np.log1p),
    "powf": Function(np.power, arity=2),
    "cbrt": Function(np.cbrt),
    "sin": Function(np.sin, _ANGLES),
    "cos": Function(np.cos, _ANGLES),
    "tan": Function(np.tan, _ANGLES),
    "asin": Function(np.arcsin),
    "acos": Function(np.arccos),
    "atan": Function(np.arctan),
    "atan2": Function(np.arctan2, arity=2),
    "sinh": Function(np.sinh, _EXPONENTIAL),
    "cosh": Function(np.cosh, _EXPONENTIAL),
    "tanh": Function(np.tanh),
    "asinh": Function(np.arcsinh),
    "acosh": Function(np.arccosh),
    "atanh": Function(np.arctanh),
    "erf": Function(_from_libm("erf")),
    "erfc": Function(_from_libm("erfc"), [(0, 11), (0, 28)]),
}


def program(names: Sequence[str], dtype: str, length: int | None = None) -> str:
    """IR with a result for each function, and arguments of its own."""
    type = f"tensor<{length or '?'}xf{np.finfo(dtype).bits}>"
    operands = {name: [f"%{name}_{k}" for k in range(FUNCTIONS[name].arity)] for name in names}
    parameters = ", ".join(f"{value}: {type}" for name in names for value in operands[name])
    body = (f"%{name} = math.{name} {', '.join(operands[name])} : {type}\n" for name in names)
    types = ", ".join([type] * len(names))
    return (
        f"func.func @main({parameters}) -> ({types}) {{\n{''.join(body)}"
        f"return {', '.join(f'%{name}' for name in names)} : {types}\n}}"
    )


@functools.cache
def nearest_to_right_angles(dtype: str) -> Array:
    """For each exponent, the floats that continued fractions find closest to multiples of pi/2."""
    info, found = np.finfo(dtype), []
    for exponent in range(-info.nmant, info.maxexp - info.nmant):
        a, b = (Fraction(2) ** exponent / HALF_PI % 1).as_integer_ratio()
        denominators = [0, 1]
        while denominators[-1] < 2 << info.nmant:
            denominators.append(b // a * denominators[-1] + denominators[-2])
            a, b = b % a, a
        found += [math.ldexp(q, exponent) for q in denominators[-4:-1]]
    return np.array(found, dtype)


def special_values(dtype: str) -> Array:
    info = np.finfo(dtype)
    sizes: list[Any] = [
        0,
        info.smallest_subnormal,
        info.smallest_normal,
        1 - info.epsneg,
        1,
        1 + info.eps,
    ]
    sizes += [0.5, 2, 2.5, 3, 1 / info.eps - 0.5, 2 / info.eps - 1, 2 / info.eps, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


@np.errstate(all="ignore")
def samples(name: str, dtype: str, count: int) -> list[Array]:
    """The arguments of a function."""
    rng, info, special = np.random.default_rng(0), np.finfo(dtype), special_values(dtype)

    def anything() -> Array:
        return np.frombuffer(rng.bytes(count * info.bits // 8), dtype)

    def scaled(low: float, high: float) -> Array:
        return np.asarray(rng.choice([-1, 1], count) * 2 ** rng.uniform(low, high, count))

    subnormal = scaled(info.minexp - info.nmant, info.minexp + 2)
    spans = [(-1, 1), (0.3, 0.8), (0.5, 2), (-6, 6), (-40, 40), *FUNCTIONS[name].spans]
    parts = [anything(), subnormal, scaled(-60, 60), scaled(0, 0) + scaled(-info.nmant, 0)]
    parts += [rng.uniform(*span, count) for span in spans]
    if name in ("sin", "cos", "tan"):
        parts += [nearest_to_right_angles(dtype), np.arange(count) * (np.pi / 2)]
    x = np.concatenate(parts, dtype=dtype)
    if FUNCTIONS[name].arity == 1:
        return [np.concatenate([x, special])]
    if name == "powf":  # Results of every size, and whole exponents for most negative bases.
        y = rng.uniform(info.minexp - info.nmant - 2, info.maxexp + 2, len(x)) / np.log2(abs(x))
        y = np.where((x < 0) & (rng.random(len(x)) < 0.9), np.round(y), y)
    else:
        y = x * rng.uniform(-3, 3, len(x))
    pairs = [(x, y), (x, rng.permutation(x)), np.meshgrid(special, special)]
    return [np.concatenate([pair[k].ravel() for pair in pairs], dtype=dtype) for k in (0, 1)]


@np.errstate(all="ignore")
def exact(name: str, arguments: Sequence[Array]) -> Array:
    wide = np.float64 if arguments[0].dtype == np.float32 else np.longdouble
    return FUNCTIONS[name].reference(*(x.astype(wide) for x in arguments))


@np.errstate(all="ignore")
def errors(got: Array, want: Array) -> Array:
    """In units of the last place. A wrong NaN, infinity or sign is an infinite error."""
    info, rounded = np.finfo(got.dtype), want.astype(got.dtype)
    exponent = np.frexp(np.maximum(abs(want), info.smallest_normal))[1] - 1 - info.nmant
    error = np.where(got == rounded, 0, np.inf)
    error = np.where(
        np.isfinite(rounded) & (want != 0), np.ldexp(abs(got - want), -exponent), error
    )
    error = np.where(np.isnan(error) | (np.signbit(got) != np.signbit(want)), np.inf, error)
    return np.where(np.isnan(got) & np.isnan(want), 0, error)


def largest_error(name: str, dtype: str, count: int) -> float:
    arguments = samples(name, dtype, count)
    want, largest = exact(name, arguments), 0.0
    for target, cpu in MACHINES:
        os.environ["LINFUSE_CPU"] = cpu
        got = lf.compile(program([name], dtype), target)(*arguments)
        largest = max(largest, float(errors(np.asarray(got), want).max()))
    return largest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS), help="such as exp")
    parser.add_argument("--samples", type=int, default=SAMPLES, help="in each span")
    options = parser.parse_args()
    if np.finfo(np.longdouble).nmant <= np.finfo(np.float64).nmant:
        parser.error("this platform's long double is no wider than float64")
    print("| `math` operation | float32 | float64 |\n|---|---:|---:|")
    for name in options.names:
        found = (largest_error(name, dtype, options.samples) for dtype in ("float32", "float64"))
        cells = " | ".join(f"{np.ceil(10 * error) / 10:.1f}" for error in found)
        print(f"| `{name}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
