"""Quickselect of several ranks at once, in vectors and on one thread."""

import functools

from linfuse.dialect.builder import Expr, advance, constant, index, select, when
from linfuse.passes.cpu.routines.tools.functions import shared
from linfuse.passes.cpu.routines.tools.lanes import compress, count_true
from linfuse.passes.cpu.routines.tools.loops import fold, for_range
from linfuse.passes.cpu.routines.tools.memory import Pointer, stack
from linfuse.passes.cpu.vector.vectors import across

from .rows import Rows

SAMPLE = 16
"""Keys from which a pivot is chosen. Of no more keys than that, it is the wanted one."""

MARGIN = 2
"""Places in the sample by which a pivot is nearer the middle than the wanted rank, which then most
likely falls in the smaller part."""

PATIENCE = 32
"""Steps after which each pivot halves the range of the keys instead, so that no order of the data
takes more than 64 further steps. Random data need about 12 for 10^8 keys."""


def quickselect(
    rows: Rows, keys: Pointer, length: Expr, wanted: Pointer, count: Expr, found: Pointer
) -> None:
    """Writes the keys of `count` ascending ranks to `found`, and destroys `keys`.

    Those must have `room_for(length)`.
    """
    bounds = [constant(key, rows.type) for key in (~rows.greatest, rows.greatest)]
    spare = keys + (length + 2 * rows.lanes)
    _step(rows, keys, spare, index(0), length, wanted, count, found, *bounds, index(0))


def room_for(rows: Rows, length: Expr) -> Expr:
    return length * 2 + 4 * rows.lanes


def _step(rows: Rows, *arguments: Pointer | Expr) -> None:
    shared(f"quickselect_{rows.type}", functools.partial(_divide, rows), arguments)


def _divide(
    rows: Rows,
    keys: Pointer,
    spare: Pointer,
    start: Expr,
    stop: Expr,
    wanted: Pointer,
    count: Expr,
    found: Pointer,
    least: Expr,
    greatest: Expr,
    depth: Expr,
) -> None:
    """The upper part goes first, so all that follows `stop` may be overwritten."""
    pivot = _pivot(rows, keys + start, stop - start, wanted[count >> 1] - start)
    pivot = select(depth < PATIENCE, pivot, (least & greatest) + ((least ^ greatest) >> 1))
    keys[stop] = pivot.splat(rows.lanes)

    def split(at: Expr, ends: list[Expr]) -> list[Expr]:
        """Keys that equal the pivot are dropped."""
        vector = keys.load(at, rows.lanes)
        masks = vector < pivot, vector > pivot
        for part, end, mask in zip((keys, spare), ends, masks, strict=True):
            part[end] = compress(rows.cpu, vector, mask)
        return [end + count_true(mask) for end, mask in zip(ends, masks, strict=True)]

    lower, above = fold(start, stop, rows.lanes, [start, index(0)], split)
    upper = stop - above

    def first_from(k: Expr, rank: Expr) -> Expr:
        return advance(k, 1, lambda k: (k < count) & (wanted[k.minimum(count - 1)] < rank))

    first = first_from(index(0), lower)
    last = first_from(first, upper)
    with for_range(first, last) as k:
        found[k] = pivot
    with when(last < count):
        (keys + upper).copy_from(spare, above)
        ranks = wanted + last, count - last, found + last
        _step(rows, keys, spare, upper, stop, *ranks, pivot + 1, greatest, depth + 1)
    with when(first > 0):
        _step(rows, keys, spare, start, lower, wanted, first, found, least, pivot - 1, depth + 1)


def _pivot(rows: Rows, keys: Pointer, length: Expr, rank: Expr) -> Expr:
    sample, spread = stack(SAMPLE, rows.type), length.maximum(SAMPLE)
    with for_range(0, SAMPLE) as k:
        at = (k * spread + (spread >> 1)) // SAMPLE
        sample[k] = select(at < length, keys[at.minimum(length - 1)], rows.greatest)
    place = rank * SAMPLE // spread
    inward = place + (SAMPLE // 2 - place).maximum(-MARGIN).minimum(MARGIN)
    place, vector = select(length > SAMPLE, inward, place), sample.load(0, SAMPLE)
    [below] = fold(
        0, SAMPLE, 1, [vector.like(0)], lambda k, n: [select(vector > sample[k], n[0] + 1, n[0])]
    )
    return across("maxsi", select(below <= place.resize(rows.type), vector, ~rows.greatest))
