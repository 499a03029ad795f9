"""The distinct values of a vector: it is sorted, and the first of each run of equal ones is taken.

A CPU has a routine for each of three steps around the sort:

1. `drop_repeats` hashes most repeats away, if there are many. The portable form keeps all.
2. `mark_runs` finds where the runs of the sorted elements start.
3. `take_runs` writes the results, and accounts for what the first step left out.
"""

from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

from linfuse.dialect.builder import Expr, emit, index, select
from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import (
    as_position,
    compute,
    element,
    filled,
    from_elements,
    reduce,
)
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.dtypes import INT32, INT64
from linfuse.dialect.ir.scalars import cast, sorts_before

from .compaction import WORD, Chosen, packed, word_count
from .routines import key_options, routine
from .scatters import scatter
from .sweeps import scan
from .windows import uninitialized


class Asked(NamedTuple):
    """Which results follow the values."""

    indices: bool = False
    inverse: bool = False
    counts: bool = False


def distinct_by(
    x: Tensor, sort: Callable[[Tensor, bool], list[Tensor]], asked: Asked, equal_nan: bool
) -> list[Tensor]:
    """The values and what is `asked`. `sort` is stable, and gives the positions too if told to."""
    options = {**asked._asdict(), **key_options(x), "equal_nan": equal_nan}
    kept, notes = _without_repeats(x, asked, options)
    ordered, *order = sort(kept, asked.indices or asked.inverse)

    def is_first(i: Expr) -> Expr:
        before, value = element(ordered, (i - 1).maximum(0)), ordered[i]
        return (i == index(0)) | (sorts_before(before, value) if equal_nan else before != value)

    def marked() -> list[Tensor]:
        return _marks(compute(ordered.shape, is_first)) + [ordered] * len(order)

    blanks = [uninitialized([word_count(kept.size)], INT64), uninitialized([], INT64)]
    if order:  # The routine gathers the elements itself.
        blanks.append(uninitialized(kept.shape, x.dtype))
        *marks, ordered = routine("mark_runs", [kept, *order], blanks, marked, **options)
    else:
        marks = routine("mark_runs", [ordered], blanks, marked, **options)
    return _take_runs(ordered, marks, order, notes, asked, options)


def firsts_of_runs(order: Tensor, is_first: Tensor, asked: Asked) -> list[Tensor]:
    """For things other than numbers, given their `order` and which in it start a run of equals.

    The position of the first of each run takes the place of the values.
    """
    orders, notes = [order] * (asked.indices or asked.inverse), _blanks(order, asked)
    return _take_runs(order, _marks(is_first), orders, notes, asked, asked._asdict())


def _marks(is_first: Tensor) -> list[Tensor]:
    """As packed bits, and their count."""
    bits = packed(is_first)
    return [bits, reduce([], bits.shape, lambda i: bits[i].apply("math.ctpop"), Expr.__add__, 0)]


def _without_repeats(
    x: Tensor, asked: Asked, options: dict[str, bool]
) -> tuple[Tensor, list[Tensor]]:
    """Some elements in their order, among them the first of all that are equal; and notes.

    The routine gives a count. Only if that is below the length do its other outputs mean anything.
    They are the kept elements, their positions, and:

    - for the inverse: at each position, that of the kept element which stands for it.
    - for the counts: at the position of each kept element, how many were left out for it.
    """
    length = index(sizes.extent(x.size))
    count, values, *notes = routine(
        "drop_repeats",
        [x],
        [uninitialized([], INT64), *_blanks(x, asked)],
        lambda: [from_elements([cast(length, INT64)], ()), *_blanks(x, asked)],
        **options,
    )
    kept, whole = as_position(element(count)), shaped.cast_shape(x.value, values.value.type.shape)
    either = emit("arith.select", whole.type, kept < length, values.value, whole).value
    front = Tensor(shaped.extract_slice(either, [0], [kept]), x.dtype, [sizes.symbol(kept)])
    return front, [values, *notes]


def _blanks(x: Tensor, asked: Asked) -> list[Tensor]:
    """The notes for a vector of which nothing is left out."""
    dtypes = [x.dtype, *[INT32] * (1 + asked.inverse + asked.counts)]
    return [uninitialized(x.shape, dtype) for dtype in dtypes]


def _take_runs(
    ordered: Tensor,
    marks: list[Tensor],
    order: list[Tensor],
    notes: list[Tensor],
    asked: Asked,
    options: dict[str, bool],
) -> list[Tensor]:
    starts, runs = marks[0], [sizes.symbol(as_position(element(marks[1])))]
    shapes = compress([runs, notes[0].shape, runs], asked)
    return routine(
        "take_runs",
        [ordered, starts, *order, *notes],
        [uninitialized(runs, ordered.dtype), *(uninitialized(shape, INT64) for shape in shapes)],
        lambda: _of_runs(starts, ordered, order, asked),
        **options,
    )


def _of_runs(starts: Tensor, ordered: Tensor, order: list[Tensor], asked: Asked) -> list[Tensor]:
    """The first of each run of `ordered`, whose `starts` are packed bits, and what is `asked`."""
    runs, length = Chosen(starts), ordered.size

    def inverse() -> Tensor:
        def is_first(i: Expr) -> Expr:
            return element(starts, i // WORD) >> cast(i % WORD, INT64) & 1

        run = scan(compute([length], is_first), 0, Expr.__add__, 0, INT64)
        start = filled([length], -1, INT64)
        return scatter(start, [length], lambda at, _: (as_position(order[0][at]), run[at]))

    def counts() -> Tensor:
        firsts, last = runs.positions(), sizes.extent(runs.count) - 1
        end = cast(index(sizes.extent(length)), INT64)
        return compute(
            firsts.shape,
            lambda k: select(k < last, element(firsts, (k + 1).minimum(last)), end) - firsts[k],
        )

    parts = lambda: runs.rows_of(order[0]), inverse, counts
    return [runs.rows_of(ordered), *(part() for part in compress(parts, asked))]
