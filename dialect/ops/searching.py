"""Searches in sorted boundaries.

Each is a count of the boundaries that lie below a value.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, if_else, index, index_type, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import compute, element, reduce
from linfuse.dialect.core.mixed import Mixed
from linfuse.dialect.core.promotion import agree
from linfuse.dialect.core.registry import Array, Searched, operator
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.forms.windows import uninitialized
from linfuse.dialect.ir.attributes import AUXILIARY, FIRST, MAX_SIZE, SORTED
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import FLOAT64, INT32, INT64, NOWHERE, UINT64, DType, is_time
from linfuse.dialect.ir.scalars import cast, sorts_before
from linfuse.dialect.ir.times import is_same_unit, require_alike, threshold

SIZE_CLASSES = (7, 15, 31, 63, 127, 255, 511, 1023, 1 << 30)
"""A traced search is compiled for the first of these that bounds its boundaries. Each of the
small ones adds a level to the search tree; up to the last, positions are safe in 32 bits."""


@operator
def bucketize(
    x: Array,
    sorted_sequence: Searched,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
) -> Tensor:
    """The bucket of each value, given the sorted boundaries `b` between the buckets.

    Bucket i holds `b[i-1] < x <= b[i]`, or with `right`, `b[i-1] <= x < b[i]`. NaN sorts last,
    and different dtypes compare exactly. `name` is accepted as in Paddle, and has no effect.

    >>> lf.bucketize(np.array([0, 2, 5, 99]), [2, 4, 8])
    array([0, 0, 2, 3])
    """
    sorted_sequence, x = _comparable(sorted_sequence, x)
    arguments.require_rank(sorted_sequence, "sorted_sequence", 1, 1)
    if not isinstance(name, str | None):
        raise TypeError(f"name must be a string or None, got {name!r:.60}")
    right, dtype = arguments.flag(right, "right"), _position_dtype(sorted_sequence, out_int32)
    check_sorted(sorted_sequence, "sorted_sequence must be in ascending order, with NaN last")
    return _count_below(sorted_sequence, x, right, dtype)


@operator
def digitize(x: Searched, bins: Searched, right: bool = False) -> Tensor:
    """The bin of each value, for edges that rise or fall. `right` closes a bin on the right.

    >>> lf.digitize([1, 5, 8], [8, 4, 2])
    array([3, 1, 0])
    """
    bins, x = _comparable(bins, x)
    arguments.require_rank(bins, "bins", 1, 1)
    length, is_closed = sizes.extent(bins.shape[0]), arguments.flag(right, "right")
    last = index(length) - 1

    def falls() -> list[Expr]:
        return [sorts_before(element(bins, last), element(bins, 0))]

    is_falling = index(0) == 1
    if not sizes.identical(bins.shape[0], 0):
        [is_falling] = if_else(last > 0, [is_falling.type], falls, lambda: [is_falling])
    rising = compute(
        bins.shape, lambda i: element(bins, select(is_falling, last - i, i)), **{AUXILIARY: True}
    )
    check_sorted(rising, "bins must rise or fall throughout; read from the lower end")
    below = _count_below(rising, x, not is_closed, INT64)
    return compute(
        x.shape, lambda *i: select(is_falling, cast(index(length), INT64) - below[i], below[i])
    )


@operator
def searchsorted(
    sorted_sequence: Searched,
    values: Searched,
    side: str = "left",
    sorter: Tensor | None = None,
    out_int32: bool = False,
) -> Tensor:
    """Where each value would be inserted into a sorted sequence, whose order is not checked.

    A sequence of shape `[..., k]` is searched row by row for values of shape `[..., n]`.
    `sorter` holds the positions that put each row in order.

    >>> lf.searchsorted([[1, 3, 5], [2, 4, 6]], [[3, 6], [3, 6]], side="right")
    array([[2, 3],
           [1, 3]])
    """
    sequence, values = _comparable(sorted_sequence, values)
    side = arguments.choice(side, "side", "left", "right")
    arguments.require_rank(sequence, "sorted_sequence", 1)
    if sequence.ndim > 1:
        _check_same("values", "all but the last axis", values, sequence, sequence.ndim - 1)
    dtype = _position_dtype(sequence, out_int32)
    if sorter is not None:
        sequence = _in_order(sequence, sorter)
    return _count_below(sequence, values, side == "right", dtype)


def _comparable(sequence: Tensor | Mixed, values: Tensor | Mixed) -> tuple[Tensor, Tensor]:
    """If no dtype holds one of them, both become ranks, which compare as their numbers do.

    A number's rank is how many boundaries lie below it plus how many do not lie above it.
    """
    dtypes = [(x.parts[0] if isinstance(x, Mixed) else x).dtype for x in (sequence, values)]
    if any(map(is_time, dtypes)):
        if isinstance(sequence, Tensor) and _is_empty_list(sequence):
            sequence = uninitialized(sequence.shape, dtypes[1])
        else:
            require_alike("a search", dtypes)
    if not isinstance(sequence, Mixed) and not isinstance(values, Mixed):
        return sequence, values
    parts = sequence.parts if isinstance(sequence, Mixed) else [sequence]
    tables = [OPERATORS["sort"](part.reshape(-1)) for part in parts]

    def ranks(x: Tensor | Mixed) -> Any:
        if isinstance(x, Mixed):
            return sum(ranks(part) * (x.which == k) for k, part in enumerate(x.parts))
        return sum(
            _count_below(t, x, or_equal, INT64) for t in tables for or_equal in (False, True)
        )

    return ranks(sequence), ranks(values)


def _is_empty_list(x: Tensor) -> bool:
    """NumPy reads one as float64."""
    return x.dtype == FLOAT64 and sizes.hint(x.size) == 0 and bool(x.size == 0)


def _count_times_below(sequence: Tensor, values: Tensor, or_equal: bool, dtype: DType) -> Tensor:
    """A search among int64, for which only the boundaries go to another unit."""

    def of_boundaries(function: Callable[[Any], Expr]) -> Tensor:
        return compute(sequence.shape, lambda *i: function(sequence[i]), **{AUXILIARY: True})

    keys = compute(values.shape, lambda *i: values[i].key)
    if is_same_unit(sequence.dtype, values.dtype):
        return _count_below(of_boundaries(lambda x: x.key), keys, or_equal, dtype)
    starts = of_boundaries(lambda x: threshold(x, values.dtype, or_equal))
    count = _count_below(starts, keys, True, dtype)
    if or_equal:
        return count
    # A boundary that is NaT lies below nothing, but has the threshold that NaT reaches.
    *rows, length = sequence.shape
    known = reduce(
        rows,
        [length],
        lambda *i: cast(~sequence[i].is_nan(), dtype),
        Expr.__add__,
        0,
        **{AUXILIARY: True},
    )
    return compute(count.shape, lambda *i: count[i].minimum(known[i[: len(rows)]]))


def _count_below(sequence: Tensor, values: Tensor, or_equal: bool, dtype: DType) -> Tensor:
    """States the search as a count. The attributes let a pass find it with fewer comparisons."""
    if is_time(values.dtype):
        return _count_times_below(sequence, values, or_equal, dtype)

    def is_below(*i: Expr) -> Expr:
        boundary, value = sequence[(*i[: sequence.ndim - 1], i[-1])], values[i[:-1]]
        return cast(
            ~sorts_before(value, boundary) if or_equal else sorts_before(boundary, value), dtype
        )

    length = sequence.shape[-1]
    attributes = {SORTED: True} | _bound_on(length)
    return reduce(values.shape, [length], is_below, Expr.__add__, 0, **attributes)


def _bound_on(length: Dim) -> dict[str, int]:
    bound = _size_class(length)
    return {} if bound is None else {MAX_SIZE: bound}


def _size_class(length: Dim) -> int | None:
    if isinstance(length, int):
        return length
    if sizes.hint(length) is None:
        return None
    return sizes.first_bound(length, SIZE_CLASSES)


def _position_dtype(sequence: Tensor, out_int32: bool) -> DType:
    if not arguments.flag(out_int32, "out_int32"):
        return INT64
    message = "with out_int32, sorted_sequence can have at most {1} boundaries, got {0}"
    sizes.require(sequence.shape[-1], "<=", np.iinfo(INT32).max, ValueError, message)
    return INT32


def check_sorted(sequence: Tensor, rule: str) -> None:
    def misplaced(i: Expr) -> Expr:
        descends = sorts_before(element(sequence, i + 1), element(sequence, i))
        return select(descends, cast(i + 1, INT64), NOWHERE)

    pairs = sizes.at_least(sequence.shape[0] - 1, 0)
    attributes = {AUXILIARY: True, FIRST: True} | _bound_on(sequence.shape[0])
    first = element(reduce([], [pairs], misplaced, Expr.minimum, NOWHERE, **attributes))
    message = f"{rule}, but position {{0}} is below the one before"
    check(first == NOWHERE, ValueError, message, first)


def _check_same(name: str, where: str, x: Tensor, sequence: Tensor, axes: int) -> None:
    rule = f"{name} must match sorted_sequence on {where}"
    if x.ndim != sequence.ndim:
        raise ValueError(f"{rule}, so it needs {sequence.ndim} dimensions, got {x.ndim}")
    for axis in range(axes):
        agree(
            x.shape[axis],
            sequence.shape[axis],
            f"{rule}, but axis {axis} has size {{0}}, not {{1}}",
        )


def _in_order(sequence: Tensor, sorter: Tensor) -> Tensor:
    arguments.require_integers(sorter, "sorter")
    _check_same("sorter", "every axis", sorter, sequence, sequence.ndim)
    attributes = {AUXILIARY: True}
    # As unsigned, a negative entry is larger than any valid one.
    largest = element(
        reduce([], sorter.shape, lambda *i: cast(sorter[i], UINT64), Expr.maximum, 0, **attributes)
    )
    length = sizes.extent(sizes.at_least(sequence.shape[-1], 1))
    position = Expr(largest.resize(index_type()).value, unsigned=True)
    check(
        position < length,
        ValueError,
        "sorter must hold positions in [0, {1}), got {0}",
        largest,
        length,
    )
    return compute(
        sequence.shape,
        lambda *i: element(sequence, *i[:-1], cast(sorter[i], INT64).resize(index_type())),
        **attributes,
    )
