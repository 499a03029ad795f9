"""`tile`: cuts generics on buffers into tasks for the thread pool.

The generics of a row group (`analysis/tile_groups.py`) share their tasks, and a temporary that
only they use shrinks to one tile:

    generic (i, j) { m[i] = max(x[i, j]) }            scf.parallel (%i) step (%rows) {
    generic (i, j) { y[i, j] = x[i, j] - m[i] }  ->     %m = memref.alloc(%rows)
                                                        the two generics, for these rows

A reduction with too few outputs for many tasks is also cut into chunks of its steps. Each has a
result of its own, and these are merged in order. `tiling/tasks.py` gives all sizes, as multiples
of those in the schedule. `tiling/foralls.py` makes tasks of the steps of an `scf.forall`.
"""

import functools
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from mlir import ir

from linfuse.dialect.builder import (
    DYNAMIC,
    Expr,
    Extent,
    ceil_divide,
    constant,
    create,
    defining_op,
    emit,
    fold,
    index,
    product,
    select,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import AUXILIARY, START
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.analysis.accumulators import accumulator_for
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.row_groups import Group
from linfuse.passes.analysis.starts import start_of
from linfuse.passes.analysis.tile_groups import tile_groups
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import before, following, users
from linfuse.passes.support.schedules import Kind
from linfuse.passes.targets.select_cpu import cpu_of

from .scheduling.checking import schedule_of
from .tiling.foralls import foralls_to_tasks
from .tiling.ranges import with_ranges
from .tiling.streaming import STREAMS, may_stream
from .tiling.tasks import ENOUGH_TASKS, Tasks, task_loop, tasks_for
from .tiling.window import Window, covers

PARTIALS_APART = 16
"""Partial results start at multiples of this many elements, so that threads share no cache line."""


@register
def tile(module: ir.Operation) -> None:
    cpu = cpu_of(module)
    upstream(module, "cse")  # A group knows its buffers by their values.
    schedule = functools.cache(lambda generic: schedule_of(generic, cpu))
    for group in tile_groups(module, lambda generic: schedule(generic).kind == Kind.CONTRACTION):
        first, replaced = group[0].generic, [member.generic.op for member in group]
        with before(replaced[-1]):
            tasks = with_ranges(first, tasks_for(group, schedule(first)))
            if not tasks.steps and covers(1, tasks.chunks):
                continue
            _free_afterwards(group)
            if covers(1, tasks.chunks):
                streams = len(group) == 1 and may_stream(first, schedule(first), cpu)
                replaced += _in_tiles(group, tasks, streams)
            else:
                _in_chunks(group, tasks)
        for op in replaced:
            op.erase()
    foralls_to_tasks(module)


@contextmanager
def _windows(group: Group, tasks: Tasks) -> Iterator[tuple[list[Window], Expr | None]]:
    """A loop over the tasks, with each member's window and the number of the chunk."""
    windows, rows = [Window.whole(member.generic) for member in group], group[0].rows
    sizes, steps = [windows[0].sizes[loop] for loop in tasks.steps], list(tasks.steps.values())
    chunked = not covers(1, tasks.chunks)
    with task_loop([tasks.chunks] * chunked + sizes, [1] * chunked + steps) as starts:
        chunk = starts.pop(0) if chunked else None
        for (loop, step), start in zip(tasks.steps.items(), starts, strict=True):
            for member, window in zip(group, windows, strict=True):
                window.narrow(member.rows[rows.index(loop)], start, step)
        yield windows, chunk


def _free_afterwards(group: Group) -> None:
    """Moves deallocations behind the group, whose members all move to where the last one is."""
    first, last = group[0].generic.op, group[-1].generic.op
    for op in list(takewhile(lambda op: op != last, following(first))) if first != last else ():
        if op.name == "memref.dealloc":
            op.move_after(last)


def _in_tiles(group: Group, tasks: Tasks, streams: bool) -> list[ir.Operation]:
    """Runs the group in tasks. Returns the allocations and deallocations of the temporaries that
    have shrunk to a tile, for the caller to erase."""
    written = (output.value for member in group for output in member.generic.outputs)
    private = [buffer for buffer in written if len(group) > 1 and _is_private(buffer, group)]
    tiles: dict[ir.Value, ir.Value] = {}
    attributes: dict[str, Any] = {STREAMS: True} if streams else {}
    with _windows(group, tasks) as (windows, _):
        for window in windows:
            for output in window.generic.outputs:
                if output.value in private and output.value not in tiles:
                    element = output.value.type.element_type
                    tiles[output.value] = shaped.allocate(window.shape_of(output), element)
            window.tiles = tiles
            window.finish(**attributes)
        for buffer in tiles.values():
            create("memref.dealloc", [buffer])
    freeing = [op for buffer in tiles for op in users(buffer) if op.name == "memref.dealloc"]
    return freeing + [buffer.owner.operation for buffer in tiles]


def _is_private(buffer: ir.Value, group: Group) -> bool:
    members = [member.generic.op for member in group]
    return defining_op(buffer, "memref.alloc") is not None and all(
        op in members or op.name == "memref.dealloc" for op in users(buffer)
    )


def _in_chunks(group: Group, tasks: Tasks) -> None:
    """One kernel serves both cases: a single chunk writes the output itself."""
    first, is_cut = group[0].generic, index(tasks.chunks) > 1
    [output], accumulator = first.outputs, accumulator_for(first)
    assert accumulator is not None
    shape, element = shaped.sizes_of(output.value), accumulator.term.type
    stride = ceil_divide(product(shape), PARTIALS_APART) * PARTIALS_APART
    if is_small := covers(PARTIALS_APART, stride):
        partials = shaped.allocate([ENOUGH_TASKS * stride], element, "memref.alloca")
    else:
        partials = shaped.allocate([select(is_cut, index(tasks.chunks * stride), 0)], element)
    flat = ir.MemRefType.get([DYNAMIC], element)
    choices = [shaped.reinterpret(x, flat, [product(shape)]) for x in (partials, output.value)]
    memory = emit("arith.select", flat, is_cut, *choices).value

    start, given = first.own_attributes.get(START), start_of(first)
    identity = constant(accumulator.identity, element)
    # Each chunk may begin from the start if that can be combined with itself.
    is_harmless = start is not None and (
        start.value == accumulator.identity
        or accumulator.combiner.startswith(("arith.max", "arith.min"))
    )
    with _windows(group, tasks) as ([window, *followers], chunk):
        assert chunk is not None
        window.narrow(first.reductions[0], chunk * tasks.chunk, tasks.chunk)
        own = shaped.strided(memory, shape, shaped.contiguous_strides(shape), chunk * stride)
        target = window.part_of(Operand(own, output.loops))
        if given is None:
            with when(is_cut):
                window.fill(target, identity)
        elif not is_harmless:
            window.fill(target, select(is_cut, identity, given))
        window.finish([target], **{START: start if is_harmless else None})
        with when(~is_cut):
            for follower in followers:
                follower.finish()
    with when(is_cut):
        _merge(first, partials, tasks.chunks, stride)
        for member in group[1:]:
            Window.whole(member.generic).finish()
    if not is_small:
        create("memref.dealloc", [partials])


def _merge(generic: Generic, partials: ir.Value, chunks: Extent, stride: Extent) -> None:
    [(output, _)], accumulator = generic.outputs, accumulator_for(generic)
    assert accumulator is not None
    count = product(shaped.sizes_of(output))
    if isinstance(count, int) and count == 1:  # Too little for vectors, which take long to compile.

        def add(k: Expr, state: list[Expr]) -> list[Expr]:
            return accumulator.add(state, shaped.extract(partials, [k * stride]))

        place = [index(0)] * output.type.rank
        start = start_of(generic)
        start = shaped.extract(output, place) if start is None else start
        state = fold(0, chunks, 1, accumulator.add(accumulator.start(start.type), start), add)
        create("memref.store", [accumulator.result(state), output, *place])
        return
    table = shaped.strided(partials, [chunks, count], [stride, 1])
    line = shaped.strided(output, [count], [1])
    with GenericBuilder([chunks, count], [0]) as builder:
        term = builder.read(table, (0, 1))
        [so_far] = builder.write([Operand(line, (1,))])
        attributes = {
            name: value for name, value in generic.own_attributes.items() if name == START
        }
        builder.finish(
            [so_far.apply(accumulator.combiner, term)], **attributes, **{AUXILIARY: True}
        )
