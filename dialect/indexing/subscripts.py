"""`x[key]`: NumPy's subscripts, and the single elements that definitions and formulas read."""

from collections.abc import Sequence
from typing import Any

from linfuse.dialect.builder import Expr, Extent
from linfuse.dialect.core import sizes, views
from linfuse.dialect.core.compute import compute, element, read
from linfuse.dialect.core.elements import Element, as_element, subscripted
from linfuse.dialect.core.layouts import Strides, times
from linfuse.dialect.core.tensor import Link, Tensor
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.compaction import chosen_by
from linfuse.dialect.ir.generic_builder import innermost

from .selection import Selection, check_mask, checked_position, is_mask, items_of
from .updating import At


def subscript(x: Tensor, key: Any) -> Tensor | Expr:
    x.check_scope()
    if innermost() is not None:
        return read(x, key if isinstance(key, tuple) else (key,))
    return part(x, key)


def part(x: Tensor, key: Any) -> Tensor:
    items = items_of(key)
    if any(isinstance(item, Element) for item in items):
        return _in_formula(x, items)
    if len(items) == 1 and is_mask(items[0]) and 0 < items[0].ndim <= x.ndim:
        return _masked(x, items[0])
    selection = Selection(x, items).locate()
    result = _selected(x, selection)
    # NumPy gives one element as a scalar, which shares no memory. A traced integer may be an int.
    is_basic = all(at._is_scalar and not is_mask(at) for _, at in selection.arrays)
    if not is_basic or not (result.ndim or any(item is Ellipsis for item in items)):
        result.weak, result._is_scalar = False, not result.ndim
        # NumPy puts the axes of the arrays first in memory.
        is_ordered = x._in_c_order and all(at._in_c_order for _, at in selection.arrays)
        result._in_c_order = result.ndim < 2 or (is_ordered and not selection.place)
        return result

    def strides(of_base: Strides) -> Strides:
        steps = [
            times(stride, span.step) for stride, span in zip(of_base, selection.window, strict=True)
        ]
        return selection.arranged([], steps)

    def written(base: Tensor, new: Tensor) -> Tensor:
        return At(base)[tuple(items)].set(new)

    link = Link(x, lambda base: _selected(base, selection), written, strides)
    return views.view_of(link, made=result)


def _selected(x: Tensor, selection: Selection) -> Tensor:
    source, block = windows.part_of(x, selection.window), len(selection.block)
    if not selection.arrays and selection.kept == list(range(x.ndim)):
        return source

    def body(*i: Expr) -> Expr:
        first, stop = selection.place, selection.place + block
        kept = zip(selection.kept, i[:first] + i[stop:], strict=True)
        at: dict[int | None, Extent] = dict(kept)
        at.update(selection.located(i[first:stop]).items())
        position = [at.get(axis, 0) for axis in range(x.ndim)]
        return element(source, *position) if selection.positions else read(source, position)

    gathers_rows = selection.positions and x.ndim - 1 in selection.kept
    return compute(sizes.with_short_row(selection.shape) if gathers_rows else selection.shape, body)


def _masked(x: Tensor, mask: Tensor) -> Tensor:
    check_mask(mask, x, 0)
    rows = x.reshape(mask.size, *x.shape[mask.ndim :]) if mask.ndim > 1 else x
    selected = chosen_by(mask).rows_of(rows)
    selected._in_c_order = selected.ndim < 2 or (x._in_c_order and mask._in_c_order)
    return selected


def _in_formula(x: Tensor, items: Sequence[Any]) -> Element:
    if len(items) != x.ndim or not all(
        isinstance(item, Tensor | sizes.Size | int) and not is_mask(item) for item in items
    ):
        raise IndexError(
            f"a formula reads one element at a time, so this array needs {x.ndim} integer "
            f"subscripts; got {tuple(items)!r:.80}"
        )
    subscripts = [
        as_element(item, "a subscript")
        if isinstance(item, Tensor)
        else checked_position(item, size, axis)
        for axis, (item, size) in enumerate(zip(items, x.shape, strict=True))
    ]
    return subscripted(x, subscripts)
