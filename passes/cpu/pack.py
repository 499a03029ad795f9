"""`pack`: copies blocks of an operand into scratch memory, in the order in which lanes read them.

A contraction's right factor goes there panel by panel, with any work on it done on the way:

    generic (i, j, k) { c[i, j] += a[i, k] * b[j, k] }   ->   scf.for %panel, %depth {
                                                                generic (k, j) { p[k, j] = b[j, k] }
                                                                generic (i, j, k) ins(%a, %p)

So does a transposed operand of an elementwise generic, square by square. A generic whose table
changes along its last axis, like a search for each feature, runs its lanes along another axis,
and its results are transposed on the way out.
"""

from mlir import ir

from linfuse.dialect.builder import DYNAMIC, Extent, create, smaller
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import MAX_SIZE, START
from linfuse.dialect.ir.generic_builder import Operand
from linfuse.passes.analysis.generic import Generic, buffer_generics
from linfuse.passes.common.fold_starts import start_of
from linfuse.passes.registry import register
from linfuse.passes.rewriting import before, users, walk
from linfuse.passes.targets.select_cpu import Cpu, cpu_of

from .groups import is_contraction
from .schedule import CONTRACTION_DEPTH, contiguous_loop, is_copy, schedule_for
from .window import Window, fills_a_run, on_stack, within

SQUARE = 64
"""The side of a block that is transposed: whole cache lines either way, and 16 or 32 KB."""

MAX_SQUARES = 4
"""For one generic, which bounds its stack. Further transposed operands are gathered."""


@register
def pack(module: ir.Operation) -> None:
    cpu = cpu_of(module)
    for generic in buffer_generics(module):
        with before(generic.op):
            if _packs_panels(generic, cpu):
                _in_panels(generic, cpu)
            elif sides := square_loops(generic, cpu):
                _in_squares(generic, *sides, cpu)
            else:
                continue
        generic.op.erase()


def _packs_panels(generic: Generic, cpu: Cpu) -> bool:
    is_simple = len(generic.reductions) == 1 and not generic.effects
    return is_simple and is_contraction(generic, cpu) and not fills_a_run(generic)


def _in_panels(generic: Generic, cpu: Cpu) -> None:
    schedule, [depth], [output] = schedule_for(generic, cpu), generic.reductions, generic.outputs
    column, row, varies = schedule.loop, schedule.row_loop, generic.dependence
    assert column is not None
    factors = dict.fromkeys(
        value
        for op in generic.ops
        if row in varies[op.results[0]]
        for value in generic.inputs_of[op]
        if {column, depth} <= varies.get(value, frozenset()) and row not in varies[value]
    )
    window, width = Window.whole(generic), schedule.wide_lanes
    length = smaller(window.sizes[depth], CONTRACTION_DEPTH)
    panels = [shaped.allocate([length, width], value.type) for value in factors]
    batch = [loop for loop in generic.parallel if loop not in (row, column)]
    with window.strips(dict.fromkeys(batch, 1) | {column: width}):
        target = window.part_of(output)
        if (start := start_of(generic)) is not None:
            window.fill(target, start)
        with window.strips({depth: CONTRACTION_DEPTH}):
            loops = (*batch, depth, column)
            shape = [window.sizes[loop] for loop in loops]
            for value, panel in zip(factors, panels, strict=True):
                window.stage([value], [Operand(_with_rows_of(width, panel, shape), loops)])
            window.finish([target], **{START: None, MAX_SIZE: CONTRACTION_DEPTH})
    for panel in panels:
        create("memref.dealloc", [panel])


def _with_rows_of(width: int, buffer: ir.Value, shape: list[Extent]) -> ir.Value:
    """A block whose last two axes lie in rows of a static width. The others have the size 1."""
    return shaped.strided(buffer, shape, [width] * (len(shape) - 1) + [1])


def square_loops(generic: Generic, cpu: Cpu) -> tuple[int, int] | None:
    """If an elementwise generic goes square by square: the loop across, and that in the lanes."""
    if generic.reductions or generic.rank < 2 or generic.effects or fills_a_run(generic):
        return None
    last = generic.parallel[-1]
    if (steady := _loop_with_one_table(generic)) is not None:
        return last, steady
    found = [contiguous_loop(generic, x, last, cpu) for x in generic.live_inputs]
    across = next((loop for loop in found if loop is not None), None)
    if across is None:
        return None
    # If most operands lie the other way, it is less work to turn the results.
    straight = sum({last, across} <= set(x.loops) for x in generic.live_inputs) - found.count(
        across
    )
    is_majority = found.count(across) > straight + len(generic.outputs)
    return (last, across) if is_majority and _overwrites(generic) else (across, last)


def _overwrites(generic: Generic) -> bool:
    return len(generic.outputs) <= MAX_SQUARES and not any(map(users, generic.accumulators))


def _loop_with_one_table(generic: Generic) -> int | None:
    """If the body reads rows of static length, and another row for each step of the last loop:
    a loop along which it stays with one row, which may then be kept in registers."""
    varies = generic.dependence
    reads = [op for op in walk(generic.op, "memref.load") if len(op.operands) > 2]
    rows = [op.operands[1:-1] for op in reads if op.operands[0].type.shape[-1] != DYNAMIC]
    moving = {loop for row in rows for at in row for loop in varies.get(at, ())}
    if len(rows) < 2 or generic.parallel[-1] not in moving or not _overwrites(generic):
        return None
    steady = (loop for loop in reversed(generic.parallel) if loop not in moving)
    return next((loop for loop in steady if (generic.static_size(loop) or SQUARE) >= SQUARE), None)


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
