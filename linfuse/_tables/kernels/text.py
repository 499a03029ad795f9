"""The steps for text, which read Arrow's buffers, and the hash table that finds a string.

Up to 31 bytes and their number fit in a *head* of 32 bytes, which is hashed and compared with no
branch on its length. The head of a longer string has a hash of it, and a match is then confirmed
by comparing all bytes. So no collision can merge two strings.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linfuse.dialect.builder import (
    Expr,
    advance,
    constant,
    create,
    emit,
    fold,
    for_range,
    if_else,
    index,
    index_type,
    int_type,
    packed,
    select,
    unpacked,
    when,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.dtypes import INT32, INT64
from linfuse.passes.cpu.vector.vectors import across, integers, vector_type
from linfuse.passes.support import llvm

from . import murmur
from .memory import (
    WORD,
    address_of,
    are_equal,
    as_index,
    copy_bytes,
    load,
    load_word,
    store,
    unsigned,
)
from .plans import address, is_valid
from .steps import BAD, CODE, Strip, step

OFFSETS, LARGE_OFFSETS, VIEWS, FIXED = "offsets", "large offsets", "views", "fixed"
"""The three words of a source are, for each of these:

- the address of the first offset, and the address and size of the bytes;
- the address of the first view, and the address and number of rows of a table, in which each
  buffer has its address and size. The views' own buffer comes first, and an empty one last;
- the address of the first value, the stride in elements, and the bytes of an element.
"""

HEAD, VIEW, INLINE = 32, 16, 12
"""Bytes: of a head, of one of Arrow's views, and the most that such a view holds itself."""

FIRST_BYTE, LENGTH, COUNT, RECORD = range(4)
"""The words that a table has for each string, beside its head."""

SLOTS, HEADS, RECORDS, BITS, SIZE, SEEDS, TABLE = *range(6), 16
"""The words that describe a table. They fill two cache lines, so that tasks share none."""

SPARSE_SLOTS = 1 << 17
"""A table with up to so many slots has eight for each string, as a second probe is a mispredicted
branch. A larger one has at least two, which misses the cache less."""


class HashTables:
    """Open addressing. A slot has the number of a string, from 1, or else 0.

    The seeds are random, so that no strings can be chosen to collide. No result depends on them.
    """

    def __init__(self, count: int, capacity: int) -> None:
        bits = max(min(8 * capacity, SPARSE_SLOTS), 2 * capacity, 2).bit_length()
        self._slots = np.zeros((count, 1 << bits), INT32)
        self._heads = np.empty((count, capacity + 2, HEAD), np.uint8)
        self.records = np.empty((count, capacity + 1, RECORD), INT64)
        self.words = (
            np.frombuffer(os.urandom(count * TABLE * WORD), INT64).reshape(count, -1).copy()
        )
        for number, words in enumerate(self.words):
            heads = address(self._heads[number])
            slots, records = address(self._slots[number]), address(self.records[number])
            words[:SEEDS] = slots, heads + -heads % HEAD, records, bits, 0


class Text(NamedTuple):
    first: Expr
    length: Expr
    room: Expr
    """The bytes from `first` to the end of the buffer. Under a null, they may be too few."""

    @property
    def is_whole(self) -> Expr:
        return unsigned(self.length) <= self.room


def _reader(strip: Strip, layout: str) -> Callable[[Expr], Text]:
    rows, second, third = strip.source

    def by_offsets(row: Expr) -> Text:
        size = 4 if layout == OFFSETS else 8
        at = rows + (strip.row + row) * size
        start, stop = (as_index(load(int_type(8 * size), at + k)) for k in (0, size))
        return Text(second + start, stop - start, third - unsigned(start).minimum(third))

    def by_views(row: Expr) -> Text:
        view = rows + (strip.row + row) * VIEW
        length, number, offset = (
            as_index(unsigned(load(int_type(32), view + k))) for k in (0, 8, 12)
        )
        is_outside = index(INLINE) - length >> 63  # A mask, since a branch would be mispredicted.
        buffer = second + ((number + 1).minimum(third - 1) & is_outside) * (2 * WORD)
        start, size = load_word(buffer), load_word(buffer, 1)
        offset = offset & is_outside | view + 4 - start & ~is_outside
        return Text(start + offset, length, (size - offset).maximum(0))

    def by_stride(row: Expr) -> Text:
        room = select(second == 1, (strip.rows - row) * third, third)
        return Text(rows + (strip.row + row) * second * third, third, room)

    return {VIEWS: by_views, FIXED: by_stride}.get(layout, by_offsets)


def _folded(a: Expr, b: Expr) -> Expr:
    low, high = create("arith.mului_extended", [a, b], [a.type] * 2).results
    return Expr(low) ^ Expr(high)


