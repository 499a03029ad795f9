"""Finds tensors that are cheaper to compute again than to store, such as `x[:, None] < edges`."""

from mlir import ir

from linfuse.dialect.builder import defining_op
from linfuse.passes.rewriting import walk
from linfuse.passes.support.schedules import is_overridden

from .generic import RECOMPUTE_COST, Generic, through_casts
from .live_bytes import true_rank


def cheap_broadcast(value: ir.Value) -> Generic | None:
    """The generic that gives `value`, if that takes little work on tensors of fewer axes."""
    rank, cost, waiting, first = true_rank(value), 0, [value], None
    while waiting:
        op = defining_op(through_casts(waiting.pop()), "linalg.generic")
        generic = Generic(op) if op and len(op.results) == 1 and not is_overridden(op) else None
        if not (generic and generic.is_plain and generic.is_elementwise) or generic.effects:
            return None
        if (cost := cost + max(generic.cost, 1)) > RECOMPUTE_COST:
            return None
        read = [x.value for x in generic.live_inputs]
        read += [extract.operands[0] for extract in walk(generic.op, "tensor.extract")]
        waiting += [x for x in read if true_rank(x) >= rank]
        first = first or generic
    return first if rank > 1 else None
