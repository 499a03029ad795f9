"""`sparsify`: lets a reduction over a one-hot visit only the steps at which that is on.

    generic (i, j, k) { y[i, j] += (p[i] == k) * w[k, j] }   ->   generic (i, j) { w[p[i], j] }
    generic (k, n) { y[k] += (p[n] == k) }                   ->   the same, {linfuse.scatter}

It is a gather if the one-hot's loop is reduced, and a scatter if it is not. The term must be
neutral where the one-hot is off, or a product with zero. Such a product is NaN for an infinite
factor, so the NaNs among all of them are counted, which needs no loop over the one-hot's rows.
If more are found than lie at the steps that are visited, the result is NaN.

A GPU gets only the gathers. It has no private copy of a small output for each thread, so the
atomic updates of a scatter would queue.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    constant,
    if_else,
    index,
    int_type,
    product,
    select,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import AUXILIARY, IN_BOUNDS, SCATTER, SORTED
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.analysis.accumulators import Accumulator, accumulator_for
from linfuse.passes.analysis.generic import Generic, filled_with, generics, renumbered, used_loops
from linfuse.passes.analysis.one_hots import (
    ZERO_OR_NAN,
    Known,
    OneHot,
    as_position,
    known_values,
    one_hots_in,
)
from linfuse.passes.fusion.fuse import fuse
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, replace
from linfuse.passes.support.schedules import is_overridden
from linfuse.passes.targets.machine import machine_of

Term = Callable[[Callable[[bool], Expr]], Expr]
"""Makes a term from the original one, which it can have with the one-hot on or off."""


@register
def sparsify(module: ir.Operation) -> None:
    changed, scatters = False, not machine_of(module).scatters_atomically
    for generic in generics(module):
        if rule := _match(generic, scatters):
            with before(generic.op):
                result = shaped.cast_shape(rule.result(), generic.op.result.type.shape)
            replace(generic.op, [result])
            changed = True
    if changed:
        clean_up(module)
        fuse(module)


def _match(generic: Generic, scatters: bool) -> "_Rule | None":
    accumulator, attributes = accumulator_for(generic), generic.op.attributes
    if (
        accumulator is None
        or len(generic.op.results) != 1
        or SCATTER in attributes
        or SORTED in attributes
        or is_overridden(generic.op)
    ):
        return None
    for hot in sorted(one_hots_in(generic), key=lambda hot: hot.loop in generic.parallel):
        size, off = (
            generic.static_size(hot.loop),
            known_values(generic, hot, False).get(accumulator.term),
        )
        is_exact = hot.capacity >= (1 << 31 if size is None else size)
        is_sum = accumulator.combiner == "arith.addf" and off in (0, ZERO_OR_NAN)
        is_neutral = is_sum or off == accumulator.identity
        is_wanted = scatters or hot.loop in generic.reductions
        if is_exact and is_neutral and is_wanted and size not in (0, 1) and not generic.effects:
            return _Rule(generic, accumulator, hot, off)
    return None


@dataclass
class _Rule:
    generic: Generic
    accumulator: Accumulator
    hot: OneHot
    off: Known

    def __post_init__(self) -> None:
        generic, loop = self.generic, self.hot.loop
        self.gathers = loop in generic.reductions
        self.axes = [loop] * (not self.gathers) + [k for k in generic.parallel if k != loop]
        """The loops over the axes of what `_visit` gives. A scatter's rows come first."""

    def result(self) -> ir.Value:
        generic, accumulator, hot = self.generic, self.accumulator, self.hot
        self.sizes = generic.sizes()
        if not isinstance(self.sizes[hot.loop], int) and hot.capacity < 1 << 53:
            message = "a one-hot can have {1} positions with counters of this type, got {0}"
            depth = index(self.sizes[hot.loop])
            check(depth <= hot.capacity, ValueError, message, depth, hot.capacity)
        is_sum, type = accumulator.combiner == "arith.addf", accumulator.term.type

        # A scatter has no wider accumulator of its own, and float32 would stop counting at 2**24.
        wide = ir.F64Type.get() if is_sum and not self.gathers else type
        on = known_values(generic, hot, True).get(accumulator.term)
        fixed = on if isinstance(on, int) and not self.gathers and not is_sum else None
        if counts := wide != type and isinstance(on, int | float) and 0 < abs(on) < math.inf:
            visited = self._visit(
                lambda _: constant(1, int_type(64)), "arith.addi", 0, int_type(64), reads=False
            )
        else:
            visited = self._visit(
                lambda term: (
                    term(True).convert("arith.extf", wide)
                    if fixed is None
                    else constant(fixed, type)
                ),
                accumulator.combiner,
                accumulator.identity,
                wide,
                reads=fixed is None,
            )

        # What the steps that are left out add: NaN, else 0 if one is that, else -0.
        missed: dict[float, Callable[[GenericBuilder], Expr]] = {}
        start = filled_with(generic.outputs[0].value)
        may_stay_negative = start is None or str(start.attributes["value"].value) == "-0.0"
        if is_sum and may_stay_negative:
            missed[0.0] = self._is_missed(
                lambda x: x.convert("arith.bitcast", int_type(x.bits)) == 0
            )
        if self.off == ZERO_OR_NAN:
            missed[math.nan] = self._is_missed(Expr.is_nan)

        loops = generic.parallel
        shape = [self.sizes[loop] for loop in loops]
        [own] = generic.outputs
        output = shaped.empty(shaped.sizes_of(own.value), type)
        with GenericBuilder(shape) as builder:
            value = builder.read(visited, renumbered(self.axes, loops))
            if counts:
                assert isinstance(on, int | float)
                value = select(value > 0, value.convert("arith.sitofp", wide) * float(on), -0.0)
            so_far = builder.read(own.value, renumbered(own.loops, loops)).convert(
                "arith.extf", wide
            )
            value = so_far.apply(accumulator.combiner, value).convert("arith.truncf", type)
            for addend, is_missed in missed.items():
                value = select(is_missed(builder), value + addend, value)
            builder.write([Operand(output, renumbered(own.loops, loops))])
            return builder.finish([value], **{IN_BOUNDS: True}).result

    def _is_missed(self, holds: Callable[[Expr], Expr]) -> Callable[[GenericBuilder], Expr]:
        """For the final generic: whether the term of a step that is left out has a property."""
        generic, sizes = self.generic, self.sizes
        steps = product([sizes[loop] for loop in generic.reductions])
        type = int_type(32 if isinstance(steps, int) and steps < 1 << 31 else 64)

        def counted(term: Callable[[bool], Expr]) -> Expr:
            return holds(term(False)).resize(type)

        ops, used = generic.needed([self.accumulator.term], [self.hot.comparison])
        sources = [op.result for op in ops if op.name == "linalg.index"]
        sources += [argument for argument in generic.arguments if argument in used]
        moving = {loop for value in sources for loop in generic.dependence[value]}
        kept = [loop for loop in generic.parallel if loop in moving]
        loops = kept + [loop for loop in generic.reductions if loop in moving]
        start = _filled([sizes[loop] for loop in kept], 0, type)
        with GenericBuilder(
            [sizes[loop] for loop in loops], range(len(kept), len(loops))
        ) as builder:
            term = counted(lambda is_on: self._term(builder, loops, {}, is_on))
            [so_far] = builder.write([Operand(start, tuple(range(len(kept))))])
            is_pure = len(loops) == len(kept)
            serves_many = len(kept) < len(generic.parallel)
            attributes = {IN_BOUNDS: True} | ({AUXILIARY: True} if serves_many else {})
            everywhere = builder.finish([term if is_pure else so_far + term], **attributes).result
        times = product([sizes[loop] for loop in generic.reductions if loop not in moving])
        factor, visited = index(times).resize(type), self._visit(counted, "arith.addi", 0, type)
        return lambda builder: (
            builder.read(everywhere, renumbered(kept, generic.parallel)) * factor
            != (builder.read(visited, renumbered(self.axes, generic.parallel)))
        )

    def _term(
        self, builder: GenericBuilder, loops: Sequence[int], at: dict[int, Expr], is_on: bool
    ) -> Expr:
        truth = constant(is_on == self.hot.is_equal, int_type(1)).value
        return self._copy(builder, loops, at, self.accumulator.term, {self.hot.comparison: truth})

    def _copy(
        self,
        builder: GenericBuilder,
        loops: Sequence[int],
        at: dict[int, Expr],
        value: ir.Value,
        known: dict[ir.Value, ir.Value],
    ) -> Expr:
        """A value of the body, in a generic over `loops`, at the given steps of other loops."""

        def counter(loop: int) -> Expr:
            return at[loop] if loop in at else builder.index(loops.index(loop))

        def argument(k: int) -> Expr:
            tensor, axes = self.generic.inputs[k]
            if at.keys().isdisjoint(used_loops(axes)):
                return builder.read(tensor, renumbered(axes, loops))
            return shaped.extract(tensor, [0 if loop is None else counter(loop) for loop in axes])

        return self.generic.copy_body(argument, counter, [value], known)[0]

    def _visit(
        self, make: Term, combiner: str, identity: float, type: ir.Type, reads: bool = True
    ) -> ir.Value:
        """Combines the terms of the steps at which the one-hot is on. Its axes are `self.axes`.

        A scatter's term that `reads` nothing at the position needs no test that this is in range.
        """
        hot, sizes, axes = self.hot, self.sizes, self.axes
        loops = axes + [loop for loop in self.generic.reductions if loop != hot.loop]
        shape = [sizes[loop] for loop in axes]
        reduces = len(loops) > len(axes)
        output = _filled(shape, identity, type) if reduces else shaped.empty(shape, type)
        with GenericBuilder(
            [sizes[loop] for loop in loops], range(len(axes), len(loops))
        ) as builder:
            position = as_position(self._copy(builder, loops, {}, hot.other, {}))

            def at_position() -> list[Expr]:
                return [make(lambda is_on: self._term(builder, loops, {hot.loop: position}, is_on))]

            if reads:
                is_inside = position.compare("ult", sizes[hot.loop])
                [term] = if_else(is_inside, [type], at_position, lambda: [constant(identity, type)])
            else:
                [term] = at_position()
            if not self.gathers:
                term = select(builder.index(0) == position, term, identity)
            [so_far] = builder.write([Operand(output, tuple(range(len(axes))))])
            attributes = {IN_BOUNDS: True} | ({} if self.gathers else {SCATTER: True})
            return builder.finish(
                [so_far.apply(combiner, term) if reduces else term], **attributes
            ).result


def _filled(sizes: Sequence[Extent], value: float, type: ir.Type) -> ir.Value:
    output = shaped.empty(sizes, type)
    with GenericBuilder(sizes) as builder:
        builder.write([Operand(output, tuple(range(len(sizes))))])
        return builder.finish([constant(value, type)], **{IN_BOUNDS: True}).result
