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
from linfuse.dialect.ir.attributes import START
from linfuse.dialect.ir.generic_builder import Operand, copy_elements
from linfuse.passes.analysis.generic import Generic, through_casts
from linfuse.passes.analysis.updates import updates_of
from linfuse.passes.registry import register
from linfuse.passes.rewriting import before, body_of, entry_of, terminator, users


@register
def update_in_place(module: ir.Operation) -> None:
    entry = entry_of(module)
    returned = terminator(body_of(entry)).operands
    for position, argument in updates_of(entry).items():
        if writer := _first_writer(returned[position]):
            with before(writer.op):
                _write_into(writer, argument)


def _first_writer(value: ir.Value) -> Generic | None:
    """The generic that makes the buffer which `value` ends up in."""
    while op := defining_op(through_casts(value), "tensor.insert_slice", "linalg.generic"):
        if op.name == "tensor.insert_slice":
            value = op.operands[1]
            continue
        generic = Generic(op)
        # One whose check fails would leave the argument partly written.
        if len(op.results) != 1 or not generic.is_plain or generic.effects:
            return None
        value = through_casts(generic.outputs[0].value)
        if defining_op(value, "tensor.empty") or isinstance(value.owner, ir.Block):
            return generic
    return None


def _write_into(writer: Generic, argument: ir.Value) -> None:
    output = writer.outputs[0].value
    is_new = bool(defining_op(through_casts(output), "tensor.empty"))
    # A reduction cannot write what it reads, and would then start with a copy of the argument.
    is_unread = all(user.name == "tensor.dim" for user in users(argument))
    if is_new and (writer.is_elementwise or (is_unread and START in writer.op.attributes)):
        writer.op.operands[writer.input_count] = shaped.cast_shape(argument, output.type.shape)
    elif not is_new and is_unread and writer.reductions:  # It starts from another argument.
        loops = tuple(range(output.type.rank))
        target = Operand(shaped.cast_shape(argument, output.type.shape), loops)
        writer.op.operands[writer.input_count] = copy_elements(
            Operand(output, loops), target
        ).result
