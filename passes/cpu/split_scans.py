"""`split-scans`: arranges a scan's loops for a CPU's threads and caches.

A vector's scan whose operator is exact is cut into chunks, which are read twice:

    scf.for %i { y[i] = total = max(total, x[i]) }   ->   scf.parallel { ends[c] = max of chunk c }
                                                          scf.parallel { chunk c, from ends[:c] }

A scan down the columns of a matrix, with any operator, goes along the rows instead. A task has a
block of columns, whose totals wait on the stack:

    scf.forall %j { scf.for %i { ... } }             ->   scf.parallel (block) {
                                                            scf.for (a few rows) {
                                                              scf.for %j { scf.for %i { ... } }

The loops stay scalar until `vectorize-loops`.
"""

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    Extent,
    ceil_divide,
    create,
    defining_op,
    fold,
    for_range,
    index,
    index_type,
    product,
    select,
    static_value,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import MINOR, SCAN
from linfuse.passes.analysis.accumulators import Accumulator
from linfuse.passes.analysis.generic import MEMORY_COST
from linfuse.passes.analysis.scans import (
    around_total,
    exact_accumulator,
    is_plain_scan,
    stands_alone,
)
from linfuse.passes.registry import register
from linfuse.passes.rewriting import ancestors, before, body_of, clone, operations, users, walk
from linfuse.passes.support.forall import bounds_of

from .tiling.tasks import ENOUGH_TASKS, TASK_COST, task_loop

INDEPENDENT = "linfuse.independent"
"""On an `scf.for`: no step touches an element that another writes."""

LEAST_CHUNK = 1 << 15
"""Elements, which take about as long as any other task."""

LEAST_CHUNKS = 4
"""With fewer, the second reading costs what the threads gain."""

COLUMNS = 512
"""In a block. A row of it is long enough for the prefetcher, and the totals take at most 4 KB."""

ROWS = 8
"""A total stays in its register for so many. With more, the prefetcher would lose track of them."""


@register
def split_scans(module: ir.Operation) -> None:
    for loop in walk(module, "scf.for"):
        if not is_plain_scan(loop) or not stands_alone(loop) or MINOR in loop.attributes:
            continue
        around = [outer for outer in ancestors(loop) if outer.name == "scf.forall"]
        if around == [loop.parent] and _goes_down_columns(loop):
            with before(around[0]):
                _by_rows(around[0], loop)
            around[0].erase()
        elif not around and (accumulator := exact_accumulator(loop)) and _suits_chunks(loop):
            with before(loop):
                _in_chunks(loop, accumulator)
            loop.erase()


def _suits_chunks(loop: ir.Operation) -> bool:
    """Tasks count in `index`, so a loop that has another type of counter stays whole."""
    stop = loop.operands[1]
    is_short = (length := static_value(stop)) is not None and length < LEAST_CHUNKS * LEAST_CHUNK
    return stop.type == index_type() and not is_short


def _part(loop: ir.Operation, first: Expr, stop: Expr, total: Expr) -> ir.Operation:
    """A copy of the loop for some of its steps."""
    copy = clone(loop, {})
    copy.operands[0], copy.operands[1], copy.operands[3] = first.value, stop.value, total.value
    return copy


