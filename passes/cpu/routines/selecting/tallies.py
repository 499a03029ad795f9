"""One pass on all threads that counts the keys around brackets, and keeps those inside them.

A bracket is a low and a high key. It has four counts: of the keys below the low one, up to it,
below the high one, and up to that.
"""

import functools
from dataclasses import dataclass

from linfuse.dialect.builder import Expr, Extent, constant, index, index_type
from linfuse.passes.cpu.routines.tools.functions import shared
from linfuse.passes.cpu.routines.tools.lanes import compress, count_true
from linfuse.passes.cpu.routines.tools.loops import fold, for_range
from linfuse.passes.cpu.routines.tools.memory import Pointer, Room, stack

from .rows import BLOCK, CHUNK, Rows

COUNTS = 4


@dataclass
class Brackets:
    """Row r has `used[r]` of them, in ascending order, and room for `most`."""

    rows: Rows
    most: Expr
    used: Pointer
    _counts: Pointer
    _keys: Pointer

    @staticmethod
    def rooms(rows: Rows, count: Expr, most: Expr) -> list[Room]:
        """For its three arrays, with `count` rows."""
        counts = count * (rows.chunks + 1) * most * COUNTS
        return [(count, index_type()), (counts, index_type()), (count * most * 2, rows.type)]

    def keys(self, row: Expr) -> Pointer:
        return self._keys + row * self.most * 2

    def counts(self, row: Expr, chunks: Extent) -> Pointer:
        """Once they are tallied, the counts of the first `chunks` of a row."""
        return self._counts + (row * (self.rows.chunks + 1) + chunks) * self.most * COUNTS

    def tally(self, number: Expr, kept: Pointer) -> list[Expr]:
        """Counts a chunk. Gives how many keys it has written to `kept`, and a key that is NaN's if
        the chunk has one. A block and a vector after those keys may be overwritten."""
        rows, (row, start, length) = self.rows, self.rows.chunk(number)
        source, counts = rows.at(row, start), self.counts(row, start // CHUNK + 1)
        given = source, length, self.keys(row), self.used[row], counts, kept
        body = functools.partial(_tally, rows)
        return shared(f"tally_{rows.name}", body, given, [index_type(), rows.type])

    def add_up(self, row: Expr) -> None:
        counts, width = self.counts(row, 0), self.most * COUNTS
        counts.clear(width)
        with for_range(0, self.rows.chunks) as chunk, for_range(0, self.used[row] * COUNTS) as k:
            at = chunk * width + k
            counts[at + width] += counts[at]


def _tally(
    rows: Rows,
    source: Pointer,
    length: Expr,
    ends: Pointer,
    brackets: Expr,
    counts: Pointer,
    kept: Pointer,
) -> list[Expr]:
    near, keys = (stack(BLOCK + rows.lanes, type) for type in (source.element, rows.type))
    counts.clear(brackets * COUNTS)

    def block(start: Expr, state: list[Expr]) -> list[Expr]:
        size = (length - start).minimum(BLOCK)

        def bracket(k: Expr, state: list[Expr]) -> list[Expr]:
            low, high = ends[k * 2], ends[k * 2 + 1]
            below, count = _narrow(rows, source + start, size, low, high, near)
            _, greatest = rows.load_keys(near, count, keys)
            found = _sift(rows, keys, count, low, high, kept + state[0])
            # An element that another thread changes may be met in several brackets.
            found[2] = found[2].minimum(found[1] + length - state[0])
            for place, more in enumerate(found):
                counts[k * COUNTS + place] += below + more
            return [state[0] + (found[2] - found[1]), state[1].maximum(greatest)]

        return fold(0, brackets, 1, state, bracket)

    return fold(0, length, BLOCK, [index(0), constant(~rows.greatest, rows.type)], block)


def _narrow(
    rows: Rows, source: Pointer, size: Expr, low: Expr, high: Expr, near: Pointer
) -> list[Expr]:
    """Keeps the elements that may lie in a bracket. Gives how many of the others are below it, and
    how many it kept. The last few are always kept, so there is no mask, and one at least."""
    whole = (size - 1) & -rows.lanes

    def step(at: Expr, counts: list[Expr]) -> list[Expr]:
        source.prefetch(at + BLOCK)
        vector = source.load(at, rows.lanes)
        is_past, is_before = rows.may_lie_in(vector, low, high)
        chosen = compress(rows.cpu, vector.resize(rows.type), is_near := is_past & is_before)
        near[counts[1]] = chosen.resize(near.element)
        return [counts[0] + count_true(is_past), counts[1] + count_true(is_near)]

    past, count = fold(0, whole, rows.lanes, [index(0)] * 2, step)
    (near + count).copy_from(source + whole, size - whole)
    return [whole - past, count + (size - whole)]


def _sift(
    rows: Rows, keys: Pointer, size: Expr, low: Expr, high: Expr, kept: Pointer
) -> list[Expr]:
    """The four counts. Keys that equal an end are not kept, so ties cost no memory."""

    def step(at: Expr, counts: list[Expr]) -> list[Expr]:
        vector = keys.load(at, rows.lanes)
        is_inside = (vector > low) & (vector < high)
        kept[counts[2]] = compress(rows.cpu, vector, is_inside)
        masks = vector < low, vector <= low, is_inside, vector <= high
        return [n + count_true(mask) for n, mask in zip(counts, masks, strict=True)]

    below, to_low, inside, to_high = fold(0, size, rows.lanes, [index(0)] * COUNTS, step)
    to_low, to_high = (n.minimum(size) for n in (to_low, to_high))  # Not the keys that follow.
    return [below, to_low, to_low + inside, to_high]
