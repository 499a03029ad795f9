"""The calls that sweep.py times: each operator in the forms that its users would differ over.

A form's size is the number of elements in its largest input or its output, whichever has more.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from workloads import Array

import linfuse as lf

Call = Callable[[], Any]


class Calls(NamedTuple):
    numpy: Call
    own: Call


class Data:
    """Random arrays of the largest size. Smaller sizes take slices, as drawing numbers is slow."""

    def __init__(self, dtype: str, size: int) -> None:
        self.rng, self.dtype = np.random.default_rng(0), np.dtype(dtype)
        self.x = self._draw(size, 1 << 24)
        self.y = self._draw(size, 16)  # Small enough for `exp`.
        self.mask = self.rng.integers(2, size=size, dtype=bool)

    def _draw(self, size: int, end: int) -> Array:
        """Integers below `end`, or floats below 1. None is negative, so no sum cancels."""
        dtype: Any = self.dtype
        draw: Any = self.rng.random if dtype.kind == "f" else partial(self.rng.integers, 0, end)
        return np.asarray(draw(size, dtype=dtype))

    def matrix(self, size: int) -> Array:
        """As square as can be."""
        rows = math.isqrt(size)
        return self.x[: size // rows * rows].reshape(rows, -1)


class Form(NamedTuple):
    operator: str
    variant: str
    calls: Callable[[Data, int], Calls]
    smallest: int = 0
    largest: float = math.inf
    """Beyond it, NumPy would take minutes."""
    epsilons: int = 0
    """The error allowed in a float result, relative to its largest magnitude."""
    is_logarithmic: bool = False
    """Whether the work is the logarithm of the size, and not the size."""


def _scatter(indices: Array, depth: int, dtype: np.dtype[Any]) -> Array:
    rows = np.zeros((len(indices), depth), dtype)
    rows[np.arange(len(indices)), indices] = 1
    return rows


def _one_hot(depth: int) -> Form:
    def calls(data: Data, size: int) -> Calls:
        """The dtype is the result's, and also the indices' if it is an integer."""
        indices = data.rng.integers(depth, size=size // depth)
        if data.dtype.kind == "i":
            indices = indices.astype(data.dtype)
        return Calls(
            partial(_scatter, indices, depth, data.dtype),
            partial(lf.one_hot, indices, depth, dtype=data.dtype),
        )

    return Form("one_hot", f"depth {depth}", calls, smallest=depth)


def _alike(
    operator: str,
    variant: str,
    arguments: Callable[[Data, int], tuple[Any, ...]],
    keywords: dict[str, Any] | None = None,
    **traits: Any,
) -> Form:
    """For a call that is spelled the same in both libraries."""

    def calls(data: Data, size: int) -> Calls:
        given = arguments(data, size)
        return Calls(*(partial(getattr(xp, operator), *given, **keywords or {}) for xp in (np, lf)))

    return Form(operator, variant, calls, **traits)


def _jitted(
    operator: str,
    variant: str,
    function: Callable[..., Any],
    arguments: Callable[[Data, int], tuple[Array, ...]] = lambda data, size: (data.x[:size],),
    **traits: Any,
) -> Form:
    """For NumPy code that has no single operator."""
    compiled = lf.jit(function)

    def calls(data: Data, size: int) -> Calls:
        given = arguments(data, size)
        return Calls(partial(function, *given), partial(compiled, *given))

    return Form(operator, variant, calls, **traits)


def _rows(length: int, part: int = 1) -> Callable[[Data, int], tuple[Array]]:
    """A matrix of one `part` of the size."""
    return lambda data, size: (data.x[: size // part // length * length].reshape(-1, length),)


def _search_in(entries: int) -> Callable[[Data, int], tuple[Array, Array]]:
    return lambda data, size: (np.sort(data.x[-min(entries, size) :]), data.x[:size])


def _search_for_few(data: Data, size: int) -> tuple[Array, Array]:
    table = np.arange(size, dtype=data.dtype)
    return table, data.rng.choice(table, 10)


def _reductions(operator: str, epsilons: int = 0) -> list[Form]:
    return [
        _alike(operator, "whole", lambda d, n: (d.x[:n],), epsilons=epsilons),
        _alike(operator, "of rows", lambda d, n: (d.matrix(n),), {"axis": 1}, epsilons=epsilons),
        _alike(operator, "of columns", lambda d, n: (d.matrix(n),), {"axis": 0}, epsilons=epsilons),
    ]


FORMS = [
    _one_hot(10),
    _one_hot(1000),
    _alike("repeat", "elements 3 times", lambda d, n: (d.x[: n // 3], 3)),
    _alike("repeat", "rows 4 times", lambda d, n: (d.matrix(n // 4), 4), {"axis": 0}),
    _alike("tile", "4 times", lambda d, n: (d.x[: n // 4], 4)),
    _alike("tile", "10 elements", lambda d, n: (d.x[:10], n // 10)),
    _alike("searchsorted", "in 15", _search_in(15)),
    _alike("searchsorted", "in up to 10,000", _search_in(10_000)),
    _alike("searchsorted", "for 10 values", _search_for_few, is_logarithmic=True),
    _alike("add", "two arrays", lambda d, n: (d.x[:n], d.y[:n])),
    _alike("add", "a scalar", lambda d, n: (d.x[:n], 3)),
    _alike("where", "", lambda d, n: (d.mask[:n], d.x[:n], d.y[:n])),
    _alike("exp", "", lambda d, n: (d.y[:n],), epsilons=8),
    # NumPy adds up a column one element at a time, so most of this error is its own.
    *_reductions("sum", epsilons=200),
    *_reductions("max"),
    *_reductions("argmax"),
    _jitted("repeat", "rows of 4 elements", lambda x: np.repeat(x, 3, 0), _rows(4, 3)),
    _jitted("add", "in Fortran order", lambda x: x + x, lambda d, n: (d.matrix(n).T,)),
    _alike("sort", "whole", lambda d, n: (d.x[:n],), largest=10**7),
    _alike("sort", "rows of 10", _rows(10), largest=10**7),
    _alike("argsort", "stable", lambda d, n: (d.x[:n],), {"stable": True}, largest=10**6),
    _jitted("median", "", lambda x: np.median(x), largest=10**7),
    _jitted("unique", "of many", lambda x: np.unique(x), largest=10**6),
    _jitted("isin", "30", lambda x: np.isin(x, x[:30]), largest=10**7),
    _jitted("mask", "", lambda x, mask: x[mask], lambda d, n: (d.x[:n], d.mask[:n])),
    _jitted("accumulate", "maximum", lambda x: np.maximum.accumulate(x)),
    _jitted("convolve", "9 taps", lambda x: np.convolve(x, x[:9], "same"), epsilons=8),
]
