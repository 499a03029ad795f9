"""Sorts a few vectors of keys in registers, by Batcher's bitonic network.

The network's wires are numbered by where their keys end up. Each stage compares the wires whose
numbers differ by one pattern of bits, and leaves the lesser key on the lower one.
"""

import functools
from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    bits_for,
    bits_of,
    either,
    emit,
    fold,
    for_range,
    int_type,
    select,
)
from linfuse.passes.cpu.routines.tools.functions import shared
from linfuse.passes.cpu.routines.tools.lanes import first_lanes, numbers, shuffle
from linfuse.passes.cpu.routines.tools.memory import Pointer, stack
from linfuse.passes.support import llvm
from linfuse.passes.targets.select_cpu import Cpu

REGISTERS = 8
"""Of the largest network. One of 16 would double the code, and the time to compile it."""

Wires = tuple[int, ...]
"""The wire in each lane of a register."""


def lanes_of(cpu: Cpu, key: ir.Type) -> int:
    is_narrow = cpu.vector_bits == 256 and "avx2" not in cpu.features  # AVX has no integers.
    return (128 if is_narrow else cpu.vector_bits) // bits_of(key)


def most_in_registers(cpu: Cpu, key: ir.Type) -> int:
    return REGISTERS * lanes_of(cpu, key)