def _in_chunks(loop: ir.Operation, accumulator: Accumulator) -> None:
    length, start = Expr(loop.operands[1]).maximum(0), Expr(loop.operands[3])
    chunks = (length // LEAST_CHUNK).minimum(ENOUGH_TASKS)
    chunks = select(chunks < LEAST_CHUNKS, 1, chunks)
    chunk = index(ceil_divide(length, chunks * 64) * 64)  # Whole cache lines.
    totals = shaped.allocate([ENOUGH_TASKS], start.type, "memref.alloca")

    def part(number: Expr, total: Expr) -> ir.Operation:
        return _part(loop, number * chunk, ((number + 1) * chunk).minimum(length), total)

    with task_loop([chunks - 1], [1]) as [number]:
        reading = part(number, start.like(accumulator.identity))
        for op in reversed(around_total(reading)[1]):
            op.erase()
        for store in walk(reading, "memref.store"):
            store.erase()
        create("memref.store", [reading.result, totals, number])

    def add(number: Expr, so_far: list[Expr]) -> list[Expr]:
        return accumulator.add(so_far, shaped.extract(totals, [number]))

    with task_loop([chunks], [1]) as [number]:
        part(number, *fold(0, number, 1, [start], add))


def _goes_down_columns(loop: ir.Operation) -> bool:
    """Whether the forall around holds only the scan and its slice, and the forall's last counter
    runs over a later axis than the scan's."""
    forall, stores = loop.parent, walk(loop, "memref.store")
    view = defining_op(stores[0].operands[1], "memref.subview") if len(stores) == 1 else None
    if view is None or operations(body_of(forall))[:-1] != [view, loop]:
        return False
    offsets, sizes, strides = shaped.slice_of(view)
    place = [at.value if isinstance(at, Expr) else at for at in offsets]
    column, row = list(body_of(forall).arguments)[-1], body_of(loop).arguments[0]
    position = list(stores[0].operands)[2:]
    numbers = [*strides, *(step for _, _, step in bounds_of(forall))]
    return (
        all(isinstance(number, int) and number == 1 for number in numbers)
        and all(isinstance(start, int) and start == 0 for start, _, _ in bounds_of(forall))
        and {loop.operands[1], loop.operands[3]}.isdisjoint(body_of(forall).arguments)
        and users(view.result) == stores
        and len(position) == len(sizes)
        and column in place
        and row in position[: place.index(column)]
    )


def _by_rows(forall: ir.Operation, loop: ir.Operation) -> None:
    *outer, width = (index(stop) for _, stop, _ in bounds_of(forall))
    view, height = operations(body_of(forall))[0], Expr(loop.operands[1])
    start = Expr(loop.operands[3])
    # Small matrices of a stack share a task.
    each = product([height, width.minimum(COLUMNS), 2 * MEMORY_COST, *outer[1:]])
    group = TASK_COST // index(each).maximum(1) + 1
    steps: list[Extent] = [group, *[1] * (len(outer) - 1)] if outer else []
    with task_loop([*outer, width], [*steps, COLUMNS]) as [*firsts, left]:
        totals = shaped.allocate([COLUMNS], start.type, "memref.alloca")
        count = (width - left).minimum(COLUMNS)
        first, stop = (firsts[0], (firsts[0] + group).minimum(outer[0])) if outer else (0, 1)
        with for_range(first, stop) as leading:
            with for_range(0, count) as j:
                create("memref.store", [start, totals, j])
            with for_range(0, height, ROWS) as top:
                bottom = (top + ROWS).minimum(height)
                with for_range(0, count, 1, **{INDEPENDENT: True}) as j:
                    counters = [*[leading, *firsts[1:]][: len(outer)], left + j]
                    pairs = zip(body_of(forall).arguments, counters, strict=True)
                    mapping = {old: new.value for old, new in pairs}
                    own, total = clone(view, mapping), shaped.extract(totals, [j])
                    part = clone(loop, mapping)
                    part.operands[0], part.operands[1] = top.value, bottom.value
                    part.operands[3] = total.value
                    del part.attributes[SCAN]
                    _store_to_whole(part, own)
                    create("memref.store", [part.result, totals, j])


def _store_to_whole(loop: ir.Operation, view: ir.Operation) -> None:
    """Lanes cannot each have a view of their own."""
    [store] = walk(loop, "memref.store")
    value, _, *position = store.operands
    with before(store):
        pairs = zip(position, shaped.slice_of(view)[0], strict=True)
        create("memref.store", [value, view.operands[0], *(Expr(at) + by for at, by in pairs)])
    store.erase()
    view.erase()
