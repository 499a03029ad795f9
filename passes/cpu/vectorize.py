"""`vectorize`: turns each generic on buffers into loops over vectors.

    generic (i) { y[i] = x[i] * 2 }     ->     scf.for %i = 0 to %whole step 16 {
                                                 vector.store (vector.load %x[%i]) * 2, %y[%i]
                                               }
                                               and the same under a mask for what is left

`schedule.py` chooses the loop in the lanes, and `lanes.py` widens the body. Short rows of a
static length are packed several to a vector. A reduction runs either across its outputs, with
a tile of accumulators in registers, or along its steps, adding up the lanes at the end.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from mlir import ir

from ...dialect.builder import (
    Expr,
    constant,
    defining_op,
    fold,
    for_range,
    index,
    int_type,
    select,
    when,
)
from ...dialect.nest import Operand
from ..generic import Generic, buffer_generics
from ..registry import clean_up, register, upstream
from ..rewriting import before, inputs_of
from ..totals import CONTRACTION_BLOCK, Total
from .lanes import Lanes, Values
from .memory import Buffer
from .schedule import CONTRACTION_ROWS, Schedule, schedule_for
from .select_cpu import Cpu, cpu_of
from .vectors import Lane, Ramp, integers, lane_of, split, vector_type

Position = dict[int, Lane]
State = list[Expr]


@register
def vectorize(module: ir.Operation) -> None:
    cpu = cpu_of(module)
    for generic in buffer_generics(module):
        with before(generic.op):
            _Kernel(generic, schedule_for(generic, cpu), cpu).emit()
        generic.op.erase()
    upstream(module, "convert-linalg-to-loops", "lower-affine")  # Generics with unusual outputs.
    clean_up(module)


class _Kernel:
    def __init__(self, generic: Generic, schedule: Schedule, cpu: Cpu) -> None:
        self.generic, self.schedule, self.cpu = generic, schedule, cpu
        self.sizes = generic.sizes()
        memrefs = [
            value for value in inputs_of(generic.op) if isinstance(value.type, ir.MemRefType)
        ]
        self.scalar = Lanes({memref: Buffer(memref, cpu) for memref in memrefs})

    def emit(self) -> None:
        generic, schedule = self.generic, self.schedule
        with ExitStack() as loops:
            outer = [
                loop for loop in generic.parallel if loop not in (schedule.loop, schedule.row_loop)
            ]
            at: Position = {
                loop: loops.enter_context(for_range(0, self.sizes[loop])) for loop in outer
            }
            if schedule.packed_rows > 1:
                self._packed_rows(at)
            elif not generic.reductions:
                self._row(at)
            elif schedule.loop in generic.reductions:
                self._reduce_along(at)
            else:
                self._over_outputs(at, self._reduce_across)

    # The body.

    @staticmethod
    def _position(operand: Operand, at: Position) -> list[Lane]:
        return [index(0) if loop is None else at[loop] for loop in operand.loops]

    def _evaluate(
        self, lanes: Lanes, at: Position, wanted: Sequence[ir.Value], known: Values
    ) -> list[Lane]:
        generic, values = self.generic, dict(known)
        ops, used = generic.needed(wanted, known)
        for argument, operand in zip(
            generic.arguments, generic.inputs + generic.outputs, strict=True
        ):
            if argument in used:
                values[argument] = lanes.load(operand.value, self._position(operand, at))
        values.update(
            {op.result: at[op.attributes["dim"].value] for op in ops if op.name == "linalg.index"}
        )
        lanes.run([op for op in ops if op.name != "linalg.index"], values)
        return [values[value] if value in values else Expr(value) for value in wanted]

    def _load_outputs(self, lanes: Lanes, at: Position) -> State:
        return [
            lanes.vector(lanes.load(out.value, self._position(out, at)))
            for out in self.generic.outputs
        ]

    def _store_outputs(self, lanes: Lanes, at: Position, results: Sequence[Lane]) -> None:
        for result, output in zip(results, self.generic.outputs, strict=True):
            lanes.store(result, output.value, self._position(output, at))

    # The loop in the lanes.

    def _over_vectors(
        self, at: Position, state: State, body: Callable[[Lanes, Position, State], State], wide: int
    ) -> State:
        """Calls `body` for whole vectors of `wide` lanes, and for the rest in masked ones."""
        loop, narrow = self.schedule.loop, self.schedule.lanes
        assert loop is not None
        size = self.sizes[loop]

        def step(count: int, masked: bool) -> Callable[[Expr, State], State]:
            def run(start: Expr, carried: State) -> State:
                left = (size - start).minimum(count).resize(int_type(32))
                mask = integers(range(count), left.type) < left if masked else None
                counter = Ramp(start, tuple(range(count)))
                return body(
                    replace(self.scalar, count=count, mask=mask), at | {loop: counter}, carried
                )

            return run

        whole = size - size % wide
        if not isinstance(whole, int) or whole:
            state = fold(0, whole, wide, state, step(wide, False))
        if not isinstance(size, int) or not isinstance(whole, int) or (state and whole < size):
            return fold(whole, size, narrow, state, step(narrow, True))
        # A static rest is a shorter vector, as AVX2's masked stores are slow.
        return step(size - whole, False)(index(whole), state) if whole < size else state

    def _over_outputs(self, at: Position, body: Callable[[Lanes, Position], None]) -> None:
        def run(lanes: Lanes, inner: Position, state: State) -> State:
            body(lanes, inner)
            return state

        if self.schedule.loop is None:
            body(self.scalar, at)
        else:
            self._over_vectors(at, [], run, self.schedule.wide_lanes)

    # Elementwise generics.

    def _row(self, at: Position) -> None:
        """The loop in the lanes. LLVM cannot hoist a load past the stores, so this does."""
        generic, loop = self.generic, self.schedule.loop
        known: Values = {}

        def compute(lanes: Lanes, inner: Position) -> None:
            self._store_outputs(lanes, inner, self._evaluate(lanes, inner, generic.yields, known))

        if loop is None or generic.effects:
            self._over_outputs(at, compute)
            return
        _, used = generic.needed(generic.yields)
        fixed = [
            value
            for value, varies in generic.dependence.items()
            if value in used and loop not in varies
        ]
        with when(
            index(self.sizes[loop]) > 0
        ):  # A read need be valid only if there is an iteration.
            known.update(zip(fixed, self._evaluate(self.scalar, at, fixed, {}), strict=True))
            self._over_outputs(at, compute)

    def _packed_rows(self, at: Position) -> None:
        loop, row_loop, rows = self.schedule.loop, self.schedule.row_loop, self.schedule.packed_rows
        assert loop is not None and row_loop is not None
        width, height = self.generic.static_size(loop) or 1, self.sizes[row_loop]
        lanes, whole = range(rows * width), height - height % rows
        with for_range(0, whole, rows) as first:
            inner = at | {
                row_loop: Ramp(first, tuple(lane // width for lane in lanes)),
                loop: Ramp(index(0), tuple(lane % width for lane in lanes)),
            }
            packed = replace(self.scalar, count=len(lanes))
            self._store_outputs(
                packed, inner, self._evaluate(packed, inner, self.generic.yields, {})
            )
        with for_range(whole, height) as row:
            self._row(at | {row_loop: row})

    # Reductions.

    def _over_steps(
        self,
        loops: Sequence[int],
        at: Position,
        state: State,
        body: Callable[[Position, State], State],
    ) -> State:
        if not loops:
            return body(at, state)

        def step(counter: Expr, carried: State) -> State:
            return self._over_steps(loops[1:], at | {loops[0]: counter}, carried, body)

        return fold(0, self.sizes[loops[0]], 1, state, step)

    def _reduce_along(self, at: Position) -> None:
        total, count = self.schedule.total, self.schedule.lanes
        assert total is not None

        def add(lanes: Lanes, inner: Position, state: State) -> State:
            term = lanes.vector(self._evaluate(lanes, inner, [total.term], {})[0])
            return total.add(
                state, term if lanes.mask is None else select(lanes.mask, term, total.identity)
            )

        others = [loop for loop in self.generic.reductions if loop != self.schedule.loop]
        state = total.start(vector_type(count, total.term.type))
        state = self._over_steps(
            others, at, state, lambda inner, so_far: self._over_vectors(inner, so_far, add, count)
        )
        while count > 1:
            count //= 2
            low, high = zip(*(split(part, count) for part in state), strict=True)
            state = total.merge(list(low), list(high))
        state = total.add(
            [lane_of(part, index(0)) for part in state], self._load_outputs(self.scalar, at)[0]
        )
        self._store_outputs(self.scalar, at, [total.result(state)])

    def _reduce_across(self, lanes: Lanes, at: Position) -> None:
        total, row_loop = self.schedule.total, self.schedule.row_loop
        if total is None:
            self._reduce_in_order(lanes, at)
        elif row_loop is None:
            self._reduce_rows(lanes, [at], total)
        else:
            height = self.sizes[row_loop]
            count = (
                min(CONTRACTION_ROWS, max(height, 1))
                if isinstance(height, int)
                else CONTRACTION_ROWS
            )
            with for_range(0, height, count) as first:
                # Past the end, the last row is computed again, which saves the code for a rest.
                rows = [at | {row_loop: (first + k).minimum(height - 1)} for k in range(count)]
                self._reduce_rows(lanes, rows, total)

    def _reduce_in_order(self, lanes: Lanes, at: Position) -> None:
        generic = self.generic

        def step(inner: Position, state: State) -> State:
            known: Values = dict(zip(generic.accumulators, state, strict=True))
            return [
                lanes.vector(value) for value in self._evaluate(lanes, inner, generic.yields, known)
            ]

        self._store_outputs(
            lanes, at, self._over_steps(generic.reductions, at, self._load_outputs(lanes, at), step)
        )

    def _reduce_rows(self, lanes: Lanes, rows: list[Position], total: Total) -> None:
        """Accumulates a vector of outputs for each of `rows`."""
        type = lanes.type_of(total.term.type)
        starts = [total.add(total.start(type), self._load_outputs(lanes, row)[0]) for row in rows]

        def by_row(state: State) -> list[State]:
            return [state[at : at + len(starts[0])] for at in range(0, len(state), len(starts[0]))]

        def add(state: State, terms: Sequence[Lane]) -> State:
            pairs = zip(by_row(state), terms, strict=True)
            return [
                part for so_far, term in pairs for part in total.add(so_far, lanes.vector(term))
            ]

        def one_step(step: Position, state: State) -> State:
            return add(
                state, [self._evaluate(lanes, row | step, [total.term], {})[0] for row in rows]
            )

        *outer, last = self.generic.reductions
        multiply = defining_op(total.term, "arith.mulf") if total.combiner == "arith.addf" else None

        def in_blocks(step: Position, state: State) -> State:
            assert multiply is not None

            def products(k: Expr, sums: State) -> State:
                factors = [
                    self._evaluate(lanes, row | step | {last: k}, list(multiply.operands), {})
                    for row in rows
                ]
                return [
                    self._multiply_add(lanes.vector(a), lanes.vector(b), s)
                    for (a, b), s in zip(factors, sums, strict=True)
                ]

            def block(first: Expr, carried: State) -> State:
                stop = (first + CONTRACTION_BLOCK).minimum(self.sizes[last])
                return add(
                    carried,
                    fold(first, stop, 1, [constant(total.identity, type)] * len(rows), products),
                )

            return fold(0, self.sizes[last], CONTRACTION_BLOCK, state, block)

        state = [part for start in starts for part in start]
        if multiply is not None and self.schedule.row_loop is not None:
            state = self._over_steps(outer, {}, state, in_blocks)
        else:
            state = self._over_steps([*outer, last], {}, state, one_step)
        for row, final in zip(rows, by_row(state), strict=True):
            self._store_outputs(lanes, row, [total.result(final)])

    def _multiply_add(self, a: Expr, b: Expr, c: Expr) -> Expr:
        return a.apply("math.fma", b, c) if self.cpu.has_fma else a * b + c
