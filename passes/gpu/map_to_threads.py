"""`map-to-threads`: turns each generic, scan and loop over rows into `gpu.launch`es.

    generic (i) { y[i] = x[i] * 2 }     ->     gpu.launch blocks(min(n / 1024, 4096)) threads(256) {
                                                 scf.for %i = 4 * id to %n step 4 * all threads {
                                                   y[i : i + 4] = x[i : i + 4] * 2

Four floats are one access where they are aligned. Upstream's mapping of parallel loops leaves a
full sum on the host without a word, and has no shared memory.
"""

from mlir import ir

from linfuse.dialect.builder import Expr, index, when
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.generic_builder import Operand
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import Generic, buffer_generics
from linfuse.passes.analysis.staging import stages_of
from linfuse.passes.analysis.starts import lower_to_loops
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, body_of, entry_of
from linfuse.passes.support.forall import steps_of

from .fuse_rows import ROWS
from .host.operations import host_operations, is_parallel
from .kernels import contractions, elementwise, reductions, rows, scans
from .kernels.strips import Body, count_of, stored_type


@register
def map_to_threads(module: ir.Operation) -> None:
    buffer_generics(module)  # Refuses tensors.
    for op in list(filter(is_parallel, host_operations(body_of(entry_of(module))))):
        with before(op):
            if op.name == "linalg.generic":
                body = Body(Generic(op))
                with when(index(count_of(body.generic.parallel, body.sizes)) > 0):
                    _map_generic(body)
            elif accumulator := scans.scan_accumulator(op):
                with when(Expr(op.operands[1]) > 0):
                    scans.scan(op, accumulator)
            else:
                with when(steps_of(op) > 0):
                    (rows.by_teams if ROWS in op.attributes else rows.by_steps)(op)
        op.erase()
    lower_to_loops(module)  # What one thread runs alone.
    clean_up(module)


def _map_generic(body: Body) -> None:
    generic, stages = body.generic, stages_of(body.generic)
    loops = generic.parallel
    depths = [
        depth
        for depth in range(1, 0 if generic.reductions else len(loops))
        if 0 < len(stages.get(frozenset(loops[:depth]), ())) <= elementwise.MAX_STAGED_VALUES
    ]
    staged = stages.pop(frozenset(loops[: depths[-1]])) if depths else []
    for along, values in stages.items():
        _compute_ahead(body, [loop for loop in loops if loop in along], values)
    if staged:
        elementwise.with_staged_rows(body, depths[-1], staged)
    elif not generic.reductions:
        if crossed := elementwise.transposed_reads(body):
            elementwise.transposing(body, *crossed)
        else:
            elementwise.plain(body, loops, body.outputs)
    elif not (accumulator := accumulator_for(generic)):
        reductions.in_order(body)
    elif factors := contractions.factors_of(body, accumulator):
        contractions.tiled(body, accumulator, *factors)
    else:
        reductions.in_teams(body, accumulator)


def _compute_ahead(body: Body, loops: list[int], values: list[ir.Value]) -> None:
    """Costly values that vary along other loops than the first get a kernel of their own."""
    sizes = [body.sizes[loop] for loop in loops]
    targets = [(x, Operand(shaped.allocate(sizes, stored_type(x)), tuple(loops))) for x in values]
    with when(index(count_of(body.generic.reductions, body.sizes)) > 0):
        elementwise.plain(body, loops, targets)
    body.stored.update(targets)
