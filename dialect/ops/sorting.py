"""Sorting.

Every sort is stable, and puts NaN above all else.
"""

from typing import NamedTuple

from linfuse.dialect.core import arguments, sizes
from linfuse.dialect.core.compute import as_position, compute, element
from linfuse.dialect.core.registry import operator
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.merge_sort import sorted_by
from linfuse.dialect.forms.routines import key_options, routine
from linfuse.dialect.forms.windows import Span
from linfuse.dialect.ir.dtypes import INT64
from linfuse.dialect.ir.scalars import cast, sorts_before

from .reshaping import moveaxis


class TopK(NamedTuple):
    """What `top_k` gives. Users' pickles name this module."""

    values: Tensor
    indices: Tensor


def in_order(
    x: Tensor, axis: int, descending: bool, with_positions: bool, count: Dim | None = None
) -> list[Tensor]:
    """The sorted values, or the first `count`, and if asked for, where each came from."""
    moved = moveaxis(x, axis, -1)
    arrays = [_sorted_rows(moved, descending, with_positions, count)]
    if count is not None:
        first = windows.along(moved.shape, x.ndim - 1, Span(0, count))
        arrays = [windows.part_of(arrays[0], first)]
    if with_positions:
        [order] = arrays
        arrays.insert(
            0, compute(order.shape, lambda *i: element(moved, *i[:-1], as_position(order[i])))
        )
    return [moveaxis(y, -1, axis) for y in arrays]


def _sorted_rows(rows: Tensor, descending: bool, of_positions: bool, count: Dim | None) -> Tensor:
    def by_merging() -> list[Tensor]:
        arrays = [rows]
        if of_positions:
            arrays.append(compute(rows.shape, lambda *i: cast(i[-1], INT64)))
        precedes = (lambda a, b: sorts_before(b, a)) if descending else sorts_before
        return sorted_by(arrays, precedes, count)[-1:]

    if sizes.identical(rows.shape[-1], 1) or any(sizes.identical(size, 0) for size in rows.shape):
        return by_merging()[0]
    output = windows.uninitialized(rows.shape, INT64 if of_positions else rows.dtype)
    options = {"positions": of_positions, "descending": descending, **key_options(rows)}
    return routine("sort", [rows], [output], by_merging, **options)[0]


@operator
def sort(
    x: Tensor, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The elements in order along `axis`, or flattened if that is None.

    >>> lf.sort([2, np.nan, 1])
    array([ 1.,  2., nan])
    """
    arguments.flag(stable, "stable")
    x, axis = arguments.array_and_axis(x, axis)
    return in_order(x, axis, arguments.flag(descending, "descending"), False)[0]


@operator
def argsort(
    x: Tensor, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The positions that put the elements in order. Equal ones keep their order."""
    arguments.flag(stable, "stable")
    x = x if x.ndim else x.reshape(1)
    x, axis = arguments.array_and_axis(x, axis)
    return in_order(x, axis, arguments.flag(descending, "descending"), True)[1]
