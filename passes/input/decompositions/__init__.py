"""Rewrites the operations that producers write into the few that the later passes know.

Upstream's passes and transforms do it where they can. The rules in this folder are for operations
that upstream lowers only to LLVM or to buffers, only for static sizes, or not at all.
"""

from mlir import ir

from linfuse.dialect.builder import bits_of
from linfuse.passes.registry import upstream
from linfuse.passes.rewriting import before, replace, walk
from linfuse.passes.support.origins import note_origin

from . import aggregates, dialects, narrowing, packing, scalars, tensors

_RULES = packing.RULES | scalars.RULES | tensors.RULES
_WITH_OWN_BODY = ("linalg.generic", "linalg.map", "linalg.reduce")


def can_decompose(op: ir.Operation) -> bool:
    return op.name in _RULES or op.name.startswith(("linalg.", *dialects.PREFIXES))


def decompose(module: ir.Operation, ops: list[ir.Operation]) -> None:
    """`ops` are all of the entry's operations, outer ones first."""
    for op in ops:
        if op.name.startswith("linalg.") and op.name not in ("linalg.generic", "linalg.yield"):
            note_origin(op, None if op.name in _WITH_OWN_BODY else walk(op))
    names = {op.name for op in ops}
    has_narrow_casts = any(
        op.name in narrowing.CASTS and bits_of(op.result.type) < 64 for op in ops
    )
    _apply(packing.RULES | tensors.RULES, ops)
    if names.intersection(aggregates.NAMES):
        aggregates.decompose_aggregates(module)
    upstream(module, "convert-elementwise-to-linalg", "linalg-generalize-named-ops")
    if names.intersection(scalars.RULES):
        _apply(scalars.RULES, walk(module))
    if has_narrow_casts:
        for op in walk(module, *narrowing.CASTS):
            narrowing.narrow_in_two_steps(op)


def _apply(rules: dict[str, scalars.Rule], ops: list[ir.Operation]) -> None:
    for op in [op for op in ops if op.name in rules]:
        note_origin(op)
        with before(op):
            replace(op, rules[op.name](op))
