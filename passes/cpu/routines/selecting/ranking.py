"""Finds the keys of some ranks in each row, by Floyd and Rivest's method.

A sample of a long row gives brackets, in which the ranks most likely lie. One pass keeps the few
keys inside those, and quickselect finishes. It gets all keys of a row that is short, has too many
brackets, or has a rank outside them.
"""

from collections.abc import Callable
from typing import NamedTuple

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    advance,
    bit_length,
    constant,
    emit,
    if_else,
    index,
    index_type,
    int_type,
    select,
    when,
)
from linfuse.passes.cpu.routines.tools.calls import Array, Call
from linfuse.passes.cpu.routines.tools.hashing import GOLDEN
from linfuse.passes.cpu.routines.tools.loops import fold, for_range
from linfuse.passes.cpu.routines.tools.memory import Pointer, scratch, scratches
from linfuse.passes.cpu.routines.tools.tasks import tasks
from linfuse.passes.support import llvm

from .quickselect import quickselect, room_for
from .rows import BLOCK, CHUNK, Rows
from .tallies import COUNTS, Brackets

LONG_ROW = 1 << 13
"""The brackets of a shorter one would hold over a quarter of its keys, and so save no time."""

MAX_BRACKETS = 12
"""Each is a pass over keys in the L1 cache. More are slower than quickselect of all keys."""

DEVIATIONS, SLACK = 3.5, 8
"""A bracket reaches this many standard deviations to each side of a rank's place in the sample,
and this many places more. It then misses less than once in 2,000 times."""


class Ranks(NamedTuple):
    """Those of one row, in ascending order, and where each stood in the operand."""

    ascending: Pointer
    places: Pointer
    size: Expr


class Found(NamedTuple):
    ranks: Ranks
    keys: Pointer
    """One for each of the ascending ranks."""
    greatest: Expr
    """Of the keys that were looked at, among which are all NaNs."""


def find(call: Call, rows: Rows, ranks: Array, use: Callable[[Expr, Found], None]) -> None:
    """Runs `use(row, found)` in a task for each row, unless the rows are empty."""
    call.expect(ranks.element == int_type(64), "ranks of i64")
    count = ranks.shape[-1]
    busy = select((rows.length > 0) & (count > 0), rows.count, 0)
    long = select(rows.length > LONG_ROW, busy, 0)
    words = [(size, index_type()) for size in (long, long, ranks.size, ranks.size)]
    rooms = *words, *Brackets.rooms(rows, long, count), (long * rows.length, rows.type)
    with scratches(*rooms) as (ends, peaks, ascending, places, *arrays, inside):
        brackets = Brackets(rows, count, *arrays)
        ranks_of = _in_order(ranks, rows.length, ascending, places)
        with tasks(long) as row:
            _choose_brackets(rows, row, ranks_of(row), brackets)
            ends[row], peaks[row] = row * rows.length, ~rows.greatest
        room = CHUNK + BLOCK + rows.lanes
        with tasks(long * rows.chunks) as number, scratch(room, rows.type) as kept:
            row, (size, greatest) = rows.chunk(number)[0], brackets.tally(number, kept)
            (peaks + row).update_atomically("max", greatest.resize(index_type()))
            # The order in which the tasks come changes no key's rank.
            (inside + (ends + row).update_atomically("add", size)).copy_from(kept, size)
        with (
            rows.shares(busy) as (first, last),
            scratches(
                (count, index_type()),
                (count, rows.type),
                (room_for(rows, rows.length + count * 2), rows.type),
            ) as (wanted, found, keys),
            for_range(first, last) as row,
        ):
            own = ranks_of(row)
            [is_hit] = if_else(
                long > 0,
                [int_type(1)],
                lambda: [_rank_inside(brackets, row, own, wanted)],
                lambda: [constant(0, int_type(1))],
            )
            length, greatest = if_else(
                is_hit,
                [index_type(), rows.type],
                lambda: [
                    _copy_inside(brackets, row, inside, ends[row], keys),
                    peaks[row].resize(rows.type),
                ],
                lambda: [rows.length, _load_all(rows, row, own, wanted, keys)],
            )
            quickselect(rows, keys, length, wanted, count, found)
            use(row, Found(own, found, greatest))


