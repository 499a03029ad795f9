"""Turns the elements of any dtype into keys, and sorted keys into the result of a stable sort.

`Values` gives the sorted elements, and `Positions` where each came from. Either is made for some
whole rows of the input, and counts from the first of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    advance,
    bit_length,
    bits_for,
    constant,
    for_range,
    if_else,
    index,
    index_type,
    int_type,
    loop_while,
    select,
    when,
)
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.cpu.routines.tools.functions import shared
from linfuse.passes.cpu.routines.tools.keys import Keys
from linfuse.passes.cpu.routines.tools.lanes import (
    as_bits,
    by_vectors,
    compress,
    count_true,
    first_lanes,
    numbers,
)
from linfuse.passes.cpu.routines.tools.memory import Pointer, scratch
from linfuse.passes.cpu.vector.vectors import across
from linfuse.passes.support import llvm
from linfuse.passes.targets.select_cpu import Cpu

from .networks import columns_of, lanes_of
from .quicksort import sort_keys

MAX_POSITIONS = 1 << 32
"""Of a row. A position shares 64 bits with at least half of its element's key."""

_SIGN = 1 << 63

Span: TypeAlias = tuple[Expr, Expr]
"""The least and the greatest of some keys."""


@dataclass(frozen=True)
class Rows:
    cpu: Cpu
    keys: Keys
    source: Pointer
    target: Pointer
    length: Expr

    def after(self, count: Expr) -> "Rows":
        return Rows(self.cpu, self.keys, self.source + count, self.target + count, self.length)


class Values:
    """Equal floats share a key, though their bits may differ. Where they do, as with -0.0, they
    are copied from the input once more, in their order."""

    @staticmethod
    def key_type(keys: Keys) -> ir.Type:
        return int_type(max(keys.bits, 32))

    def __init__(self, rows: Rows, span: Span | None) -> None:
        self._rows, self._keys, self._type = rows, rows.keys, self.key_type(rows.keys)
        self._lanes = lanes_of(rows.cpu, self._type)
        self.unit = constant(1, self._type)
        """Keys that differ by less must be in one call of `decode`."""

    def encode(self, first: Expr, count: Expr, keys: Pointer) -> Expr:
        """Writes the keys of `count` elements. Gives 0, unless one has lost bits."""

        def body(source: Pointer, keys: Pointer, count: Expr) -> list[Expr]:
            def step(at: Expr, changed: list[Expr], mask: Expr | None) -> list[Expr]:
                bits = source.load(at, self._lanes, mask)
                plain = self._keys.canonical(bits, self._nan)
                keys.store(at, self._keys.exact(plain).resize(self._type), mask)
                return [changed[0] | as_bits(plain != bits)]

            return by_vectors(count, self._lanes, step, [index(0)])

        arguments = self._rows.source + first, keys, count
        return shared(f"encode_{self._keys.name}", body, arguments, [index_type()])[0]

    def decode(self, keys: Pointer, first: Expr, count: Expr, spare: Pointer) -> None:
        def body(keys: Pointer, target: Pointer, count: Expr) -> None:
            def step(at: Expr, _: list[Expr], mask: Expr | None) -> list[Expr]:
                key = keys.load(at, self._lanes, mask).resize(self._keys.type)
                target.store(at, self._keys.restored(key), mask)
                return []

            by_vectors(count, self._lanes, step)

        if self._keys != Keys(keys.bits, 0, False):  # Those are their own keys, and in place.
            shared(f"decode_{self._keys.name}", body, [keys, self._rows.target + first, count])

    @contextmanager
    def each_tie(self, first: Expr) -> Iterator[tuple[Expr, Pointer, Expr]]:
        """For 0.0 and for NaN, if the sorted row from `first` has it: its bits, its place, and the
        room from there on. The input may have more by now, if another thread writes it."""

        def find(target: Pointer, length: Expr, tie: Expr) -> list[Expr]:
            def halve(start: Expr, count: Expr) -> list[Expr]:
                half = count >> 1
                is_below = self._keys.tied(target[start + half - 1]) < self._keys.tied(tie)
                return [select(is_below, start + half, start), count - half]

            return loop_while([index(0), length], lambda _, count: count > 1, halve)[:1]

        target = self._rows.target + first
        with for_range(0, 2) as number:
            tie = number.resize(self._keys.type) * self._nan
            arguments = target, self._rows.length, tie
            [start] = shared(f"find_{self._keys.name}", find, arguments, [index_type()])
            with when(target[start] == tie):
                yield tie, target + start, self._rows.length - start

    def collect(self, tie: Expr, first: Expr, count: Expr, target: Pointer, room: Expr) -> Expr:
        """Copies up to `room` of `count` elements that have the key of `tie`, and counts all."""
        lanes = self._lanes

        def body(
            source: Pointer, target: Pointer, count: Expr, tie: Expr, room: Expr
        ) -> list[Expr]:
            def step(at: Expr, ends: list[Expr], mask: Expr | None) -> list[Expr]:
                bits = source.load(at, lanes, mask, 1)  # Neither a zero nor a NaN.
                is_tied = self._keys.canonical(bits, self._nan) == tie
                found = count_true(is_tied)
                moved = compress(self._rows.cpu, bits.resize(self._type), is_tied)
                is_found = first_lanes(found.minimum(room - ends[0]), lanes)
                target.store(ends[0], moved.resize(self._keys.type), is_found)
                return [ends[0] + found]

            return by_vectors(count, lanes, step, [index(0)])

        arguments = self._rows.source + first, target, count, tie, room
        return shared(f"collect_{self._keys.name}", body, arguments, [index_type()])[0]

    @property
    def _nan(self) -> int:
        """The bits of `np.nan`."""
        return self._keys.infinity | self._keys.infinity >> 1


