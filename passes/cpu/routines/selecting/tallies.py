"""One pass on all threads that counts the keys around brackets, and keeps those inside them.

A bracket is a low and a high key. It has four counts: of the keys below the low one, up to it,
below the high one, and up to that.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from linfuse.dialect.builder import (
    Expr,
    Extent,
    constant,
    fold,
    for_range,
    index,
    index_type,
    select,
)
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.cpu.routines.tools.functions import shared
from linfuse.passes.cpu.routines.tools.lanes import compress, count_true, reduced
from linfuse.passes.cpu.routines.tools.memory import Pointer, scratch, stack

from .rows import BLOCK, CHUNK, Rows

COUNTS = 4


@dataclass
class Brackets:
    """Row r has `used[r]` of them, in ascending order, and room for `most`."""

    rows: Rows
    most: Expr
    used: Pointer
    _keys: Pointer
    _counts: Pointer

    def keys(self, row: Expr) -> Pointer:
        return self._keys + row * self.most * 2

    def counts(self, row: Expr, chunks: Extent) -> Pointer:
        """Once they are tallied, the counts of the first `chunks` of a row."""
        return self._counts + (row * (self.rows.chunks + 1) + chunks) * self.most * COUNTS

    def tally(self, number: Expr, kept: Pointer) -> list[Expr]:
        """Counts a chunk. Gives how many keys it has written to `kept`, and the greatest of all."""
        rows, (row, start, length) = self.rows, self.rows.chunk(number)
        source, counts = rows.data + (row * rows.length + start), self.counts(row, start // CHUNK + 1)
        given = source, length, self.keys(row), self.used[row], counts, kept
        body = functools.partial(_tally, rows)
        return shared(f"tally_{rows.name}", body, given, [index_type(), rows.type])

    def add_up(self, row: Expr) -> None:
        counts, width = self.counts(row, 0), self.most * COUNTS
        counts.clear(width)
        with for_range(0, self.rows.chunks) as chunk, for_range(0, self.used[row] * COUNTS) as k:
            at = chunk * width + k
            counts[at + width] += counts[at]


@contextmanager
def brackets_for(rows: Rows, count: Expr, most: Expr) -> Iterator[Brackets]:
    """For the first `count` rows."""
    words = count + count * (rows.chunks + 1) * most * COUNTS
    with scratch(words, index_type()) as used, scratch(count * most * 2, rows.type) as keys:
        yield Brackets(rows, most, used, keys, used + count)


def _tally(
    rows: Rows,
    source: Pointer,
    length: Expr,
    ends: Pointer,
    brackets: Expr,
    counts: Pointer,
    kept: Pointer,
) -> list[Expr]:
    keys, near = (stack(BLOCK + rows.lanes, rows.type) for _ in range(2))
    counts.clear(brackets * COUNTS)

    def block(start: Expr, state: list[Expr]) -> list[Expr]:
        size = (length - start).minimum(BLOCK)
        least, greatest = rows.load_keys(source + start, size, keys)

        def bracket(k: Expr, so_far: list[Expr]) -> list[Expr]:
            low, high = ends[k * 2], ends[k * 2 + 1]
            is_apart = (greatest < low) | (least > high)
            below, count = _sift(rows, keys, select(is_apart, 0, size), low, high, True, near)
            below = select(greatest < low, size, below)
            count = count.minimum(size - below)  # Without the keys that follow the block.
            # Keys that equal an end are not kept, so ties cost no memory.
            near[count] = high.splat(rows.lanes)
            lows, inside = _sift(rows, near, count, low, high, False, kept + so_far[0])
            lows = lows.minimum(count)
            for place, more in enumerate((0, lows, lows + inside, count)):
                counts[k * COUNTS + place] += below + more
            return [so_far[0] + inside]

        return [*fold(0, brackets, 1, state[:1], bracket), state[1].maximum(greatest)]

    nothing = [index(0), constant(~rows.greatest, rows.type)]
    return fold(0, select(brackets > 0, length, 0), BLOCK, nothing, block)


def _sift(
    rows: Rows, keys: Pointer, size: Expr, low: Expr, high: Expr, with_ends: bool, kept: Pointer
) -> list[Expr]:
    """Keeps the keys between two ends. Gives how many lie below them, and how many they are."""

    def step(at: Expr, counts: list[Expr]) -> list[Expr]:
        vector = keys.load(at, rows.lanes)
        is_past = vector >= low if with_ends else vector > low
        is_inside = is_past & (vector <= high if with_ends else vector < high)
        kept[counts[1]] = compress(rows.cpu, vector, is_inside)
        return [counts[0] + (rows.lanes - count_true(is_past)), counts[1] + count_true(is_inside)]

    return fold(0, size, rows.lanes, [index(0)] * 2, step)
