"""Vector code for reductions.

The lanes run either along the steps, and are combined at the end, or across the outputs.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from linfuse.dialect.builder import (
    Expr,
    Extent,
    advance,
    constant,
    create,
    defining_op,
    element_of,
    emit,
    fold,
    for_range,
    if_else,
    index,
    int_type,
    larger,
    select,
    smaller,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import MAX_SIZE
from linfuse.passes.analysis.accumulators import (
    CONTRACTION_BLOCK,
    Accumulator,
    FloatExtremum,
    accumulator_for,
)
from linfuse.passes.cpu.scheduling.defaults import CONTRACTION_DEPTH

from .blocks import BlockKernel
from .kernel import Kernel, Position, State
from .lanes import Lanes, Values
from .lookup import lookup
from .vectors import Ramp, across, first_lane, integers, lane_of, split, vector_type

ROWS_AT_ONCE = 8
"""Rows that a reduction down columns reads side by side. The prefetchers follow this many
streams, and they fit the ways of the L1 cache even if all fall into one set."""


def _accumulator(kernel: Kernel) -> Accumulator:
    found = accumulator_for(kernel.generic)
    assert found is not None
    if found.combiner in ("arith.maximumf", "arith.minimumf"):
        return FloatExtremum(found.term, found.combiner, found.identity)
    return found


def _over_steps(
    kernel: Kernel,
    loops: Sequence[int],
    at: Position,
    state: State,
    body: Callable[[Position, State], State],
) -> State:
    if not loops:
        return body(at, state)

    def step(counter: Expr, carried: State) -> State:
        return _over_steps(kernel, loops[1:], at | {loops[0]: counter}, carried, body)

    return fold(0, kernel.sizes[loops[0]], 1, state, step)


def _term(kernel: Kernel, lanes: Lanes, at: Position, accumulator: Accumulator) -> Expr:
    return lanes.vector(kernel.evaluate(lanes, at, [accumulator.term], {})[0])


def _first_state(kernel: Kernel, lanes: Lanes, at: Position, accumulator: Accumulator) -> State:
    return accumulator.add(
        accumulator.start(lanes.type_of(accumulator.term.type)), kernel.starts(lanes, at)[0]
    )


def in_order(kernel: Kernel, at: Position) -> None:
    """Each lane has an output, and runs the body as it is written for one step after another."""
    generic = kernel.generic

    def outputs(lanes: Lanes, outer: Position) -> None:
        def step(inner: Position, state: State) -> State:
            known: Values = dict(zip(generic.output_elements, state, strict=True))
            return list(map(lanes.vector, kernel.evaluate(lanes, inner, generic.yields, known)))

        start = kernel.starts(lanes, outer)
        kernel.store(lanes, outer, _over_steps(kernel, generic.reductions, outer, start, step))

    kernel.over_outputs(at, outputs)


def along_steps(kernel: Kernel, at: Position) -> None:
    """Each lane takes some of one output's steps, and the lanes are combined at the end."""
    accumulator = _accumulator(kernel)
    generic, count, short_run = kernel.generic, kernel.schedule.lanes, accumulator.short_run
    type = vector_type(count, accumulator.term.type)

    def add(lanes: Lanes, inner: Position, state: State) -> State:
        term = _term(kernel, lanes, inner, accumulator)
        term = term if lanes.mask is None else select(lanes.mask, term, accumulator.identity)
        few = [short_run.add(short_run.start(type), part) for part in split(term, count)]
        while len(few) > 1:
            few = list(map(short_run.merge, few[::2], few[1::2]))
        return accumulator.absorb(state, few[0])

    others = [loop for loop in generic.reductions if loop != kernel.schedule.loop]
    state = _over_steps(
        kernel, others, at, accumulator.start(type), lambda row, s: kernel.over_vectors(row, s, add)
    )
    half = count
    while half := half // 2:
        low, high = zip(*(split(part, half) for part in state), strict=True)
        state = accumulator.merge(list(low), list(high))
    scalars = [lane_of(part, index(0)) for part in state]
    result = accumulator.result(accumulator.add(scalars, kernel.starts(kernel.scalar, at)[0]))
    kernel.store(kernel.scalar, at, [result])


