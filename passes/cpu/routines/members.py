"""Whether each element of a vector is among the `tests`, by one of three methods.

- If either array is short, each vector of elements is compared with each test.
- If the tests lie close together, a bit for each number in their range gives the answer.
- Otherwise two bits for each hash rule out most elements that are no members, in vectors. Only the
  others are looked up in a hash table.

An optional third input says which tests count. The option `invert` negates the result.
"""

from collections.abc import Callable

from linfuse.dialect.builder import (
    Expr,
    advance,
    bits_for,
    ceil_divide,
    constant,
    emit,
    fold,
    for_range,
    if_else,
    index,
    index_type,
    int_type,
    packed,
    select,
    when,
)
from linfuse.passes.targets.select_cpu import CACHE_LINE

from .sets.hashing import mixed
from .tools.calls import Array, Call
from .tools.control import tasks
from .tools.keys import Keys
from .tools.lanes import compress, count_true, numbers
from .tools.memory import Pointer, scratch, stack

FEW = 8
"""So many comparisons take about as long as one lookup, or one insertion."""

BLOCK, TASK = 1024, 1 << 15
"""The elements whose hashes wait on the stack, and those of a task: some 15 µs."""

FILTER_BITS = 4
"""There are 2⁴ bits for each slot, so about one element in 200 is looked up in vain."""

SPARSE_SLOTS = 1 << 15
"""A table with up to so many slots has eight for each test, as a second probe is a mispredicted
branch. A larger one has at least two, which misses the cache less."""

MAX_IDLE_BITS = 1 << 23
"""A range of up to 1 MB of bits stays in the cache, and so beats hashing even for few tests."""

AHEAD = 16
"""Keys whose slots are being fetched."""


