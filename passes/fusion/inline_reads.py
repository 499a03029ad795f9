"""`inline-reads`: gets rid of a `tensor.extract` that would keep its tensor from fusing.

A read at the generic's own counters becomes an input:

    generic { tensor.extract %t[%i, %j] }     ->     generic ins(%t), map (i, j) -> (i, j)

A read from a cheap broadcast computes its element:

    %hits = generic ins(%x, %edges) { x < edge }     ->     %x_i = tensor.extract %x[%i]
    %hit = tensor.extract %hits[%i, %j]                     %edge_j = tensor.extract %edges[%j]
                                                            %hit = %x_i < %edge_j
"""

from mlir import ir

from linfuse.dialect.builder import Expr, defining_op, index, static_value
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.analysis.broadcasts import cheap_broadcast
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.ranges import counts_to
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, replace, walk


@register
def inline_reads(module: ir.Operation) -> None:
    if not (reads := walk(module, "tensor.extract")):
        return
    changed = False
    for op in dict.fromkeys(read.parent for read in reads):
        if op.name == "linalg.generic" and (generic := Generic(op)).is_plain:
            with before(op):
                changed |= _make_inputs(generic)
    # A read that is inlined may leave reads of further broadcasts.
    while found := [x for x in walk(module, "tensor.extract") if cheap_broadcast(x.operands[0])]:
        for op in found:
            # Asked again, as an earlier step may have erased a read in the source's own body.
            if source := cheap_broadcast(op.operands[0]):
                with before(op):
                    replace(op, [_element(source, list(map(Expr, op.operands[1:])))])
        changed = True
    if changed:
        clean_up(module)


def _make_inputs(generic: Generic) -> bool:
    inputs = {op.result: x for op in generic.ops if (x := _as_input(op))}
    if inputs:
        with GenericBuilder(generic.sizes(), generic.reductions) as builder:
            known = {element: builder.read(*x).value for element, x in inputs.items()}
            rebuilt = generic.rebuild(
                builder, lambda k: builder.read(*generic.inputs[k]), generic.outputs, known=known
            )
        replace(generic.op, rebuilt.results)
    return bool(inputs)


def _as_input(op: ir.Operation) -> Operand | None:
    if op.name != "tensor.extract":
        return None
    tensor, *position = op.operands
    counters = [defining_op(at, "linalg.index") for at in position]
    if not any(counters):
        return None
    for axis, (at, counter) in enumerate(zip(position, counters, strict=True)):
        if counter is None and (static_value(at), tensor.type.shape[axis]) != (0, 1):
            return None
    for axis, (at, counter) in enumerate(zip(position, counters, strict=True)):
        if counter and not counts_to(at, shaped.size_of(tensor, axis)):
            return None
    return Operand(tensor, tuple(x and x.attributes["dim"].value for x in counters))


def _element(source: Generic, position: list[Expr]) -> Expr:
    counters = dict(zip(source.outputs[0].loops, position, strict=True))

    def counter(loop: int) -> Expr:
        return index(counters[loop])

    return source.copy_body(lambda k: source.element_at(k, counter), counter)[0]