def _in_order(
    ranks: Array, length: Expr, ascending: Pointer, places: Pointer
) -> Callable[[Expr], Ranks]:
    """Sorts by insertion, as ranks are few and mostly in order. It also keeps them in range."""
    count, given = ranks.shape[-1], ranks.data.cast(index_type())
    with for_range(0, ranks.size, count.maximum(1)) as start, for_range(0, count) as k:
        rank = given[start + k].minimum(length - 1).maximum(0)

        def moves_up(at: Expr) -> Expr:
            before = (at - 1).maximum(start)
            with when(is_greater := (at > start) & (ascending[before] > rank)):
                ascending[at], places[at] = ascending[before], places[before]
            return is_greater

        ascending[start + k] = rank
        at = advance(start + k, -1, moves_up)
        ascending[at], places[at] = rank, k
    stride = count if len(ranks.shape) > 1 else index(0)
    return lambda row: Ranks(ascending + row * stride, places + row * stride, count)


def _choose_brackets(rows: Rows, row: Expr, ranks: Ranks, brackets: Brackets) -> None:
    """A sample of about n^(2/3) keys costs as much as the keys that it leaves inside."""
    size = index(1) << (bit_length(rows.length) * 2 // 3 - 1)
    rooms = (ranks.size * 2, index_type()), (room_for(rows, size), rows.type)
    with scratches(*rooms) as (places, sample):

        def widen(k: Expr, state: list[Expr]) -> list[Expr]:
            """A bracket that meets the one before joins it."""
            used, reach = state
            low, high = _around(ranks.ascending[k], rows.length, size)
            used += select(low > reach, index(1), 0)
            with when(low > reach):
                places[used * 2 - 2] = low
            places[used * 2 - 1] = reach = high.maximum(reach)
            return [used, reach]

        used, _ = fold(0, ranks.size, 1, [index(0), index(-1)], widen)
        brackets.used[row] = select(used <= MAX_BRACKETS, used, 0)
        with when(used <= MAX_BRACKETS):
            _draw(rows, row, size, sample)
            quickselect(rows, sample, size, places, used * 2, brackets.keys(row))


def _around(rank: Expr, length: Expr, size: Expr) -> tuple[Expr, Expr]:
    real = ir.F64Type.get()
    share, whole, places = (
        llvm.word(x).convert("arith.sitofp", real) for x in (rank, length, size)
    )
    share /= whole
    reach = emit("llvm.intr.sqrt", real, places * share * (1 - share)) * DEVIATIONS + SLACK
    low, high = (
        x.convert("arith.fptosi", int_type(64)).resize(index_type())
        for x in (places * share - reach, places * share + reach)
    )
    return low.maximum(0), high.minimum(size - 1)


def _draw(rows: Rows, row: Expr, size: Expr, sample: Pointer) -> None:
    """One key from each of `size` stretches, at a scattered place so that no period can match."""
    source, stretch = rows.at(row), rows.length // size
    with for_range(0, size) as k:
        fraction = (k * k * GOLDEN).as_unsigned() >> 48
        start = (k * rows.length) >> (bit_length(size) - 1)
        sample[k] = rows.key(source[start + ((fraction * stretch) >> 16)])
    # A bracket that reaches an end of the sample is open there.
    sample[0], sample[1] = ~rows.greatest, rows.greatest


def _rank_inside(brackets: Brackets, row: Expr, ranks: Ranks, wanted: Pointer) -> Expr:
    """Writes the ranks among the keys that `_copy_inside` gives. Tells whether all are there."""
    brackets.add_up(row)
    counts = brackets.counts(row, brackets.rows.chunks)

    def one_rank(k: Expr, state: list[Expr]) -> list[Expr]:
        rank = ranks.ascending[k]

        def past(bracket: Expr, state: list[Expr]) -> list[Expr]:
            below, to_low, under_high, to_high = (
                counts[bracket * COUNTS + place] for place in range(COUNTS)
            )
            before = (rank.minimum(under_high) - to_low + 1).maximum(0)
            before += select(rank >= to_high, index(1), 0)
            return [state[0] + before, state[1] | (below <= rank) & (rank < to_high)]

        nowhere = [index(0), constant(0, int_type(1))]
        wanted[k], is_hit = fold(0, brackets.used[row], 1, nowhere, past)
        return [state[0] & is_hit]

    return fold(0, ranks.size, 1, [constant(1, int_type(1))], one_rank)[0]


def _copy_inside(brackets: Brackets, row: Expr, inside: Pointer, end: Expr, keys: Pointer) -> Expr:
    """Each end of a bracket stands for all keys that equal it."""
    start, ends = row * brackets.rows.length, brackets.used[row] * 2
    keys.copy_from(brackets.keys(row), ends)
    (keys + ends).copy_from(inside + start, end - start)
    return end - start + ends


def _load_all(rows: Rows, row: Expr, ranks: Ranks, wanted: Pointer, keys: Pointer) -> Expr:
    wanted.copy_from(ranks.ascending, ranks.size)
    return rows.load_keys(rows.at(row), rows.length, keys)[1]
