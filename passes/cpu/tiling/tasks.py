"""How large the tasks of a group of generics are, from the loops' sizes and the bodies' cost.

The sizes are computed at run time. They never depend on the number of threads, so neither do the
bits of a sum that is cut.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    bit_length,
    bits_of,
    ceil_divide,
    create,
    index,
    index_type,
    larger,
    product,
    smaller,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import MAX_SIZE, MINOR
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import Generic, cost_of, stride_along
from linfuse.passes.analysis.row_groups import Group
from linfuse.passes.analysis.scatters import scatter_of
from linfuse.passes.analysis.staging import stages_of
from linfuse.passes.analysis.tile_groups import long_inner_loops
from linfuse.passes.cpu.scheduling.defaults import COLUMN_BLOCK, OVERLAP
from linfuse.passes.cpu.scheduling.transposes import SQUARE
from linfuse.passes.support.schedules import Kind, Schedule

from .window import covers

TASK_COST = 1 << 19
"""The work in one task, in the units of `cost_of`: some 5 µs, a few times what it takes to hand
it to a thread that is awake. A call that has only one task never touches the thread pool."""

PANEL_ROWS = 512
"""The most rows of a contraction that share a packed panel, which then costs some 2%."""

ENOUGH_TASKS = 64
"""A reduction with fewer tasks than this is cut into chunks."""

LEAST_CHUNKS_OF_A_SUM = 16
"""A float sum is not cut into fewer chunks than this. Each chunk's result is rounded, and with a
few large chunks those errors would come near those of NumPy's pairwise sum."""

MAX_PARTIALS = 1 << 18
"""Elements in the partial results of all chunks. One thread merges them, from its L2 cache."""

STEPS_FOR_A_PARTIAL = 64
"""The least work behind each partial result, so that merging stays a small part of the whole."""

UPDATES_FOR_A_PARTIAL = 8
"""The same for a scatter, whose steps are not vectorized. Fewer gained nothing on Zen 5."""

SCATTER_COST = 48
"""The cost of one scalar update, in the units of `cost_of`."""


@dataclass(frozen=True)
class Tasks:
    steps: dict[int, Extent]
    """The tile size of each loop of the first member that is cut."""
    chunks: Extent = 1
    """Into how many parts the first member's outermost reduction loop is cut."""
    chunk: Extent = 0
    """The steps of each."""


