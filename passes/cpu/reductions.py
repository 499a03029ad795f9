"""Vector code for reductions.

The lanes run either along the steps, and are combined at the end, or across the outputs.
"""

import functools
from collections.abc import Callable, Sequence

from mlir import ir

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
from linfuse.dialect.ir.attributes import FIRST, MAX_SIZE
from linfuse.passes.analysis.accumulators import CONTRACTION_BLOCK, Accumulator

from .kernel import Kernel, Position, State
from .lanes import Lanes, Values
from .schedule import COLUMN_BLOCK, CONTRACTION_DEPTH, CONTRACTION_ROWS
from .vectors import Ramp, across, first_lane, lane_of, split, vector_type

ROWS_AT_ONCE = 8
"""Rows that a reduction down columns reads side by side. The prefetchers follow this many
streams, and they fit the ways of the L1 cache even if all fall into one set."""


def reduce(kernel: Kernel, at: Position) -> None:
    generic, schedule = kernel.generic, kernel.schedule
    total = schedule.total
    if total is None:
        kernel.over_outputs(at, lambda lanes, inner: _in_order(kernel, lanes, inner))
    elif schedule.loop in generic.reductions:
        choice = (
            defining_op(total.term, "arith.select") if FIRST in generic.own_attributes else None
        )
        if choice and len(generic.reductions) == 1 and not generic.effects:
            _first_hit(kernel, at, total, choice)
        else:
            _along(kernel, at, total)
    elif schedule.row_loop is not None:
        kernel.over_outputs(at, lambda lanes, inner: _contract(kernel, lanes, inner, total))
    elif schedule.loop is not None and len(generic.reductions) == 1:
        _down_columns(kernel, at, total)
    else:
        kernel.over_outputs(at, lambda lanes, inner: _across(kernel, lanes, [inner], total))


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


def _term(kernel: Kernel, lanes: Lanes, at: Position, total: Accumulator) -> Expr:
    return lanes.vector(kernel.evaluate(lanes, at, [total.term], {})[0])


def _first_state(kernel: Kernel, lanes: Lanes, at: Position, total: Accumulator) -> State:
    return total.add(total.start(lanes.type_of(total.term.type)), kernel.starts(lanes, at)[0])


def _in_order(kernel: Kernel, lanes: Lanes, at: Position) -> None:
    generic = kernel.generic

    def step(inner: Position, state: State) -> State:
        known: Values = dict(zip(generic.accumulators, state, strict=True))
        return list(map(lanes.vector, kernel.evaluate(lanes, inner, generic.yields, known)))

    start = kernel.starts(lanes, at)
    kernel.store(lanes, at, _over_steps(kernel, generic.reductions, at, start, step))


def _along(kernel: Kernel, at: Position, total: Accumulator) -> None:
    generic, count, brief = kernel.generic, kernel.schedule.lanes, total.brief
    type = vector_type(count, total.term.type)

    def add(lanes: Lanes, inner: Position, state: State) -> State:
        term = _term(kernel, lanes, inner, total)
        term = term if lanes.mask is None else select(lanes.mask, term, total.identity)
        few = [brief.add(brief.start(type), part) for part in split(term, count)]
        while len(few) > 1:
            few = list(map(brief.merge, few[::2], few[1::2]))
        return total.absorb(state, few[0])

    others = [loop for loop in generic.reductions if loop != kernel.schedule.loop]
    state = _over_steps(
        kernel, others, at, total.start(type), lambda row, s: kernel.over_vectors(row, s, add)
    )
    half = count
    while half := half // 2:
        low, high = zip(*(split(part, half) for part in state), strict=True)
        state = total.merge(list(low), list(high))
    scalars = [lane_of(part, index(0)) for part in state]
    result = total.result(total.add(scalars, kernel.starts(kernel.scalar, at)[0]))
    kernel.store(kernel.scalar, at, [result])


def _first_hit(kernel: Kernel, at: Position, total: Accumulator, choice: ir.Operation) -> None:
    """Skips wide vectors in which the condition never holds, and takes one step's term."""
    loop, wide = kernel.schedule.loop, kernel.schedule.wide_lanes
    assert loop is not None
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
            so_far.apply(total.combiner, _term(kernel, kernel.scalar, at | {loop: first}, total))
        ]

    [so_far] = kernel.starts(kernel.scalar, at)
    result = if_else(index(size) > 0, [so_far.type], with_term, lambda: [so_far])
    kernel.store(kernel.scalar, at, result)