def write(call: Call) -> None:
    x, tests, *valid, found = call.arrays([1, 1, 1][: max(len(call.inputs), 2)], [1])
    are_bools = all(y.element == int_type(1) for y in (*valid, found))
    call.expect(x.element == tests.element and are_bools, "two arrays of one type, and then bools")
    call.expect_sizes([found.size, *(y.size for y in valid)], [x.size, *[tests.size] * len(valid)])
    lanes, invert = max(call.cpu.vector_bits // 32, 4), call.flag("invert")
    wanted = _Tests(tests, valid[0].data if valid else None)
    is_direct = (wanted.count <= FEW) | (x.size <= FEW * lanes)
    table = _Table(wanted, x.size, is_direct)

    def answer(is_member: Expr) -> Expr:
        return (~is_member if invert else is_member).resize(int_type(8))

    def by_comparing(source: Pointer, target: Pointer, count: Expr) -> list[Expr]:
        with for_range(0, count, lanes) as i:
            keys = wanted.key_of(source.load(i, lanes))
            none = constant(0, keys.shaped(int_type(1)))
            [hit] = fold(0, wanted.count, 1, [none], lambda k, hit: [hit[0] | (keys == wanted[k])])
            target[i] = answer(hit)
        return []

    def by_table(source: Pointer, target: Pointer, count: Expr) -> list[Expr]:
        hashes, places = stack(BLOCK, wanted.type), stack(BLOCK, wanted.type)
        doubtful = stack(BLOCK + lanes, int_type(32))
        with for_range(0, count, lanes) as i:
            hashes[i] = hash = table.hash(wanted.key_of(source.load(i, lanes)))
            places[i] = table.word_of(hash)

        def sift(i: Expr, carried: list[Expr]) -> list[Expr]:
            # A block is read in a burst, which the hardware's prefetcher does not foresee.
            for k in range(0, lanes, 8 * CACHE_LINE // source.bits):
                source.prefetch(i + (BLOCK + k))
            # Single loads are twice as fast as a gather on Zen 5.
            words = packed([table.words[_as_index(places[i + k])] for k in range(lanes)])
            target[i] = answer(hit := table.is_in(words, hashes.load(i, lanes)))
            own = numbers(range(lanes), 32) + i.resize(int_type(32))
            doubtful[carried[0]] = compress(call.cpu, own, hit)
            return [carried[0] + count_true(hit)]

        [doubts] = fold(0, count, lanes, [index(0)], sift)
        with for_range(0, select(table.is_hashed, doubts, 0)) as k:
            table.fetch(hashes[doubtful[(k + AHEAD).minimum(doubts - 1)]])
            key = wanted.key_of(source[i := doubtful[k]])
            target[i] = answer(table.slots[table.slot(key, hashes[i])] == key)
        return []

    def block(source: Pointer, target: Pointer, count: Expr) -> None:
        operands = source, target, count
        if_else(is_direct, [], lambda: by_comparing(*operands), lambda: by_table(*operands))

    with scratch(table.length, int_type(32)) as words, scratch(table.size, wanted.type) as slots:
        table.fill(words, slots)
        _in_blocks(x.data.cast(int_type(x.bits)), found.data, x.size, lanes, block)


def _in_blocks(
    source: Pointer,
    target: Pointer,
    length: Expr,
    lanes: int,
    block: Callable[[Pointer, Pointer, Expr], None],
) -> None:
    """`block` may read and write whole vectors: one that ends within a vector gets copies."""
    with tasks(ceil_divide(length, TASK)) as task:
        spares = stack(BLOCK, source.element), stack(BLOCK, target.element)
        with for_range(task * TASK, (task * TASK + TASK).minimum(length), BLOCK) as start:
            count = (length - start).minimum(BLOCK)
            with when(is_ragged := count % lanes != 0):
                spares[0][count & -lanes] = constant(0, source.element).splat(lanes)
                spares[0].copy_from(source + start, count)
            ours, theirs = (
                Pointer(select(is_ragged, spare.address, (whole + start).address), whole.element)
                for spare, whole in zip(spares, (source, target), strict=True)
            )
            block(ours, theirs, count)
            with when(is_ragged):
                (target + start).copy_from(spares[1], count)


class _Tests:
    """As keys of 32 or 64 bits. The `first` that counts takes the place of each that does not."""

    def __init__(self, tests: Array, valid: Pointer | None) -> None:
        self._data, self._valid = tests.data.cast(int_type(tests.bits)), valid
        self._keys, self.type = Keys.of(tests.element, False), int_type(max(tests.bits, 32))

        def read(at: Expr, pointer: Pointer, otherwise: int) -> Expr:
            absent = constant(otherwise, pointer.element)
            return if_else(at < tests.size, [absent.type], lambda: [pointer[at]], lambda: [absent])[
                0
            ]

        start = index(0) if valid is None else advance(0, 1, lambda k: read(k, valid, 1) == 0)
        self.first = self.key_of(read(start, self._data, 0))
        self.count = select(start < tests.size, tests.size, 0)

    def key_of(self, bits: Expr) -> Expr:
        return self._keys.tied(bits).resize(self.type)

    def __getitem__(self, k: Expr) -> Expr:
        key = self.key_of(self._data[k])
        return key if self._valid is None else select(self._valid[k] != 0, key, self.first)


class _Table:
    """The bits of each test in `words`, and if it `is_hashed`, the tests in `slots`.

    A slot that has the first test counts as empty, which is still right for a key that equals it.
    """

    words: Pointer
    slots: Pointer
    _seed: Expr

    def __init__(self, tests: _Tests, lookups: Expr, is_unused: Expr) -> None:
        self._tests, self._count = tests, select(is_unused, 0, tests.count)
        self._low, high = fold(
            0,
            self._count,
            1,
            [tests.first] * 2,
            lambda k, ends: [ends[0].minimum(key := tests[k]), ends[1].maximum(key)],
        )
        span = _as_index(high - self._low)
        slot_bits = bits_for((self._count * 8).minimum(SPARSE_SLOTS).maximum(self._count * 2))
        hashes = index(1) << slot_bits + FILTER_BITS
        # Keys of 32 bits are thus hashed only while there are bits enough in a hash.
        self.is_hashed = span.compare("uge", (lookups * 8).minimum(MAX_IDLE_BITS).maximum(hashes))
        self._last = select(self.is_hashed, hashes - 1, span).resize(tests.type)
        shift = select(self.is_hashed, tests.type.width - FILTER_BITS - slot_bits, 0)
        self._shift = shift.resize(tests.type)
        self.length = (_as_index(self._last) >> 5) + 1
        self.size = select(self.is_hashed, index(1) << slot_bits, 0)

    def fill(self, words: Pointer, slots: Pointer) -> None:
        """The seed comes from an address, so that no keys can be chosen to collide."""
        self.words, self.slots, tests = words, slots, self._tests
        address = emit("llvm.ptrtoint", int_type(64), slots.address)
        self._seed = mixed(address, address.like(0)).resize(tests.type)
        words.clear(self.length)
        with for_range(0, self.size) as k:
            slots[k] = tests.first
        with for_range(0, self._count) as k:
            at = _as_index(self.word_of(hash := self.hash(key := tests[k])))
            words[at] = words[at] | self._bits_of(hash)
            with when(self.is_hashed):
                self.fetch(self.hash(tests[(k + AHEAD).minimum(self._count - 1)]))
                slots[self.slot(key, hash)] = key

    def hash(self, key: Expr) -> Expr:
        """For tests that lie close together, it is the distance from the least."""
        return if_else(
            self.is_hashed, [key.type], lambda: [mixed(key, self._seed)], lambda: [key - self._low]
        )[0]

    def _place(self, hash: Expr) -> Expr:
        return Expr(hash.value, unsigned=True) >> self._shift

    def _bits_of(self, hash: Expr) -> Expr:
        """Two in one word, as in a Bloom filter. For a distance they are the same."""
        one, type = constant(1, hash.shaped(int_type(32))), int_type(32)
        return one << (self._place(hash).resize(type) & 31) | one << (hash.resize(type) & 31)

    def word_of(self, hash: Expr) -> Expr:
        return self._place(hash).minimum(self._last) >> 5

    def is_in(self, word: Expr, hash: Expr) -> Expr:
        return (self._bits_of(hash) & ~word == 0) & (self._place(hash) <= self._last)

    def _home(self, hash: Expr) -> Expr:
        return _as_index(self._place(hash) >> FILTER_BITS)

    def fetch(self, hash: Expr) -> None:
        self.slots.prefetch(self._home(hash))

    def slot(self, key: Expr, hash: Expr) -> Expr:
        """The one that has `key`, or else an empty one."""

        def has_another(at: Expr) -> Expr:
            held = self.slots[at & self.size - 1]
            return (held != key) & (held != self._tests.first)

        return advance(self._home(hash), 1, has_another) & self.size - 1


def _as_index(number: Expr) -> Expr:
    return Expr(number.value, unsigned=True).resize(index_type())
