"""The rows to select from, read as keys a block at a time."""

from contextlib import AbstractContextManager

from linfuse.dialect.builder import (
    Expr,
    Extent,
    ceil_divide,
    emit,
    fold,
    index,
    int_type,
    product,
    select,
)
from linfuse.passes.cpu.routines.tools.calls import Array, Call
from linfuse.passes.cpu.routines.tools.functions import shared
from linfuse.passes.cpu.routines.tools.keys import Keys
from linfuse.passes.cpu.routines.tools.memory import Pointer, stack
from linfuse.passes.cpu.routines.tools.tasks import shares
from linfuse.passes.cpu.vector.vectors import across

CHUNK = 1 << 14
"""Elements in a task, which then takes 3 to 10 µs."""

BLOCK = 1 << 11
"""Elements whose keys are made at once. They stay in the L1 cache for all passes over them."""


class Rows:
    """Keys are signed integers of 32 or 64 bits. NaN and NaT are above all else.

    With `ties_zeros`, -0.0 has the key of 0.0.
    """

    def __init__(self, call: Call, x: Array, ties_zeros: bool) -> None:
        self.cpu, self._ties_zeros = call.cpu, ties_zeros
        self._keys = Keys.of(x.element, *map(call.flag, ("unsigned", "descending", "times")))
        self._has_nan = x.is_float or self._keys.of_times
        self._float = x.element if x.is_float and x.bits >= 32 else None
        self.data = x.data.cast(self._keys.type)
        self.count, self.length = index(product(x.shape[:-1])), x.shape[-1]
        self.chunks = index(ceil_divide(self.length, CHUNK))
        self.bits = max(x.bits, 32)
        self.type, self.lanes = int_type(self.bits), self.cpu.vector_bits // self.bits
        self.greatest = (1 << self.bits - 1) - 1
        self.nan = self._keys.greatest
        """The key of NaN or NaT, in ascending order."""
        self.name = self._keys.name + "_tied" * (ties_zeros and x.is_float)
        """Tells apart the functions that read elements."""

    def at(self, row: Expr, start: Extent = 0) -> Pointer:
        return self.data + row * self.length + start

    def key(self, bits: Expr) -> Expr:
        keys = self._keys
        if keys.infinity and not self._ties_zeros:
            bits = select(bits & keys.greatest > keys.infinity, keys.greatest, bits)
        return (keys.tied if self._ties_zeros else keys.exact)(bits).resize(self.type)

    def restored(self, key: Expr) -> Expr:
        return self._keys.restored(key.resize(self._keys.type))

    def may_lie_in(self, bits: Expr, low: Expr, high: Expr) -> tuple[Expr, Expr]:
        """Masks of the elements that may be at least `low`, and at most `high`. A NaN is in both.

        Floats are compared as they are, which spares making their keys.
        """
        if self._float is None:
            key = self.key(bits)
            return key >= low, (key <= high) | (key == self.nan) if self._has_nan else key <= high
        x, low, high = (
            emit("arith.bitcast", y.shaped(self._float), y)
            for y in (bits, self.restored(low), self.restored(high))
        )
        if self._keys.descending:
            return x.compare("ule", low), x.compare("uge", high)
        return x.compare("uge", low), x.compare("ule", high)

    def load_keys(self, source: Pointer, count: Expr, keys: Pointer) -> list[Expr]:
        """Gives the least and the greatest of them; `count` is at least 1. A vector of the greatest
        possible key follows them, so that no loop needs a mask."""
        given = source, count, keys
        return shared(f"load_keys_{self.name}", self._load_keys, given, [self.type] * 2)

    def _load_keys(self, source: Pointer, count: Expr, keys: Pointer) -> list[Expr]:
        whole, rest = count & -self.lanes, stack(self.lanes, source.element)
        rest[0] = source[0].splat(self.lanes)
        rest.copy_from(source + whole, count - whole)
        keys[whole] = last = self.key(rest.load(0, self.lanes))
        keys[count] = last.like(self.greatest)

        def step(at: Expr, ends: list[Expr]) -> list[Expr]:
            source.prefetch(at + BLOCK)
            keys[at] = vector = self.key(source.load(at, self.lanes))
            return [ends[0].minimum(vector), ends[1].maximum(vector)]

        least, greatest = fold(0, whole, self.lanes, [last, last], step)
        return [across("minsi", least), across("maxsi", greatest)]

    def shares(self, count: Expr) -> AbstractContextManager[tuple[Expr, Expr]]:
        """Tasks, each with a range of `count` rows or chunks. Short ones share a task."""
        return shares(count, (CHUNK // self.length.maximum(1)).maximum(1))

    def chunk(self, number: Expr) -> tuple[Expr, Expr, Expr]:
        """The row of a chunk, where in that it starts, and its length."""
        row = number // self.chunks
        start = (number - row * self.chunks) * CHUNK
        return row, start, (self.length - start).minimum(CHUNK)
