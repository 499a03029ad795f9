"""`fold-starts`: lets a reduction start from a constant, which saves the kernel that fills it in.

%zeros = generic { 0 }                   %empty = tensor.empty
generic outs(%zeros) { sum + x }   ->    generic outs(%empty) { sum + x } {linfuse.start = 0}
"""

from mlir import ir

from linfuse.dialect.builder import Expr, bits_of, emit
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import SCATTER, START
from linfuse.dialect.ir.generic_builder import fill
from linfuse.passes.analysis.accumulators import Accumulator, accumulator_for
from linfuse.passes.analysis.generic import Generic, filled_with, generics
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import before, walk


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


def start_of(generic: Generic) -> Expr | None:
    """The constant that a reduction starts from, at the insertion point, if it has one."""
    start = generic.own_attributes.get(START)
    return None if start is None else emit("arith.constant", start.type, value=start)


def lower_to_loops(module: ir.Operation) -> None:
    """Makes scalar loops of all generics. Upstream knows no start, so each is a fill again."""
    for generic in map(Generic, walk(module, "linalg.generic")):
        with before(generic.op):
            if (start := start_of(generic)) is not None:
                output = generic.op.operands[generic.input_count]
                fill(output, shaped.sizes_of(output), start)
    upstream(module, "convert-linalg-to-loops", "lower-affine")


def _can_hold_start(generic: Generic) -> bool:
    """Not if its loops are better dropped."""
    total = accumulator_for(generic)
    if total is None or any(generic.static_size(loop) in (0, 1) for loop in generic.reductions):
        return False
    writes_all = SCATTER not in generic.op.attributes
    return writes_all and generic.op.parent.name != "scf.forall" and keeps_its_type(total)


def keeps_its_type(total: Accumulator) -> bool:
    """`legalize-types` changes bools and 16-bit floats."""
    type = total.term.type
    return bits_of(type) >= (32 if isinstance(type, ir.FloatType) else 8)
