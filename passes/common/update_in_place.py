"""`update-in-place`: lets the kernel that computes an argument's new value write over the old one.

    %e = tensor.empty(%n)
    %y = generic ins(%x) outs(%e)        ->     %y = generic ins(%x) outs(%x)
    return %y {linfuse.updates = 0}             return %y {linfuse.updates = 0}

This only proposes a buffer. Where the old value is still needed, `bufferize` takes another one,
and copies it at the end.
"""

from mlir import ir

from linfuse.dialect.builder import defining_op
from linfuse.dialect.ir import shaped
from linfuse.passes.analysis.generic import Generic, through_casts
from linfuse.passes.analysis.updates import updates_of
from linfuse.passes.registry import register
from linfuse.passes.rewriting import before, body_of, entry_of, terminator


@register
def update_in_place(module: ir.Operation) -> None:
    entry = entry_of(module)
    returned = terminator(body_of(entry)).operands
    for position, argument in updates_of(entry).items():
        if writer := _first_writer(returned[position]):
            uninitialized = writer.outputs[0].value
            with before(writer.op):
                writer.op.operands[writer.input_count] = shaped.cast_shape(
                    argument, uninitialized.type.shape
                )


def _first_writer(value: ir.Value) -> Generic | None:
    """The elementwise generic that makes the buffer which `value` ends up in."""
    while op := defining_op(through_casts(value), "tensor.insert_slice", "linalg.generic"):
        if op.name == "tensor.insert_slice":
            value = op.operands[1]
            continue
        generic = Generic(op)
        # One whose check fails would leave the argument partly written.
        if len(op.results) != 1 or not generic.is_plain or generic.effects:
            return None
        value = generic.outputs[0].value
        if defining_op(through_casts(value), "tensor.empty"):
            return generic if generic.is_elementwise else None
    return None
