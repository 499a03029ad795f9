"""Finds the operands of an elementwise generic that lie across its lanes, and are worth turning."""

from linfuse.dialect.builder import DYNAMIC, bits_of
from linfuse.dialect.ir.generic_builder import Operand
from linfuse.passes.analysis.generic import Generic, stride_along
from linfuse.passes.analysis.tile_groups import fills_a_run
from linfuse.passes.rewriting import users, walk
from linfuse.passes.targets.select_cpu import Cpu

SQUARE = 64
"""The side of a block that is transposed: whole cache lines either way, and 16 or 32 KB."""

MAX_SQUARES = 4
"""For one generic, which bounds its stack. Further transposed operands are gathered."""

MAX_SIDE = 16
"""Of a square that is transposed in registers, of which AVX2 has this many."""


def is_copy(generic: Generic) -> bool:
    """Its body costs nothing, or only turns bools into bytes and back."""
    if len(generic.live_inputs) != 1 or len(generic.outputs) != 1 or generic.indexed:
        return False
    is_bytes = bits_of(generic.outputs[0].value.type) == 8
    return generic.cost <= is_bytes and not users(generic.output_elements[0])


def block_side(operand: Operand, cpu: Cpu) -> int:
    """Of a square of it that is transposed in registers."""
    return min(MAX_SIDE, cpu.vector_bits // max(bits_of(operand.value.type), 8))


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


def can_pack(generic: Generic) -> bool:
    """Not if it has a check, which each copy of its body would repeat."""
    return not generic.effects and not fills_a_run(generic)


def square_loops(generic: Generic, cpu: Cpu) -> tuple[int, int] | None:
    """If an elementwise generic goes square by square: the loop across, and that in the lanes."""
    if generic.reductions or generic.rank < 2 or not can_pack(generic):
        return None
    last = generic.parallel[-1]
    if (steady := _loop_with_one_table(generic)) is not None:
        return last, steady
    found = [contiguous_loop(generic, x, last, cpu) for x in generic.live_inputs]
    across = next((loop for loop in found if loop is not None), None)
    if across is None:
        return None
    # If most operands lie the other way, it is less work to turn the results.
    straight = sum({last, across} <= set(x.loops) for x in generic.live_inputs) - found.count(
        across
    )
    is_majority = found.count(across) > straight + len(generic.outputs)
    return (last, across) if is_majority and can_turn_results(generic) else (across, last)


def can_turn_results(generic: Generic) -> bool:
    """Each result needs a square, which does not hold what the output held before."""
    return len(generic.outputs) <= MAX_SQUARES and not any(map(users, generic.output_elements))


def _loop_with_one_table(generic: Generic) -> int | None:
    """If the body reads rows of static length, and another row for each step of the last loop:
    a loop along which it stays with one row, which may then be kept in registers."""
    varies = generic.dependence
    reads = [op for op in walk(generic.op, "memref.load") if len(op.operands) > 2]
    rows = [op.operands[1:-1] for op in reads if op.operands[0].type.shape[-1] != DYNAMIC]
    moving = {loop for row in rows for at in row for loop in varies.get(at, ())}
    if len(rows) < 2 or generic.parallel[-1] not in moving or not can_turn_results(generic):
        return None
    steady = (loop for loop in reversed(generic.parallel) if loop not in moving)
    return next((loop for loop in steady if (generic.static_size(loop) or SQUARE) >= SQUARE), None)
