"""`move-slices`: lets an elementwise generic compute just a slice, or write straight into one.

    %y = generic ins(%x)                     %t = extract_slice %x
    %s = extract_slice %y             ->     %s = generic ins(%t)

    %y = generic outs(%empty)                %t = extract_slice %whole
    insert_slice %y into %whole       ->     %y = generic outs(%t)
                                             insert_slice %y into %whole

The second bufferizes without a copy, so the parts of a `concat` need no memory of their own.
"""

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, defining_op, index
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.analysis.broadcasts import cheap_broadcast
from linfuse.passes.analysis.generic import Generic, erase_if_unused, through_casts
from linfuse.passes.analysis.live_bytes import (
    Allocations,
    is_heavy,
    temporaries_behind,
    tensors_read_by,
)
from linfuse.passes.analysis.updates import updates_of
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, functions, has_one_use, replace, walk
from linfuse.passes.support.schedules import is_overridden


@register
def move_slices(module: ir.Operation) -> None:
    waiting, insertions = walk(module, "tensor.extract_slice"), walk(module, "tensor.insert_slice")
    if not waiting and not insertions:
        return
    while waiting:
        op = waiting.pop()
        generic = _source_of(op, with_effects=False) or _shared_source_of(op)
        if generic and not is_overridden(generic.op):
            with before(op):
                waiting += _compute_slice(op, generic)
    # A check that fails must not leave an update half done.
    has_updates = any(map(updates_of, functions(module)))
    allocations, moves = Allocations(_is_stored), []
    for op in insertions:
        if generic := _source_of(op, with_effects=not has_updates):
            held = temporaries_behind(filter(_is_never_fused, tensors_read_by(generic)))
            if not (is_heavy(generic, held) and allocations.lie_between(generic.op, op)):
                moves.append(op)
    for op in moves:
        with before(op):
            _write_in_place(op, Generic(through_casts(op.operands[0]).owner.operation))
    clean_up(module)


def _is_stored(op: ir.Operation) -> bool:
    return op.name.startswith("scf.") or (
        op.name == "linalg.generic" and not Generic(op).is_elementwise
    )


def _is_never_fused(value: ir.Value) -> bool:
    return (op := defining_op(value, "linalg.generic")) is None or _is_stored(op)


def _source_of(op: ir.Operation, with_effects: bool) -> Generic | None:
    """The elementwise generic whose result only `op` reads."""
    value = op.operands[0]
    while has_one_use(value) and (cast := defining_op(value, "tensor.cast")):
        value = cast.operands[0]
    source = defining_op(value, "linalg.generic")
    if source is None or not has_one_use(value) or len(source.results) != 1:
        return None
    generic = Generic(source)
    is_elementwise = generic.is_plain and generic.is_elementwise
    is_movable = source.block == op.block and (with_effects or not generic.effects)
    return generic if _keeps_rank(op) and is_elementwise and is_movable else None


def _shared_source_of(op: ir.Operation) -> Generic | None:
    """A generic that others read too, and that is better computed for each than stored."""
    return cheap_broadcast(op.operands[0]) if _keeps_rank(op) else None


def _keeps_rank(op: ir.Operation) -> bool:
    ranks = op.operands[0].type.rank, op.result.type.rank, len(op.attributes["static_sizes"])
    return len(set(ranks)) == 1


def _compute_slice(op: ir.Operation, generic: Generic) -> list[ir.Operation]:
    """Gives the slices of the generic's inputs, which may move on."""
    [output], (offsets, sizes, strides) = generic.outputs, shaped.slice_of(op)
    spans: dict[int | None, tuple[Extent, Extent, Extent]] = {None: (0, 1, 1)}
    for loop, *span in zip(output.loops, offsets, sizes, strides, strict=True):
        if loop is None and not (isinstance(span[1], int) and span[1] == 1):
            return []
        spans[loop] = (0, 1, 1) if loop is None else (span[0], span[1], span[2])
    parts = {
        x: shaped.extract_slice(x.value, *zip(*map(spans.get, x.loops), strict=True))
        for x in generic.live_inputs
        if x.loops
    }
    uninitialized = shaped.empty(sizes, op.result.type.element_type)
    with GenericBuilder([spans[loop][1] for loop in range(generic.rank)]) as builder:

        def read(k: int) -> Expr:
            operand = generic.inputs[k]
            return builder.read(parts.get(operand, operand.value), operand.loops)

        def counter(loop: int) -> Expr:
            return index(builder.index(loop) * spans[loop][2] + spans[loop][0])

        result = generic.rebuild(
            builder, read, [Operand(uninitialized, output.loops)], counter
        ).result
    source = op.operands[0]
    replace(op, [shaped.cast_shape(result, op.result.type.shape)])
    erase_if_unused(source)
    return [part.owner.operation for part in parts.values()]


def _write_in_place(op: ir.Operation, generic: Generic) -> None:
    source, whole = op.operands[0], op.operands[1]
    place = shaped.extract_slice(whole, *shaped.slice_of(op))
    if place.type != generic.op.result.type:
        return  # Upstream bufferizes in place only if the slices match without a cast.
    moved = generic.op.clone(ir.InsertionPoint.current).operation
    moved.operands[generic.input_count] = place
    op.operands[0] = moved.result
    erase_if_unused(source)
