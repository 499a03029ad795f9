"""The hash table that finds a string.

A string of up to 31 bytes is filled up with its length to a *head* of 32 bytes, which is hashed and
compared with no branch on that length. The head of a longer string has a hash of it, and a match is
then confirmed by comparing all bytes. So no collision can merge two strings.
"""

import os
from collections.abc import Callable

import numpy as np

from linfuse.dialect.builder import (
    Expr,
    advance,
    constant,
    create,
    emit,
    fold,
    for_range,
    index,
    index_type,
    int_type,
    packed,
    select,
    when,
)
from linfuse.dialect.ir.dtypes import INT32, INT64
from linfuse.passes.cpu.vector.vectors import across, integers, vector_type
from linfuse.passes.support import llvm

from .layouts import Reader, Text
from .memory import (
    WORD,
    View,
    are_equal,
    as_index,
    choose,
    copy_bytes,
    load,
    load_word,
    prefetch,
    stack,
    store,
    unsigned,
)
from .plans import address, allocate
from .steps import BAD, CODE, Strip

HEAD, LENGTH_BITS = 32, 5
"""The bytes of a head, and the bits of a length that fits in one."""

LONG, OUTSIDE = -1, -2
"""The last word of the head of a longer string, and of one that is not within its buffer."""

AHEAD = 2048
"""Bytes. A block is read in bursts, which the hardware's prefetcher does not foresee."""

BLOCK = 128
"""Rows whose heads wait on the stack."""

FIRST_BYTE, LENGTH, COUNT, RECORD = range(4)
"""The words that a table has for each string, beside its head."""

SLOTS, HEADS, RECORDS, BITS, CAPACITY, SIZE, SEEDS, TABLE = *range(7), 16
"""The words that describe a table. They fill two cache lines, so that tasks share none."""

SPARSE_SLOTS = 1 << 17
"""A table with up to so many slots has eight for each string, as a second probe is a mispredicted
branch. A larger one has at least two, which misses the cache less."""


class HashTables:
    """Open addressing. A slot has the number of a string, from 1, or else 0.

    A table takes no further block of rows once its SIZE is above its `capacity`.
    The seeds are random, so that no strings can be chosen to collide. No result depends on them.
    """

    def __init__(self, count: int, capacity: int) -> None:
        room = capacity + BLOCK
        bits = (max(min(8 * room, SPARSE_SLOTS), 2 * capacity) - 1).bit_length()
        self._slots = allocate((count, 1 << bits), INT32)
        self._heads = allocate((count, room + 2, HEAD), np.dtype("u1"))
        self.records = allocate((count, room + 1, RECORD), INT64)
        self._slots[:] = self.records[:, 0] = 0
        self._heads[:, :2] = 0xFF  # Head 0 is aligned within these two.
        noise = np.frombuffer(os.urandom(count * TABLE * WORD), INT64)
        self.words = noise.reshape(count, TABLE).copy()
        for number, words in enumerate(self.words):
            heads = address(self._heads[number])
            slots, records = address(self._slots[number]), address(self.records[number])
            words[:SEEDS] = slots, heads + -heads % HEAD, records, bits, capacity, 0


def _folded(a: Expr, b: Expr) -> Expr:
    low, high = create("arith.mului_extended", [a, b], [a.type] * 2).results
    return Expr(low) ^ Expr(high)


def _as_word(text: Text) -> Expr:
    """The address and the length of a string whose head can be loaded at once, and else -1."""
    is_usual = (unsigned(text.length) < HEAD) & (text.room >= HEAD)
    return llvm.word(select(is_usual, text.first << LENGTH_BITS | text.length, -1))


