"""`expand-scatters`: lets each step of a reduction with `linfuse.scatter` visit one row.

    generic (row, n) {                             scf.for %n {
      y[row] += select(row == p[n], v[n], 0)  ->     if 0 <= p[n] < rows: y[p[n]] += v[n]
    } {linfuse.scatter}                            }

The mark may list other axes than the first, each of which has such a comparison.
A task on a CPU takes its steps in order. On a GPU each is a thread, which updates atomically.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    bits_of,
    constant,
    create,
    emit,
    for_range,
    index,
    int_type,
    product,
    select,
    unravel,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import SCATTER
from linfuse.dialect.ir.generic_builder import GenericBuilder, IndexMap, Operand
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.analysis.accumulators import Accumulator, accumulator_for
from linfuse.passes.analysis.generic import Generic, buffer_generics, stride_along
from linfuse.passes.analysis.scatters import Axis, Scatter, names_whole_rows, scatter_of
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import Mapping, before, body_of
from linfuse.passes.support.schedules import forget_default_schedule
from linfuse.passes.targets.machine import machine_of

_ATOMIC_KINDS = {
    "arith.addf": 0,
    "arith.addi": 1,
    "arith.andi": 2,
    "arith.maxsi": 6,
    "arith.maxui": 7,
    "arith.minsi": 10,
    "arith.minui": 11,
    "arith.ori": 14,
    "arith.xori": 15,
}
"""As arith's AtomicRMWKind numbers them."""

_EXTREMES = ("arith.maximumf", "arith.minimumf")


@register
def expand_scatters(module: ir.Operation) -> None:
    flagged = [generic for generic in buffer_generics(module) if SCATTER in generic.op.attributes]
    for generic in flagged:
        scatter = scatter_of(generic)
        del generic.op.attributes[SCATTER]
        forget_default_schedule(generic.op)
        if scatter is not None:
            with before(generic.op):
                if scatter.axes:
                    _expand(Steps(generic, scatter), machine_of(module).scatters_atomically)
            generic.op.erase()
    if flagged:
        clean_up(module)


