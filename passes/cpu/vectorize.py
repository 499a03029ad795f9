"""`vectorize`: turns each generic on buffers into loops over vectors.

    generic (i) { y[i] = x[i] * 2 }     ->     scf.for %i = 0 to %whole step 16 {
                                                 vector.store (vector.load %x[%i]) * 2, %y[%i]
                                               }
                                               and the same under a mask for what is left

`schedule.py` chooses the loop in the lanes, and `lanes.py` widens the body. Short rows of a
static length are packed several to a vector, and a transposing copy goes block by block through
the registers. Reductions are in `reductions.py`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import permutations

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, for_range, if_else, index, select, when
from linfuse.passes.analysis.generic import buffer_generics
from linfuse.passes.common.fold_starts import lower_to_loops
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, walk
from linfuse.passes.support.llvm import intrinsic_call
from linfuse.passes.targets.select_cpu import CACHE_LINE, cpu_of

from .kernel import Kernel, Position, stateless
from .lanes import Lanes, Values
from .reductions import reduce
from .schedule import LONG_BODY, schedule_for
from .streaming import streams
from .vectors import Ramp, transposed

LONG_ROW = 256
"""From this length on, aligned stores pay for one more masked vector in each row."""


@register
def vectorize(module: ir.Operation) -> None:
    cpu = cpu_of(module)
    for generic in buffer_generics(module):
        with before(generic.op):
            kernel = Kernel(generic, schedule_for(generic, cpu), cpu)
            bypass = kernel.scalar.buffers[generic.outputs[0].value].streams = streams(generic)
            with kernel.outer_loops() as at:
                if generic.reductions:
                    reduce(kernel, at)
                elif kernel.schedule.packed_rows > 1:
                    _packed_rows(kernel, at)
                elif kernel.schedule.block:
                    _transpose(kernel, at)
                else:
                    _row(kernel, at)
            if bypass is not None:
                with when(bypass):  # Nothing else orders such stores before the task's end.
                    intrinsic_call("llvm.x86.sse.sfence", [], [])
        generic.op.erase()
    if walk(module, "linalg.generic"):  # Those with unusual outputs.
        lower_to_loops(module)
    clean_up(module)


def _row(kernel: Kernel, at: Position) -> None:
    """The loop in the lanes. LLVM cannot hoist a load past the stores, so this does."""
    generic, loop = kernel.generic, kernel.schedule.loop
    known: Values = {}

    def compute(lanes: Lanes, inner: Position) -> None:
        kernel.store(lanes, inner, kernel.evaluate(lanes, inner, generic.yields, known))

    if loop is None or generic.effects:
        kernel.over_outputs(at, compute)
        return
    _, used = generic.needed(generic.yields)
    fixed = [
        value
        for value, varies in generic.dependence.items()
        if value in used and loop not in varies
    ]
    with when(index(kernel.sizes[loop]) > 0):  # A read need be valid only if there is an iteration.
        known.update(zip(fixed, kernel.evaluate(kernel.scalar, at, fixed, {}), strict=True))
        kernel.over_outputs(at, compute, _align(kernel, at, compute))


def _align(kernel: Kernel, at: Position, compute: Callable[[Lanes, Position], None]) -> Extent:
    """Computes a long row up to a cache line's start, from where stores may bypass the cache."""
    generic, loop = kernel.generic, kernel.schedule.loop
    assert loop is not None
    output, width = generic.outputs[0], kernel.sizes[loop]
    buffer = kernel.scalar.buffers[output.value]
    if buffer.streams is None or generic.rank < 2 or generic.cost >= LONG_BODY:
        return 0
    if isinstance(width, int) and (width < LONG_ROW or width % CACHE_LINE == 0):
        return 0
    gap = buffer.misaligned(kernel.position(output, at | {loop: index(0)}))
    head = select(index(width) >= LONG_ROW, gap, 0)
    kernel.masked_vectors(at, 0, head, [], stateless(compute))
    return head


def _packed_rows(kernel: Kernel, at: Position) -> None:
    schedule = kernel.schedule
    loop, row_loop, rows = schedule.loop, schedule.row_loop, schedule.packed_rows
    assert loop is not None and row_loop is not None
    width, height = kernel.generic.static_size(loop) or 1, kernel.sizes[row_loop]
    lanes, whole = range(rows * width), height - height % rows
    with for_range(0, whole, rows) as first:
        inner = at | {
            row_loop: Ramp(first, tuple(lane // width for lane in lanes)),
            loop: Ramp(index(0), tuple(lane % width for lane in lanes)),
        }
        packed = replace(kernel.scalar, count=len(lanes))
        kernel.store(packed, inner, kernel.evaluate(packed, inner, kernel.generic.yields, {}))
    with for_range(whole, height) as row:
        _row(kernel, at | {row_loop: row})


def _transpose(kernel: Kernel, at: Position) -> None:
    """The last block of a row or a column overlaps the one before, which saves the masks."""
    loop, row_loop, side = kernel.schedule.loop, kernel.schedule.row_loop, kernel.schedule.block
    assert loop is not None and row_loop is not None
    height, width = index(kernel.sizes[row_loop]), index(kernel.sizes[loop])
    lanes, ramp = replace(kernel.scalar, count=side), tuple(range(side))

    def in_blocks() -> list[Expr]:
        with for_range(0, height, side) as row, for_range(0, width, side) as column:
            top, left = row.minimum(height - side), column.minimum(width - side)
            down: Position = at | {row_loop: Ramp(top, ramp)}
            places = (down | {loop: left + k} for k in ramp)
            columns = [kernel.evaluate(lanes, place, kernel.generic.yields, {}) for place in places]
            for k, line in enumerate(transposed([lanes.vector(x) for [x] in columns])):
                kernel.store(lanes, at | {row_loop: top + k, loop: Ramp(left, ramp)}, [line])
        return []

    def one_by_one(outer: int, inner: int) -> list[Expr]:
        with for_range(0, kernel.sizes[outer]) as i, for_range(0, kernel.sizes[inner]) as j:
            place = at | {outer: i, inner: j}
            values = kernel.evaluate(kernel.scalar, place, kernel.generic.yields, {})
            kernel.store(kernel.scalar, place, values)
        return []

    def thin() -> list[Expr]:
        across, down = (partial(one_by_one, *two) for two in permutations((row_loop, loop)))
        return if_else(width >= side, [], across, down)

    if_else(height.minimum(width) >= side, [], in_blocks, thin)
