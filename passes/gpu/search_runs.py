"""`search-runs`: makes each element of a loop with `linfuse.runs` search for its own run.

One long run among short ones would otherwise keep a few threads busy and the rest waiting.

    scf.forall (%i) {                          generic (p) {
      y[ends[i] - n[i] : ends[i]] = x[i]  ->     %i = count of ends[k] <= p {linfuse.sorted}
    } {linfuse.runs}                             y[p] = x[i]
"""

from mlir import ir

from linfuse.dialect.builder import Expr, defining_op, fold, index, index_type
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS, RUNS, SORTED
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import (
    Mapping,
    before,
    body_of,
    clone,
    operations,
    replace,
    terminator,
    walk,
)
from linfuse.passes.support.forall import steps_of


@register
def search_runs(module: ir.Operation) -> None:
    loops = [loop for loop in walk(module, "scf.forall") if _fills_runs(loop)]
    for loop in loops:
        with before(loop):
            replace(loop, [_by_element(loop)])
    if loops:
        clean_up(module)


def _insertion(loop: ir.Operation) -> ir.Operation:
    return operations(body_of(terminator(body_of(loop))))[0]


def _fills_runs(loop: ir.Operation) -> bool:
    if RUNS not in loop.attributes or [result.type.rank for result in loop.results] != [1]:
        return False
    insertions = walk(loop, "tensor.parallel_insert_slice")
    if len(insertions) != 1 or list(insertions[0].attributes["operandSegmentSizes"])[2:4] != [1, 1]:
        return False
    fill = defining_op(insertions[0].operands[0], "linalg.generic")
    return bool(fill and not Generic(fill).input_count and len(walk(loop, "linalg.generic")) == 1)


def _by_element(loop: ir.Operation) -> ir.Value:
    insertion, steps = _insertion(loop), steps_of(loop)
    filled, _, first, length = insertion.operands
    fill, output = Generic(filled.owner.operation), loop.operands[len(loop.operands) - 1]

    def scalars_of(step: Expr) -> Mapping:
        mapping = {body_of(loop).arguments[0]: step.value}
        for op in operations(body_of(loop))[:-1]:
            if not any(isinstance(result.type, ir.ShapedType) for result in op.results):
                clone(op, mapping)
        return mapping

    with GenericBuilder(shaped.sizes_of(output)) as builder:

        def count_ended(step: Expr, count: list[Expr]) -> list[Expr]:
            values = scalars_of(step)
            end = Expr(values.get(first, first)) + Expr(values.get(length, length))
            return [count[0] + (end <= builder.index(0)).resize(index_type())]

        [step] = fold(0, steps, 1, [index(0)], count_ended, **{SORTED: True})
        values = scalars_of(step)
        [unwritten] = builder.write([Operand(output, (0,))])
        within = builder.index(0) - Expr(values.get(first, first))
        element = fill.copy_body(lambda _: unwritten, lambda _: within, known=values)
        return builder.finish(element, **{IN_BOUNDS: True}).result