class Positions:
    """A key has the element's in its high bits and the position in its low ones, so no two are
    equal. The key of a 64-bit element counts from the least one. If it still does not fit, it loses
    its last bits, and the runs that are then out of order are sorted again by those."""

    @staticmethod
    def key_type(keys: Keys) -> ir.Type:
        return int_type(64)

    def __init__(self, rows: Rows, span: Span | None) -> None:
        self._rows, self._keys = rows, rows.keys
        self._lanes = lanes_of(rows.cpu, rows.target.element)
        self._place = llvm.word(bits_for(rows.length))
        """How many bits a position has."""
        self._low, self._lost = llvm.word(-1 << rows.keys.bits - 1), llvm.word(0)
        if span:
            self._low = span[0]
            self._lost = (self._place - (span[1] - span[0]).apply("math.ctlz")).maximum(0)
        self.unit = llvm.word(1) << self._place

    def encode(self, first: Expr, count: Expr, keys: Pointer) -> Expr:
        lanes = self._lanes

        def body(
            source: Pointer, keys: Pointer, first: Expr, count: Expr, length: Expr, *layout: Expr
        ) -> None:
            low, lost, place = layout
            size, lane = llvm.word(length), numbers(range(lanes), 64)
            stride = lanes - lanes // size * size

            def step(at: Expr, columns: list[Expr], mask: Expr | None) -> list[Expr]:
                above = self._above(source.load(at, lanes, mask), low)
                keys.store(at, ((above >> lost) << place | columns[0]) ^ _SIGN, mask)
                following = columns[0] + stride
                return [select(following < size, following, following - size)]

            by_vectors(count, lanes, step, [columns_of(lane, size) + llvm.word(first)])

        arguments = self._rows.source + first, keys, first, count, self._rows.length
        layout = self._low, self._lost, self._place
        shared(f"pack_{self._keys.name}", body, [*arguments, *layout])
        return index(0)

    def decode(self, keys: Pointer, first: Expr, count: Expr, spare: Pointer) -> None:
        """The keys are in the target already. They are whole rows, or a part of one."""
        if self._keys.bits == 64:
            length = self._rows.length
            with when(self._lost > 0), for_range(0, count, length) as row:
                arguments = self._rows.source + row, keys + row, spare, count.minimum(length)
                layout = self._low, self._lost, self._place
                shared(f"refine_{self._keys.name}", self._refine, [*arguments, *layout])

        def body(keys: Pointer, count: Expr, unit: Expr) -> None:
            def step(at: Expr, _: list[Expr], mask: Expr | None) -> list[Expr]:
                keys.store(at, keys.load(at, self._lanes, mask) & unit - 1, mask)
                return []

            by_vectors(count, self._lanes, step)

        shared("unpack", body, [keys, count, self.unit])

    def _above(self, bits: Expr, low: Expr) -> Expr:
        return (self._keys.tied(bits).resize(int_type(64)) - low).as_unsigned()

    def _refine(
        self, source: Pointer, keys: Pointer, spare: Pointer, count: Expr, *layout: Expr
    ) -> None:
        (low, lost, place), lanes = layout, self._lanes
        of_position, of_lost = ((llvm.word(1) << bits) - 1 for bits in (place, lost))

        def are_tied(a: Expr, b: Expr) -> Expr:
            return (a ^ b) & ~of_position == 0

        def inversions(at: Expr) -> Expr:
            """A bit for each of a vector of keys whose element should follow the next one's."""
            mask = first_lanes(count - 1 - at, lanes)
            pair = [keys.load(at + k, lanes, mask) for k in range(2)]
            mask &= are_tied(*pair)

            def compared() -> list[Expr]:
                a, b = (self._keys.tied(source.gather(key & of_position, mask)) for key in pair)
                return [as_bits(a > b)]

            return if_else(as_bits(mask) != 0, [index_type()], compared, lambda: [index(0)])[0]

        def sort_run(inside: Expr, done: Expr) -> list[Expr]:
            key, last = keys[inside], count - 1
            start = advance(
                inside, -1, lambda at: (at > done) & are_tied(keys[(at - 1).maximum(0)], key)
            )
            stop = advance(
                inside, 1, lambda at: (at <= last) & are_tied(keys[at.minimum(last)], key)
            )
            with for_range(start, stop) as at:
                position = keys[at] & of_position
                rest = self._above(source[position], low) & of_lost
                keys[at] = (rest << place | position) ^ _SIGN
            sort_keys(self._rows.cpu, keys + start, keys + start, spare, stop - start)
            return [stop, stop]

        def step(at: Expr, done: Expr) -> list[Expr]:
            found = inversions(at)
            return if_else(
                found == 0,
                [index_type()] * 2,
                lambda: [at + lanes, done],
                lambda: sort_run(at + bit_length(found & -found) - 1, done),
            )

        loop_while([index(0), index(0)], lambda at, _: at < count - 1, step)


