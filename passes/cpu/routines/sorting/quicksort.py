"""A quicksort in vectors, for one thread.

A partition is not in place, which spares it every branch. The lesser keys go to the front of the
target, where they belong, and the others to the front of a spare array. Those are sorted first, so
the same few lines of the spare array serve throughout, and stay in the cache.
"""

import functools

from linfuse.dialect.builder import (
    Expr,
    advance,
    bit_length,
    constant,
    either,
    index,
    index_type,
    select,
)
from linfuse.passes.cpu.routines.tools.functions import shared
from linfuse.passes.cpu.routines.tools.lanes import as_bits, by_vectors, compress, count_true
from linfuse.passes.cpu.routines.tools.memory import Pointer
from linfuse.passes.targets.select_cpu import Cpu

from .networks import lanes_of, most_in_registers, sort_few


def sort_keys(cpu: Cpu, source: Pointer, target: Pointer, spare: Pointer, count: Expr) -> None:
    """Each has room for `count` keys. The source may be the target, or the spare array."""
    least = 1 << source.bits - 1
    low, high = (constant(bound, source.element) for bound in (-least, least - 1))
    _sort(cpu, source, target, spare, count, low, high, 2 * bit_length(count))


def _sort(cpu: Cpu, source: Pointer, *others: Pointer | Expr) -> None:
    shared(f"sort_{source.element}", functools.partial(_sort_between, cpu), [source, *others])


def _sort_between(
    cpu: Cpu,
    source: Pointer,
    target: Pointer,
    spare: Pointer,
    count: Expr,
    low: Expr,
    high: Expr,
    tries: Expr,
) -> None:
    """All keys are from `low` to `high`. After `tries` levels, the pivot halves that range, so no
    input takes more levels than those and one for each bit of a key."""

    def in_two() -> None:
        middle = (low >> 1) + (high >> 1) + 1
        # Keys that equal `low` are thus parted from the others, and found to be in order.
        pivot = select(tries > 0, _pivot(source, count), middle).maximum(low + 1)
        lesser = partition(cpu, source, target, spare, count, pivot)
        _sort(cpu, spare, target + lesser, spare, count - lesser, pivot, high, tries - 1)
        _sort(cpu, target, target, spare, lesser, low, pivot - 1, tries - 1)

    few = most_in_registers(cpu, source.element)
    either(
        count <= few,
        lambda: sort_few(cpu, source, target, count, few),
        lambda: either(
            _ascends(source, count, lanes_of(cpu, source.element)),
            lambda: target.copy_from(source, count),
            in_two,
        ),
    )


def _ascends(keys: Pointer, count: Expr, lanes: int) -> Expr:
    """For more keys than a vector has. Unordered ones mostly show it in the first."""
    last = count - (lanes + 1)

    def rises(at: Expr) -> Expr:
        at = at.minimum(last)
        return as_bits(keys.load(at, lanes) > keys.load(at + 1, lanes)) == 0

    return advance(0, lanes, lambda at: (at < count) & rises(at)) >= count


def _pivot(keys: Pointer, count: Expr) -> Expr:
    """The median of three medians of three."""

    def median(a: Expr, b: Expr, c: Expr) -> Expr:
        return a.minimum(b).maximum(a.maximum(b).minimum(c))

    step = (count - 1) >> 3
    return median(*(median(*(keys[step * k] for k in range(j, 9, 3))) for j in range(3)))


def partition(
    cpu: Cpu, source: Pointer, lesser: Pointer, others: Pointer, count: Expr, pivot: Expr
) -> Expr:
    """Copies the keys below `pivot` to `lesser`, and the rest to `others`, both in their order.

    Gives the number of the former. Either array may be the source, and both have room for all.
    """
    lanes = lanes_of(cpu, source.element)

    def body(
        source: Pointer, lesser: Pointer, others: Pointer, count: Expr, pivot: Expr
    ) -> list[Expr]:
        def step(at: Expr, below: list[Expr], mask: Expr | None) -> list[Expr]:
            keys = source.load(at, lanes, mask, pivot)
            is_below = keys < pivot
            lesser.store(below[0], compress(cpu, keys, is_below), mask)
            others.store(at - below[0], compress(cpu, keys, ~is_below), mask)
            return [below[0] + count_true(is_below)]

        return by_vectors(count, lanes, step, [index(0)])

    arguments = source, lesser, others, count, pivot
    return shared(f"partition_{source.element}", body, arguments, [index_type()])[0]
