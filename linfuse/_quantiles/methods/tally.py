"""The kernels of a pass: for each cell, its least key, its greatest key and its weight.

A task has a run of rows, and a tally of its own. It goes through strips that stay in the L1
cache, and computes their entries in vectors: the cell of the root, the key, and any weight. The
first pass enters them all. A later one picks, without a branch, the few whose cell of the root has
intervals. It also keeps those that lie in one, so that the next pass need not read the data.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from mlir import ir

from linfuse._jit import jit
from linfuse._quantiles.data.keys import key_dtype, key_of
from linfuse._quantiles.data.weights import bits_of_weight, terms_of
from linfuse._types import Tensor
from linfuse.dialect.builder import (
    Expr,
    Extent,
    bits_for,
    ceil_divide,
    emit,
    fold,
    if_else,
    index,
    int_type,
    select,
    smaller,
)
from linfuse.dialect.core import sizes, tensor
from linfuse.dialect.core.compute import as_position, compute, element, extents
from linfuse.dialect.forms import windows
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS, MINOR
from linfuse.dialect.ir.dtypes import INT32, INT64, DType
from linfuse.dialect.ir.generic_builder import GenericBuilder, IndexMap, Operand
from linfuse.dialect.ir.scalars import cast, scalar, typed
from linfuse.runtime.inputs.attoseconds import NAT

from .grid import root_cell

LOW, HIGH, WEIGHT = range(3)
"""The fields of a cell. The weight is a count, or else has several limbs."""

STRIP = 2048
"""Elements of a strip. With its entries it takes 24 KB of the cache, for float32."""

STRIP_COLUMNS = 64
"""A task finishes with this many columns before it goes on, so that their cells stay in cache."""

State = list[Expr]
"""A task's tally, the entries that it has kept, and their number."""

Entries = Callable[[Expr], list[Expr]]


class Plan(NamedTuple):
    """A `Grid` and a `Scale`, and the sizes of the results. Numbers and arrays, or traced."""

    root: Tensor
    intervals: Tensor
    firsts: Tensor
    has_intervals: Tensor
    root_cells: Tensor
    cells: Tensor
    bits: Tensor
    least: Tensor
    most: Tensor
    limbs: Tensor
    parts: Tensor
    room: Tensor
    """For the entries that a task keeps. If it is used up, some were lost."""


def _stored(tensor: Expr, value: Expr, *position: Extent) -> Expr:
    number = value.resize(tensor.type.element_type)
    return emit("tensor.insert", tensor.type, number, tensor, *map(index, position))


