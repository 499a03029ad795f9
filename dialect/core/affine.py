"""Subscripts that are affine in the loops' counters: their index maps, and their ranges."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from mlir import ir

from . import sizes
from .sizes import Dim

MAX_FACTOR, MAX_DEPTH = 1 << 31, 32
"""Beyond these an expression is not taken as affine, so that no map wraps around or nests deep."""


@dataclass(frozen=True, eq=False)
class Loop:
    """Counts from 0 to `size`."""

    size: Dim
    number: int = field(default_factory=itertools.count().__next__)


_Numbers: TypeAlias = Mapping[Loop, int]


@dataclass(frozen=True, eq=False)
class Affine:
    """No value lies outside `low` to `high`. One that holds a symbolic size has no `expression`."""

    low: Dim
    high: Dim
    expression: Callable[[_Numbers], ir.AffineExpr] | None
    depth: int = 0

    @staticmethod
    def counter(loop: Loop) -> Affine:
        return Affine(0, loop.size - 1, lambda numbers: ir.AffineDimExpr.get(numbers[loop]))

    @staticmethod
    def constant(value: Dim) -> Affine:
        is_small = isinstance(value, int) and abs(value) < MAX_FACTOR
        return Affine(
            value, value, (lambda _: ir.AffineConstantExpr.get(value)) if is_small else None
        )

    def lies_in(self, low: Dim, stop: Dim) -> bool:
        """Whether that is certain. The function is specialized on the answer."""
        return bool(sizes.decided(self.low, ">=", low) and sizes.decided(self.high, "<", stop))

    def _with(
        self, other: Affine, build: Callable[..., ir.AffineExpr], low: Dim, high: Dim
    ) -> Affine | None:
        left, right, depth = self.expression, other.expression, max(self.depth, other.depth) + 1
        reach = max(abs(sizes.hint(end) or 0) for end in (low, high))
        if depth > MAX_DEPTH or reach >= MAX_FACTOR**2 // 8:
            return None
        if left is None or right is None:
            return Affine(low, high, None, depth)
        return Affine(low, high, lambda numbers: build(left(numbers), right(numbers)), depth)

    def plus(self, other: Affine) -> Affine | None:
        return self._with(other, ir.AffineAddExpr.get, self.low + other.low, self.high + other.high)

    def times(self, factor: int) -> Affine | None:
        ends = (self.low * factor, self.high * factor)[:: 1 if factor >= 0 else -1]
        return self._with(Affine.constant(factor), ir.AffineMulExpr.get, *ends)

    def over(self, divisor: int) -> Affine | None:
        ends = self.low // divisor, self.high // divisor
        return self._with(Affine.constant(divisor), ir.AffineFloorDivExpr.get, *ends)

    def modulo(self, divisor: int) -> Affine | None:
        high = self.high if self.lies_in(0, divisor) else divisor - 1
        return self._with(Affine.constant(divisor), ir.AffineModExpr.get, 0, high)


def applied(name: str, a: Affine | Dim | None, b: Affine | Dim | None) -> Affine | None:
    """The result of the operator `name`, if it is affine."""
    if a is None or b is None:
        return None
    if name == "multiply" and isinstance(b, Affine):
        a, b = b, a
    left, right = (x if isinstance(x, Affine) else Affine.constant(x) for x in (a, b))
    if name == "add":
        return left.plus(right)
    if name == "subtract":
        negated = right.times(-1)
        return negated and left.plus(negated)
    if not isinstance(b, int) or abs(b) >= MAX_FACTOR:
        return None
    if name == "multiply":
        return left.times(b)
    if name in ("floor_divide", "remainder") and b > 0:
        return left.over(b) if name == "floor_divide" else left.modulo(b)
    return None
