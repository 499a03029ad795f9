"""Recognizes the reductions that have the attribute `linfuse.scatter`."""

from typing import NamedTuple

from mlir import ir

from linfuse.dialect.builder import CMPI
from linfuse.dialect.ir.attributes import SCATTER
from linfuse.passes.rewriting import ancestors, users

from .generic import Generic


class Axis(NamedTuple):
    """One of the output, along which each step names a position."""

    loop: int
    comparison: ir.Operation
    """Of the loop's counter."""
    position: ir.Value
    """What the counter is compared to."""
    offset: ir.Value | None
    """What is first added to the counter, where the output is a range of the rows."""


class Scatter(NamedTuple):
    loops: list[int]
    """Those over the axes that name a row."""
    axes: list[Axis]
    """One for each of `loops`, or none once all terms have folded to nothing."""

    @property
    def row(self) -> int:
        """The first of `loops`, along which tasks may share the output."""
        return self.loops[0]


def scatter_of(generic: Generic) -> Scatter | None:
    """None if it lacks the attribute, or its body is no longer what the attribute describes."""
    if SCATTER not in generic.op.attributes or len(generic.outputs) != 1 or not generic.reductions:
        return None
    mark = generic.op.attributes[SCATTER]
    named = [axis.value for axis in mark] if isinstance(mark, ir.ArrayAttr) else [0]
    loops = [
        loop
        for axis, loop in enumerate(generic.outputs[0].loops)
        if axis in named and loop is not None and generic.static_size(loop) != 1
    ]
    varies = generic.dependence
    read = [x.loops for x in generic.live_inputs]
    checked = [varies.get(value, ()) for op in generic.effects for value in generic.inputs_of[op]]
    if not loops or not all(map(set(loops).isdisjoint, [*read, *checked])):
        return None
    axes, counters = [], [op.result for op in generic.ops if op.name == "linalg.index"]
    for loop in loops:
        uses = [use for counter in counters if varies[counter] == {loop} for use in _uses(counter)]
        offset = None
        if len(uses) == 1 and uses[0][0].name == "arith.addi" and _is_outside(uses[0][1], generic):
            offset, uses = uses[0][1], _uses(uses[0][0].result)
        axes += [Axis(loop, *use, offset) for use in uses]
    are_comparisons = all(
        op.name == "arith.cmpi"
        and CMPI[op.attributes["predicate"].value] == "eq"
        and op.parent == generic.op
        and set(loops).isdisjoint(varies.get(position, ()))
        for _, op, position, _ in axes
    )
    is_scatter = are_comparisons and [axis.loop for axis in axes] in ([], loops)
    return Scatter(loops, axes) if is_scatter else None


def names_whole_rows(generic: Generic, scatter: Scatter) -> bool:
    """Whether a step names the same positions for all elements of a row."""
    varies = [generic.dependence.get(axis.position, ()) for axis in scatter.axes]
    return bool(varies) and all(map(set(generic.parallel).isdisjoint, varies))


def _uses(value: ir.Value) -> list[tuple[ir.Operation, ir.Value]]:
    """Each operation that uses it, with its other operand."""
    return [
        (op, op.operands[int(op.operands[0] == value)] if len(op.operands) > 1 else value)
        for op in users(value)
    ]


def _is_outside(value: ir.Value, generic: Generic) -> bool:
    owner = value.owner.owner if isinstance(value.owner, ir.Block) else value.owner
    return all(op != generic.op for op in ancestors(owner.operation))
