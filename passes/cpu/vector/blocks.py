"""Several short rows in one vector, where their length and strides are known only at run time.

A block is a few steps of each of the innermost loops. Its lanes lie as its results do in memory,
so one masked store writes them. Each input is one masked load of the memory that the block spans,
and one permute. With 8 lanes and rows of 3, `x[i, j] * w[j] + m[i]` has blocks of two rows:

    lane           0 1 2 3 4 5 6 7
    offset in x    0 1 2 3 4 5 - -
    offset in w    0 1 2 0 1 2 - -
    offset in m    0 0 0 1 1 1 - -

The offsets are the same in all blocks, so they are computed before the loops.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    defining_op,
    for_range,
    index,
    index_type,
    int_type,
    larger,
    select,
    smaller,
)
from linfuse.dialect.ir.attributes import START
from linfuse.passes.analysis.generic import stride_along
from linfuse.passes.cpu.scheduling.blocks import (
    FEWEST_STEPS,
    Read,
    block_lanes,
    block_loops,
    reads_of,
)
from linfuse.passes.support.llvm import intrinsic
from linfuse.passes.support.schedules import Kind

from .kernel import Kernel, Position, State
from .lanes import Lanes, Values
from .lookup import lookup
from .vectors import Lane, integers

_FRACTION_BITS = 16
_ONE = 1 << _FRACTION_BITS
"""No CPU divides vectors of integers. A lane's number times a reciprocal with so many bits gives
the exact quotient."""

Steps = dict[int, Extent]
"""A number for each loop of the block."""


def _quotient(room: Expr, distance: Extent) -> Expr:
    """In 32 bits, as LLVM makes two divisions and a branch of each that has 64."""
    divisor = larger(smaller(distance, _ONE), 1)
    if isinstance(divisor, int):
        return room // divisor
    return (room.resize(int_type(32)) // divisor.resize(int_type(32))).resize(index_type())


def _dot(counts: Steps, strides: Steps) -> Extent:
    pairs = ((counts[loop], strides[loop]) for loop in counts)
    return sum(a * b for a, b in pairs if not any(isinstance(x, int) and not x for x in (a, b)))


@dataclass
class _Window:
    """The memory that a read spans in one block."""

    read: Read
    strides: Steps

    def __post_init__(self) -> None:
        self.backwards = {loop: larger(-stride, 0) for loop, stride in self.strides.items()}
        self.distances = {loop: larger(-stride, stride) for loop, stride in self.strides.items()}


class BlockKernel(Kernel):
    """Takes a kernel's place if it `fits`. Positions are those of a block's first lane."""

    def __init__(self, kernel: Kernel) -> None:
        vars(self).update(vars(kernel))
        generic = self.generic
        self.loops, self.count = block_loops(generic, self.schedule), block_lanes(generic, self.cpu)
        self._word_type = int_type(self.cpu.vector_bits // self.count)
        # The rows of a reduction are read once for each step, so fewer would share the work.
        self._width = self.count * (2 if self.schedule.loop in generic.reductions else 1)
        self._windows = [
            _Window(read, self._strides(read.memref, read.slopes))
            for read in reads_of(generic, self.loops)
        ]
        self._operands = dict(zip(generic.arguments, generic.inputs + generic.outputs, strict=True))
        output, axes = generic.outputs[0]
        self.layout = self._strides(output, {k: [int(k == a) for a in axes] for k in self.loops})
        """The distance between the lanes of two steps."""
        if self.loops[0] in generic.reductions:
            self.layout[self.loops[0]] = self.sizes[self.loops[1]] * self.layout[self.loops[1]]
        self._is_row_whole = len(self.loops) > 1 and (
            bool(generic.reductions) or stride_along(generic.outputs[0], self.loops[-1]) == 1
        )
        self._overlaps = self.may_repeat_steps() and self.loops[0] in generic.parallel
        """Whether a loop's last block overlaps the one before, so that all have the same masks."""
        self.steps = self._most_steps()

    def _word(self, number: Extent) -> Expr | int:
        return number if isinstance(number, int) else number.resize(self._word_type)

    def _strides(self, memref: ir.Value, slopes: dict[int, list[int]]) -> Steps:
        strides = dict(enumerate(self.scalar.buffers[memref].strides))
        return {loop: _dot(dict(enumerate(along)), strides) for loop, along in slopes.items()}

    def _most_steps(self) -> Steps:
        """As many as keep each operand within a vector, from the innermost loop out."""
        steps: Steps = {}
        for loop in reversed(self.loops):
            last = {inner: count - 1 for inner, count in steps.items()}
            filled, apart = index(_dot(last, self.layout)), self.layout[loop]
            more = select(filled < apart, _quotient(self.count - 1 - filled, apart), 0)
            for window in self._windows:
                if not isinstance(distance := window.distances[loop], int) or distance:
                    room = index(self._width - 1 - _dot(last, window.distances))
                    more = more.minimum(_quotient(room, distance))
            for inner, count in steps.items():  # A block's results follow one another.
                more = select(index(count) == self.sizes[inner], more, 0)
            steps[loop] = (more + 1).minimum(larger(self.sizes[loop], 1))
        return steps

    def fits(self) -> Expr:
        """Whether the sizes and strides let blocks do better than the usual code."""
        first, last = (index(self.steps[self.loops[k]]) for k in (0, -1))
        if (along := self.schedule.loop) in self.generic.reductions:
            return (last >= FEWEST_STEPS) & (index(self.sizes[along]) <= self.count)
        if not self._is_row_whole:
            return last >= FEWEST_STEPS
        is_whole = last == self.sizes[self.loops[-1]]
        # A contraction's usual tile has several rows too.
        is_tiled = self.schedule.kind == Kind.CONTRACTION
        return is_whole & (first >= FEWEST_STEPS) if is_tiled else is_whole

    def run(self, code: Callable[["BlockKernel", Position], None]) -> None:
        self.counters, rest = {}, integers(range(self.count), int_type(32))
        """For each loop, the step of each lane within the block."""
        for loop in self.loops:
            if loop == self.loops[-1] and isinstance(unit := self.layout[loop], int) and unit == 1:
                self.counters[loop], rest = rest.resize(self._word_type), rest.like(0)
                break
            is_several = index(self.steps[loop]) > 1
            apart = select(is_several, index(self.layout[loop]), self.count).resize(int_type(32))
            step = rest * (_ONE // apart + 1) >> _FRACTION_BITS
            self.counters[loop], rest = step.resize(self._word_type), rest - step * apart
        self._has_element = rest == 0
        self._last = {loop: count - 1 for loop, count in self.steps.items()}
        """The last step of each loop in the present block."""
        self._places = {x.read.value: self._places_in(x) for x in self._windows}
        row = self.loops[-1]
        self._fixed: Values = {
            x.read.value: self._read(x, {row: index(0)})
            for x in self._windows
            if self._is_row_whole
            and x.read.value in self._operands
            and self.generic.dependence[x.read.value] == {row}
        }
        """What all blocks share."""
        with ExitStack() as loops:
            outer = (loop for loop in self.generic.parallel if loop not in self.loops)
            code(
                self, {loop: loops.enter_context(for_range(0, self.sizes[loop])) for loop in outer}
            )

    def _places_in(self, window: _Window) -> tuple[Extent, Expr]:
        """How far it starts before the first lane's element, and where in it each lane's is."""
        before = _dot(self._last, window.backwards)
        words: Steps = {loop: self._word(stride) for loop, stride in window.strides.items()}
        return before, index(_dot(dict(self.counters), words)) + self._word(before)

    def block_at(self, at: Position) -> tuple[Lanes, Position]:
        """A loop that `at` lacks is taken whole."""
        mask, self._last = self._has_element, {}
        for loop in reversed(self.loops):
            count = self.steps[loop]
            if isinstance(first := at.get(loop), Expr) and not self._overlaps:
                count = smaller(count, self.sizes[loop] - first)
            mask &= self.counters[loop] < self._word(count)
            self._last[loop] = count - 1
        at = {self.loops[-1]: index(0)} | at
        return replace(self.scalar, count=self.count, mask=mask), at

    def over_outputs(
        self,
        at: Position,
        body: Callable[[Lanes, Position], None],
        start: Extent = 0,
        stop: Extent | None = None,
    ) -> None:
        with ExitStack() as loops:
            for loop in self.loops[:-1] if self._is_row_whole else self.loops:
                size, count = self.sizes[loop], self.steps[loop]
                first = loops.enter_context(for_range(0, size, count))
                at = at | {loop: first.minimum(size - count) if self._overlaps else first}
            body(*self.block_at(at))

    def evaluate(
        self, lanes: Lanes, at: Position, wanted: Sequence[ir.Value], known: Values
    ) -> list[Lane]:
        generic, known = self.generic, known | self._fixed
        known |= {
            x.read.value: self._read(x, at) for x in self._windows if x.read.value not in known
        }
        for op in generic.ops:
            if op.name == "linalg.index" and (loop := op.attributes["dim"].value) in self.loops:
                first = at[loop]
                assert isinstance(first, Expr)
                known[op.result] = self.counters[loop].resize(index_type()) + first
        return super().evaluate(lanes, at, wanted, known)

    def _read(self, window: _Window, at: Position) -> Expr:
        value, memref, _ = window.read
        if load := defining_op(value):
            position = super().evaluate(self.scalar, at, list(load.operands)[1:], {})
        else:
            position = self.position(self._operands[value], at)
        before, offsets = self._places[value]
        # A block at the end has fewer steps, and must not read what the others would.
        unread = self._word(before - _dot(self._last, window.backwards))
        places = integers(range(self._width), self._word_type) - unread
        mask = places.compare("ule", self._word(_dot(self._last, window.distances)))
        return self._permuted(
            self.scalar.buffers[memref].load_under(mask, position, -before), offsets
        )

    def _permuted(self, table: Expr, offsets: Expr) -> Expr:
        if table.bits >= 32 or table.type != offsets.type:
            return lookup(table, offsets, self.cpu)
        name = f"llvm.x86.avx512.permvar.{'qi' if table.bits == 8 else 'hi'}.512"
        return intrinsic(name, [table, offsets], table.type)

    def starts(self, lanes: Lanes, at: Position) -> State:
        if START in self.generic.op.attributes:
            return super().starts(lanes, at)
        [output] = self.generic.outputs
        assert lanes.mask is not None
        return [lanes.buffers[output.value].load_under(lanes.mask, self.position(output, at))]

    def store(self, lanes: Lanes, at: Position, results: Sequence[Lane]) -> None:
        output, [result] = self.generic.outputs[0], results
        assert lanes.mask is not None
        position = self.position(output, at)
        lanes.buffers[output.value].store_under(lanes.mask, lanes.vector(result), position)
