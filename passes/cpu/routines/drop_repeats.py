"""Leaves out most of the elements of a vector that equal an earlier one.

Each task takes a part of the vector, and remembers what it has seen in a hash table of its own.
The table may forget: a key that finds no slot near its home replaces the one there. So keys that
collide cost a few probes at most, and are merely kept more often. Where too many elements are kept
for it to pay, the routine gives up, and the count is the vector's length.

dialect/forms/distinct.py describes the outputs.
"""

from dataclasses import dataclass

from linfuse.dialect.builder import (
    Expr,
    advance,
    bit_length,
    bits_for,
    ceil_divide,
    if_else,
    index,
    index_type,
    int_type,
    loop_while,
    select,
    when,
)
from linfuse.passes.support.llvm import intrinsic, word

from .sets.arguments import Equality, Notes, has_order, noted_in
from .tools.calls import Call
from .tools.hashing import GOLDEN
from .tools.loops import fold, for_range
from .tools.memory import Pointer, scratch, stack
from .tools.tasks import tasks

MIN_LENGTH, MAX_LENGTH = 1 << 10, (1 << 31) - 1
"""A shorter vector is sorted in microseconds. The positions in a longer one outgrow 32 bits."""

SPLIT_LENGTH, MAX_PARTS = 1 << 17, 64
"""From this length on there are two parts, and twice as many for four times the length. Each part
keeps its own copy of each value, so they are few."""

MAX_SLOT_BITS = 21
"""A table of 8 MB. Probing a larger one takes about as long as sorting."""

PROBES = 8
"""In a table that is half full, about one key in 300 lies further from its home."""

SHARE, SHARE_WITHOUT_ORDER = 4, {64: 16, 32: 32, 16: 32, 8: 32}
"""A part may keep one in so many elements. Beyond that the misses cost what the sort saves. A sort
that gives no order is faster, and more so for elements of fewer bits."""

BLOCKS = 64
"""A part is judged after each of its blocks."""

AHEAD = 512
"""Keys that are being fetched, which saves a tenth where they come from memory."""

SAMPLES = 64
"""Elements that estimate the range. They miss about 3% of it."""


