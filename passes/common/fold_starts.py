"""`fold-starts`: lets a reduction start from a constant, which saves the kernel that fills it in.

    %zeros = generic { 0 }                   %empty = tensor.empty
    generic outs(%zeros) { sum + x }   ->    generic outs(%empty) { sum + x } {linfuse.start = 0}

The reduction then writes all of its output, and never reads it.
"""

from mlir import ir

from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import SCATTER, START
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import Generic, filled_with, generics
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import before


@register
def fold_starts(module: ir.Operation) -> None:
    for generic in generics(module):
        if len(generic.op.results) and _can_hold_start(generic):
            output = generic.outputs[0].value
            if start := filled_with(output):
                generic.op.attributes[START] = start.attributes["value"]
                with before(generic.op):
                    generic.op.operands[generic.input_count] = shaped.empty_like(output)
    upstream(module, "cse")  # It drops the fills.


def _can_hold_start(generic: Generic) -> bool:
    """Not if its loops are better dropped."""
    accumulator = accumulator_for(generic)
    if accumulator is None or any(
        generic.static_size(loop) in (0, 1) for loop in generic.reductions
    ):
        return False
    writes_all = SCATTER not in generic.op.attributes
    return writes_all and generic.op.parent.name != "scf.forall" and accumulator.keeps_its_type