def _down_columns(kernel: Kernel, at: Position, total: Accumulator) -> None:
    """Reads memory row by row. The totals of a block of columns wait on the stack meanwhile."""
    loop, [down], brief = kernel.schedule.loop, kernel.generic.reductions, total.brief
    assert loop is not None
    width, height = kernel.sizes[loop], kernel.sizes[down]
    waiting = [
        shaped.allocate([COLUMN_BLOCK], element_of(part.type), "memref.alloca")
        for part in total.start(total.term.type)
    ]

    def some_rows(lanes: Lanes, inner: Position) -> None:
        def add(row: Expr, few: State) -> State:
            return brief.add(few, _term(kernel, lanes, inner | {down: row}, total))

        def set_aside() -> State:
            for part, buffer in zip(state, waiting, strict=True):
                create("vector.store", [part, buffer, place])
            return []

        def finish() -> State:
            kernel.store(lanes, inner, [total.result(state)])
            return []

        column = inner[loop]
        assert isinstance(column, Ramp)
        place, stop = column.base - left, (top + ROWS_AT_ONCE).minimum(height)
        few = fold(top, stop, 1, brief.start(lanes.type_of(total.term.type)), add)
        types = [lanes.type_of(buffer.type.element_type) for buffer in waiting]
        state = if_else(
            top == 0,
            types,
            lambda: _first_state(kernel, lanes, inner, total),
            lambda: [
                emit("vector.load", *pair, place) for pair in zip(types, waiting, strict=True)
            ],
        )
        state = total.absorb(state, few)
        if_else(stop < height, [], set_aside, finish)

    with (
        for_range(0, width, COLUMN_BLOCK) as left,
        for_range(0, larger(height, 1), ROWS_AT_ONCE) as top,
    ):
        if isinstance(width, int) and width <= COLUMN_BLOCK:
            kernel.over_outputs(at, some_rows)
        else:
            kernel.over_outputs(at, some_rows, left, smaller(left + COLUMN_BLOCK, width))


def _contract(kernel: Kernel, lanes: Lanes, at: Position, total: Accumulator) -> None:
    row_loop, attributes = kernel.schedule.row_loop, kernel.generic.op.attributes
    assert row_loop is not None
    height = kernel.sizes[row_loop]
    count = min(CONTRACTION_ROWS, max(height, 1)) if isinstance(height, int) else CONTRACTION_ROWS
    is_short = MAX_SIZE in attributes and attributes[MAX_SIZE].value <= CONTRACTION_DEPTH
    with for_range(0, height, count) as first:
        # Past the end, the last row is computed again, which saves the code for a rest.
        rows = [at | {row_loop: (first + k).minimum(height - 1)} for k in range(count)]
        _across(kernel, lanes, rows, total.brief if is_short else total)


def _across(kernel: Kernel, lanes: Lanes, rows: list[Position], total: Accumulator) -> None:
    """Accumulates a vector of outputs for each of `rows`, in registers."""
    type, brief = lanes.type_of(total.term.type), total.brief
    starts = [_first_state(kernel, lanes, row, total) for row in rows]
    *outer, last = kernel.generic.reductions
    multiply = defining_op(total.term, "arith.mulf") if total.combiner == "arith.addf" else None

    def by_row(state: State) -> list[State]:
        return [state[at : at + len(starts[0])] for at in range(0, len(state), len(starts[0]))]

    def add(few: Expr, at: Position) -> Expr:
        if multiply is None or not kernel.cpu.has_fma:
            return brief.add([few], _term(kernel, lanes, at, total))[0]
        a, b = map(lanes.vector, kernel.evaluate(lanes, at, list(multiply.operands), {}))
        return a.apply("math.fma", b, few)

    def in_blocks(step: Position, state: State) -> State:
        def terms(k: Expr, sums: State) -> State:
            return [add(few, row | step | {last: k}) for few, row in zip(sums, rows, strict=True)]

        def block(first: Expr, carried: State) -> State:
            stop = (first + CONTRACTION_BLOCK).minimum(kernel.sizes[last])
            sums = fold(first, stop, 1, brief.start(type) * len(rows), terms)
            pairs = zip(by_row(carried), sums, strict=True)
            return [part for so_far, few in pairs for part in total.absorb(so_far, [few])]

        return fold(0, kernel.sizes[last], CONTRACTION_BLOCK, state, block)

    def one_step(step: Position, state: State) -> State:
        return total.add(state, _term(kernel, lanes, rows[0] | step, total))

    state = [part for start in starts for part in start]
    if kernel.schedule.row_loop is None:
        state = _over_steps(kernel, [*outer, last], {}, state, one_step)
    else:
        state = _over_steps(kernel, outer, {}, state, in_blocks)
    for row, final in zip(rows, by_row(state), strict=True):
        kernel.store(lanes, row, [total.result(final)])