def first_hit(kernel: Kernel, at: Position) -> None:
    """Skips wide vectors in which the condition never holds, and takes one step's term."""
    loop, wide = kernel.schedule.loop, kernel.schedule.unrolled_lanes
    accumulator = _accumulator(kernel)
    choice = defining_op(accumulator.term, "arith.select")
    assert loop is not None and choice is not None
    size, no = kernel.sizes[loop], constant(0, int_type(1))

    def hits(start: Expr, stop: Extent | None = None) -> Expr:
        lanes, inner = kernel.vector_at(at, start, wide, stop)
        holds = lanes.vector(kernel.evaluate(lanes, inner, [choice.operands[0]], {})[0])
        return holds if lanes.mask is None else holds & lanes.mask

    def misses(start: Expr) -> State:
        return [
            ~across("or", functools.reduce(Expr.__or__, split(hits(start), kernel.schedule.lanes)))
        ]

    def goes_on(start: Expr) -> Expr:
        return if_else(start + wide < size, [no.type], lambda: misses(start), lambda: [no])[0]

    def with_term() -> State:
        start = advance(0, wide, goes_on)
        first = (start + first_lane(hits(start, size))).minimum(size - 1)
        return [
            so_far.apply(
                accumulator.combiner, _term(kernel, kernel.scalar, at | {loop: first}, accumulator)
            )
        ]

    [so_far] = kernel.starts(kernel.scalar, at)
    result = if_else(index(size) > 0, [so_far.type], with_term, lambda: [so_far])
    kernel.store(kernel.scalar, at, result)


def down_columns(kernel: Kernel, at: Position) -> None:
    """Reads memory row by row. The totals of a block of columns wait on the stack meanwhile."""
    loop, columns, [down] = kernel.schedule.loop, kernel.schedule.columns, kernel.generic.reductions
    assert loop is not None and columns is not None
    accumulator = _accumulator(kernel)
    short_run = accumulator.short_run
    width, height = kernel.sizes[loop], kernel.sizes[down]
    waiting = [
        shaped.allocate([columns], element_of(part.type), "memref.alloca")
        for part in accumulator.start(accumulator.term.type)
    ]

    def some_rows(lanes: Lanes, inner: Position) -> None:
        def add(row: Expr, few: State) -> State:
            return short_run.add(few, _term(kernel, lanes, inner | {down: row}, accumulator))

        def set_aside() -> State:
            for part, buffer in zip(state, waiting, strict=True):
                create("vector.store", [part, buffer, place])
            return []

        def finish() -> State:
            kernel.store(lanes, inner, [accumulator.result(state)])
            return []

        column = inner[loop]
        assert isinstance(column, Ramp)
        place, stop = column.base - left, (top + ROWS_AT_ONCE).minimum(height)
        few = fold(top, stop, 1, short_run.start(lanes.type_of(accumulator.term.type)), add)
        types = [lanes.type_of(buffer.type.element_type) for buffer in waiting]
        state = if_else(
            top == 0,
            types,
            lambda: _first_state(kernel, lanes, inner, accumulator),
            lambda: [
                emit("vector.load", *pair, place) for pair in zip(types, waiting, strict=True)
            ],
        )
        state = accumulator.absorb(state, few)
        if_else(stop < height, [], set_aside, finish)

    with (
        for_range(0, width, columns) as left,
        for_range(0, larger(height, 1), ROWS_AT_ONCE) as top,
    ):
        if isinstance(width, int) and width <= columns:
            kernel.over_outputs(at, some_rows)
        else:
            kernel.over_outputs(at, some_rows, left, smaller(left + columns, width))


def down_short_columns(kernel: BlockKernel, at: Position) -> None:
    """Each row of a block has totals of its own, which are merged at the end."""
    accumulator, [down] = _accumulator(kernel), kernel.generic.reductions
    height, rows, short_run = kernel.sizes[down], index(kernel.steps[down]), accumulator.short_run
    type = vector_type(kernel.count, accumulator.term.type)

    def add(row: Expr, few: State) -> State:
        lanes, inner = kernel.block_at(at | {down: row})
        assert lanes.mask is not None
        term = _term(kernel, lanes, inner, accumulator)
        return short_run.add(few, select(lanes.mask, term, accumulator.identity))

    def add_some(top: Expr, state: State) -> State:
        stop = (top + rows * ROWS_AT_ONCE).minimum(height)
        return accumulator.absorb(state, fold(top, stop, rows, short_run.start(type), add))

    def merge(row: Expr, state: State) -> State:
        first = (row * kernel.layout[down]).resize(int_type(32))
        places = integers(range(kernel.count), first.type) + first
        return accumulator.merge(state, [lookup(part, places, kernel.cpu) for part in totals])

    totals = fold(0, height, rows * ROWS_AT_ONCE, accumulator.start(type), add_some)
    state = fold(1, rows, 1, totals, merge)
    lanes, first = kernel.block_at(at)
    assert lanes.mask is not None
    lanes = replace(lanes, mask=lanes.mask & (kernel.counters[down] == 0))
    state = accumulator.add(state, kernel.starts(lanes, first)[0])
    kernel.store(lanes, first, [accumulator.result(state)])


