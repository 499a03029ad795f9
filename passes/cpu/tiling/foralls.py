"""Makes tasks of the steps of each outermost `scf.forall`. One within another is a plain loop."""

from mlir import ir

from linfuse.dialect.builder import Expr, attribute, ceil_divide, create, for_range, index, product
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.passes.analysis.generic import MEMORY_COST, cost_of
from linfuse.passes.analysis.tile_groups import RUN
from linfuse.passes.cpu.task_memory import bound_stack
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import ancestors, before, body_of, terminator, walk
from linfuse.passes.support.forall import run_step, serialize_nested, steps_of

from .tasks import TASK_COST, task_loop

RUN_COST = 200
"""What it costs to start a run of unknown length: mostly a mispredicted branch."""

MAX_TASKS = 1024
"""Of a user's `scf.forall`. They even out any number of threads, and cost 0.1 ms to hand out."""


def foralls_to_tasks(module: ir.Operation) -> None:
    loops = walk(module, "scf.forall")
    for loop in [loop for loop in loops if set(loops).isdisjoint(ancestors(loop.parent))]:
        if len(loop.results):
            raise InvalidIR("this pass takes loops on memrefs; run bufferize first", loop.location)
        serialize_nested(loop)
        for buffer in bound_stack(loop):  # An unrolled schedule may have any number of them.
            with before(terminator(body_of(loop))):
                create("memref.dealloc", [buffer])
        with before(loop):
            _tile_steps(loop)
        loop.erase()


def _tile_steps(loop: ir.Operation) -> None:
    """A user's loop has a task for each step, up to `MAX_TASKS`."""
    count = steps_of(loop)
    if IN_BOUNDS in loop.attributes:
        step = _steps_of_a_task(loop, count)
    else:
        step = index(ceil_divide(count, MAX_TASKS)).maximum(1)
    with (
        task_loop([count], [step]) as [first],
        for_range(first, (first + step).minimum(count)) as i,
    ):
        for op in walk(loop, "linalg.generic"):
            op.attributes[RUN] = attribute(True)
        run_step(loop, i)


def _steps_of_a_task(loop: ir.Operation, count: Expr) -> Expr:
    """For a loop of linfuse's own, which fills slices: by what a step costs on average."""
    written = sum(
        product(shaped.sizes_of(view.operands[0])) for view in walk(loop, "memref.subview")[:1]
    )
    each = MEMORY_COST + sum(map(cost_of, walk(loop, "scf.for")[-1:]))
    return index(TASK_COST // (RUN_COST + written * each // count.maximum(1))).maximum(1)
