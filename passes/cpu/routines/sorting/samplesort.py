"""Sorts one long row on all threads, in two passes over memory.

A sample gives the pivots between some buckets. In the first pass, each task takes a chunk of the
row, and partitions it into its pieces of the buckets. In the second, each task collects one
bucket's pieces, and sorts them into their place. A chunk or a bucket fits in a core's own cache.
"""

import functools
from collections.abc import Callable

from linfuse.dialect.builder import (
    Expr,
    bit_length,
    either,
    fold,
    for_range,
    index,
    index_type,
    select,
    when,
)
from linfuse.passes.cpu.routines.tools.functions import directing, shared
from linfuse.passes.cpu.routines.tools.memory import Pointer, one_of, scratch
from linfuse.passes.cpu.routines.tools.tasks import tasks
from linfuse.passes.targets.select_cpu import Cpu

from .codes import Code, Positions, Rows, Span, Values, needs_span, span_of, workspace
from .quicksort import partition, sort_keys

BUCKET_BITS = 15
"""A bucket has up to 2 ** 15 keys on average: with its target, half of an L2 cache of 1 MB."""

LEAST_LEVELS, MOST_LEVELS = 4, 10
"""There are 2 ** levels buckets, and as many chunks. With more, the pieces would be too short."""

SAMPLES = 16
"""For each bucket. The largest then has less than twice its share, as a rule."""

_GOLDEN = 0x9E3779B1
"""Its multiples spread the samples, so that they fall in step with no period of the data."""


def sort_long_row(code: Code, row: Rows) -> None:
    def body(source: Pointer, target: Pointer, length: Expr) -> None:
        _sort_by_buckets(code, Rows(row.cpu, row.keys, source, target, length))

    directing("sort_long_row", body, [row.source, row.target, row.length])


def _sort_by_buckets(code: Code, row: Rows) -> None:
    cpu, type = row.cpu, code.key_type(row.keys)
    levels = (bit_length(row.length) - BUCKET_BITS).maximum(LEAST_LEVELS).minimum(MOST_LEVELS)
    parts = index(1) << levels

    def chunk_at(number: Expr) -> tuple[Expr, Expr]:
        first = row.length * number >> levels
        return first, (row.length * (number + 1) >> levels) - first

    with (
        scratch(row.length + 2 * SAMPLES * parts, type) as chunks,
        scratch((parts + 2) * parts, index_type()) as notes,
    ):
        # A note from each chunk's `encode`, and then where each bucket starts in each chunk.
        pivots, starts = chunks + row.length, notes + parts
        span = None
        if needs_span(code, row):
            with tasks(parts) as number:
                pivots[2 * number], pivots[2 * number + 1] = span_of(row, *chunk_at(number))
            span = _joined(pivots, 2 * parts)
        coder = code(row, span)
        _choose_pivots(coder, row, pivots, parts)
        with tasks(parts) as number:
            first, count = chunk_at(number)
            own = starts + number * (parts + 1)
            with scratch(count, type) as keys:
                notes[number] = coder.encode(first, count, keys)
                _distribute(cpu, keys, chunks + first, keys, count, pivots, own, index(0), parts)
            own[parts] = count

        def piece(chunk: Expr, bucket: Expr) -> tuple[Expr, Expr]:
            own = starts + (chunk * (parts + 1) + bucket)
            return own[0], own[1] - own[0]

        with tasks(parts) as bucket:

            def add(chunk: Expr, sums: list[Expr]) -> list[Expr]:
                return [a + b for a, b in zip(sums, piece(chunk, bucket), strict=True)]

            first, count = fold(0, parts, 1, [index(0)] * 2, add)
            with workspace(row, type, first, count) as (spare, keys):

                def collect(chunk: Expr, ends: list[Expr]) -> list[Expr]:
                    start, size = piece(chunk, bucket)
                    (keys + ends[0]).copy_from(chunks + (chunk_at(chunk)[0] + start), size)
                    return [ends[0] + size]

                fold(0, parts, 1, [index(0)], collect)
                sort_keys(cpu, keys, keys, spare, count)
                coder.decode(keys, first, count, spare)
        if isinstance(coder, Values) and row.keys.infinity:
            [changed] = fold(0, parts, 1, [index(0)], lambda k, so_far: [so_far[0] | notes[k]])
            with when(changed != 0):
                _put_ties_back(coder, chunk_at, parts, chunks.cast(row.keys.type), notes)


def _put_ties_back(
    coder: Values,
    chunk_at: Callable[[Expr], tuple[Expr, Expr]],
    parts: Expr,
    spare: Pointer,
    counts: Pointer,
) -> None:
    with coder.each_tie(index(0)) as (tie, place, room):
        with tasks(parts) as number:
            first, count = chunk_at(number)
            counts[number] = coder.collect(tie, first, count, spare + first, count)

        def append(chunk: Expr, ends: list[Expr]) -> list[Expr]:
            count = counts[chunk].minimum(room - ends[0])
            (place + ends[0]).copy_from(spare + chunk_at(chunk)[0], count)
            return [ends[0] + count]

        fold(0, parts, 1, [index(0)], append)


def _joined(bounds: Pointer, count: Expr) -> Span:
    def widen(k: Expr, span: list[Expr]) -> list[Expr]:
        return [span[0].minimum(bounds[k]), span[1].maximum(bounds[k])]

    low, high = fold(0, count, 1, [bounds[0]] * 2, widen)
    return low, high


def _choose_pivots(coder: Values | Positions, row: Rows, pivots: Pointer, parts: Expr) -> None:
    """Writes the least key of each bucket. There is room for two copies of the sample."""
    count = parts * SAMPLES
    sample, apart = pivots + count, row.length // count
    with for_range(0, count) as k:
        offset = (k * _GOLDEN & 0xFFFF_FFFF) * apart >> 32
        coder.encode(k * row.length // count + offset, index(1), pivots + k)
    sort_keys(row.cpu, pivots, sample, pivots, count)
    with for_range(1, parts) as k:
        # A key that fills several buckets gets one to itself, which is then in order.
        pivot, previous = (sample[(k - back) * SAMPLES] & -coder.unit for back in range(2))
        pivots[k] = select(pivot == previous, pivot.maximum(pivot + coder.unit), pivot)
    pivots[parts] = (1 << pivots.bits - 1) - 1


def _distribute(cpu: Cpu, source: Pointer, *others: Pointer | Expr) -> None:
    shared(f"distribute_{source.element}", functools.partial(_into_buckets, cpu), [source, *others])


def _into_buckets(
    cpu: Cpu,
    source: Pointer,
    target: Pointer,
    spare: Pointer,
    count: Expr,
    pivots: Pointer,
    starts: Pointer,
    start: Expr,
    buckets: Expr,
) -> None:
    """As the first levels of a quicksort, with given pivots. Notes where each bucket starts."""

    def in_two() -> None:
        half = buckets >> 1
        # The buckets between equal pivots are empty, so a frequent key is not moved at each level.
        stays = pivots[half] == pivots[buckets]
        moved = partition(cpu, source, target, spare, select(stays, 0, count), pivots[half])
        lesser = select(stays, count, moved)
        lower = one_of(stays, source, target)
        upper = pivots + half, starts + half, start + lesser, half
        _distribute(cpu, spare, target + lesser, spare, count - lesser, *upper)
        _distribute(cpu, lower, target, spare, lesser, pivots, starts, start, half)

    starts[0] = start
    either(buckets == 1, lambda: target.copy_from(source, count), in_two)