def contraction(kernel: Kernel, at: Position) -> None:
    """A tile of rows by vectors of outputs stays in registers while it takes all steps."""
    row_loop, count = kernel.schedule.row_loop, kernel.schedule.rows
    assert row_loop is not None
    height, accumulator = kernel.sizes[row_loop], _contraction_accumulator(kernel)
    if isinstance(height, int):
        count = min(count, max(height, 1))

    def tiles(lanes: Lanes, inner: Position) -> None:
        with for_range(0, height, count) as first:
            # Past the end, the last row is computed again, which saves the code for a rest.
            rows = [inner | {row_loop: (first + k).minimum(height - 1)} for k in range(count)]
            _across(kernel, lanes, rows, accumulator)

    kernel.over_outputs(at, tiles)


def short_contraction(kernel: BlockKernel, at: Position) -> None:
    """Each lane has an output, as in a product of many points and a small matrix."""
    accumulator = _contraction_accumulator(kernel)
    kernel.over_outputs(at, lambda lanes, inner: _across(kernel, lanes, [inner], accumulator))


def _contraction_accumulator(kernel: Kernel) -> Accumulator:
    attributes, accumulator = kernel.generic.op.attributes, _accumulator(kernel)
    is_short = MAX_SIZE in attributes and attributes[MAX_SIZE].value <= CONTRACTION_DEPTH
    return accumulator.short_run if is_short else accumulator


def across_outputs(kernel: Kernel, at: Position) -> None:
    """Each lane has an output, which stays in a register while it takes all steps."""
    accumulator = _accumulator(kernel)
    kernel.over_outputs(at, lambda lanes, inner: _across(kernel, lanes, [inner], accumulator))


def _across(kernel: Kernel, lanes: Lanes, rows: list[Position], accumulator: Accumulator) -> None:
    """Accumulates a vector of outputs for each of `rows`, in registers."""
    type, short_run = lanes.type_of(accumulator.term.type), accumulator.short_run
    starts = [_first_state(kernel, lanes, row, accumulator) for row in rows]
    *outer, last = kernel.generic.reductions
    multiply = (
        defining_op(accumulator.term, "arith.mulf")
        if accumulator.combiner == "arith.addf"
        else None
    )

    def by_row(state: State) -> list[State]:
        return [state[at : at + len(starts[0])] for at in range(0, len(state), len(starts[0]))]

    def add(few: Expr, at: Position) -> Expr:
        if multiply is None or not kernel.cpu.has_fma:
            return short_run.add([few], _term(kernel, lanes, at, accumulator))[0]
        a, b = map(lanes.vector, kernel.evaluate(lanes, at, list(multiply.operands), {}))
        return a.apply("math.fma", b, few)

    def in_blocks(step: Position, state: State) -> State:
        def terms(k: Expr, sums: State) -> State:
            return [add(few, row | step | {last: k}) for few, row in zip(sums, rows, strict=True)]

        def block(first: Expr, carried: State) -> State:
            stop = (first + CONTRACTION_BLOCK).minimum(kernel.sizes[last])
            sums = fold(first, stop, 1, short_run.start(type) * len(rows), terms)
            pairs = zip(by_row(carried), sums, strict=True)
            return [part for so_far, few in pairs for part in accumulator.absorb(so_far, [few])]

        return fold(0, kernel.sizes[last], CONTRACTION_BLOCK, state, block)

    def one_step(step: Position, state: State) -> State:
        return accumulator.add(state, _term(kernel, lanes, rows[0] | step, accumulator))

    state = [part for start in starts for part in start]
    if kernel.schedule.row_loop is None:
        state = _over_steps(kernel, [*outer, last], {}, state, one_step)
    else:
        state = _over_steps(kernel, outer, {}, state, in_blocks)
    for row, final in zip(rows, by_row(state), strict=True):
        kernel.store(lanes, row, [accumulator.result(final)])
