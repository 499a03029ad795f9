"""`tile`: cuts a generic on buffers into tasks, and computes broadcast work once for each.

The tile sizes are computed at run time, from the loops' sizes and the body's cost, so that each
task is worth a thread. Reductions are not cut: a result has the same bits on any thread count.

What is costly and varies along only some loops, like the search under a one-hot, is *staged*:
a generic of its own computes a strip of it into scratch memory, in vectors along its own loops.

    generic (i, j) { search(x[i]) == j }   ->   scf.parallel (%i) step (%tile) {
                                                  scf.for %strip {
                                                    generic (i) { scratch[i] = search(x[i]) }
                                                    generic (i, j) { scratch[i] == j }
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from mlir import ir

from ...dialect import shaped
from ...dialect.builder import (
    Expr,
    Extent,
    ceil_divide,
    create,
    for_range,
    index,
    index_type,
    larger,
    product,
    smaller,
)
from ...dialect.nest import Nest, Operand
from ..errors import InvalidIR
from ..forall import steps_of
from ..generic import MEMORY_COST, Generic, buffer_generics, cost_of
from ..registry import register
from ..rewriting import ancestors, before, body_of, clone_block, inputs_of, walk
from ..staging import Stages, stages_of
from .schedule import CONTRACTION_ROWS, OVERLAP, schedule_for
from .select_cpu import Cpu, cpu_of

TASK_COST = 1 << 21
"""The work in one task, in the units of `cost_of`: some 30 µs, a few times what it takes to
wake a thread. A call that has only one task never touches the thread pool."""

RUN_COST = 200
"""What it costs to start a run of unknown length: mostly a mispredicted branch."""

STRIP = 1024
"""Elements of one staged value in scratch memory, which stays in the L1 cache."""


@dataclass
class _Window:
    """The part of a generic's iteration space that the code being built covers."""

    sizes: list[Extent]
    offsets: dict[int, Expr] = field(default_factory=dict)

    def narrow(self, loop: int, start: Expr, step: Extent) -> None:
        self.sizes[loop] = (self.sizes[loop] - start).minimum(step)
        self.offsets[loop] = start + self.offsets.get(loop, 0)

    def part_of(self, operand: Operand) -> Operand:
        value, loops = operand
        if not self.offsets.keys() & set(loops):
            return operand
        sizes = [1 if loop is None else self.sizes[loop] for loop in loops]
        offsets = [self.offsets[loop] if loop in self.offsets else 0 for loop in loops]
        return Operand(shaped.subview(value, offsets, sizes), loops)


@register
def tile(module: ir.Operation) -> None:
    cpu = cpu_of(module)
    for generic in buffer_generics(module):
        if any(outer.name == "scf.forall" for outer in ancestors(generic.op)):
            continue
        with before(generic.op), ExitStack() as loops:
            stages, window = stages_of(generic), _Window(generic.sizes())
            steps = _task_steps(generic, window.sizes, stages, cpu)
            if not steps and not stages:
                continue
            if steps:
                loops.enter_context(_tasks(window, steps))
            for loop, step in _strip_steps(generic, window.sizes, stages).items():
                window.narrow(
                    loop, loops.enter_context(for_range(0, window.sizes[loop], step)), step
                )
            _emit(generic, window, stages)
        generic.op.erase()
    for loop in walk(module, "scf.forall"):
        with before(loop):
            _tile_runs(loop)
        loop.erase()


