"""Recognizes the reductions that have the attribute `linfuse.scatter`."""

from typing import NamedTuple

from mlir import ir

from linfuse.dialect.builder import CMPI
from linfuse.dialect.ir.attributes import SCATTER
from linfuse.passes.rewriting import ancestors, users

from .generic import Generic


class Scatter(NamedTuple):
    row: int
    """The loop over the output's first axis."""
    comparison: ir.Operation | None
    """Of the row's counter. None once all terms have folded to nothing."""
    position: ir.Value | None
    """What the counter is compared to."""
    offset: ir.Value | None = None
    """What is first added to the counter, where the output is a range of the rows."""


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
    found = [use for counter in counters if varies[counter] == {row} for use in _uses(counter)]
    offset = None
    if len(found) == 1 and found[0][0].name == "arith.addi" and _is_outside(found[0][1], generic):
        offset, found = found[0][1], _uses(found[0][0].result)
    is_comparison = all(
        op.name == "arith.cmpi"
        and CMPI[op.attributes["predicate"].value] == "eq"
        and op.parent == generic.op
        and row not in varies.get(other, ())
        for op, other in found
    )
    if len(found) > 1 or not is_comparison or reads_rows:
        return None
    return Scatter(row, *found[0], offset) if found else Scatter(row, None, None)


def _uses(value: ir.Value) -> list[tuple[ir.Operation, ir.Value]]:
    """Each operation that uses it, with its other operand."""
    return [
        (op, op.operands[int(op.operands[0] == value)] if len(op.operands) > 1 else value)
        for op in users(value)
    ]


def _is_outside(value: ir.Value, generic: Generic) -> bool:
    owner = value.owner.owner if isinstance(value.owner, ir.Block) else value.owner
    return all(op != generic.op for op in ancestors(owner.operation))
