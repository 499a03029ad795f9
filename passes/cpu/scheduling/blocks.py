"""Finds the generics whose rows may turn out to be short enough for several to share a vector."""

from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, bits_of, defining_op, static_value
from linfuse.passes.analysis.generic import Generic, stride_along
from linfuse.passes.analysis.lane_loops import can_widen, widest_bits
from linfuse.passes.rewriting import users, walk
from linfuse.passes.support.schedules import Kind, Schedule
from linfuse.passes.targets.select_cpu import Cpu

MAX_LOOPS = 3
"""In one block. `repeat` and `tile` of a matrix have three: the rows, the copies, the columns."""

MAX_READS = 8
"""Each keeps a vector of offsets in a register, and adds to the time to compile."""

FEWEST_STEPS = 4
"""Of a loop that a block does not hold whole. With fewer, the kind's usual code is as fast."""


class Read(NamedTuple):
    """A read whose position moves by a constant with each step of each loop of the block."""

    value: ir.Value
    memref: ir.Value
    slopes: dict[int, list[int]]
    """For each loop, how far one step moves along each axis."""


def block_lanes(generic: Generic, cpu: Cpu) -> int:
    """Every CPU's permutes move words of 32 bits, and some with AVX-512 also move smaller ones."""
    if generic.reductions or "avx512bw" not in cpu.features:
        return cpu.vector_bits // 32
    least = 8 if "avx512vbmi" in cpu.features else 16
    loaded = (bits_of(op.result.type) for op in generic.ops if op.name == "memref.load")
    return cpu.vector_bits // min(max(least, widest_bits(generic), *loaded), 32)


def block_loops(generic: Generic, schedule: Schedule) -> list[int]:
    """The loops of which a block takes several steps, from the outside in."""
    if schedule.kind == Kind.REDUCE_COLUMNS:
        return [*generic.reductions, generic.parallel[-1]]
    if schedule.kind == Kind.CONTRACTION:
        return generic.parallel[-2:]
    return generic.parallel[-1:] if generic.reductions else generic.parallel[-MAX_LOOPS:]


def reads_of(generic: Generic, loops: Sequence[int]) -> list[Read]:
    """Those that move within a block, but for reads at positions that come from data."""
    operands = generic.inputs + ([] if generic.reductions else generic.outputs)
    reads = [
        Read(value, x.value, {loop: [int(at == loop) for at in x.loops] for loop in loops})
        for value, x in zip(generic.arguments, operands, strict=False)
        if users(value)
    ]
    for op in (op for op in generic.ops if op.name == "memref.load"):
        memref, *position = op.operands
        found = {loop: [_slope(at, loop, generic) for at in position] for loop in loops}
        slopes = {loop: [s for s in along if s is not None] for loop, along in found.items()}
        if slopes == found:
            reads.append(Read(op.result, memref, slopes))
    return [read for read in reads if any(map(any, read.slopes.values()))]


def _slope(value: ir.Value, loop: int, generic: Generic) -> int | None:
    if loop not in generic.dependence.get(value, ()):
        return 0
    op = defining_op(value, "linalg.index", "arith.addi", "arith.subi", "arith.muli")
    if op is None or op.name == "linalg.index":
        return None if op is None else 1
    left, right = (_slope(part, loop, generic) for part in op.operands)
    if left is None or right is None:
        return None
    if op.name == "arith.muli":
        factor = static_value(op.operands[1])
        return None if factor is None else left * factor
    return left + right if op.name == "arith.addi" else left - right


def can_run_in_blocks(generic: Generic, schedule: Schedule) -> bool:
    """A block has its lanes in the order of one output, and names no lane for a failed check."""
    has_one_result = len(generic.outputs) == 1 or schedule.kind == Kind.BEST_STEP
    if generic.effects or not has_one_result or not generic.parallel:
        return False
    if schedule.loop not in (generic.parallel[-1], *generic.reductions):
        return False
    return all(can_widen(generic, loop) for loop in block_loops(generic, schedule))


def gains_from_blocks(generic: Generic, schedule: Schedule, cpu: Cpu) -> bool:
    """Whether the types leave it open that a block holds more than the usual code's vector."""
    lanes, loop = block_lanes(generic, cpu), schedule.loop
    if cpu.permute_words is None or loop is None or walk(generic.op, "scf.for"):
        return False
    if len(generic.reductions) > 1 or not can_run_in_blocks(generic, schedule):
        return False
    loops = block_loops(generic, schedule)
    reads = reads_of(generic, loops)
    values = {read.value for read in reads}
    for op in generic.ops:  # Any other read is a gather, where the usual code may load a run.
        if op.name != "memref.load" or op.result in values:
            continue
        is_table = op.operands[0].type.rank == 1 and op.operands[0].type.has_static_shape
        if not is_table and not generic.dependence[op.result].isdisjoint(loops):
            return False
    if len(reads) > MAX_READS:
        return False
    if loop in generic.parallel and (stride := stride_along(generic.outputs[0], loop)) != 1:
        return not generic.reductions and 0 < (stride or 1) * (FEWEST_STEPS - 1) < lanes
    if generic.rank < 2 or (generic.static_size(loop) or 1) >= lanes:
        return False
    row = loops[-1 if loop in generic.reductions else -2]
    strides = (read.memref.type.get_strides_and_offset()[0] for read in reads)
    return not any(
        slope and stride != DYNAMIC and abs(stride) >= lanes
        for read, own in zip(reads, strides, strict=True)
        for slope, stride in zip(read.slopes[row], own, strict=True)
    )
