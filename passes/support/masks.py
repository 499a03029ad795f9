"""Moves the mask of a `vector.mask` into the read or write that it holds.

Upstream's patterns put new operations inside such a region, and it bufferizes one only in place.
Its own pass for this also folds arithmetic, which must wait until that has been checked.
"""

from mlir import ir

from linfuse.dialect.builder import create, emit
from linfuse.passes.rewriting import attributes_of, before, body_of, operations, replace


def unmask(region: ir.Operation) -> None:
    op, (mask, *otherwise) = operations(body_of(region))[0], region.operands
    operands, attributes = list(op.operands), attributes_of(op)
    with before(region), op.location:
        if op.name == "vector.gather":
            operands[-2] = emit("arith.andi", mask.type, mask, operands[-2]).value
            operands[-1:] = otherwise or operands[-1:]
        elif op.name in ("vector.transfer_read", "vector.transfer_write"):
            operands.append(mask)
            segments = [*list(attributes["operandSegmentSizes"])[:-1], 1]
            attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get(segments)
        else:
            return
        types = [result.type for result in op.results]
        replace(region, list(create(op.name, operands, types, **attributes).results))
