"""Finds the work in a body that should be done once for a row, not once for each element."""

from mlir import ir

from linfuse.dialect.builder import defining_op

from .generic import RECOMPUTE_COST, Generic, cost_of
from .scatters import scatter_of

Stages = dict[frozenset[int], list[ir.Value]]
"""The staged values of a body, by the loops along which they vary."""


def stages_of(generic: Generic) -> Stages:
    """The costly values that are used where more loops vary, those of fewer loops first."""
    if generic.cost <= RECOMPUTE_COST or generic.effects:
        return {}
    varies, everything = generic.dependence, frozenset(range(generic.rank))
    frontier = dict.fromkeys(
        value for value in generic.yields if varies.get(value, everything) < everything
    )
    for op in generic.ops:
        along = varies[op.results[0]] if len(op.results) else everything
        frontier.update(
            dict.fromkeys(
                value for value in generic.inputs_of[op] if varies.get(value, along) < along
            )
        )
    # A scatter's positions and terms gain too: its own steps cannot run in vectors.
    scatter = scatter_of(generic)
    allowed = everything.difference(scatter.loops) if scatter else set(generic.parallel)
    if scatter:  # A position takes less room before it becomes an index.
        casts = [defining_op(axis.position, "arith.index_cast") for axis in scatter.axes]
        narrow = {cast.result: cast.operands[0] for cast in casts if cast}
        frontier = {narrow.get(x, x): None for x in frontier}
    stages: Stages = {}
    for value in sorted(frontier, key=lambda value: len(varies[value])):
        ops, _ = generic.needed([value], {known for values in stages.values() for known in values})
        if varies[value] <= allowed and sum(map(cost_of, ops)) > RECOMPUTE_COST:
            stages.setdefault(varies[value], []).append(value)
    return stages