def write(call: Call) -> None:
    count, values, *others = call.arrays([1], [0, 1, 1, *[1] * len(noted_in(call))])[1:]
    [x] = call.inputs
    call.expect_elements([count], int_type(64))
    call.expect_elements([values], x.element)
    call.expect_sizes([values.size], [x.size])
    keys, notes = x.data.cast(int_type(x.bits)), Notes.of(call, others, x.size)
    share = SHARE if has_order(call) else SHARE_WITHOUT_ORDER[x.bits]

    count.data[0] = x.size
    with when((x.size >= MIN_LENGTH) & (x.size <= MAX_LENGTH)):
        span = _span(keys, x.size)
        is_dense = span.compare("ult", (x.size // share).minimum(1 << MAX_SLOT_BITS))
        parts = _parts(x.size, select(is_dense, span * share, 0))
        length, counts = index(ceil_divide(x.size, parts)), stack(MAX_PARTS, index_type())
        bits = bits_for(select(is_dense, span + span // 4, 0).maximum(2 * length // SHARE))
        bits = bits.minimum(MAX_SLOT_BITS)
        room = (index(1) << bits) + 2 * PROBES
        with scratch(parts * room, int_type(32)) as slots:
            with tasks(parts) as number:
                start, table = number * length, _Table(slots + number * room, bits, is_dense)
                part = _Part(keys + start, notes.after(start), Equality(call, x), start, table)
                counts[number] = part.thin((x.size - start).minimum(length), share)

        def join(part: Expr, total: list[Expr]) -> list[Expr]:
            with for_range(0, counts[part]) as k:
                notes.positions[total[0] + k] = at = notes.positions[part * length + k]
                values.data.cast(keys.element)[total[0] + k] = keys[at]
            return [total[0] + counts[part]]

        [fewest] = fold(0, parts, 1, [index(0)], lambda k, n: [n[0].minimum(counts[k])])
        with when(fewest >= 0):
            [count.data[0]] = fold(0, parts, 1, [index(0)], join)


def _parts(length: Expr, least: Expr) -> Expr:
    """A power of two, which threads share evenly. No part is shorter than `least`."""
    wanted = index(1) << (bit_length(length // SPLIT_LENGTH) + 1 >> 1)
    allowed = index(1) << bit_length(length // least.maximum(1)) - 1
    return wanted.minimum(allowed).minimum(MAX_PARTS)


def _span(keys: Pointer, length: Expr) -> Expr:
    """The distance between the least and the greatest of some keys, which may wrap around."""

    def step(k: Expr, ends: list[Expr]) -> list[Expr]:
        distance = (keys[k * (length // SAMPLES)] - keys[0]).resize(index_type())
        return [ends[0].minimum(distance), ends[1].maximum(distance)]

    low, high = fold(1, SAMPLES, 1, [index(0), index(0)], step)
    return high - low


class _Table:
    """A slot has the position of a kept key in its part. An empty one has 0, that of the first.

    Keys that are `dense` have their low bits as their home, so that none collide.
    """

    def __init__(self, slots: Pointer, bits: Expr, is_dense: Expr) -> None:
        self.slots, self.is_dense, self._shift = slots, is_dense, word(64 - bits)
        self._factor = select(is_dense, word(1) << self._shift, GOLDEN)
        slots.clear((index(1) << bits) + PROBES)

    def home(self, key: Expr) -> Expr:
        product = key.resize(int_type(64)) * self._factor
        return (product.as_unsigned() >> self._shift).resize(index_type())

    def __getitem__(self, place: Expr) -> Expr:
        return self.slots[place].as_unsigned().resize(index_type())


@dataclass(frozen=True)
class _Part:
    """The `keys` and the `notes` from `start` on."""

    keys: Pointer
    notes: Notes
    equality: Equality
    start: Expr
    table: _Table

    def thin(self, length: Expr, share: int) -> Expr:
        """How many are kept, or -1 if it gives up."""

        def pays(done: Expr, count: Expr) -> Expr:
            # Random draws from as many values as may be kept give the first block twice as many.
            has_repeats = self.table.is_dense | (done - count >= done * share // (4 * BLOCKS))
            return has_repeats & (count <= length // share)

        def take_block(done: Expr, count: Expr) -> list[Expr]:
            stop = (done + length // BLOCKS).minimum(length)
            return [stop, *fold(done, stop, 1, [count], self._take)]

        start = [index(1), self._keep(index(0), index(0))]
        done, count = loop_while(start, lambda done, n: (done < length) & pays(done, n), take_block)
        return select(pays(done, count), count, -1)

    def _keep(self, at: Expr, count: Expr) -> Expr:
        self.notes.positions[count] = position = (self.start + at).resize(int_type(32))
        if self.notes.firsts:
            self.notes.firsts[at] = position
        if self.notes.repeats:
            self.notes.repeats[at] = 0
        return count + 1

    def _take(self, i: Expr, carried: list[Expr]) -> list[Expr]:
        [count], key, table, notes = carried, self.keys[i], self.table, self.notes

        def is_it(at: Expr) -> Expr:
            return (self.keys[at] == key) & ~self.equality.is_alone(key)

        def drop(first: Expr) -> list[Expr]:
            if notes.firsts:
                notes.firsts[i] = (self.start + first).resize(int_type(32))
            if notes.repeats:
                notes.repeats[first] = notes.repeats[first] + 1
            return [count]

        def is_another(place: Expr) -> Expr:
            return (place < home + PROBES) & (table[place] != 0) & ~is_it(table[place])

        def probe() -> list[Expr]:
            def keep() -> list[Expr]:
                table.slots[select(found == 0, place, home)] = i.resize(int_type(32))
                return [self._keep(i, count)]

            found = table[place := advance(home, 1, is_another)]
            return if_else(is_it(found), [count.type], lambda: drop(found), keep)

        self.keys.prefetch(i + AHEAD)
        is_home = is_it(first := table[home := table.home(key)])
        is_home = intrinsic("llvm.expect", [is_home, is_home.like(1)], is_home.type)
        return if_else(is_home, [count.type], lambda: drop(first), probe)
