"""Selecting by rank.

As in a sort, NaN is above all else.
"""

from collections.abc import Sequence

from linfuse.dialect.builder import Expr, index, select
from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import (
    as_position,
    compute,
    element,
    filled,
    from_elements,
    reduce,
)
from linfuse.dialect.core.registry import Sizes, operator
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms.routines import key_options, routine
from linfuse.dialect.forms.windows import uninitialized
from linfuse.dialect.ir.attributes import MINOR, SCHEDULE
from linfuse.dialect.ir.dtypes import INT64, is_float, is_time
from linfuse.dialect.ir.scalars import cast

from .gathering import take_along_axis
from .reshaping import moveaxis
from .sorting import TopK, in_order

SHORT_ROW, ELEMENTS_FOR_A_RANK = 128, 64
"""Sorting is the faster for rows of up to the first number, plus the second for each rank."""

MAX_RANKS = 64
"""With more, selecting from a long vector is no faster than sorting it on all threads."""

MAX_PIVOTS = 6
"""A partition takes three passes for each, so with more of them it is slower than a sort."""

NEGLIGIBLE = {MINOR: True, SCHEDULE: {"kind": "scalar"}}
"""The attributes of a generic that works on ranks. Vectors and tasks would gain nothing, and take
time to compile."""


def selects(shape: Sequence[Dim], ranks: Dim, most: int = MAX_RANKS) -> bool:
    """Whether selecting from rows of this shape is faster than sorting them.

    It is taken to be for a vector, whose length is then never specialized, and where the data
    decide the length.
    """
    if sizes.hint(ranks) is None or sizes.is_long(ranks, most):
        return False
    if len(shape) == 1 or sizes.hint(shape[-1]) is None:
        return True
    return sizes.is_long(shape[-1] - ELEMENTS_FOR_A_RANK * ranks, SHORT_ROW)


def count_numbers(x: Tensor) -> Tensor:
    """How many elements of each row are not NaN or NaT, for rows that are worth selecting from."""
    if not is_float(x.dtype) and not is_time(x.dtype):
        return compute(x.shape[:-1], lambda *_: cast(index(sizes.extent(x.shape[-1])), INT64))
    output = uninitialized(x.shape[:-1], INT64)
    return routine("count_numbers", [x], [output], lambda: [(x == x).sum(-1)], **key_options(x))[0]


def of_ranks(x: Tensor, ranks: Tensor, spreads_nan: bool) -> Tensor:
    """The elements that a sort of each row would put at `ranks`, which the caller keeps in range.

    `ranks` is a vector, or has one for each row. What an empty row gives is arbitrary. With
    `spreads_nan`, a row that has a NaN gives only NaN.
    """
    shape, length = [*x.shape[:-1], ranks.shape[-1]], x.shape[-1]
    if sizes.identical(length, 0):
        return filled(shape, 0, x.dtype)

    def by_sorting() -> list[Tensor]:
        [ordered] = in_order(x, x.ndim - 1, False, False)

        def picked(*i: Expr) -> Expr:
            at = i[: x.ndim]
            found = element(ordered, *at[:-1], as_position(ranks[at[-ranks.ndim :]]))
            if not spreads_nan:
                return found
            last = element(ordered, *at[:-1], sizes.extent(length - 1))
            return select(last.is_nan(), last, found)

        if sizes.decided(length, ">", 0):
            return [compute(shape, picked)]
        return [reduce(shape, [sizes.minimum(length, 1)], picked, lambda _, new: new, 0)]

    if not selects(x.shape, ranks.shape[-1]):
        return by_sorting()[0]
    output, options = uninitialized(shape, x.dtype), {"spreads_nan": spreads_nan, **key_options(x)}
    return routine("ranks", [x, ranks], [output], by_sorting, **options)[0]


def partitioned(
    x: Tensor, ranks: Tensor, of_positions: bool, descending: bool = False, count: Dim | None = None
) -> Tensor:
    """Each row, or its positions, in an order that agrees with a stable sort at the vector `ranks`.

    Equal elements keep their order. With `count`, only so many of each row are given.
    """

    def by_sorting() -> list[Tensor]:
        return in_order(x, x.ndim - 1, descending, of_positions, count)[-1:]

    if not selects(x.shape, ranks.size, MAX_PIVOTS):
        return by_sorting()[0]
    shape = x.shape if count is None else [*x.shape[:-1], count]
    output = uninitialized(shape, INT64 if of_positions else x.dtype)
    options = {"positions": of_positions, "descending": descending, **key_options(x)}
    return routine("partition", [x, ranks], [output], by_sorting, **options)[0]


@operator
def top_k(x: Tensor, k: Sizes, axis: int = -1, mode: str = "largest") -> TopK:
    """The `k` `"largest"` or `"smallest"` elements along `axis`, in order, and their positions.

    >>> lf.top_k([3, 9, 5, 9], 3)
    TopK(values=array([9, 9, 5]), indices=array([1, 3, 2]))
    """
    (x, axis), count = arguments.array_and_axis(x, axis), arguments.length(k, "k")
    message = "k must be at most {1}, the size of the axis, got {0}"
    sizes.require(count, "<=", x.shape[axis], ValueError, message)
    is_largest = arguments.choice(mode, "mode", "largest", "smallest") == "largest"
    rows = moveaxis(x, axis, -1)
    if not selects(rows.shape, 1):
        return TopK(*in_order(x, axis, is_largest, True, count))
    last = from_elements([cast(index(sizes.extent(count - 1)).maximum(0), INT64)], [1])
    places = partitioned(rows, last, True, is_largest, count)
    values, order = in_order(take_along_axis(rows, places), x.ndim - 1, is_largest, True)
    return TopK(*(moveaxis(y, -1, axis) for y in (values, take_along_axis(places, order))))
