"""`out[i]` is the sum of `x[i + k + shift] * weights[k]`, over each `k` that stays within `x`.

A tile of outputs stays in registers while it takes the steps that all of them have. Near the ends
of `x`, each output then adds its other steps as a dot product. Nothing is padded, as a zero times
an infinite weight would be NaN. With the option `reversed`, the weights count from their end.
"""

import functools
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    ceil_divide,
    constant,
    fold,
    for_range,
    index,
    index_type,
    int_type,
    select,
    when,
)
from linfuse.passes.analysis.accumulators import CONTRACTION_BLOCK
from linfuse.passes.cpu.vector.vectors import across

from .tools.calls import Array, Call
from .tools.lanes import first_lanes, shuffle
from .tools.tasks import tasks

TILE_VECTORS = 8
"""Enough sums to keep two multipliers busy, and half the registers of AVX2."""

DOT_VECTORS = 4
"""The sums of a dot product, which takes two loads for each step."""

TASK_STEPS = 1 << 14
"""Multiplications of vectors in a task: some 5 µs."""

STORE_STEPS = 8
"""Reading and writing a vector in memory takes about as long as this many steps."""


def write(call: Call) -> None:
    x, weights, given, out = call.arrays([1, 1, 0], [1])
    is_number = x.bits >= 32 if x.is_float else x.element != int_type(1)
    call.expect(is_number and x.element == weights.element == out.element, "one type of number")
    call.expect(given.element == int_type(64), "a shift of type i64")
    shift = given.data[0].resize(index_type()).minimum(x.size).maximum(-out.size - weights.size)
    sums = _Sums(call, x, weights, shift, out)

    # The outputs that have all steps are tiled apart from the others, so that all round alike.
    begin = (-shift).maximum(0).minimum(out.size)
    end = (x.size - weights.size - shift + 1).maximum(begin).minimum(out.size)
    with for_range(0, 3) as run:
        first = select(run == 0, 0, select(run == 1, begin, end))
        sums.in_tasks(first, select(run == 0, begin, select(run == 1, end, out.size)))


@dataclass
class _Sums:
    call: Call
    x: Array
    weights: Array
    shift: Expr
    out: Array

    @property
    def lanes(self) -> int:
        return self.call.cpu.vector_bits // self.x.bits

    def zeros(self, count: int) -> list[Expr]:
        return [constant(0, ir.VectorType.get([self.lanes], self.x.element))] * count

    def added(self, total: Expr, a: Expr, b: Expr) -> Expr:
        is_fused = self.x.is_float and self.call.cpu.has_fma
        return a.apply("math.fma", b, total) if is_fused else total + a * b

    def steps_of(self, i: Expr) -> tuple[Expr, Expr]:
        """Where the steps of an output start and stop. Both fall as `i` rises."""
        start, count = -i - self.shift, self.weights.size
        return start.maximum(0).minimum(count), (start + self.x.size).maximum(0).minimum(count)

    def in_tasks(self, first: Expr, last: Expr) -> None:
        """The last task takes the rest too, and its last tile overlaps the one before."""
        count, whole = self.weights.size, TILE_VECTORS * self.lanes
        is_tiled = last - first >= whole
        tile = select(is_tiled, index(whole), 1)
        each = index(ceil_divide(TASK_STEPS * self.lanes // (count + STORE_STEPS) + 1, tile)) * tile
        with when(first < last), tasks(((last - first) // each).maximum(1)) as task:
            start = first + task * each
            stop = select(start + 2 * each > last, last, start + each)
            with for_range(start, stop, tile) as wanted:
                i = wanted.minimum(stop - tile)
                low = select(is_tiled, self.steps_of(i)[0], 0)
                high = select(is_tiled, self.steps_of(i + whole - 1)[1].maximum(low), 0)
                self.out.data[i] = 0
                with when(is_tiled):
                    self.across_outputs(i, low, high)
                with when(high - low < count), for_range(i, i + tile) as one:
                    self.add_rest(one, low, high)

    def across_outputs(self, i: Expr, low: Expr, high: Expr) -> None:
        """Floats are summed in blocks, which keeps the error of a long sum small."""
        window, last = self.x.data + (i + self.shift), self.weights.size - 1

        def step(k: Expr, sums: list[Expr]) -> list[Expr]:
            weight = self.weights.data[last - k if self.call.flag("reversed") else k]
            weight, at = weight.splat(self.lanes), window + k
            return [
                self.added(total, at.load(j * self.lanes, self.lanes), weight)
                for j, total in enumerate(sums)
            ]

        def block(first: Expr, totals: list[Expr]) -> list[Expr]:
            stop = (first + CONTRACTION_BLOCK).minimum(high)
            return list(map(Expr.__add__, totals, fold(first, stop, 1, zeros, step)))

        zeros = self.zeros(TILE_VECTORS)
        for j, total in enumerate(fold(low, high, CONTRACTION_BLOCK, zeros, block)):
            (self.out.data + i)[j * self.lanes] = total

    def add_rest(self, i: Expr, low: Expr, high: Expr) -> None:
        """Adds the steps of one output that lie below `low` or from `high` on."""
        first, last = self.steps_of(i)
        with for_range(0, 2) as side:
            start = select(side == 0, first, first.maximum(high))
            stop = select(side == 0, last.minimum(low), last)
            with when(start < stop):
                self.out.data[i] += self.dot(i, start, stop)

    def dot(self, i: Expr, start: Expr, stop: Expr) -> Expr:
        lanes, window = self.lanes, self.x.data + (i + self.shift)

        def turned(vector: Expr) -> Expr:
            return shuffle(vector, vector, range(lanes)[::-1])

        def added(total: Expr, k: Expr, mask: Expr | None = None) -> Expr:
            if self.call.flag("reversed"):
                at, back = self.weights.size - lanes - k, None if mask is None else turned(mask)
                weights = turned(self.weights.data.load(at, lanes, back))
            else:
                weights = self.weights.data.load(k, lanes, mask)
            return self.added(total, window.load(k, lanes, mask), weights)

        def wide_step(k: Expr, sums: list[Expr]) -> list[Expr]:
            return [added(total, k + j * lanes) for j, total in enumerate(sums)]

        def last_steps(k: Expr, sums: list[Expr]) -> list[Expr]:
            return [added(sums[0], k, first_lanes(stop - k, lanes))]

        rest = stop - (stop - start) % (DOT_VECTORS * lanes)
        sums = fold(start, rest, DOT_VECTORS * lanes, self.zeros(DOT_VECTORS), wide_step)
        [total] = fold(rest, stop, lanes, [functools.reduce(Expr.__add__, sums)], last_steps)
        half = lanes
        while (half := half // 2) > 1:  # A reduction of floats would add lane after lane.
            low, high = (shuffle(total, total, range(at, at + half)) for at in (0, half))
            total = low + high
        return across("add", total)
