"""Vector code for generics that have no reduction."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import permutations

from linfuse.dialect.builder import Expr, Extent, for_range, if_else, index, select, when
from linfuse.dialect.ir import shaped
from linfuse.passes.analysis.generic import stride_along
from linfuse.passes.cpu.scheduling.defaults import LONG_BODY
from linfuse.passes.support.schedules import Kind
from linfuse.passes.targets.select_cpu import CACHE_LINE

from .kernel import Kernel, Position, stateless
from .lanes import Lanes, Values
from .prefetching import prefetch_around_nodes
from .vectors import Ramp, transposed

LONG_ROW = 256
"""From this length on, aligned stores pay for one more masked vector in each row."""


def merge_dense_rows(kernel: Kernel) -> None:
    """Makes one long row of rows that turn out to follow one another in all operands, as the
    columns of arrays in Fortran order do. `collapse-loops` cannot tell that from their types."""
    generic = kernel.generic
    if generic.reductions or generic.rank < 2:
        return
    outer, inner = generic.parallel[-2:]
    operands = generic.live_inputs + generic.outputs
    moving = [x for x in operands if outer in x.loops or inner in x.loops]
    if generic.indexed & {outer, inner} or not all(
        x.loops.count(outer) == 1 and stride_along(x, inner) == 1 for x in moving
    ):
        return
    height, width = index(kernel.sizes[outer]), index(kernel.sizes[inner])
    strides = (kernel.scalar.buffers[x.value].strides[x.loops.index(outer)] for x in moving)
    is_dense = reduce(Expr.__and__, (width == stride for stride in strides))
    kernel.sizes[outer] = select(is_dense, 1, height)
    kernel.sizes[inner] = select(is_dense, height * width, width)


def allow_overruns(kernel: Kernel) -> None:
    """If masks are slow, a row's last vector may spill over into the rows that come later."""
    generic, schedule, output = kernel.generic, kernel.schedule, kernel.generic.outputs[0]
    buffer = kernel.scalar.buffers[output.value]
    if buffer.has_masks or schedule.kind != Kind.ELEMENTWISE or generic.rank < 2:
        return
    if schedule.loop != generic.parallel[-1] or generic.effects or not kernel.may_repeat_steps():
        return
    sizes = shaped.sizes_of(output.value)
    axes = [output.loops.index(loop) for loop in generic.parallel]
    dense = shaped.contiguous_strides([sizes[axis] for axis in axes])
    pairs = zip(axes, dense, strict=True)
    buffer.fills_in_order = reduce(Expr.__and__, (index(buffer.strides[k]) == n for k, n in pairs))


def each(kernel: Kernel, at: Position) -> None:
    """Runs all of the body for each vector."""

    def compute(lanes: Lanes, inner: Position) -> None:
        kernel.store(lanes, inner, kernel.evaluate(lanes, inner, kernel.generic.yields, {}))

    kernel.over_outputs(at, compute)


def row_by_vectors(kernel: Kernel, at: Position) -> None:
    """Runs the loop in the lanes. What does not change along it is computed before it, as LLVM
    cannot move a load past the stores."""
    generic, loop = kernel.generic, kernel.schedule.loop
    known: Values = {}

    def compute(lanes: Lanes, inner: Position) -> None:
        prefetch_around_nodes(kernel, lanes, inner)
        kernel.store(lanes, inner, kernel.evaluate(lanes, inner, generic.yields, known))

    if loop is None or generic.effects:
        each(kernel, at)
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


def short_rows(kernel: Kernel, at: Position) -> None:
    """Several whole rows share a vector."""
    schedule = kernel.schedule
    loop, row_loop, rows = schedule.loop, schedule.row_loop, schedule.rows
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
        row_by_vectors(kernel, at | {row_loop: row})


def transpose(kernel: Kernel, at: Position) -> None:
    """The last block of a row or a column overlaps the one before, which saves the masks."""
    loop, row_loop, side = kernel.schedule.loop, kernel.schedule.row_loop, kernel.schedule.lanes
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