def _tile_runs(loop: ir.Operation) -> None:
    """Groups the steps of a loop that fills slices, by what a step costs on average."""
    if len(loop.results):
        raise InvalidIR("this pass takes loops on memrefs; run bufferize first", loop.location)
    count = steps_of(loop)
    written = sum(
        product(shaped.sizes_of(view.operands[0])) for view in walk(loop, "memref.subview")[:1]
    )
    each = MEMORY_COST + sum(map(cost_of, walk(loop, "scf.for")[-1:]))
    step = index(TASK_COST // (RUN_COST + written * each // count.maximum(1))).maximum(1)
    window = _Window([count])
    with _tasks(window, {0: step}), for_range(0, window.sizes[0]) as i:
        clone_block(body_of(loop), {body_of(loop).arguments[0]: (i + window.offsets[0]).value})


def _covers(step: Extent, size: Extent) -> bool:
    return isinstance(step, int) and isinstance(size, int) and step >= size


def _task_steps(
    generic: Generic, sizes: Sequence[Extent], stages: Stages, cpu: Cpu
) -> dict[int, Extent]:
    """The tile size of each loop that is cut. Inner loops, and those that reuse staged values,
    stay whole for as long as the task's budget allows."""
    schedule = schedule_for(generic, cpu)
    multiple = {
        max(loops, key=generic.parallel.index): OVERLAP * schedule.lanes
        for loops in stages
        if loops
    }
    if schedule.loop is not None:
        multiple[schedule.loop] = OVERLAP * schedule.lanes
    if schedule.row_loop is not None:
        multiple[schedule.row_loop] = OVERLAP * (
            2 * CONTRACTION_ROWS if generic.reductions else schedule.lanes
        )

    staged = [value for values in stages.values() for value in values]
    cost = sum(map(cost_of, generic.needed(generic.yields, staged)[0])) + MEMORY_COST * len(
        generic.operands
    )
    budget = TASK_COST // cost // larger(product([sizes[loop] for loop in generic.reductions]), 1)
    steps = {}
    inner_first = generic.parallel[::-1]
    for loop in sorted(inner_first, key=lambda loop: any(loop in loops for loops in stages)):
        unit = multiple.get(loop, 1)
        step = ceil_divide(larger(budget, 1), unit) * unit
        if not _covers(unit, sizes[loop]) and not _covers(step, sizes[loop]):
            steps[loop] = step
        budget = budget // larger(smaller(step, sizes[loop]), 1)
    return {loop: steps[loop] for loop in generic.parallel if loop in steps}


def _strip_steps(generic: Generic, sizes: Sequence[Extent], stages: Stages) -> dict[int, Extent]:
    """Steps that keep each staged value within STRIP elements."""
    taken: dict[int, Extent] = {}
    steps = {}
    for loop in reversed(generic.parallel):
        if shared := [loops for loops in stages if loop in loops]:
            step: Extent = STRIP
            for loops in shared:
                step = smaller(
                    step, STRIP // product([taken[inner] for inner in taken if inner in loops])
                )
            taken[loop] = larger(smaller(step, sizes[loop]), 1)
            if not _covers(step, sizes[loop]):
                steps[loop] = step
    return dict(reversed(steps.items()))


@contextmanager
def _tasks(window: _Window, steps: dict[int, Extent]) -> Iterator[None]:
    count = len(steps)
    bounds = [*[0] * count, *(window.sizes[loop] for loop in steps), *steps.values()]
    op = create(
        "scf.parallel", list(map(index, bounds)), regions=1, segments=[count, count, count, 0]
    )
    block = op.regions[0].blocks.append(*[index_type()] * count)
    with ir.InsertionPoint(block):
        for (loop, step), start in zip(steps.items(), block.arguments, strict=True):
            window.narrow(loop, Expr(start), step)
        yield
        create("scf.reduce")


def _emit(generic: Generic, window: _Window, stages: Stages) -> None:
    """The generics for one window: one for each stage, and then the rest of the body."""
    inputs = [window.part_of(operand) for operand in generic.inputs]
    scratch: dict[ir.Value, Operand] = {}

    def build(loops: Sequence[int], outputs: Sequence[Operand], wanted: Sequence[ir.Value]) -> None:
        def renumbered(operand: Operand) -> Operand:
            return Operand(
                operand.value,
                tuple(None if at is None else loops.index(at) for at in operand.loops),
            )

        reductions = [loops.index(loop) for loop in generic.reductions if loop in loops]
        with Nest([window.sizes[loop] for loop in loops], reductions) as nest:

            def counter(loop: int) -> Expr:
                return nest.index(loops.index(loop)) + window.offsets.get(loop, 0)

            ops, used = generic.needed(wanted, scratch)
            direct = {*wanted, *(value for op in ops for value in inputs_of(op))}
            sources = {a: x for a, x in zip(generic.arguments, inputs, strict=False) if a in used}
            sources |= {value: operand for value, operand in scratch.items() if value in direct}
            known = {
                value: nest.read(*renumbered(operand)).value for value, operand in sources.items()
            }
            so_far = nest.write([renumbered(output) for output in outputs])
            results = generic.copy_body(
                lambda k: so_far[k - generic.input_count], counter, wanted, known
            )
            nest.finish(results, **generic.marks)

    for along, values in stages.items():
        loops = [loop for loop in generic.parallel if loop in along]
        sizes = [window.sizes[loop] for loop in loops]
        buffers = [Operand(_scratch(sizes, value.type), tuple(loops)) for value in values]
        build(loops, buffers, values)
        scratch.update(zip(values, buffers, strict=True))
    build(
        range(generic.rank), [window.part_of(output) for output in generic.outputs], generic.yields
    )


def _scratch(sizes: Sequence[Extent], element: ir.Type) -> ir.Value:
    if not shaped.dynamic_part(sizes):
        return shaped.allocate(sizes, element, "memref.alloca")
    memory = shaped.allocate([STRIP], element, "memref.alloca")
    return shaped.reinterpret(memory, ir.MemRefType.get(shaped.static_part(sizes), element), sizes)