def span_of(rows: Rows, first: Expr, count: Expr) -> Span:
    """Of the keys of at least one 64-bit element."""
    lanes = lanes_of(rows.cpu, rows.source.element)

    def body(source: Pointer, count: Expr) -> list[Expr]:
        def step(at: Expr, span: list[Expr], mask: Expr | None) -> list[Expr]:
            keys = rows.keys.tied(source.load(at, lanes, mask, some))
            return [span[0].minimum(keys), span[1].maximum(keys)]

        some = source[0]
        low, high = by_vectors(count, lanes, step, [rows.keys.tied(some).splat(lanes)] * 2)
        return [across("minsi", low), across("maxsi", high)]

    arguments = rows.source + first, count
    low, high = shared(f"span_{rows.keys.name}", body, arguments, [int_type(64)] * 2)
    return low, high


Code: TypeAlias = type[Values] | type[Positions]


def needs_span(code: Code, rows: Rows) -> bool:
    return code is Positions and rows.keys.bits == 64


@contextmanager
def workspace(
    rows: Rows, type: ir.Type, first: Expr, count: Expr
) -> Iterator[tuple[Pointer, Pointer]]:
    """Room for `count` keys, and for the same in order: in the target, if that is as wide."""
    is_in_target = rows.target.element == type
    with scratch(count * (1 if is_in_target else 2), type) as keys:
        yield keys, rows.target + first if is_in_target else keys + count
