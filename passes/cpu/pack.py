"""`pack`: copies blocks of an operand into scratch memory, in the order in which lanes read them.

A contraction's right factor goes there panel by panel, with any work on it done on the way:

    generic (i, j, k) { c[i, j] += a[i, k] * b[j, k] }   ->   scf.for %panel, %depth {
                                                                generic (k, j) { p[k, j] = b[j, k] }
                                                                generic (i, j, k) ins(%a, %p)

So does a transposed operand of an elementwise generic, square by square. A generic whose table
changes along its last axis, like a search for each feature, runs its lanes along another axis,
and its results are transposed on the way out. The schedule's `depth` and `squares` ask for each.
"""

from dataclasses import replace

from mlir import ir

from linfuse.dialect.builder import Extent, create, smaller
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import MAX_SIZE, SCHEDULE, START
from linfuse.dialect.ir.generic_builder import Operand
from linfuse.passes.analysis.generic import Generic, buffer_generics
from linfuse.passes.analysis.starts import start_of
from linfuse.passes.registry import register
from linfuse.passes.rewriting import before, users
from linfuse.passes.support.schedules import Schedule, as_attribute, is_overridden
from linfuse.passes.targets.select_cpu import Cpu, cpu_of

from .scheduling.checking import schedule_of
from .scheduling.transposes import MAX_SQUARES, SQUARE, contiguous_loop, is_copy
from .tiling.window import Window, on_stack, within


@register
def pack(module: ir.Operation) -> None:
    cpu = cpu_of(module)
    for generic in buffer_generics(module):
        if generic.rank < 2:
            continue
        schedule = schedule_of(generic, cpu)
        if not schedule.depth and not schedule.squares:
            continue
        if is_overridden(generic.op):  # What is left of it goes to the generic in the loops.
            rest = replace(schedule, depth=None, squares=None)
            generic.op.attributes[SCHEDULE] = as_attribute(rest)
        with before(generic.op):
            if schedule.squares:
                _in_squares(generic, *schedule.squares, cpu)
            else:
                _in_panels(generic, schedule)
        generic.op.erase()


def _in_panels(generic: Generic, schedule: Schedule) -> None:
    [depth], [output] = generic.reductions, generic.outputs
    column, row, varies = schedule.loop, schedule.row_loop, generic.dependence
    assert column is not None and schedule.depth is not None
    factors = dict.fromkeys(
        value
        for op in generic.ops
        if row in varies[op.results[0]]
        for value in generic.inputs_of[op]
        if {column, depth} <= varies.get(value, frozenset()) and row not in varies[value]
    )
    window, width = Window.whole(generic), schedule.unrolled_lanes
    length = smaller(window.sizes[depth], schedule.depth)
    panels = [shaped.allocate([length, width], value.type) for value in factors]
    batch = [loop for loop in generic.parallel if loop not in (row, column)]
    with window.strips(dict.fromkeys(batch, 1) | {column: width}):
        target = window.part_of(output)
        if (start := start_of(generic)) is not None:
            window.fill(target, start)
        with window.strips({depth: schedule.depth}):
            loops = (*batch, depth, column)
            shape = [window.sizes[loop] for loop in loops]
            for value, panel in zip(factors, panels, strict=True):
                window.stage([value], [Operand(_with_rows_of(width, panel, shape), loops)])
            window.finish([target], **{START: None, MAX_SIZE: schedule.depth})
    for panel in panels:
        create("memref.dealloc", [panel])


def _with_rows_of(width: int, buffer: ir.Value, shape: list[Extent]) -> ir.Value:
    """A block whose last two axes lie in rows of a static width. The others have the size 1."""
    return shaped.strided(buffer, shape, [width] * (len(shape) - 1) + [1])


def _in_squares(generic: Generic, across: int, along: int, cpu: Cpu) -> None:
    window = Window.whole(generic)
    others = [loop for loop in generic.parallel if loop not in (across, along)]
    loops = (*others, across, along)
    sides = {loop: SQUARE for loop in generic.parallel if loop in (across, along)}

    def square(element: ir.Type) -> Operand:
        memory = on_stack([SQUARE * SQUARE], element, SQUARE * SQUARE)
        return Operand(_with_rows_of(SQUARE, memory, [window.sizes[k] for k in loops]), loops)

    with window.strips(dict.fromkeys(others, 1) | sides):
        turned = [
            value
            for value, x in zip(generic.arguments, generic.inputs, strict=False)
            if users(value) and contiguous_loop(generic, x, along, cpu) == across
        ]
        for value in [] if is_copy(generic) else turned[:MAX_SQUARES]:
            window.stage([value], [square(value.type)])
        if along == generic.parallel[-1]:
            window.finish()
            return
        results = [square(value.type) for value in generic.yields]
        window.finish(results)
        for result, output in zip(results, map(window.part_of, generic.outputs), strict=True):
            with window.builder(generic.parallel) as builder:
                element = builder.read(*within(result, generic.parallel))
                builder.write([within(output, generic.parallel)])
                builder.finish([element])
