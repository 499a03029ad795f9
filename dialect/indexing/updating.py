"""`x.at[key].set(v)` and `x.at[key].add(v)`: a copy with some elements changed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, Extent, if_else, ravel, select, unravel
from linfuse.dialect.core import sizes, views
from linfuse.dialect.core.compute import (
    as_position,
    broadcast_at,
    compute,
    element,
    extents,
    filled,
    read,
)
from linfuse.dialect.core.conversion import as_tensor, list_as
from linfuse.dialect.core.promotion import check_range, require_broadcasts, result_dtype
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.scatters import scatter, total_dtype
from linfuse.dialect.ir.dtypes import INT64, DType, element_type, is_float, is_time
from linfuse.dialect.ir.scalars import cast, typed
from linfuse.dialect.ir.times import refuse, require_alike

from .in_place import has_no_elements, require_same_kind
from .selection import Selection, is_mask, items_of, with_masked

COMBINERS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "add": lambda a, b: a | b if a.is_bool else a + b,
    "multiply": lambda a, b: a & b if a.is_bool else a * b,
    "maximum": Expr.maximum,
    "minimum": Expr.minimum,
}


def _neutral(ufunc: str, dtype: DType) -> float:
    limits = (-np.inf, np.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"add": -0.0, "multiply": 1, "maximum": limits[0], "minimum": limits[1]}[ufunc]


class At:
    def __init__(self, x: Tensor) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> "Update":
        return Update(self._x, key)


class Update:
    def __init__(self, x: Tensor, key: Any) -> None:
        self._x, self._key = x, key

    def set(self, values: Any) -> Tensor:
        """As `x[key] = values` on a copy. Of several values for one element, the last counts."""
        dtype = self._x.dtype
        values = list_as(values, None if is_time(dtype) else dtype, "values")
        return _updated(self._x, self._key, as_tensor(values, "values"), None)

    def add(self, values: Any) -> Tensor:
        """As `np.add.at(x, key, values)` on a copy. Several values for one element all count."""
        return combined_at(self._x, self._key, values, "add")


def combined_at(x: Tensor, key: Any, values: Any, ufunc: str) -> Tensor:
    """As `ufunc.at(x, key, values)` on a copy, for one of COMBINERS."""
    return _updated(x, key, as_tensor(values, "values"), ufunc)


class Flat:
    """`x.flat`, whose subscripts count the elements in C order."""

    def __init__(self, x: Tensor) -> None:
        self._x = x

    def __len__(self) -> int:
        return int(self._x.size)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._x.flatten())

    def __getitem__(self, key: Any) -> Any:
        return self._x.flatten()[key].copy()

    def __setitem__(self, key: Any, values: Any) -> None:
        """NumPy repeats the values as often as it needs them, and with none it does nothing."""
        flat, given = self._x.flatten(), as_tensor(values, "values")
        if given.ndim:
            if sizes.hint(given.size) is not None and given.size == 0:
                return
            shape, given = flat[key].shape, given.flatten()
            sizes.require(given.size, ">", 0, ValueError, "values must have an element, got none")
            places = OPERATORS["arange"](sizes.total(shape)) % given.size
            given = given[places].reshape(shape)
        views.update(self._x, flat.at[key].set(given).reshape(self._x.shape))


def _updated(x: Tensor, key: Any, values: Tensor, ufunc: str | None) -> Tensor:
    x.check_scope()
    check_range("values", values, x.dtype)
    if is_time(x.dtype) or is_time(values.dtype):
        require_alike("an assignment", [x.dtype, values.dtype])
        if ufunc:
            refuse(f"{ufunc}.at does not take times or durations; use x[key] = x[key] + values")
    dtype = result_dtype(ufunc, x, values) if ufunc else x.dtype
    if ufunc:
        require_same_kind(ufunc, dtype, x)
    selection = Selection(x, list(map(_as_size, items_of(key))))
    part = windows.part_of(x, selection.window)
    values = values.astype(dtype)
    mask = _only_mask(selection, values)
    if mask is None and not ufunc and values.ndim == 1 and not selection.kept:
        if [(is_mask(at), at.ndim) for _, at in selection.arrays] == [(True, x.ndim)] and x.ndim:
            return with_masked(x, selection.arrays[0][1], values)
    if mask is None:
        selection.locate()
    else:
        selection.block = [1]
    while values.ndim > len(selection.shape) and sizes.is_one(values.shape[0]):
        values = values[0]
    require_broadcasts(values, selection.shape, "values")
    if has_no_elements(values):
        return x.detached()
    if mask is not None or not selection.arrays:
        changed = _in_place(part, selection, values, ufunc, mask)
    elif ufunc:
        changed = _combined(part, selection, values, ufunc)
    else:
        changed = _assigned(part, selection, values)
    return windows.with_part(x, selection.window, changed)


def _as_size(item: Any) -> Any:
    """One traced integer selects a window, so that the rest of the array is left alone."""
    is_position = isinstance(item, Tensor) and not item.ndim and not is_mask(item)
    return sizes.from_data(element(item)) if is_position else item


def _only_mask(selection: Selection, values: Tensor) -> tuple[int, Tensor] | None:
    """The mask, if it is the only array and all its elements get the same values."""
    if len(selection.arrays) != 1 or not is_mask(selection.arrays[0][1]):
        return None
    axis = values.ndim - 1 - (len(selection.kept) - selection.place)
    return selection.arrays[0] if axis < 0 or sizes.is_one(values.shape[axis]) else None


def _in_place(
    part: Tensor,
    selection: Selection,
    values: Tensor,
    ufunc: str | None,
    mask: tuple[int, Tensor] | None,
) -> Tensor:
    """Where no element moves, the change is elementwise."""

    def body(*i: Expr) -> Expr:
        new: Expr = values[broadcast_at(values, selection.arranged([0] * len(selection.block), i))]
        if ufunc:
            new = cast(COMBINERS[ufunc](cast(part[i], values.dtype), new), part.dtype)
        if mask is None:
            return new
        first, chosen = mask
        return select(chosen[i[first : first + chosen.ndim]], new, part[i])

    return compute(part.shape, body)


def _row(selection: Selection, lengths: Sequence[Extent], step: Sequence[Expr]) -> Expr:
    """The positions that a step names, as one number."""
    return ravel(list(selection.located(step).values()), lengths)


def _combined(part: Tensor, selection: Selection, values: Tensor, ufunc: str) -> Tensor:
    named = list(selection.positions)
    others = [axis for axis in range(part.ndim) if axis not in named]
    order, dtype = named + others, total_dtype(values.dtype)
    arranged = OPERATORS["permute_dims"](part.astype(dtype), order)
    rows = arranged.reshape(
        sizes.total(arranged.shape[: len(named)]), *arranged.shape[len(named) :]
    )
    lengths = extents(arranged.shape[: len(named)])

    def update(step: Sequence[Expr], within: Sequence[Expr]) -> tuple[Expr, Expr]:
        by_axis = dict(zip(others, within, strict=True))
        at = selection.arranged(step, [by_axis.get(axis) for axis in range(part.ndim)])
        return _row(selection, lengths, step), cast(read(values, broadcast_at(values, at)), dtype)

    total = scatter(rows, selection.block, update, COMBINERS[ufunc], _neutral(ufunc, dtype))
    total = total.reshape(arranged.shape)
    restored: Tensor = OPERATORS["permute_dims"](total, list(map(order.index, range(part.ndim))))
    return restored.astype(part.dtype)


def _assigned(part: Tensor, selection: Selection, values: Tensor) -> Tensor:
    """Finds the last step that names each row, so that the result is the same in any order."""
    named = list(selection.positions)
    shape = [part.shape[axis] for axis in named]
    lengths, block = extents(shape), extents(selection.block)

    def update(step: Sequence[Expr], _: Sequence[Expr]) -> tuple[Expr, Expr]:
        return _row(selection, lengths, step), cast(ravel(step, block), INT64)

    unset = filled([sizes.total(shape)], -1, INT64)
    last = scatter(unset, selection.block, update, Expr.maximum, -1).reshape(shape)

    def body(*i: Expr) -> Expr:
        step, old = last[tuple(i[axis] for axis in named)], part[i]

        def new() -> list[Expr]:
            at = selection.arranged(unravel(as_position(step), block), i)
            return [element(values, *broadcast_at(values, at))]

        [chosen] = if_else(step >= 0, [element_type(part.dtype)], new, lambda: [old])
        return typed(chosen.value, part.dtype)

    return compute(part.shape, body)
