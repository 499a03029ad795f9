"""Chooses the schedule of a generic on buffers, unless the user has written one.

The first choice is the loop whose steps run in the lanes of a vector. The kind of schedule then
depends on whether that loop is a reduction, a parallel loop beside a reduction, or one of a generic
that reduces nothing. docs/compiler/cpu.md describes each kind.
"""

import math
from dataclasses import replace

from linfuse.dialect.builder import bits_of, defining_op
from linfuse.dialect.ir.attributes import AUXILIARY, FIRST, SCATTER
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import Generic, stride_along
from linfuse.passes.analysis.lane_loops import (
    can_widen,
    contraction_row,
    gathers_along,
    lane_loop,
    lanes_for,
    widest_bits,
)
from linfuse.passes.analysis.tile_groups import fills_a_run
from linfuse.passes.rewriting import walk
from linfuse.passes.support.schedules import MAX_LANES, Kind, Schedule, fields_of
from linfuse.passes.targets.select_cpu import Cpu

from .best_steps import has_best_step
from .blocks import gains_from_blocks
from .transposes import block_side, can_pack, contiguous_loop, is_copy, square_loops

CONTRACTION_ROWS = 6
"""Rows of a register tile. With 2 or 4 vectors to a row, it fills 16 or 32 registers."""

CONTRACTION_DEPTH = 1024
"""Steps of a contraction for which a panel is packed at once. It then takes up to 256 KB, and
stays in the L2 cache."""

COLUMN_BLOCK = 1024
"""Columns that are reduced together: a page of each row, whose accumulators fit the L1 cache."""

OVERLAP = 4
"""Vectors in flight where each step waits for the one before: a bisection, or a running sum."""

LONG_BODY = 24
"""A reduction's body of this cost keeps the CPU busy while it waits for the previous step's sum, so
it needs fewer vectors in flight than `OVERLAP`."""


def default_schedule(generic: Generic, cpu: Cpu) -> Schedule:
    loop, lanes = lane_loop(generic, cpu.vector_bits), lanes_for(generic, cpu.vector_bits)
    if has_best_step(generic):
        bits = bits_of(generic.outputs[1].value.type)
        unroll = OVERLAP if generic.cost < LONG_BODY else 1
        schedule = Schedule(Kind.BEST_STEP, generic.reductions[0], cpu.vector_bits // bits, unroll)
    elif loop is None:
        schedule = Schedule(Kind.SCALAR)
    elif loop in generic.reductions:
        schedule = _lanes_along_steps(generic, loop, lanes)
    elif generic.reductions:
        schedule = _lanes_across_outputs(generic, loop, lanes, cpu)
    else:
        schedule = _without_reduction(generic, loop, lanes, cpu)
    if is_scatter(generic):  # `tile` and `stage` still cut it into whole vectors.
        return Schedule(Kind.SCATTER, schedule.loop, schedule.lanes)
    squares = square_loops(generic, cpu)
    blocks = not squares and _may_have_short_rows(generic, schedule, cpu)
    return replace(schedule, squares=squares, row_blocks=blocks)


def _may_have_short_rows(generic: Generic, schedule: Schedule, cpu: Cpu) -> bool:
    if "row_blocks" not in fields_of(schedule.kind) or AUXILIARY in generic.op.attributes:
        return False
    if generic.rank == 1 and generic.cost >= LONG_BODY:
        return False  # Idle lanes between its results would cost more than a scatter does.
    return not fills_a_run(generic) and gains_from_blocks(generic, schedule, cpu)


def is_scatter(generic: Generic) -> bool:
    return SCATTER in generic.op.attributes and bool(generic.reductions)


def stops_at_first_hit(generic: Generic) -> bool:
    if FIRST not in generic.op.attributes or len(generic.reductions) != 1 or generic.effects:
        return False
    accumulator = accumulator_for(generic)
    if accumulator is None or not (choice := defining_op(accumulator.term, "arith.select")):
        return False
    # The canonicalizer turns `select(~c, a, identity)` into `select(c, identity, a)`.
    miss = defining_op(choice.operands[2], "arith.constant")
    return miss is not None and miss.attributes["value"].value == accumulator.identity


def _lanes_along_steps(generic: Generic, loop: int, lanes: int) -> Schedule:
    read = [x.value for x in generic.live_inputs]
    read += [op.result for op in walk(generic.op, "memref.load")]
    if read and all(bits_of(value.type) == 64 for value in read):
        lanes //= 2  # One register, which shortens the end of each row.
    unroll = OVERLAP if generic.cost < LONG_BODY and not gathers_along(generic, loop) else 2
    kind = Kind.FIRST_HIT if stops_at_first_hit(generic) else Kind.REDUCE_ALONG
    return Schedule(kind, loop, lanes, unroll)


def _lanes_across_outputs(generic: Generic, loop: int, lanes: int, cpu: Cpu) -> Schedule:
    registers = cpu.vector_registers // 8  # For one row of outputs.
    unroll = max(registers * cpu.vector_bits // max(widest_bits(generic), 32) // lanes, 1)
    has_one_loop = len(generic.reductions) == 1
    if (row := contraction_row(generic, loop)) is not None:
        depth = CONTRACTION_DEPTH if has_one_loop and can_pack(generic) else None
        return Schedule(
            Kind.CONTRACTION, loop, lanes, unroll, row_loop=row, rows=CONTRACTION_ROWS, depth=depth
        )
    masked = AUXILIARY in generic.op.attributes  # Too little work for a second, unmasked loop.
    unroll = 1 if masked else unroll
    if accumulator_for(generic) is None:
        return Schedule(Kind.REDUCE_IN_ORDER, loop, lanes, unroll, masked)
    if has_one_loop:
        return Schedule(Kind.REDUCE_COLUMNS, loop, lanes, unroll, masked, columns=COLUMN_BLOCK)
    return Schedule(Kind.REDUCE_ACROSS, loop, lanes, unroll, masked)


def _without_reduction(generic: Generic, loop: int, lanes: int, cpu: Cpu) -> Schedule:
    inputs = generic.live_inputs
    if is_copy(generic) and (source := contiguous_loop(generic, inputs[0], loop, cpu)) is not None:
        return Schedule(Kind.TRANSPOSE, loop, block_side(inputs[0], cpu), row_loop=source)
    width = generic.static_size(loop)
    if len(generic.parallel) > 1 and width and width % lanes:
        outer, packed = generic.parallel[-2], math.lcm(width, lanes)
        both = [x for x in inputs + generic.outputs if outer in x.loops and loop in x.loops]
        is_dense = all((stride_along(x, outer), stride_along(x, loop)) == (width, 1) for x in both)
        if is_dense and packed <= MAX_LANES and can_widen(generic, outer):
            return Schedule(Kind.SHORT_ROWS, loop, lanes, row_loop=outer, rows=packed // width)
    if walk(generic.op, "scf.for") and not generic.effects:
        # Beside a loop in the body, masks cost too little to be worth a second, unmasked loop.
        return Schedule(Kind.ELEMENTWISE, loop, lanes * OVERLAP, masked=True)
    return Schedule(Kind.ELEMENTWISE, loop, lanes, masked=AUXILIARY in generic.op.attributes)
