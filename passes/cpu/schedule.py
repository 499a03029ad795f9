"""Chooses the loop of a generic on buffers that runs in vector lanes, and what goes with it."""

import math
from dataclasses import dataclass

from ...dialect.builder import bits_of
from ..generic import Generic, stride_along
from ..rewriting import walk
from ..totals import Total, total_for
from .lanes import can_widen
from .select_cpu import Cpu

MAX_PACKED_LANES = 256
"""Short rows are packed into vectors up to this long: any row below 16 elements fits."""

CONTRACTION_ROWS = 6
"""Rows of a register tile. With 2 or 4 vectors to a row, it fills 16 or 32 registers."""

OVERLAP = 4
"""Vectors in flight where each step waits for the one before: a bisection, or a running sum."""


@dataclass(frozen=True)
class Schedule:
    loop: int | None
    """The loop in the lanes. None if the code must be scalar."""
    lanes: int = 1
    wide_lanes: int = 1
    """The lanes of the main loop. What is left over takes vectors of `lanes`."""
    packed_rows: int = 1
    """If above 1, a vector holds this many whole steps of `row_loop`."""
    row_loop: int | None = None
    """The loop around the lanes that is packed, or for a contraction, unrolled."""
    total: Total | None = None
    """How a reduction accumulates, if its steps may be reordered."""


def schedule_for(generic: Generic, cpu: Cpu) -> Schedule:
    inputs = generic.live_inputs
    total = total_for(generic)
    candidates = generic.parallel[-1:] + (generic.reductions[::-1] if total else [])
    candidates = [loop for loop in candidates if can_widen(generic, loop)]
    if not candidates:
        return Schedule(None, total=total)

    bits = max(bits_of(operand.value.type) for operand in inputs + generic.outputs)
    lanes = cpu.vector_bits // min(max(bits, 8), 32)

    def drawbacks(loop: int) -> tuple[bool, int]:
        gathers = sum(stride_along(operand, loop) not in (0, 1) for operand in inputs)
        return (generic.static_size(loop) or lanes) < lanes // 4, gathers

    loop = min(candidates, key=lambda loop: drawbacks(loop)[::-1])
    outer = generic.parallel[-2] if len(generic.parallel) > 1 else None
    if loop in generic.reductions:
        return Schedule(loop, lanes, lanes, total=total)
    if generic.reductions:
        reused = total and any(loop in x.loops and outer not in x.loops for x in inputs)
        wide = max(lanes, cpu.vector_registers // 8 * cpu.vector_bits // max(bits, 32))
        return Schedule(loop, lanes, wide, row_loop=outer if reused else None, total=total)

    width = generic.static_size(loop)
    if outer is not None and width and width % lanes and can_widen(generic, outer):
        both = [x for x in inputs + generic.outputs if outer in x.loops and loop in x.loops]
        is_dense = all((stride_along(x, outer), stride_along(x, loop)) == (width, 1) for x in both)
        if is_dense and math.lcm(width, lanes) <= max(MAX_PACKED_LANES, 4 * lanes):
            return Schedule(loop, lanes, lanes, math.lcm(width, lanes) // width, outer)
    return Schedule(loop, lanes, lanes * OVERLAP if walk(generic.op, "scf.for") else lanes)
