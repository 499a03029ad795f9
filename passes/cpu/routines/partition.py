"""Each row, or its positions, in an order that agrees with a stable sort at some ranks.

The inputs are the rows and a vector of ranks. The keys at those ranks cut a row into zones: the
keys that equal one of them, and those in between. Each zone keeps the order of the row. One pass
counts the zones in each chunk, and another moves the elements. An output with shorter rows gets
only their starts.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from linfuse.dialect import builder
from linfuse.dialect.builder import Expr, index, index_type, int_type, select, when
from linfuse.dialect.ir.checks import check

from .selecting.ranking import Found, find
from .selecting.rows import BLOCK, CHUNK, Rows
from .selecting.tallies import COUNTS, Brackets
from .tools.calls import Call
from .tools.lanes import compress, count_true, numbers
from .tools.loops import fold, for_range
from .tools.memory import Pointer, one_of, scratch, scratches, stack


def write(call: Call) -> None:
    x, ranks, y = call.arrays([call.rank, 1], [call.rank])
    of_positions, width = call.flag("positions"), y.shape[-1]
    wanted = int_type(64) if of_positions else x.element
    call.expect(y.element == wanted, f"an output of {wanted}")
    call.expect_sizes(y.shape[:-1], x.shape[:-1])
    rows = Rows(call, x, ties_zeros=True)
    check(width <= rows.length, ValueError, "the routine partition cannot make rows longer")
    most = ranks.size.maximum(1)
    with scratches(*Brackets.rooms(rows, rows.count, most)) as arrays:
        pivots = Brackets(rows, most, *arrays)
        pivots.used.clear(rows.count)
        find(call, rows, ranks, functools.partial(_keep_distinct, pivots))
        with rows.shares(rows.count * rows.chunks) as share, for_range(*share) as number:
            pivots.tally(number, stack(rows.lanes, rows.type))
        with for_range(0, rows.count) as row:
            pivots.add_up(row)
        with (
            rows.shares(rows.count * rows.chunks) as share,
            scratch((ranks.size * 2 + 1) * 2, index_type()) as spans,
            for_range(*share) as number,
        ):
            row, start, length = rows.chunk(number)
            zones = pivots.used[row] * 2 + 1
            left = _find_spans(pivots, row, start, length, zones, width, spans)
            with when(left > 0):
                _move(pivots, row, start, length, zones, spans, y.data + row * width, of_positions)


def _keep_distinct(pivots: Brackets, row: Expr, found: Found) -> None:
    """Each pivot is both ends of a bracket."""
    ends, keys = pivots.keys(row), found.keys

    def add(k: Expr, used: list[Expr]) -> list[Expr]:
        count = used[0] + select((k == 0) | (keys[k] != keys[(k - 1).maximum(0)]), index(1), 0)
        ends[count * 2 - 2] = ends[count * 2 - 1] = keys[k]
        return [count]

    [pivots.used[row]] = fold(0, found.ranks.size, 1, [index(0)], add)


def _find_spans(
    pivots: Brackets, row: Expr, start: Expr, length: Expr, zones: Expr, width: Expr, spans: Pointer
) -> Expr:
    """Writes where a chunk's part of each zone starts and ends. Gives their total length."""
    rows, chunk = pivots.rows, start // CHUNK
    marks = (chunk, start), (chunk + 1, start + length), (rows.chunks, rows.length)

    def one(zone: Expr, state: list[Expr]) -> list[Expr]:
        """The state counts the keys of the zones before, up to each of the marks."""
        *earlier, total = state
        is_last = zone == zones - 1  # It has no count of its own.
        at = select(is_last, 0, (zone >> 1) * COUNTS + (zone & 1))
        counts = [select(is_last, whole, pivots.counts(row, k)[at]) for k, whole in marks]
        first, last = ((earlier[2] + counts[k] - earlier[k]).minimum(width) for k in range(2))
        spans[zone * 2], spans[zone * 2 + 1] = first, last
        return [*counts, total + last - first]

    return fold(0, zones, 1, [index(0)] * 4, one)[-1]


def _move(
    pivots: Brackets,
    row: Expr,
    start: Expr,
    length: Expr,
    zones: Expr,
    spans: Pointer,
    target: Pointer,
    of_positions: bool,
) -> None:
    rows, ends = pivots.rows, pivots.keys(row)
    source, keys = rows.at(row), stack(BLOCK + rows.lanes, rows.type)
    with for_range(start, start + length, BLOCK) as offset:
        size = (start + length - offset).minimum(BLOCK)
        least, greatest = rows.load_keys(source + offset, size, keys)
        with for_range(0, zones) as zone:
            # An even zone lies between two pivots, and an odd one is a pivot.
            step = (~zone & 1).resize(rows.type)
            low = select(zone == 0, ~rows.greatest, ends[(zone - 1).maximum(0)] + step)
            high = ends[zone.minimum(zones - 2).maximum(0)] - step
            high = select(zone == zones - 1, rows.greatest, high)
            first, last = spans[zone * 2], spans[zone * 2 + 1]
            with when((first < last) & (least <= high) & (low <= greatest)):
                block = _Block(rows, keys, size, low, high, target + first, last - first)
                if of_positions:
                    count = _move_positions(block, offset)
                else:
                    elements, is_whole = source + offset, (low <= least) & (greatest <= high)
                    count = _move_elements(block, elements, is_whole)
                spans[zone * 2] = first + count


class _Block(NamedTuple):
    """Those of its keys that lie from `low` to `high` go to `target`, as far as it has `room`."""

    rows: Rows
    keys: Pointer
    size: Expr
    low: Expr
    high: Expr
    target: Pointer
    room: Expr

    def choose(self, size: Expr, read: Callable[[Expr], Expr], chosen: Pointer) -> Expr:
        """Compresses the vectors that `read` gives. Gives the count."""
        rows, span = self.rows, self.high - self.low

        def step(at: Expr, count: list[Expr]) -> list[Expr]:
            mask = (self.keys.load(at, rows.lanes) - self.low).compare("ule", span)
            vector = compress(rows.cpu, read(at).resize(rows.type), mask)
            chosen[count[0]] = vector.resize(chosen.element)
            return [count[0] + count_true(mask)]

        return fold(0, size, rows.lanes, [index(0)], step)[0]


def _move_positions(block: _Block, offset: Expr) -> Expr:
    rows = block.rows
    chosen, lanes = stack(BLOCK + rows.lanes, int_type(32)), numbers(range(rows.lanes), rows.bits)
    count = block.choose(block.size, lambda at: lanes + at.resize(rows.type), chosen)
    with builder.for_range(0, count := count.minimum(block.room)) as k:  # LLVM vectorizes it.
        block.target[k] = chosen[k].resize(index_type()) + offset
    return count


def _move_elements(block: _Block, source: Pointer, is_whole: Expr) -> Expr:
    lanes, size = block.rows.lanes, select(is_whole, 0, block.size)
    chosen, rest = (stack(count, source.element) for count in (BLOCK + lanes, lanes))
    rest.copy_from(source + (full := size & -lanes), size - full)
    count = block.choose(
        size, lambda at: one_of(at < full, source + at, rest).load(0, lanes), chosen
    )
    count = select(is_whole, block.size, count).minimum(block.room)
    block.target.copy_from(one_of(is_whole, source, chosen), count)
    return count
