"""What every kind of vector code for a generic needs: its body, its operands, and its lanes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, fold, for_range, index, int_type
from linfuse.dialect.ir.attributes import START
from linfuse.dialect.ir.generic_builder import Operand
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.analysis.accesses import may_alias
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.starts import start_of
from linfuse.passes.support.schedules import Schedule
from linfuse.passes.targets.select_cpu import Cpu

from .lanes import Lanes, Values
from .memory import Buffer
from .vectors import Lane, Ramp, integers

Position = dict[int, Lane]
State = list[Expr]
Step = Callable[[Lanes, Position, State], State]


class Kernel:
    def __init__(self, generic: Generic, schedule: Schedule, cpu: Cpu) -> None:
        self.generic, self.schedule, self.cpu = generic, schedule, cpu
        self.sizes = generic.sizes()
        used = chain(generic.op.operands, *generic.inputs_of.values())
        memrefs = dict.fromkeys(value for value in used if isinstance(value.type, ir.MemRefType))
        self.scalar = Lanes({memref: Buffer(memref, cpu) for memref in memrefs})

    def may_repeat_steps(self) -> bool:
        """Whether the first output's elements may be written twice: it never reads that memory."""
        generic, output = self.generic, self.generic.outputs[0].value
        read = [x.value for x in generic.live_inputs + generic.outputs[1:]]
        read += [x for x in chain(*generic.inputs_of.values()) if x in self.scalar.buffers]
        overwrites = generic.is_elementwise or START in generic.op.attributes
        return overwrites and not any(may_alias(memref, output) for memref in read)

    @contextmanager
    def outer_loops(self) -> Iterator[Position]:
        """Plain loops for the parallel loops that the schedule does not name."""
        planned = (self.schedule.loop, self.schedule.row_loop)
        with ExitStack() as loops:
            yield {
                loop: loops.enter_context(for_range(0, self.sizes[loop]))
                for loop in self.generic.parallel
                if loop not in planned
            }

    @staticmethod
    def position(operand: Operand, at: Position) -> list[Lane]:
        return [index(0) if loop is None else at[loop] for loop in operand.loops]

    def evaluate(
        self, lanes: Lanes, at: Position, wanted: Sequence[ir.Value], known: Values
    ) -> list[Lane]:
        generic, values = self.generic, dict(known)
        ops, used = generic.needed(wanted, known)
        for argument, operand in zip(
            generic.arguments, generic.inputs + generic.outputs, strict=True
        ):
            if argument in used:
                values[argument] = lanes.load(operand.value, self.position(operand, at))
        values.update(
            {op.result: at[op.attributes["dim"].value] for op in ops if op.name == "linalg.index"}
        )
        lanes.run([op for op in ops if op.name != "linalg.index"], values)
        return [values[value] if value in values else Expr(value) for value in wanted]

    def starts(self, lanes: Lanes, at: Position) -> State:
        """What a reduction starts from."""
        if (start := start_of(self.generic)) is not None:
            return [lanes.vector(start)]
        return [
            lanes.vector(lanes.load(out.value, self.position(out, at)))
            for out in self.generic.outputs
        ]

    def store(self, lanes: Lanes, at: Position, results: Sequence[Lane]) -> None:
        """Writes as many outputs as there are results."""
        for result, output in zip(results, self.generic.outputs, strict=False):
            lanes.store(result, output.value, self.position(output, at))

    def vector_at(
        self, at: Position, start: Extent, count: int, stop: Extent | None = None
    ) -> tuple[Lanes, Position]:
        """`count` steps of the loop in the lanes, under a mask if they must end at `stop`."""
        assert self.schedule.loop is not None
        mask = None
        if stop is not None:
            left = index(stop - start).minimum(count).resize(int_type(32))
            mask = integers(range(count), left.type) < left
        counter = Ramp(index(start), tuple(range(count)))
        return replace(self.scalar, count=count, mask=mask), at | {self.schedule.loop: counter}

    def masked_vectors(
        self, at: Position, start: Extent, stop: Extent, state: State, body: Step
    ) -> State:
        count = self.schedule.lanes

        def step(first: Expr, carried: State) -> State:
            return body(*self.vector_at(at, first, count, stop), carried)

        return fold(start, stop, count, state, step)

    def over_vectors(
        self, at: Position, state: State, body: Step, start: Extent = 0, stop: Extent | None = None
    ) -> State:
        """Calls `body` for whole unrolled vectors, and for the rest in masked ones."""
        loop, wide = self.schedule.loop, self.schedule.unrolled_lanes
        if loop is None:
            return body(self.scalar, at, state)
        stop = self.sizes[loop] if stop is None else stop
        if self.schedule.masked and not isinstance(stop, int):
            return self.masked_vectors(at, start, stop, state, body)
        whole = stop - (stop - start) % wide
        if not isinstance(whole, int) or whole:
            state = fold(
                start, whole, wide, state, lambda k, s: body(*self.vector_at(at, k, wide), s)
            )
        if not isinstance(stop, int) or not isinstance(whole, int) or (state and whole < stop):
            return self.masked_vectors(at, whole, stop, state, body)
        # A static rest is a shorter vector, as AVX2's masked stores are slow.
        return body(*self.vector_at(at, whole, stop - whole), state) if whole < stop else state

    def over_outputs(
        self,
        at: Position,
        body: Callable[[Lanes, Position], None],
        start: Extent = 0,
        stop: Extent | None = None,
    ) -> None:
        self.over_vectors(at, [], stateless(body), start, stop)


def stateless(body: Callable[[Lanes, Position], None]) -> Step:
    def run(lanes: Lanes, at: Position, state: State) -> State:
        body(lanes, at)
        return state

    return run
