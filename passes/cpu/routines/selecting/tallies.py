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

from .rows import BLOCK, Rows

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

    def tally(self, row: Expr, start: Expr, length: Expr, chunk: Expr, kept: Pointer) -> Expr:
        """Counts one chunk. Gives how many keys lie inside, which it has written to `kept`."""
        rows = self.rows
        source = rows.data + (row * rows.length + start)
        given = source, length, self.keys(row), self.used[row], self.counts(row, chunk + 1), kept
        body = functools.partial(_tally, rows)
        return shared(f"tally_{rows.name}", body, given, [index_type()])[0]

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
    keys = stack(BLOCK + rows.lanes, rows.type)
    counts.clear(brackets * COUNTS)

    def block(start: Expr, state: list[Expr]) -> list[Expr]:
        size = (length - start).minimum(BLOCK)
        rows.load_keys(source + start, size, keys)

        def bracket(k: Expr, state: list[Expr]) -> list[Expr]:
            found = _sift(rows, keys, size, ends[k * 2], ends[k * 2 + 1], kept + state[0])
            for place, number in enumerate(found):
                counts[k * COUNTS + place] += number
            return [state[0] + (found[2] - found[1])]

        return fold(0, brackets, 1, state, bracket)

    return fold(0, select(brackets > 0, length, 0), BLOCK, [index(0)], block)


def _sift(
    rows: Rows, keys: Pointer, size: Expr, low: Expr, high: Expr, kept: Pointer
) -> list[Expr]:
    """The four counts. Keys that equal an end are not kept, so ties cost nothing."""

    def step(at: Expr, state: list[Expr]) -> list[Expr]:
        vector, (inside, *counts) = keys.load(at, rows.lanes), state
        masks = vector < low, vector > low, vector > high
        is_inside = masks[1] & (vector < high)
        kept[inside] = compress(rows.cpu, vector, is_inside)
        counts = [select(mask, n + 1, n) for mask, n in zip(masks, counts, strict=True)]
        return [inside + count_true(is_inside), *counts]

    zeros = constant(0, rows.type).splat(rows.lanes)
    inside, *counts = fold(0, size, rows.lanes, [index(0), zeros, zeros, zeros], step)
    below, over_low, over_high = (reduced(n, "add").resize(index_type()) for n in counts)
    padded = (size + (rows.lanes - 1)) & -rows.lanes
    to_low, to_high = ((padded - over).minimum(size) for over in (over_low, over_high))
    return [below, to_low, to_low + inside, to_high]