class _Tasks:
    """Writes the loop over the tasks, and what they do with entries."""

    def __init__(self, plan: Plan, key: DType, weight: DType | None) -> None:
        self._plan, self._weight = plan, weight
        self._dtype = key if weight is None else INT64
        self._cells, self._bits, self._room = (
            as_position(element(number)) for number in (plan.cells, plan.bits, plan.room)
        )
        self._scale = element(plan.least), element(plan.most)

    def run(self, task: Callable[[Expr, State], State]) -> tuple[Tensor, ...]:
        plan, dtype, is_weighted = self._plan, self._dtype, self._weight is not None
        parts, cells, limbs, room = (
            sizes.from_data(element(x)) for x in (plan.parts, plan.cells, plan.limbs, plan.room)
        )

        def empty_cell(*i: Expr) -> Expr:
            most, least = np.iinfo(dtype).max, np.iinfo(dtype).min
            return select(i[2] == LOW, most, select(i[2] == HIGH, least, scalar(0, dtype)))

        outputs = [
            compute([parts, cells + 1, WEIGHT + (limbs if is_weighted else 1)], empty_cell),
            windows.uninitialized([parts, room, 2 + is_weighted], dtype),
            windows.uninitialized([parts], INT64),
        ]
        loop = shaped.forall(sizes.extent(parts), [x.value for x in outputs], **{IN_BOUNDS: True})
        block = loop.regions[0].blocks[0]
        with ir.InsertionPoint(block):
            part, *wholes = block.arguments
            places: list[tuple[list[Extent], list[Extent]]] = [
                ([Expr(part), *[0] * (x.ndim - 1)], [1, *extents(x.shape[1:])]) for x in outputs
            ]
            tally, kept, count = (
                Expr(shaped.extract_slice(whole, *place))
                for whole, place in zip(wholes, places, strict=True)
            )
            tally, kept, found = task(Expr(part), [tally, kept, index(0)])
            written = zip((tally, kept, _stored(count, found, 0)), wholes, places, strict=True)
            shaped.end_forall(*((own.value, whole, *place) for own, whole, place in written))
        pairs = zip(loop.results, outputs, strict=True)
        return tuple(tensor.Tensor(result, x.dtype, x.shape) for result, x in pairs)

    def strip(self, count: Extent, entry: Entries, state: State) -> State:
        def enter_all() -> State:
            tally = fold(0, count, 1, state[:1], lambda k, own: [self._entered(own[0], *entry(k))])
            return [*tally, *state[1:]]

        types = [x.type for x in state]
        return if_else(self._bits == 0, types, enter_all, lambda: self.sift(count, entry, state))

    def sift(self, count: Extent, entry: Entries, state: State) -> State:
        def note(k: Expr, listed: State) -> State:
            is_hit = element(self._plan.has_intervals, as_position(entry(k)[0]))
            return [_stored(listed[0], k, listed[1]), listed[1] + as_position(is_hit)]

        def enter(number: Expr, state: State) -> State:
            fields = entry(as_position(shaped.extract(hits.value, [number])))
            (tally, kept, found), cell = state, self._cell(*fields[:2])
            for k, field in enumerate(fields):
                kept = _stored(kept, field, 0, found.minimum(self._room - 1), k)
            found += (cell < self._cells).resize(found.type)
            return [self._entered(tally, cell, *fields[1:]), kept, found]

        uninitialized = Expr(shaped.empty([STRIP], int_type(16)))
        hits, number = fold(0, count, 1, [uninitialized, index(0)], note)
        return fold(0, number, 1, state, enter)

    def _cell(self, home: Expr, key: Expr) -> Expr:
        """Bisects the intervals in a cell of the root, which seldom has more than one."""
        home, key, intervals = as_position(home), cast(key, INT64), self._plan.intervals
        first, stop = (as_position(element(self._plan.firsts, at)) for at in (home, home + 1))
        steps = bits_for(stop - first)

        def halve(step: Expr, state: State) -> State:
            probe = (state[0] + (index(1) << (steps - 1 - step))).minimum(stop - 1)
            return [select(element(intervals, probe, 0) <= key, probe, state[0])]

        [number] = fold(0, steps, 1, [first], halve)
        low, high, shift = (element(intervals, number, k) for k in range(3))
        distance = Expr((key - low).value, unsigned=True)
        cell = (number << self._bits) + as_position(distance >> shift)
        return select(distance <= high - low, cell, self._cells)

    def _entered(self, tally: Expr, cell: Expr, key: Expr, weight: Expr | None = None) -> Expr:
        def old(field: Extent) -> Expr:
            return shaped.extract(tally.value, [0, cell, field])

        cell, key = as_position(cell), cast(key, self._dtype)
        tally = _stored(tally, old(LOW).minimum(key), 0, cell, LOW)
        tally = _stored(tally, old(HIGH).maximum(key), 0, cell, HIGH)
        if weight is None or self._weight is None:
            return _stored(tally, old(WEIGHT) + 1, 0, cell, WEIGHT)
        limb, terms = terms_of(weight, self._weight, *self._scale)
        for k, term in enumerate(terms):
            field = as_position(limb) + (WEIGHT + k)
            tally = _stored(tally, old(field) + term, 0, cell, field)
        return tally


