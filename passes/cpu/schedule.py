"""Chooses the loop of a generic on buffers that runs in vector lanes, and what goes with it."""

import math
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import bits_of, defining_op
from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.dialect.ir.generic_builder import Operand
from linfuse.passes.analysis.accumulators import Accumulator, FloatExtremum, accumulator_for
from linfuse.passes.analysis.generic import Generic, stride_along
from linfuse.passes.rewriting import users, walk
from linfuse.passes.targets.select_cpu import Cpu

from .lanes import can_widen

MAX_PACKED_LANES = 256
"""Short rows are packed into vectors up to this long: any row below 16 elements fits."""

CONTRACTION_ROWS = 6
"""Rows of a register tile. With 2 or 4 vectors to a row, it fills 16 or 32 registers."""

CONTRACTION_DEPTH = 1024
"""Steps of a contraction for which a panel is packed at once. It then takes up to 256 KB, and
stays in the L2 cache."""

COLUMN_BLOCK = 1024
"""Columns that are reduced together: a page of each row, with totals that fit the L1 cache."""

OVERLAP = 4
"""Vectors in flight where each step waits for the one before: a bisection, or a running sum."""

LONG_BODY = 24
"""From this cost on, a reduction's step hides the wait for the last one by itself."""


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
    """The loop around the lanes that is packed, transposed, or for a contraction, unrolled."""
    total: Accumulator | None = None
    """How a reduction accumulates, if its steps may be reordered."""
    block: int = 0
    """For a copy that transposes: the side of the squares that pass through the registers."""
    only_masked: bool = False
    """Whether masks cost too little beside the body to be worth compiling it twice."""


def schedule_for(generic: Generic, cpu: Cpu) -> Schedule:
    inputs = generic.live_inputs
    total = accumulator_for(generic)
    if total and total.combiner in ("arith.maximumf", "arith.minimumf"):
        total = FloatExtremum(total.term, total.combiner, total.identity)
    candidates = generic.parallel[-1:] + (generic.reductions[::-1] if total else [])
    candidates = [loop for loop in candidates if can_widen(generic, loop)]
    if not candidates:
        return Schedule(None, total=total)

    bits = max(bits_of(operand.value.type) for operand in inputs + generic.outputs)
    lanes = cpu.vector_bits // min(max(bits, 8), 32)
    outer = generic.parallel[-2] if len(generic.parallel) > 1 else None

    def is_reused(x: Operand) -> bool:
        """A contraction's factor, which is loaded once for several rows, and can be packed."""
        return bool(total) and outer is not None and outer not in x.loops

    def drawbacks(loop: int) -> tuple[int, bool]:
        packed = loop in generic.parallel and len(generic.reductions) == 1
        gathers = sum(
            stride_along(x, loop) not in (0, 1) and not (packed and is_reused(x)) for x in inputs
        )
        gathers += sum(_gathers_along(op, loop, generic) for op in generic.ops)
        return gathers, (generic.static_size(loop) or lanes) < lanes // 4

    loop = min(candidates, key=drawbacks) if len(candidates) > 1 else candidates[0]
    if loop in generic.reductions:
        read = [x.value for x in inputs] + [op.result for op in walk(generic.op, "memref.load")]
        if read and all(bits_of(value.type) == 64 for value in read):
            lanes //= 2  # One register, which shortens the end of each row.
        wide = lanes * (OVERLAP if generic.cost < LONG_BODY and not drawbacks(loop)[0] else 2)
        return Schedule(loop, lanes, wide, total=total)
    if generic.reductions:
        reused = any(loop in x.loops and is_reused(x) for x in inputs)
        if AUXILIARY in generic.op.attributes and not reused:
            return Schedule(loop, lanes, lanes, total=total, only_masked=True)
        wide = max(lanes, cpu.vector_registers // 8 * cpu.vector_bits // max(bits, 32))
        return Schedule(loop, lanes, wide, row_loop=outer if reused else None, total=total)

    if is_copy(generic) and (source := contiguous_loop(generic, inputs[0], loop, cpu)) is not None:
        return Schedule(loop, lanes, lanes, row_loop=source, block=block_side(inputs[0], cpu))
    width = generic.static_size(loop)
    if outer is not None and width and width % lanes and can_widen(generic, outer):
        both = [x for x in inputs + generic.outputs if outer in x.loops and loop in x.loops]
        is_dense = all((stride_along(x, outer), stride_along(x, loop)) == (width, 1) for x in both)
        if is_dense and math.lcm(width, lanes) <= max(MAX_PACKED_LANES, 4 * lanes):
            return Schedule(loop, lanes, lanes, math.lcm(width, lanes) // width, outer)
    if walk(generic.op, "scf.for") and not generic.effects:
        return Schedule(loop, lanes * OVERLAP, lanes * OVERLAP, only_masked=True)
    return Schedule(loop, lanes, lanes, only_masked=AUXILIARY in generic.op.attributes)


def _gathers_along(op: ir.Operation, loop: int, generic: Generic) -> bool:
    """Whether `op` reads at computed positions that surely lie apart along a loop."""
    if op.name != "memref.load" or len(op.operands) < 2:
        return False
    varies = generic.dependence

    def is_consecutive(at: ir.Value) -> bool:
        while add := defining_op(at, "arith.addi"):
            moving = [part for part in add.operands if loop in varies.get(part, ())]
            if len(moving) != 1:
                return False
            [at] = moving
        return defining_op(at, "linalg.index") is not None

    strides = op.operands[0].type.get_strides_and_offset()[0]
    return any(
        loop in varies.get(at, ()) and not (stride == 1 and is_consecutive(at))
        for at, stride in zip(op.operands[1:], strides, strict=True)
    )


def is_copy(generic: Generic) -> bool:
    """Its body costs nothing, or only turns bools into bytes and back."""
    if len(generic.live_inputs) != 1 or len(generic.outputs) != 1 or generic.indexed:
        return False
    is_bytes = bits_of(generic.outputs[0].value.type) == 8
    return generic.cost <= is_bytes and not users(generic.accumulators[0])


def block_side(operand: Operand, cpu: Cpu) -> int:
    """A square of it takes at most 16 registers."""
    return min(16, cpu.vector_bits // max(bits_of(operand.value.type), 8))


def contiguous_loop(generic: Generic, operand: Operand, loop: int, cpu: Cpu) -> int | None:
    """The other loop along which an operand lies in memory, if transposing it beats gathering."""
    if stride_along(operand, loop) in (0, 1):
        return None
    side = block_side(operand, cpu)
    for other in generic.parallel:
        is_large = all((generic.static_size(k) or side) >= side for k in (loop, other))
        if stride_along(operand, other) == 1 and is_large:
            return other
    return None
