"""Gives a pass the schedule of a generic, once it is sure that such code would be correct."""

from collections.abc import Iterator

from linfuse.dialect.ir.attributes import FIRST, SCHEDULE, SCHEDULE_CHECKSUM
from linfuse.passes.analysis.accesses import may_alias
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.lane_loops import can_widen
from linfuse.passes.errors import InvalidIR
from linfuse.passes.support.schedules import (
    MAX_LANES,
    Kind,
    Schedule,
    as_attribute,
    checksum_of,
    is_overridden,
    read_schedule,
)
from linfuse.passes.targets.select_cpu import Cpu

from .best_steps import BEST_STEP, has_best_step
from .defaults import default_schedule, is_scatter, stops_at_first_hit
from .transposes import MAX_SIDE, MAX_SQUARES, can_pack, can_turn_results

MAX_CONTRACTION_ROWS = 16
"""No CPU has registers for more, and each row is another copy of the body to compile."""

_WITHOUT_REDUCTION = (Kind.ELEMENTWISE, Kind.SHORT_ROWS, Kind.TRANSPOSE)
_ALONG_STEPS = (Kind.REDUCE_ALONG, Kind.FIRST_HIT, Kind.BEST_STEP)


def schedule_of(generic: Generic, cpu: Cpu) -> Schedule:
    """The schedule in the generic's attribute. A generic that has none, as one that a pass has
    just made, gets the default here. Nothing else chooses a schedule."""
    op = generic.op
    if SCHEDULE in op.attributes:
        schedule = read_schedule(op)
        if (need := next(_unmet_needs(schedule, generic), None)) is None:
            return schedule
        if is_overridden(op):
            raise InvalidIR(f'{SCHEDULE}: the kind "{schedule.kind}" needs {need}', op.location)
    schedule = default_schedule(generic, cpu)
    op.attributes[SCHEDULE] = written = as_attribute(schedule)
    op.attributes[SCHEDULE_CHECKSUM] = checksum_of(written)
    return schedule


def _unmet_needs(schedule: Schedule, generic: Generic) -> Iterator[str]:
    """Only the first counts: each test relies on those before it."""
    kind, loop, row_loop = schedule.kind, schedule.loop, schedule.row_loop
    if is_scatter(generic) != (kind == Kind.SCATTER):
        yield f"a reduction {'with' if kind == Kind.SCATTER else 'without'} linfuse.scatter"
    if kind == Kind.SCATTER:
        if is_overridden(generic.op):
            yield "to be linfuse's own choice, as a scatter takes its steps one at a time"
        return
    if kind != Kind.SCALAR and (kind in _WITHOUT_REDUCTION) == bool(generic.reductions):
        wanted = "without" if generic.reductions else "with"
        yield f"a generic {wanted} reduction loops, got {generic.reductions or 'none'}"

    role = "reduction" if kind in _ALONG_STEPS else "parallel"
    loops = sorted(generic.reductions if kind in _ALONG_STEPS else generic.parallel)
    if loop is not None and loop not in loops:
        yield f"loop to be one of the {role} loops {loops}, got {loop}"
    if row_loop is not None and (row_loop == loop or row_loop not in loops):
        yield f"row_loop to be another of the parallel loops {loops}, got {row_loop}"
    for widened in (loop, None if kind == Kind.CONTRACTION else row_loop):
        if widened is not None and not can_widen(generic, widened):
            yield (
                f"a body that can run for several steps of loop {widened} at once: one with no "
                'scf.while, and no scf.for whose bounds change between them. "scalar" takes any'
            )

    if kind == Kind.BEST_STEP:
        if not has_best_step(generic):
            yield f"a reduction with {BEST_STEP}, as merge-argmax writes it"
    elif generic.reductions and kind not in (Kind.SCALAR, Kind.REDUCE_IN_ORDER):
        yield from _needs_to_reorder(schedule, generic)
    elif kind == Kind.SHORT_ROWS:
        assert loop is not None
        width = generic.static_size(loop)
        if not width or width * schedule.rows > MAX_LANES:
            most, got = MAX_LANES // schedule.rows, "?" if width is None else width
            yield f"loop {loop} to have a static size from 1 to {most} for so many rows, got {got}"
    elif kind == Kind.TRANSPOSE:
        yield from _needs_to_transpose(schedule, generic)
    if schedule.squares:
        yield from _needs_for_squares(schedule.squares, generic)
    if (schedule.squares or schedule.depth) and not can_pack(generic):
        field = "squares" if schedule.squares else "depth"
        yield f"a generic that has no run-time check and is not in an scf.forall, to have {field}"


def _needs_to_reorder(schedule: Schedule, generic: Generic) -> Iterator[str]:
    kind, count = schedule.kind, len(generic.reductions)
    if accumulator_for(generic) is None:
        yield (
            "steps that may be reordered: one output, and a body that ends in one sum, minimum, "
            "maximum, bitwise operation or product of integers. Bools and 16-bit floats are not "
            'reordered. "reduce_in_order" takes any reduction'
        )
    if count > 1 and (kind == Kind.REDUCE_COLUMNS or schedule.depth):
        yield f"one reduction loop{' to have a depth' if schedule.depth else ''}, got {count}"
    if kind == Kind.FIRST_HIT and not stops_at_first_hit(generic):
        yield f"a reduction with {FIRST}, over one loop, that has no run-time check"
    if schedule.rows > MAX_CONTRACTION_ROWS:
        yield f"at most {MAX_CONTRACTION_ROWS} rows, got {schedule.rows}"


def _needs_to_transpose(schedule: Schedule, generic: Generic) -> Iterator[str]:
    """The last squares overlap those before them, so some elements are computed twice."""
    if schedule.lanes > MAX_SIDE:
        yield f"at most {MAX_SIDE} lanes, got {schedule.lanes}"
    if len(generic.outputs) != 1:
        yield f"one output, got {len(generic.outputs)}"
    [output] = generic.outputs
    if not generic.is_elementwise or any(
        x.loops == output.loops and may_alias(x.value, output.value) for x in generic.live_inputs
    ):
        yield "a generic that does not work in place"


def _needs_for_squares(squares: tuple[int, int], generic: Generic) -> Iterator[str]:
    if generic.reductions:
        yield "a generic without reduction loops, to have squares"
    if len(set(squares) & set(generic.parallel)) != 2:
        yield f"squares to be two of the loops {sorted(generic.parallel)}, got {list(squares)}"
    if squares[1] != generic.parallel[-1] and not can_turn_results(generic):
        yield (
            f"squares to end in loop {generic.parallel[-1]}, as the generic reads an output or "
            f"has more than {MAX_SQUARES}"
        )