def _entries(
    x: Tensor,
    weights: Tensor | None,
    column_axis: int,
    plan: Plan,
    has_nat: bool,
    first: Sequence[Extent],
    lengths: Sequence[Extent],
) -> Entries:
    """Of one strip. What is left out of the fit gets the cell after the root's last."""

    def read(array: Tensor, loops: IndexMap, row: int = 0) -> Expr:
        with builder.outside:
            start = [row if loop is None else first[loop] for loop in loops]
            shape = [1 if loop is None else lengths[loop] for loop in loops]
            part = shaped.extract_slice(array.value, start, shape)
        return typed(builder.read(part, loops).value, array.dtype)

    nowhere = cast(element(plan.root_cells), INT32)
    with GenericBuilder(lengths) as builder:
        value = read(x, (0, 1))
        fields, counts = [key_of(value)], ~value.is_nan() if value.is_float else index(0) == 0
        if has_nat:
            counts &= value > NAT
        cell = root_cell(fields[0], *(read(plan.root, (None, column_axis), k) for k in range(5)))
        if weights is not None:
            loops = (None if sizes.is_one(size) else k for k, size in enumerate(weights.shape))
            weight = read(weights, tuple(loops))
            counts &= weight > 0
            fields.append(bits_of_weight(weight))
        fields.insert(0, select(counts, cast(cell, INT32), nowhere))
        with builder.outside:
            outputs = [Operand(shaped.empty(lengths, field.type), (0, 1)) for field in fields]
        builder.write(outputs)
        results = builder.finish(fields, **{IN_BOUNDS: True, MINOR: True}).results
    vectors = [shaped.collapse(result, [2]) for result in results]
    return lambda k: [shaped.extract(vector, [k]) for vector in vectors]


@jit(target="cpu", static_argnames=("column_axis", "has_nat"))
def tally(
    x: Tensor, weights: Tensor | None, column_axis: int, plan: Plan, has_nat: bool = False
) -> tuple[Tensor, ...]:
    """For each part of the rows: its cells, the entries that it has kept, and their number.

    One more cell has what belongs in none. `x` is a matrix with at least one element and fewer
    than 2**31, and `weights` broadcasts to it. With `has_nat`, it holds the ticks of times.
    """
    tasks = _Tasks(plan, key_dtype(x.dtype), None if weights is None else weights.dtype)
    shape, order = extents(x.shape), 1 if column_axis else -1
    rows, columns = index(shape[1 - column_axis]), shape[column_axis]
    share = index(ceil_divide(rows, as_position(element(plan.parts))))
    inner = index(smaller(columns, STRIP_COLUMNS) if column_axis else share.minimum(STRIP))
    height, width = [STRIP // inner, inner][::order]

    def task(part: Expr, state: State) -> State:
        start, stop = (part * share).minimum(rows), ((part + 1) * share).minimum(rows)

        def some_columns(column: Expr, state: State) -> State:
            across = 1 if isinstance(columns, int) else width.minimum(columns - column)

            def strip(row: Expr, state: State) -> State:
                down = height.minimum(stop - row)
                first, lengths = [row, column][::order], [down, across][::order]
                entry = _entries(x, weights, column_axis, plan, has_nat, first, lengths)
                return tasks.strip(down * across, entry, state)

            return fold(start, stop, height, state, strip)

        return fold(0, columns, width, state, some_columns)

    return tasks.run(task)


@jit(target="cpu", static_argnames="weight")
def tally_kept(
    kept: Tensor, counts: Tensor, weight: DType | None, plan: Plan
) -> tuple[Tensor, ...]:
    """As `tally`, for the entries that an earlier pass has kept, with as many parts."""
    tasks = _Tasks(plan, kept.dtype, weight)

    def task(part: Expr, state: State) -> State:
        count, width = as_position(element(counts, part)), 2 + (weight is not None)

        def strip(first: Expr, state: State) -> State:
            def entry(k: Expr) -> list[Expr]:
                return [element(kept, part, first + k, field) for field in range(width)]

            return tasks.sift((count - first).minimum(STRIP), entry, state)

        return fold(0, count, STRIP, state, strip)

    return tasks.run(task)