class Table:
    def __init__(self, words: Expr) -> None:
        self._words = words
        self._slots, self._heads, self._records, self._bits, self._capacity = (
            load_word(words, word) for word in range(SIZE)
        )
        self._seeds = [llvm.word(load_word(words, SEEDS + k)) for k in range(HEAD // WORD)]
        self._head_type = vector_type(HEAD // WORD, int_type(64))
        self._ones = stack(2 * HEAD)
        store(integers([-1] * HEAD + [0] * HEAD, int_type(8)), self._ones)

    def record(self, number: Expr, word: int) -> Expr:
        return self._records + (number * RECORD + word) * WORD

    def in_blocks(
        self, strip: Strip, read: Reader, finish: Callable[[Expr, Expr, Callable[..., Expr]], None]
    ) -> None:
        """Calls `finish` with each block's first row, its number of rows, and `find` for those.

        Only loading a head and probing for it are done row by row. The checks of bounds before, and
        the hash between them, run in vectors.
        """
        heads, terms, words, spare = (
            stack(n) for n in (BLOCK * HEAD, BLOCK * HEAD, BLOCK * WORD, HEAD)
        )
        with for_range(0, strip.rows, BLOCK) as first:
            with when(load_word(self._words, SIZE) <= self._capacity):
                rows = (strip.rows - first).minimum(BLOCK)
                own = View(words, INT64, [rows])
                own.fill_by_position(lambda k: _as_word(read(first + k)))
                with for_range(0, rows) as k:
                    head = self._head(as_index(own[k]), lambda: read(first + k), spare)
                    prefetch((as_index(own[k]) >> LENGTH_BITS) + AHEAD)
                    prefetch(read(first + k).origin + AHEAD)
                    store(head, heads + k * HEAD)
                    store(self._terms(head), terms + k * HEAD)
                own.fill(
                    self._place, *(View(terms + k * WORD, INT64, [rows], [4]) for k in range(4))
                )

                def find(k: Expr, adds: bool) -> Expr:
                    return self._find(
                        heads + k * HEAD, as_index(own[k]), lambda: read(first + k), adds
                    )

                finish(first, rows, find)

    def _head(self, word: Expr, read: Callable[[], Text], spare: Expr) -> Expr:
        type = self._head_type

        def short(first: Expr, length: Expr) -> Expr:
            own = load(type, self._ones + HEAD - length)  # A masked load takes longer on Zen 4.
            filler = length.resize(int_type(8)).splat(HEAD)
            return load(type, first) & own | emit("vector.bitcast", type, filler) & ~own

        def unusual() -> Expr:
            def near_the_end() -> Expr:
                copy_bytes(spare, text.first, text.length)
                return short(spare, text.length)

            def long() -> Expr:
                content = self._hash_of_long(text)
                return packed(
                    [content, llvm.word(text.length), content.like(0), content.like(LONG)]
                )

            def whole() -> Expr:
                return choose(text.length < HEAD, near_the_end, long, type)

            text = read()
            return choose(text.is_whole, whole, lambda: constant(OUTSIDE, type), type)

        return choose(word >= 0, lambda: short(word >> LENGTH_BITS, word & HEAD - 1), unusual, type)

    def _hash_of_long(self, text: Text) -> Expr:
        def mix(at: Expr, state: list[Expr]) -> list[Expr]:
            start = text.first + at.minimum(text.length - 2 * WORD)
            a, b = (load(int_type(64), start + k) for k in (0, WORD))
            return [_folded(a ^ self._seeds[0], b ^ state[0])]

        return fold(0, text.length, 2 * WORD, [self._seeds[1]], mix)[0]

    def _terms(self, head: Expr) -> Expr:
        """Their sum is NH, the universal hash of UMAC: products of two words of 32 bits."""
        halves = vector_type(HEAD // 4, int_type(32))
        keyed = emit("vector.bitcast", halves, head) + emit(
            "vector.bitcast", halves, packed(self._seeds)
        )
        pairs = unsigned(emit("vector.bitcast", head.type, keyed))
        return (pairs & 0xFFFFFFFF) * (pairs >> 32)

    def _place(self, a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
        total = unsigned(a + b + c + d)
        return (total ^ total >> 32) * 0x9E3779B97F4A7C15 >> llvm.word(64 - self._bits)

    def _find(self, head: Expr, start: Expr, read: Callable[[], Text], adds: bool) -> Expr:
        """The string's number: 0 if it is new, unless this `adds` it, and BAD if it is OUTSIDE."""
        wanted, mark = load(self._head_type, head), load_word(head, HEAD // WORD - 1)
        mask, truth = (index(1) << self._bits) - 1, int_type(1)

        def slot(place: Expr) -> Expr:
            return self._slots + (place & mask) * CODE

        def number(place: Expr) -> Expr:
            return as_index(unsigned(load(int_type(32), slot(place))))

        def has_another_head(found: Expr) -> Expr:
            return across("or", load(wanted.type, self._heads + found * HEAD) != wanted)

        def has_other_bytes(found: Expr) -> Expr:
            text = read()
            return ~are_equal(load_word(self.record(found, FIRST_BYTE)), text.first, text.length)

        def is_another(place: Expr) -> Expr:
            def same_head() -> Expr:
                return choose(mark == LONG, lambda: has_other_bytes(found), no, truth)

            def taken() -> Expr:
                return choose(has_another_head(found), lambda: ~no(), same_head, truth)

            def no() -> Expr:
                return constant(0, truth)

            found = number(place)
            return choose(found != 0, taken, no, truth)

        def probe() -> Expr:
            found = number(place := advance(start, 1, is_another))
            if not adds:
                return found
            return choose(
                found == 0,
                lambda: self._add(read(), slot(place), wanted),
                lambda: found,
                found.type,
            )

        def unusual() -> Expr:
            return choose(mark == OUTSIDE, lambda: index(BAD), probe, index_type())

        # An empty slot leads to head 0, which is that of no string.
        first = as_index(unsigned(load(int_type(32), self._slots + start * CODE)))
        return choose((mark < 0) | has_another_head(first), unusual, lambda: first, index_type())

    def _add(self, text: Text, slot: Expr, head: Expr) -> Expr:
        number = load_word(self._words, SIZE) + 1
        store(number, self._words + SIZE * WORD)
        store(number.resize(int_type(32)), slot)
        store(head, self._heads + number * HEAD)
        for word, value in ((FIRST_BYTE, text.first), (LENGTH, text.length), (COUNT, index(0))):
            store(value, self.record(number, word))
        return number
