"""Whether each element of a vector is among the `tests`, by one of three methods.

- If there are few tests, each vector of elements is compared with each.
- If they lie close together, a bit for each number in their range gives the answer.
- Otherwise two bits for each hash rule out most elements that are no members, in vectors. Only the
  others are looked up in a hash table.

Inserting costs ten times as much as looking up. So where the tests far outnumber the elements, a
first round with the roles swapped drops the tests that no element equals.

An optional third input says which tests count. The option `invert` negates the result.
"""

from collections.abc import Callable

from linfuse.dialect.builder import (
    Expr,
    constant,
    either,
    fold,
    for_range,
    index,
    index_type,
    int_type,
    packed,
    select,
    when,
)
from linfuse.passes.targets.select_cpu import CACHE_LINE, Cpu

from .sets.member_tables import AHEAD, Members, Table, as_index
from .tools.calls import Call
from .tools.keys import Keys
from .tools.lanes import compress, count_true, numbers
from .tools.memory import Pointer, one_of, scratch, stack
from .tools.tasks import shares

FEW = 6
"""So many comparisons take about as long as one lookup."""

SWAP_RATIO = 4
"""With so many tests for each element, the first round costs a third of what it can save."""

BLOCK, TASK = 1024, 1 << 15
"""The elements whose hashes wait on the stack, and those of a task: some 15 µs."""


def write(call: Call) -> None:
    x, tests, *valid, found = call.arrays([1, 1, 1][: max(len(call.inputs), 2)], [1])
    are_bools = all(y.element == int_type(1) for y in (*valid, found))
    call.expect(x.element == tests.element and are_bools, "two arrays of one type, and then bools")
    call.expect_sizes([found.size, *(y.size for y in valid)], [x.size, *[tests.size] * len(valid)])
    type, lanes = int_type(x.bits), max(call.cpu.vector_bits // 32, 4)
    keys, elements, given = Keys.of(x.element, False), x.data.cast(type), tests.data.cast(type)
    is_many = tests.size > x.size * SWAP_RATIO + BLOCK
    outnumbering = Members(keys, given, select(is_many, tests.size, 0), lanes)
    swaps = Table(outnumbering, x.size).is_hashed
    room = tests.size if valid else select(swaps, tests.size, 0)

    def choose(k: Expr, count: list[Expr]) -> list[Expr]:
        is_chosen = select(swaps, marks[k], 1)
        if valid:
            is_chosen &= valid[0].data[k]
        chosen[count[0]] = given[k]
        return [count[0] + (is_chosen != 0).resize(index_type())]

    # The rounds are steps of one loop, so that their code is compiled once.
    with scratch(room, int_type(8)) as marks, scratch(room, type) as chosen:
        with for_range((~swaps).resize(index_type()), 2) as round:
            is_first, is_whole = round == 0, room == 0
            [count] = fold(0, select(is_first, 0, room), 1, [index(0)], choose)
            members = Members(
                keys,
                one_of(is_first, elements, one_of(is_whole, given, chosen)),
                select(is_first, x.size, select(is_whole, tests.size, count)),
                lanes,
            )
            _look_up(
                call.cpu,
                members,
                one_of(is_first, given, elements),
                one_of(is_first, marks, found.data),
                select(is_first, tests.size, x.size),
                ~is_first & int(call.flag("invert")),
            )


def _look_up(
    cpu: Cpu, wanted: Members, elements: Pointer, answers: Pointer, length: Expr, invert: Expr
) -> None:
    lanes, is_few = wanted.lanes, wanted.count <= FEW
    table = Table(wanted.front(select(is_few, 0, wanted.count)), length)

    def answer(is_member: Expr) -> Expr:
        return (is_member ^ invert).resize(int_type(8))

    def by_comparing(source: Pointer, target: Pointer, count: Expr) -> None:
        with for_range(0, count, lanes) as i:
            keys = wanted.key_of(source.load(i, lanes))
            none = constant(0, keys.shaped(int_type(1)))
            [hit] = fold(0, wanted.count, 1, [none], lambda k, hit: [hit[0] | (keys == wanted[k])])
            target[i] = answer(hit)

    def by_table(source: Pointer, target: Pointer, count: Expr) -> None:
        hashes, places = stack(BLOCK, wanted.type), stack(BLOCK, wanted.type)
        doubtful = stack(BLOCK + lanes, int_type(32))
        with for_range(0, count, lanes) as i:
            hashes[i] = hash = table.hash(wanted.key_of(source.load(i, lanes)))
            places[i] = table.word_of(hash)

        def sift(i: Expr, carried: list[Expr]) -> list[Expr]:
            # A block is read in a burst, which the hardware's prefetcher does not foresee.
            for k in range(0, lanes, 8 * CACHE_LINE // source.bits):
                source.prefetch(i + (BLOCK + k))
            # Single loads are faster than a gather on Zen.
            words = packed([table.words[as_index(places[i + k])] for k in range(lanes)])
            target[i] = answer(hit := table.is_in(words, hashes.load(i, lanes)))
            own = numbers(range(lanes), 32) + i.resize(int_type(32))
            doubtful[carried[0]] = compress(cpu, own, hit)
            return [carried[0] + count_true(hit)]

        [doubts] = fold(0, count, lanes, [index(0)], sift)
        with for_range(0, select(table.is_hashed, doubts, 0)) as k:
            table.fetch(hashes[doubtful[(k + AHEAD).minimum(doubts - 1)]])
            key = wanted.key_of(source[i := doubtful[k]])
            target[i] = answer(table.slots[table.slot(key, hashes[i])] == key)

    def block(source: Pointer, target: Pointer, count: Expr) -> None:
        operands = source, target, count
        either(is_few, lambda: by_comparing(*operands), lambda: by_table(*operands))

    with scratch(table.length, int_type(32)) as words, scratch(table.size, wanted.type) as slots:
        table.fill(words, slots)
        _in_blocks(elements, answers, length, lanes, block)


def _in_blocks(
    source: Pointer,
    target: Pointer,
    length: Expr,
    lanes: int,
    block: Callable[[Pointer, Pointer, Expr], None],
) -> None:
    """`block` may read and write whole vectors: one that ends within a vector gets copies."""
    with shares(length, TASK) as share:
        spares = stack(BLOCK, source.element), stack(BLOCK, target.element)
        with for_range(*share, BLOCK) as start:
            count = (length - start).minimum(BLOCK)
            with when(is_ragged := count % lanes != 0):
                spares[0][count & -lanes] = constant(0, source.element).splat(lanes)
                spares[0].copy_from(source + start, count)
            pairs = zip(spares, (source + start, target + start), strict=True)
            ours, theirs = (one_of(is_ragged, *pair) for pair in pairs)
            block(ours, theirs, count)
            with when(is_ragged):
                (target + start).copy_from(spares[1], count)
