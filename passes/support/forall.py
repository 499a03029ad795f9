"""The one kind of `scf.forall` that the passes take: a single loop from 0."""

from mlir import ir

from linfuse.dialect.builder import Expr, index
from linfuse.passes.errors import InvalidIR


def steps_of(loop: ir.Operation) -> Expr:
    bounds = [list(loop.attributes[f"static{name}"]) for name in ("LowerBound", "Step")]
    if bounds != [[0], [1]]:
        raise InvalidIR("scf.forall must have one loop, from 0 in steps of 1", loop.location)
    if loop.attributes["operandSegmentSizes"][1]:
        return Expr(loop.operands[0])
    return index(loop.attributes["staticUpperBound"][0])
