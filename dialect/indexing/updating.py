"""`x.at[key].set(v)`, `x.at[key].add(v)` and `ufunc.at`: a copy with some elements changed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from linfuse.dialect.builder import Expr, index, select
from linfuse.dialect.core import sizes, views
from linfuse.dialect.core.compute import broadcast_at, compute, element, read, reduce
from linfuse.dialect.core.conversion import as_tensor, list_as
from linfuse.dialect.core.promotion import check_range, require_broadcasts
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.compaction import chosen_by
from linfuse.dialect.forms.scatters import scatter
from linfuse.dialect.ir.attributes import AUXILIARY
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import INT64, UINT64, is_time
from linfuse.dialect.ir.scalars import cast
from linfuse.dialect.ir.times import refuse, require_alike

from .combining import Combiner, assignment, by_ufunc, replaced, summation
from .in_place import has_no_elements
from .selection import OUTSIDE, Selection, is_mask, items_of

How = Callable[[Tensor, Tensor], Combiner]
"""From the array and the values."""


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
        return _updated(self._x, self._key, as_tensor(values, "values"))

    def add(self, values: Any) -> Tensor:
        """As `np.add.at(x, key, values)` on a copy. Several values for one element all count."""
        return _combined("add", self._x, self._key, values, summation)


def updated_at(
    ufunc: np.ufunc, function: Callable[..., Any], x: Tensor, key: Any, values: Any = False
) -> Tensor:
    """As `ufunc.at(x, key, values)` on a copy. `function` computes `ufunc` on tensors."""
    return _combined(ufunc.__name__, x, key, values, partial(by_ufunc, ufunc, function))


def _combined(name: str, x: Tensor, key: Any, values: Any, how: How) -> Tensor:
    given = as_tensor(values, "values")
    if is_time(x.dtype) or is_time(given.dtype):
        refuse(f"{name}.at does not take times or durations; use x[key] = x[key] + values")
    return _updated(x, key, given, how)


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


def _updated(x: Tensor, key: Any, values: Tensor, how: How = assignment) -> Tensor:
    x.check_scope()
    check_range("values", values, x.dtype)
    if is_time(x.dtype) or is_time(values.dtype):
        require_alike("an assignment", [x.dtype, values.dtype])
    combiner = how(x, values)
    selection, values = Selection(x, list(map(_as_size, items_of(key)))), combiner.values
    part = windows.part_of(x, selection.window)
    mask = _only_mask(selection, values)
    if mask is None and how is assignment and values.ndim == 1 and not selection.kept:
        if [(is_mask(at), at.ndim) for _, at in selection.arrays] == [(True, x.ndim)] and x.ndim:
            return _with_masked(x, selection.arrays[0][1], values)
    if mask is None:
        selection.locate(_checked_first)
    else:
        selection.block = [1]
    while values.ndim > len(selection.shape) and sizes.is_one(values.shape[0]):
        values = values[0]
    require_broadcasts(values, selection.shape, "values")
    if has_no_elements(values):
        return x.detached()
    combiner = combiner._replace(values=values)
    if mask is not None or not selection.arrays:
        changed = _in_place(part, selection, combiner, mask)
    else:
        changed = _scattered(part, selection, combiner)
    return windows.with_part(x, selection.window, changed)


def _with_masked(x: Tensor, mask: Tensor, values: Tensor) -> Tensor:
    """`x` with the vector `values` at the true elements of a mask of its shape."""
    chosen = chosen_by(mask)
    require_broadcasts(values, [chosen.count], "values")
    if sizes.identical(values.size, 0):
        return x.detached()
    changed = chosen.expand(x.reshape(-1), lambda k: element(values, k))
    return changed.reshape(x.shape).detached()


def _checked_first(indices: Tensor, size: Dim, axis: int) -> Tensor:
    """As `checked_positions`. A pass of its own checks them, so that they need not be stored."""
    length, is_signed = cast(index(sizes.extent(size)), INT64), indices.dtype.kind != "u"
    shift = length if is_signed else length.like(0)

    def shifted(*i: Expr) -> Expr:  # From 0, so that as unsigned a wrong one is the largest.
        return cast(cast(indices[i], INT64) + shift, UINT64)

    largest = element(reduce([], indices.shape, shifted, Expr.maximum, 0, **{AUXILIARY: True}))
    is_empty = index(sizes.extent(indices.size)) == 0
    is_inside = is_empty | (largest < length + shift)
    check(is_inside, IndexError, OUTSIDE.format(axis=axis), largest - shift, length)

    def position(*i: Expr) -> Expr:
        given = cast(indices[i], INT64)
        return select(given < 0, given + length, given) if is_signed else given

    return compute(indices.shape, position)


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
    combiner: Combiner,
    mask: tuple[int, Tensor] | None,
) -> Tensor:
    """Where no element moves, the change is elementwise."""
    values = combiner.values

    def body(*i: Expr) -> Expr:
        new: Expr = values[broadcast_at(values, selection.arranged([0] * len(selection.block), i))]
        if combiner.combine is not replaced:
            new = cast(combiner.combine(cast(part[i], combiner.dtype), new), part.dtype)
        if mask is None:
            return new
        first, chosen = mask
        return select(chosen[i[first : first + chosen.ndim]], new, part[i])

    return compute(part.shape, body)


def _scattered(part: Tensor, selection: Selection, combiner: Combiner) -> Tensor:
    """In `part` as it lies, so that a few updates cost little, whatever its axes and its order."""
    named, (values, combine, dtype, neutral) = list(selection.positions), combiner
    others = [axis for axis in range(part.ndim) if axis not in named]

    def update(step: Sequence[Expr], within: Sequence[Expr]) -> tuple[Expr, ...]:
        by_axis = dict(zip(others, within, strict=True))
        at = selection.arranged(step, [by_axis.get(axis) for axis in range(part.ndim)])
        return *selection.located(step).values(), read(values, broadcast_at(values, at))

    total = scatter(part.astype(dtype), selection.block, update, combine, neutral, named)
    return total.astype(part.dtype)
