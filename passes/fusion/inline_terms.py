"""`inline-terms`: computes a cheap generic inside the scan or compaction that alone reads it.

    %mask = generic ins(%x) { x > 0 }                scf.for %k {
    scf.for %k {                              ->       %x_i = tensor.extract %x[%i]
      %bit = tensor.extract %mask[%i]                  %bit = %x_i > 0
    } {linfuse.packs}                                } {linfuse.packs}

These loops are no generics, so `fuse` passes them by. A generic that is read as one flat vector
reads its own inputs in that way.
"""

from mlir import ir

from linfuse.dialect.builder import Expr, defining_op
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import COMPRESSES, PACKS, SCAN
from linfuse.passes.analysis.generic import RECOMPUTE_COST, Generic, cost_of
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import ancestors, before, body_of, operations, replace, users, walk
from linfuse.passes.support.schedules import is_overridden

_VIEWS = ("tensor.cast", "tensor.collapse_shape")

_SHORT = ("math.ctpop", "math.isfinite", "math.isinf", "math.isnan")
"""One or two instructions, though `cost_of` counts them as elementary functions."""


@register
def inline_terms(module: ir.Operation) -> None:
    has_changed = False
    for loop in walk(module, "scf.for"):
        if any(mark in loop.attributes for mark in (SCAN, PACKS, COMPRESSES)):
            for read in [op for op in operations(body_of(loop)) if op.name == "tensor.extract"]:
                has_changed |= _inline(read)
    if has_changed:
        clean_up(module)


def _inline(read: ir.Operation) -> bool:
    tensor, *position = read.operands
    while len(users(tensor)) == 1 and (view := defining_op(tensor, *_VIEWS)):
        tensor = view.operands[0]
    op = defining_op(tensor, "linalg.generic")
    if op is None or len(users(tensor)) != 1 or not _is_cheap(source := Generic(op)):
        return False
    # Inside a loop that the generic stands outside of, its work would be repeated.
    if any(outer.name in ("scf.for", "scf.while") for outer in _between(op, read.parent)):
        return False
    is_flat = len(position) != source.rank
    if is_flat and (len(position) != 1 or not _may_be_flat(source)):
        return False
    counters = dict(zip(source.outputs[0].loops, map(Expr, position), strict=False))

    def element(k: int) -> Expr:
        value, loops = source.inputs[k]
        if not is_flat or not loops:
            return source.element_at(k, counters.__getitem__)
        with before(op):
            flat = shaped.collapse(value, [source.rank])
        return shaped.extract(flat, [Expr(position[0])])

    with before(read):
        replace(read, source.copy_body(element, counters.__getitem__))
    return True


def _between(producer: ir.Operation, loop: ir.Operation) -> list[ir.Operation]:
    outside = list(ancestors(producer))
    return [outer for outer in ancestors(loop.parent) if outer not in outside]


def _is_cheap(source: Generic) -> bool:
    """A scan in order runs it in scalars, and one on several threads runs it twice."""
    if not source.is_plain or not source.is_elementwise or len(source.op.results) != 1:
        return False
    if source.effects or is_overridden(source.op) or None in source.outputs[0].loops:
        return False
    return sum(1 if op.name in _SHORT else cost_of(op) for op in source.ops) <= RECOMPUTE_COST


def _may_be_flat(source: Generic) -> bool:
    whole = source.outputs[0].loops
    is_plain = all(loops in ((), whole) for _, loops in source.live_inputs)
    return source.rank > 0 and is_plain and not source.indexed
