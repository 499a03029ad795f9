"""Which loops of a generic on buffers can run in the lanes of a vector, and which does it best."""

from mlir import ir

from linfuse.dialect.builder import bits_of, defining_op, static_value
from linfuse.dialect.ir.attributes import SCATTER
from linfuse.passes.rewriting import walk

from .accumulators import accumulator_for
from .generic import Generic, stride_along

_WIDENED = ("linalg.index", "linalg.yield", "memref.load", "scf.if", "scf.yield", "func.call")
"""What has a version for vectors, beside `arith`, `math` and loops."""


def can_widen(generic: Generic, loop: int) -> bool:
    """Whether the body can run for many steps of `loop` at once. Any loop inside it must then
    take the same steps in all lanes."""
    for op in walk(generic.op)[1:]:
        name = op.name
        if name.startswith(("arith.", "math.")) or name in _WIDENED:
            continue
        if name == "scf.for":
            if not all(_is_shared(bound, loop, generic) for bound in op.operands[:3]):
                return False
        elif name != "memref.dim" or static_value(op.operands[1]) is None:
            return False
    return True


def _is_shared(value: ir.Value, loop: int, generic: Generic) -> bool:
    """Whether a value is known to be the same for all steps of a loop."""
    is_known = static_value(value) is not None or any(
        value in inputs for inputs in generic.inputs_of.values()
    )
    return is_known and loop not in generic.dependence.get(value, ())


def widest_bits(generic: Generic) -> int:
    return max(bits_of(x.value.type) for x in generic.live_inputs + generic.outputs)


def lanes_for(generic: Generic, vector_bits: int) -> int:
    """Enough to fill a register with the widest operand, or two if that has 64 bits."""
    return vector_bits // min(max(widest_bits(generic), 8), 32)


def lane_loop(generic: Generic, vector_bits: int) -> int | None:
    """The last parallel loop, or a reduction loop if that needs fewer gathers or the other is
    too short. None if the code must be scalar."""
    may_reorder = accumulator_for(generic) is not None
    candidates = generic.parallel[-1:] + (generic.reductions[::-1] if may_reorder else [])
    candidates = [loop for loop in candidates if can_widen(generic, loop)]
    if len(candidates) < 2:
        return next(iter(candidates), None)
    lanes = lanes_for(generic, vector_bits)

    def drawbacks(loop: int) -> tuple[int, bool]:
        return gathers_along(generic, loop), (generic.static_size(loop) or lanes) < lanes // 4

    return min(candidates, key=drawbacks)


def gathers_along(generic: Generic, loop: int) -> int:
    """How many of a reduction's reads would be gathers, with this loop in the lanes."""
    inputs = generic.live_inputs
    if loop in generic.parallel and len(generic.parallel) > 1 and len(generic.reductions) == 1:
        # `pack` copies a contraction's factor, which all rows share, into the right order.
        inputs = [x for x in inputs if generic.parallel[-2] in x.loops]
    strided = sum(stride_along(x, loop) not in (0, 1) for x in inputs)
    return strided + sum(_is_gather(op, loop, generic) for op in generic.ops)


def _is_gather(op: ir.Operation, loop: int, generic: Generic) -> bool:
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


def may_contract(generic: Generic) -> bool:
    """A quick test, which most generics fail."""
    has_loops = bool(generic.reductions) and len(generic.parallel) > 1
    return has_loops and SCATTER not in generic.op.attributes


def contraction_row(generic: Generic, loop: int | None) -> int | None:
    """If a reduction with `loop` in the lanes is a contraction: the loop over its rows. One
    vector of a factor then serves several rows, as one of `b` does in `a @ b`."""
    if not may_contract(generic) or loop not in generic.parallel or not accumulator_for(generic):
        return None
    row = generic.parallel[-2]
    return row if any(loop in x.loops and row not in x.loops for x in generic.live_inputs) else None
