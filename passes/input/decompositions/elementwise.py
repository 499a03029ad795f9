"""Arithmetic on tensors of dynamic shape, as generics.

    %y = arith.xori %x, %x : tensor<?xi8>     ->     %y = linalg.generic ins(%x) { arith.xori }

Upstream folds this one to a constant of dynamic shape, which aborts the process. Nearly all of its
passes fold, `convert-elementwise-to-linalg` too, so this has to come before any of them.
"""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, Expr, create, if_else, index, int_type
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import before, replace
from linfuse.passes.support.origins import note_origin

_TENSORS = ir.RankedTensorType | ir.UnrankedTensorType


def convert_dynamic_arithmetic(ops: list[ir.Operation]) -> None:
    for op in ops:
        if not op.name.startswith(("arith.", "math.")) or not len(op.operands):
            continue
        types = [result.type for result in op.results if isinstance(result.type, _TENSORS)]
        if not types:
            continue
        types += [value.type for value in op.operands if isinstance(value.type, _TENSORS)]
        if unranked := [type for type in types if not type.has_rank]:
            rule = f"the type {unranked[0]} is not supported: arrays must be ranked tensors"
            raise InvalidIR(f"{op.name}: {rule}", op.location)
        if not all(type.has_static_shape for type in types):
            note_origin(op)
            with before(op):
                is_choice = op.name == "arith.select" and op.operands[0].type == int_type(1)
                replace(op, _as_condition(op) if is_choice else _as_generic(op).results)


def _as_condition(select: ir.Operation) -> list[Expr]:
    """A scalar picks one of two whole tensors. Their sizes may differ, which upstream overlooks."""
    condition, first, second = map(Expr, select.operands)
    return if_else(condition, [select.result.type], lambda: [first], lambda: [second])


def _as_generic(op: ir.Operation) -> ir.Operation:
    sizes = shaped.sizes_of(op.operands[0])
    loops = tuple(range(len(sizes)))
    outputs = []
    for type in (result.type for result in op.results):
        dynamic = [index(size) for size, n in zip(sizes, type.shape, strict=True) if n == DYNAMIC]
        outputs.append(Operand(create("tensor.empty", dynamic, [type]).result, loops))
    with GenericBuilder(sizes) as builder:
        elements = [builder.read(value, loops) for value in op.operands]
        builder.write(outputs)
        scalar = op.clone(ir.InsertionPoint.current).operation
        for position, element in enumerate(elements):
            scalar.operands[position] = element.value
        for result in scalar.results:
            result.set_type(result.type.element_type)
        return builder.finish(list(map(Expr, scalar.results)))