class Steps:
    """Writes a scatter's work for the counters in `at`."""

    def __init__(self, generic: Generic, scatter: Scatter) -> None:
        self.generic, self.axes, self.row = generic, scatter.axes, scatter.row
        self.sizes, [self.output] = generic.sizes(), generic.outputs
        self.at: dict[int, Expr] = {}
        self.names_whole_rows = names_whole_rows(generic, scatter)
        within = [loop for loop in generic.parallel if loop not in scatter.loops]
        dense = [loop for loop in generic.parallel if stride_along(self.output, loop) == 1]
        is_across = bool(dense) and set(dense).isdisjoint(within) and not generic.effects
        self.outer = within if is_across else []
        """The loops along a row whose elements lie apart. Each of their steps is a scatter."""
        self.inner = [] if is_across else sorted(within, key=dense.__contains__)
        """Or else those loops, with the contiguous one last."""

    @contextmanager
    def over(self, loops: Sequence[int]) -> Iterator[None]:
        with ExitStack() as nested:
            for loop in loops:
                self.at[loop] = nested.enter_context(for_range(0, self.sizes[loop]))
            yield

    def place(self, axes: IndexMap) -> list[Expr]:
        return [index(0) if loop is None else self.at[loop] for loop in axes]

    def value_of(self, value: ir.Value) -> Expr:
        """A value of the body, in the row that the step names."""

        def argument(k: int) -> Expr:
            memref, axes = (self.generic.inputs + self.generic.outputs)[k]
            return shaped.extract(memref, self.place(axes))

        return self.generic.copy_body(argument, self.at.__getitem__, [value], self._is_hit())[0]

    def _is_hit(self) -> Mapping:
        return {axis.comparison.result: constant(1, int_type(1)).value for axis in self.axes}

    def locate(self, axes: Sequence[Axis]) -> Expr:
        """Sets their counters to what the step names. Returns whether that is in the output."""
        for axis in axes:
            self.at[axis.loop] = _in_output(axis, self.value_of(axis.position))
        inside = [self.at[axis.loop].compare("ult", self.sizes[axis.loop]) for axis in axes]
        return functools.reduce(Expr.__and__, inside or [constant(1, int_type(1))])

    def named_rows(self, builder: GenericBuilder, loop: int, start: Expr) -> Expr:
        """Along the first named axis, in a generic over the steps of one loop from `start`."""

        def argument(k: int) -> Expr:
            with builder.outside:
                line = self._line(self.generic.inputs[k], loop, start, builder.sizes[0])
            return builder.read(*line)

        def counter(k: int) -> Expr:
            return builder.index(0) + start if k == loop else self.at[k]

        [position] = self.generic.copy_body(argument, counter, [self.axes[0].position])
        return _in_output(self.axes[0], position)

    def _line(self, operand: Operand, loop: int, start: Extent, length: Extent) -> Operand:
        starts = [start if k == loop else 0 if k is None else self.at[k] for k in operand.loops]
        shape = [length if k == loop else 1 for k in operand.loops]
        loops = tuple(0 if k == loop else None for k in operand.loops)
        return Operand(shaped.subview(operand.value, starts, shape), loops)

    def loops_in_a_row(self, has_vectors: bool) -> tuple[list[int], int | None]:
        """The plain ones, and the one that stays a generic, to be vectorized. Where elements lie
        apart, vectors gain nothing, and a short row would pay for all their lanes."""
        generic = self.generic
        if not has_vectors or not self.inner or generic.effects:
            return self.inner, None
        *loops, last = self.inner
        moves = any(last in generic.dependence.get(axis.position, ()) for axis in self.axes)
        are_dense = all(
            stride_along(x, last) in (0, 1) for x in [*generic.live_inputs, self.output]
        )
        return (loops, last) if are_dense and not moves else (self.inner, None)

    def _new_element(self) -> Expr:
        """x86 would branch to choose between two floats, and miss at each new maximum."""
        found = accumulator_for(self.generic)
        if not found or found.combiner not in _EXTREMES:
            return self.value_of(self.generic.yields[0])
        old, term = map(self.value_of, (*self.generic.output_elements, found.term))
        wins = old > term if found.combiner == "arith.maximumf" else old < term
        # The first choice is one instruction. The sum keeps LLVM from merging the two.
        return select(old.is_nan(), old + old, select(wins, old, term))

    def update(self, along: int | None) -> None:
        """Of one element, or of all along a loop."""
        generic, output = self.generic, self.output
        if along is None:
            create("memref.store", [self._new_element(), output.value, *self.place(output.loops)])
            return
        length, known = self.sizes[along], self._is_hit()
        lines = {x: self._line(x, along, 0, length) for x in [*generic.live_inputs, output]}
        with GenericBuilder([length]) as builder:
            op = generic.rebuild(
                builder,
                lambda k: builder.read(*lines[generic.inputs[k]]),
                [lines[output]],
                lambda loop: builder.index(0) if loop == along else self.at[loop],
                known,
            )
        if SCATTER in op.attributes:
            del op.attributes[SCATTER]


def _in_output(axis: Axis, position: Expr) -> Expr:
    return position if axis.offset is None else position - Expr(axis.offset)


def _atomic(generic: Generic) -> Accumulator | None:
    """A GPU's atomic addition of float32 flushes subnormals, and narrow types have none."""
    accumulator = accumulator_for(generic)
    if accumulator is None or accumulator.combiner not in _ATOMIC_KINDS:
        return None
    least = 64 if accumulator.combiner == "arith.addf" else 32
    return accumulator if bits_of(accumulator.term.type) >= least else None


def _expand(steps: Steps, at_once: bool) -> None:
    generic, output = steps.generic, steps.output
    inner, along = steps.loops_in_a_row(has_vectors=not at_once)
    loops = steps.outer + generic.reductions + inner
    if not at_once or (atomic := _atomic(generic)) is None:
        within = inner if steps.names_whole_rows and not generic.effects else []
        around = [loop for loop in loops if loop not in within]
        with steps.over(around), when(steps.locate(steps.axes)), steps.over(within):
            steps.update(along)
        return
    lengths = [steps.sizes[loop] for loop in loops]
    body = body_of(shaped.forall(product(lengths), []))
    with ir.InsertionPoint(body):
        steps.at.update(zip(loops, unravel(Expr(body.arguments[0]), lengths), strict=True))
        with when(steps.locate(steps.axes)):
            term, kind = steps.value_of(atomic.term), _ATOMIC_KINDS[atomic.combiner]
            place = steps.place(output.loops)
            emit("memref.atomic_rmw", term.type, term, output.value, *place, kind=kind)
        shaped.end_forall()