def tasks_for(group: Group, schedule: Schedule) -> Tasks:
    """`schedule` is the first member's. Inner loops, and those that reuse staged values, stay
    whole for as long as the task is not too large."""
    first, scatter = group[0].generic, scatter_of(group[0].generic)
    if MINOR in first.op.attributes and len(group) == 1:
        return Tasks({})
    sizes, bounded = first.sizes(), _bounded_sizes(first)
    rows = [loop for loop in group[0].rows if not scatter or loop not in scatter.loops]
    cost = larger(sum(_cost(member.generic, member.rows) for member in group), 1)
    units = _units(first, schedule, sizes)
    stages = stages_of(first)

    # How many of the smallest tiles make a task.
    wanted = schedule.task or TASK_COST // cost
    spare = wanted // _count([smaller(units.get(k, 1), sizes[k]) for k in rows])
    steps = {}
    for loop in sorted(rows, key=lambda k: (any(k in loops for loops in stages), -rows.index(k))):
        unit = units.get(loop, 1)
        step = unit * larger(spare, 1)
        if not covers(unit, sizes[loop]) and not covers(step, sizes[loop]):
            steps[loop] = step
        spare = spare // _count([ceil_divide(sizes[loop], unit)])
    steps = {loop: steps[loop] for loop in rows if loop in steps}
    if not _may_be_cut(group, schedule):
        return Tasks(steps)

    outputs = _count([bounded[loop] for loop in first.parallel])
    tiles = _count([ceil_divide(sizes[loop], step) for loop, step in steps.items()])
    tile = _count([smaller(steps.get(loop, sizes[loop]), sizes[loop]) for loop in rows])
    terms = product([bounded[loop] for loop in first.reductions])
    partials = _count([bounded[loop] for loop in scatter.loops]) if scatter else 1
    chunks: Extent = ENOUGH_TASKS // tiles
    for limit in (
        MAX_PARTIALS // outputs,
        terms // partials // (UPDATES_FOR_A_PARTIAL if scatter else STEPS_FOR_A_PARTIAL),
        cost // larger(TASK_COST // tile, 1),
    ):
        if covers(1, chunks := smaller(chunks, limit)) or covers(1, limit):
            return Tasks(steps)
    if scatter:  # There may be few. Two threads would take as long for three as for four.
        chunks = index(1) << bit_length(index(chunks) >> 1)
    elif _is_exact_sum(first, schedule):
        chunks = chunks * smaller(chunks // LEAST_CHUNKS_OF_A_SUM, 1)
    length = larger(sizes[first.reductions[0]], 1)
    unit = STEPS_FOR_A_PARTIAL if len(first.reductions) == 1 else 1
    chunk = ceil_divide(length, larger(chunks, 1) * unit) * unit
    return Tasks(steps, ceil_divide(length, chunk), chunk)


def _count(sizes: Sequence[Extent]) -> Extent:
    """The product, but at least 1, so that one can divide by it."""
    return larger(product(sizes), 1)


def _bounded_sizes(generic: Generic) -> list[Extent]:
    """The loops' sizes, with a small `linfuse.max_size` in place of a dynamic one."""
    sizes, attributes = generic.sizes(), generic.op.attributes
    if (
        MAX_SIZE in attributes
        and len(generic.reductions) == 1
        and attributes[MAX_SIZE].value <= COLUMN_BLOCK
    ):
        sizes[generic.reductions[0]] = attributes[MAX_SIZE].value
    return sizes


def _cost(generic: Generic, rows: Sequence[int]) -> Extent:
    """The cost of one step of the loops `rows`, with all the loops inside them."""
    sizes, stages, scatter = _bounded_sizes(generic), stages_of(generic), scatter_of(generic)
    staged = [] if scatter else [value for values in stages.values() for value in values]
    operands = generic.live_inputs + ([] if generic.reductions else generic.outputs)
    each = sum(map(cost_of, generic.needed(generic.yields, staged)[0]))
    each += sum(max(bits_of(x.value.type) // 8, 1) for x in operands) + SCATTER_COST * bool(scatter)
    inner = (loop for loop in range(generic.rank) if loop not in rows)
    return product([each, *(sizes[k] for k in inner if not scatter or k not in scatter.loops)])


def _units(first: Generic, schedule: Schedule, sizes: Sequence[Extent]) -> dict[int, Extent]:
    """The smallest tile: what the vector code, and the packing before it, needs to run well."""
    vectors = OVERLAP * schedule.lanes
    units: dict[int, Extent] = {
        max(loops, key=first.parallel.index): vectors
        for loops in stages_of(first)
        if loops and loops <= set(first.parallel)
    }
    if schedule.kind == Kind.SCATTER:  # Tasks must not share the cache lines of a row.
        dense = [loop for loop in first.parallel if stride_along(first.outputs[0], loop) == 1]
        return units | dict.fromkeys(dense, COLUMN_BLOCK)
    if schedule.loop is None:
        return units
    if schedule.kind == Kind.CONTRACTION:
        assert schedule.row_loop is not None
        height = larger(sizes[schedule.row_loop], 1)
        even = ceil_divide(height, ceil_divide(height, PANEL_ROWS) * schedule.rows)
        return {schedule.loop: schedule.unrolled_lanes, schedule.row_loop: even * schedule.rows}
    units[schedule.loop] = (schedule.columns or COLUMN_BLOCK) if first.reductions else vectors
    if schedule.kind == Kind.SHORT_ROWS and schedule.row_loop is not None:
        units[schedule.row_loop] = vectors
    return units | dict.fromkeys(schedule.squares or (), SQUARE)


def _is_exact_sum(generic: Generic, schedule: Schedule) -> bool:
    """Whether it is a float sum that is rounded just once, unless it is cut into chunks."""
    accumulator = accumulator_for(generic)
    is_sum = accumulator is not None and accumulator.combiner == "arith.addf"
    return is_sum and not scatter_of(generic) and schedule.kind != Kind.CONTRACTION


def _may_be_cut(group: Group, schedule: Schedule) -> bool:
    """Whether a reduction may be cut into chunks. The rest of the group must be able to wait
    until those are merged."""
    first = group[0].generic
    accumulator = accumulator_for(first)
    if accumulator is None or first.effects or schedule.kind == Kind.REDUCE_IN_ORDER:
        return False
    if any(map(long_inner_loops, group[1:])):
        return False
    return accumulator.keeps_its_type and shaped.is_contiguous(first.outputs[0].value.type)


@contextmanager
def task_loop(sizes: Sequence[Extent], steps: Sequence[Extent]) -> Iterator[list[Expr]]:
    """An `scf.parallel`, which gives where its task starts along each loop."""
    count = len(steps)
    bounds = list(map(index, [*[0] * count, *sizes, *steps]))
    op = create("scf.parallel", bounds, regions=1, segments=[count, count, count, 0])
    block = op.regions[0].blocks.append(*[index_type()] * count)
    with ir.InsertionPoint(block):
        yield list(map(Expr, block.arguments))
        create("scf.reduce")