def sort_few(cpu: Cpu, source: Pointer, target: Pointer, count: Expr, most: int) -> None:
    """For up to `most` keys, which must fit in the registers. The target may be the source."""
    lanes = lanes_of(cpu, source.element)
    largest = max(2, 1 << ((most - 1) // lanes).bit_length())

    def by_size(registers: int, source: Pointer, target: Pointer, count: Expr) -> None:
        sort = functools.partial(_sort_registers, source, target, count, lanes, registers)
        if registers == 2:
            sort(0)
        else:
            half = registers // 2
            fewer = functools.partial(by_size, half, source, target, count)
            either(count > half * lanes, lambda: sort(half), fewer)

    body = functools.partial(by_size, largest)
    shared(f"sort_{largest}_vectors_{source.element}", body, [source, target, count])


def _sort_registers(
    source: Pointer, target: Pointer, count: Expr, lanes: int, registers: int, full: int
) -> None:
    """The first `full` registers need no mask."""
    limit, last = count.resize(source.element).splat(lanes), (1 << source.bits - 1) - 1
    masks = [
        None if k < full else numbers(range(k * lanes, (k + 1) * lanes), source.bits) < limit
        for k in range(registers)
    ]
    network = _Network([source.load(k * lanes, lanes, m, last) for k, m in enumerate(masks)])
    for k, (vector, mask) in enumerate(zip(network.sorted(), masks, strict=True)):
        target.store(k * lanes, vector, mask)


def _patterns(levels: int) -> list[int]:
    """Of the stages that sort 2 ** levels wires. A merge starts by mirroring one of its halves."""
    return [
        pattern
        for level in range(levels)
        for pattern in ((2 << level) - 1, *(1 << bit for bit in reversed(range(level))))
    ]


class _Network:
    """Some bits of a wire's number pick its register, and the others its lane.

    A stage whose highest bit picks the register is one minimum or maximum for each register. Any
    other first trades that bit for one that does, by a shuffle of two registers for each.
    """

    def __init__(self, vectors: Sequence[Expr]) -> None:
        self._lanes = vectors[0].lanes or 1
        self._levels = (len(vectors) * self._lanes - 1).bit_length()
        low = (len(vectors) - 1).bit_length()
        self._of_register, self._of_lane = list(range(low)), list(range(low, self._levels))
        self._held = dict(zip(self._layout(), vectors, strict=True))

    def sorted(self) -> list[Expr]:
        patterns = _patterns(self._levels)
        needed = [pattern.bit_length() - 1 for pattern in patterns]
        last = list(range(len(self._of_lane), self._levels))
        for number, pattern in enumerate(patterns):
            self._bring(needed[number], needed[number:] + last)
            self._compare(pattern)
        missing = [bit for bit in last if bit not in self._of_register]
        for bit in missing[:-1]:
            self._bring(bit, last)
            self._held = {wires: self._fetch(wires) for wires in self._layout()}
        self._of_register, self._of_lane = last, sorted(set(range(self._levels)) - set(last))
        return list(map(self._fetch, self._layout()))

    def _layout(self) -> list[Wires]:
        def numbers_with(bits: list[int]) -> list[int]:
            return functools.reduce(lambda low, bit: low + [n | 1 << bit for n in low], bits, [0])

        within = numbers_with(self._of_lane)
        return [tuple(first | n for n in within) for first in numbers_with(self._of_register)]

    def _bring(self, bit: int, upcoming: list[int]) -> None:
        """Lets `bit` pick the register, in place of the one that is needed last."""
        if bit not in self._of_register:
            spare = max(self._of_register, key=[*upcoming, *self._of_register].index)
            self._of_register[self._of_register.index(spare)] = bit
            self._of_lane[self._of_lane.index(bit)] = spare

    def _compare(self, pattern: int) -> None:
        as_held = {frozenset(wires): wires for wires in self._held}
        after = {}
        for wires in self._layout():
            if wires[0] < wires[0] ^ pattern:
                lower = as_held.get(frozenset(wires), wires)
                upper = tuple(wire ^ pattern for wire in lower)
                a, b = self._fetch(lower), self._fetch(upper)
                after[lower], after[upper] = a.minimum(b), a.maximum(b)
        self._held = after

    def _fetch(self, wires: Wires) -> Expr:
        if wires in self._held:
            return self._held[wires]
        wanted = set(wires)
        sources = [held for held in self._held if not wanted.isdisjoint(held)]
        picks = list(map((sources[0] + sources[-1]).index, wires))
        return shuffle(self._held[sources[0]], self._held[sources[-1]], picks)


def can_sort_across_rows(cpu: Cpu) -> bool:
    return cpu.permute_words is not None


def sort_across_rows(cpu: Cpu, source: Pointer, target: Pointer, count: Expr, length: Expr) -> None:
    """Sorts the rows of `length` in `count` keys, as many at once as fit in a vector.

    The length is known only when the code runs, so each stage's permutation is computed first.
    """
    lanes, words = lanes_of(cpu, source.element), cpu.vector_bits // 32
    name = "llvm.x86.avx512.permvar.si.512" if words == 16 else "llvm.x86.avx2.permd"
    each, patterns = words // lanes, _patterns((lanes - 1).bit_length())

    def body(source: Pointer, target: Pointer, count: Expr, length: Expr) -> None:
        word, size = numbers(range(words), 32), length.resize(int_type(32)) * each
        column = columns_of(word, size)
        orders = stack(len(patterns) * words, int_type(32))
        listed = stack(len(patterns), int_type(32))
        listed[0] = numbers([pattern * each for pattern in patterns], 32)
        levels = bits_for(length)
        stages = (levels * (levels + 1) >> 1) * words
        with for_range(0, stages, words) as at:
            other = column ^ listed[at // words]
            orders[at] = select(other < size, word - column + other, word)

        def stage(at: Expr, vectors: list[Expr]) -> list[Expr]:
            order = orders.load(at, words)
            moved = llvm.intrinsic(name, [_as(vectors[0], order.type), order], order.type)
            other = _as(moved, vectors[0].type)
            is_lower = _as(order, other.type) > _as(word, other.type)
            return [select(is_lower, vectors[0].minimum(other), vectors[0].maximum(other))]

        step = lanes // length * length
        with for_range(0, count, step) as at:
            mask = first_lanes(count - at, lanes)
            [vector] = fold(0, stages, words, [source.load(at, lanes, mask)], stage)
            target.store(at, vector, mask)

    shared(f"sort_across_{source.element}", body, [source, target, count, length])


def columns_of(positions: Expr, length: Expr) -> Expr:
    """`positions % length` for positions below 64, without a division for each lane."""
    inverse = (1 << 12) // length + 1
    return positions - (positions * inverse >> 12) * length


def _as(vector: Expr, type: ir.Type) -> Expr:
    return emit("llvm.bitcast", type, vector)
