"""The table in which the routine `members` looks elements up."""

from dataclasses import dataclass, replace

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    advance,
    bits_for,
    constant,
    either,
    emit,
    fold,
    for_range,
    if_else,
    index,
    index_type,
    int_type,
    select,
)
from linfuse.passes.cpu.routines.tools.hashing import mixed
from linfuse.passes.cpu.routines.tools.keys import Keys
from linfuse.passes.cpu.routines.tools.memory import Pointer
from linfuse.passes.cpu.vector.vectors import across

FILTER_BITS = 4
"""There are 2⁴ bits for each slot, so about one element in 200 is looked up in vain."""

SPARSE_SLOTS = 1 << 15
"""A table with up to so many slots has eight for each test, as a second probe is a mispredicted
branch. A larger one has at least two, which misses the cache less."""

MAX_IDLE_BITS = 1 << 23
"""A range of up to 1 MB of bits stays in the cache, and so beats hashing even for few tests."""

AHEAD = 32
"""Keys whose slots are being fetched."""


@dataclass(frozen=True)
class Members:
    """The `count` tests in `data`, as keys of 32 or 64 bits."""

    keys: Keys
    data: Pointer
    count: Expr
    lanes: int

    @property
    def type(self) -> ir.Type:
        return int_type(max(self.keys.bits, 32))

    def key_of(self, bits: Expr) -> Expr:
        return self.keys.tied(bits).resize(self.type)

    def __getitem__(self, k: Expr) -> Expr:
        return self.key_of(self.data[k])

    def front(self, count: Expr) -> "Members":
        return replace(self, count=count)

    def ends(self) -> list[Expr]:
        """The least and the greatest, or zeros if there is none."""

        def widened(ends: list[Expr], key: Expr) -> list[Expr]:
            return [ends[0].minimum(key), ends[1].maximum(key)]

        def step(k: Expr, ends: list[Expr]) -> list[Expr]:
            return widened(ends, self.key_of(self.data.load(k, self.lanes)))

        def of_some() -> list[Expr]:
            whole = self.count & -self.lanes
            low, high = fold(0, whole, self.lanes, [self[index(0)].splat(self.lanes)] * 2, step)
            ends = [across("minsi", low), across("maxsi", high)]
            return fold(whole, self.count, 1, ends, lambda k, ends: widened(ends, self[k]))

        types = [self.type] * 2
        return if_else(self.count > 0, types, of_some, lambda: [constant(0, self.type)] * 2)


class Table:
    """The bits of each test in `words`, and if it `is_hashed`, the tests in `slots`.

    A slot that has the least test counts as empty, which is still right for a key that equals it.
    """

    words: Pointer
    slots: Pointer
    _seed: Expr

    def __init__(self, tests: Members, lookups: Expr) -> None:
        self._tests = tests
        self._low, high = tests.ends()
        span = as_index(high - self._low)
        slot_bits = bits_for((tests.count * 8).minimum(SPARSE_SLOTS).maximum(tests.count * 2))
        hashes = index(1) << slot_bits + FILTER_BITS
        # Keys of 32 bits are thus hashed only while there are bits enough in a hash.
        self.is_hashed = span.compare("uge", (lookups * 8).minimum(MAX_IDLE_BITS).maximum(hashes))
        self._last = select(self.is_hashed, hashes - 1, span).resize(tests.type)
        shift = select(self.is_hashed, tests.type.width - FILTER_BITS - slot_bits, 0)
        self._shift = shift.resize(tests.type)
        self.length = (as_index(self._last) >> 5) + 1
        self.size = select(self.is_hashed, index(1) << slot_bits, 0)

    def fill(self, words: Pointer, slots: Pointer) -> None:
        """The seed comes from an address, so that no keys can be chosen to collide."""
        self.words, self.slots, tests = words, slots, self._tests
        address = emit("llvm.ptrtoint", int_type(64), slots.address)
        self._seed = mixed(address, address.like(0)).resize(tests.type)
        words.clear(self.length)
        with for_range(0, self.size) as k:
            slots[k] = self._low

        def by_hashes() -> None:
            with for_range(0, tests.count) as k:
                self.fetch(later := self.hash(tests[(k + AHEAD).minimum(tests.count - 1)]))
                words.prefetch(as_index(self.word_of(later)))
                at = as_index(self.word_of(hash := self.hash(key := tests[k])))
                words[at] = words[at] | self._bits_of(hash)
                slots[self.slot(key, hash)] = key

        def by_distances() -> None:
            with for_range(0, tests.count) as k:
                # Another thread may have changed the test since its range was taken.
                distance = (tests[k] - self._low).as_unsigned().minimum(self._last)
                at = as_index(distance >> 5)
                words[at] = words[at] | _bit(distance)

        either(self.is_hashed, by_hashes, by_distances)

    def hash(self, key: Expr) -> Expr:
        """For tests that lie close together, it is the distance from the least."""
        return if_else(
            self.is_hashed, [key.type], lambda: [mixed(key, self._seed)], lambda: [key - self._low]
        )[0]

    def _place(self, hash: Expr) -> Expr:
        return hash.as_unsigned() >> self._shift

    def _bits_of(self, hash: Expr) -> Expr:
        """Two in one word, as in a Bloom filter. For a distance they are the same."""
        return _bit(self._place(hash)) | _bit(hash)

    def word_of(self, hash: Expr) -> Expr:
        return self._place(hash).minimum(self._last) >> 5

    def is_in(self, word: Expr, hash: Expr) -> Expr:
        return (self._bits_of(hash) & ~word == 0) & (self._place(hash) <= self._last)

    def _home(self, hash: Expr) -> Expr:
        return as_index(self._place(hash) >> FILTER_BITS)

    def fetch(self, hash: Expr) -> None:
        self.slots.prefetch(self._home(hash))

    def slot(self, key: Expr, hash: Expr) -> Expr:
        """The one that has `key`, or else an empty one."""

        def has_another(at: Expr) -> Expr:
            held = self.slots[at & self.size - 1]
            return (held != key) & (held != self._low)

        return advance(self._home(hash), 1, has_another) & self.size - 1


def _bit(number: Expr) -> Expr:
    """The word in which the bit of this number is set, modulo 32."""
    low = number.resize(int_type(32))
    return low.like(1) << (low & 31)


def as_index(number: Expr) -> Expr:
    return number.as_unsigned().resize(index_type())
