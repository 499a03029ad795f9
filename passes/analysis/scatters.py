"""Recognizes the reductions that have the attribute `linfuse.scatter`."""

from typing import NamedTuple

from mlir import ir

from linfuse.dialect.builder import CMPI
from linfuse.dialect.ir.attributes import SCATTER
from linfuse.passes.rewriting import users

from .generic import Generic


class Scatter(NamedTuple):
    row: int
    """The loop over the output's first axis."""
    comparison: ir.Operation | None
    """Of the row's counter. None once all terms have folded to nothing."""
    position: ir.Value | None
    """What the counter is compared to."""


def scatter_of(generic: Generic) -> Scatter | None:
    """None if it lacks the attribute, or its body is no longer what the attribute describes."""
    if SCATTER not in generic.op.attributes or len(generic.outputs) != 1:
        return None
    if not generic.reductions or not generic.parallel:
        return None
    row = generic.outputs[0].loops[0]
    if row is None or generic.static_size(row) == 1:
        return None
    varies = generic.dependence
    reads_rows = any(row in x.loops for x in generic.live_inputs) or any(
        row in varies.get(value, ()) for op in generic.effects for value in generic.inputs_of[op]
    )
    counters = [op.result for op in generic.ops if op.name == "linalg.index"]
    found = [
        (op, op.operands[int(op.operands[0] == counter)] if len(op.operands) > 1 else counter)
        for counter in counters
        if varies[counter] == {row}
        for op in users(counter)
    ]
    is_comparison = all(
        op.name == "arith.cmpi"
        and CMPI[op.attributes["predicate"].value] == "eq"
        and op.parent == generic.op
        and row not in varies.get(other, ())
        for op, other in found
    )
    if len(found) > 1 or not is_comparison or reads_rows:
        return None
    return Scatter(row, *(found[0] if found else (None, None)))