class _Table:
    def __init__(self, words: Expr) -> None:
        self._words = words
        self._slots, self._heads, self._records, self._bits = (
            load_word(words, word) for word in range(SIZE)
        )
        self._seeds = [llvm.word(load_word(words, SEEDS + k)) for k in range(HEAD // WORD)]
        self._spare = address_of(shaped.allocate([HEAD], int_type(8), "memref.alloca"))

    def record(self, number: Expr, word: int) -> Expr:
        return self._records + (number * RECORD + word) * WORD

    def find(self, text: Text, then: Callable[[Expr, Expr, Expr], Expr]) -> Expr:
        """Gives `then` the string's number or 0, the address of its slot, and its head."""

        def short(first: Expr) -> list[Expr]:
            places, length = integers(range(HEAD), int_type(8)), text.length.resize(int_type(8))
            own = select(places < length, load(places.type, first), 0)
            head = select(places == HEAD - 1, length, own)
            words = emit("vector.bitcast", vector_type(HEAD // WORD, int_type(64)), head)
            return [then(*self._probe(words, None), words)]

        def near_the_end() -> list[Expr]:
            copy_bytes(self._spare, text.first, text.length)
            return short(self._spare)

        def long() -> list[Expr]:
            content = self._hash_of_long(text)
            head = packed([content, llvm.word(text.length), content.like(0), content.like(-1)])
            return [then(*self._probe(head, text), head)]

        def unusual() -> list[Expr]:
            def whole() -> list[Expr]:
                return if_else(text.length < HEAD, types, near_the_end, long)

            return if_else(text.is_whole, types, whole, lambda: [index(BAD)])

        types, is_usual = [index_type()], (unsigned(text.length) < HEAD) & (text.room >= HEAD)
        return if_else(is_usual, types, lambda: short(text.first), unusual)[0]

    def add(self, text: Text, slot: Expr, head: Expr) -> Expr:
        number = load_word(self._words, SIZE) + 1
        store(number, self._words + SIZE * WORD)
        store(number.resize(int_type(32)), slot)
        store(head, self._heads + number * HEAD)
        for word, value in ((FIRST_BYTE, text.first), (LENGTH, text.length), (COUNT, index(0))):
            store(value, self.record(number, word))
        return number

    def _hash_of_long(self, text: Text) -> Expr:
        def mix(at: Expr, state: list[Expr]) -> list[Expr]:
            start = text.first + at.minimum(text.length - 2 * WORD)
            a, b = (load(int_type(64), start + k) for k in (0, WORD))
            return [_folded(a ^ self._seeds[0], b ^ state[0])]

        return fold(0, text.length, 2 * WORD, [self._seeds[1]], mix)[0]

    def _probe(self, head: Expr, long: Text | None) -> tuple[Expr, Expr]:
        a, b, c, d = (word ^ seed for word, seed in zip(unpacked(head), self._seeds, strict=True))
        spread = unsigned(as_index((_folded(a, b) ^ _folded(c, d)) * 0x9E3779B97F4A7C15))
        mask = (index(1) << self._bits) - 1

        def slot(place: Expr) -> Expr:
            return self._slots + (place & mask) * CODE

        def number(place: Expr) -> Expr:
            return as_index(unsigned(load(int_type(32), slot(place))))

        def is_another(place: Expr) -> Expr:
            def differs() -> list[Expr]:
                in_head = across("or", load(head.type, self._heads + found * HEAD) != head)
                if long is None:
                    return [in_head]
                first = load_word(self.record(found, FIRST_BYTE))
                return if_else(
                    in_head,
                    types,
                    lambda: [in_head],
                    lambda: [~are_equal(first, long.first, long.length)],
                )

            found, types = number(place), [int_type(1)]
            return if_else(found != 0, types, differs, lambda: [constant(0, types[0])])[0]

        place = advance(spread >> 64 - self._bits, 1, is_another)
        return number(place), slot(place)


def _encode(strip: Strip, layout: str, code: Callable[[Text], Expr]) -> None:
    read = _reader(strip, layout)
    with for_range(0, strip.rows) as row:
        store(code(read(row)).resize(int_type(32)), strip.scratch + row * CODE)


@step
def categories(strip: Strip, words: Expr, unknown: Expr, *, layout: str) -> None:
    table = _Table(words)

    def code(number: Expr, *_: Expr) -> Expr:
        return unsigned(number - 1).minimum(unknown)

    _encode(strip, layout, lambda text: table.find(text, code))


@step
def tally(strip: Strip, tables: Expr, bitmap: Expr, first_bit: Expr, *, layout: str) -> None:
    """Counts the strings that are not null in the task's table, which must have room for all.
    One that lies outside its buffer is counted as number 0."""
    table, read = _Table(tables + strip.task * (TABLE * WORD)), _reader(strip, layout)

    def count(text: Text) -> None:
        def known(number: Expr, slot: Expr, head: Expr) -> Expr:
            types = [number.type]
            return if_else(
                number == 0, types, lambda: [table.add(text, slot, head)], lambda: [number]
            )[0]

        total = table.record(table.find(text, known).maximum(0), COUNT)
        store(load_word(total) + 1, total)

    with for_range(0, strip.rows) as row:
        [counts] = if_else(
            bitmap != 0,
            [int_type(1)],
            lambda: [is_valid(bitmap, first_bit + strip.row + row)],
            lambda: [constant(1, int_type(1))],
        )
        with when(counts):
            count(read(row))


@step
def collect(strip: Strip, records: Expr, offsets: Expr, target: Expr) -> None:
    """Copies the string of each record to its offset."""
    with for_range(strip.row, strip.row + strip.rows) as row:
        first, length = (load_word(records, row * RECORD + word) for word in (FIRST_BYTE, LENGTH))
        copy_bytes(target + load_word(offsets, row), first, length)


@step
def hashes(strip: Strip, size: Expr, *, layout: str) -> None:
    def code(text: Text) -> Expr:
        def mix(at: Expr, state: list[Expr]) -> list[Expr]:
            return [murmur.mixed(state[0], load(int_type(32), text.first + at))]

        def add_byte(at: Expr, block: list[Expr]) -> list[Expr]:
            byte = unsigned(load(int_type(8), text.first + blocks + at)).resize(int_type(32))
            return [block[0] | byte << (at * 8).resize(int_type(32))]

        length = select(text.is_whole, text.length, 0)
        blocks = length & -murmur.BLOCK
        [state] = fold(0, blocks, murmur.BLOCK, [murmur.seed()], mix)
        [rest] = fold(0, length - blocks, 1, [murmur.seed()], add_byte)
        return select(
            text.is_whole, murmur.bucket(state ^ murmur.scrambled(rest), length, size), BAD
        )

    _encode(strip, layout, code)
