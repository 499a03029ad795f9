"""Choosing among values, and keeping or dropping the elements that a mask names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linfuse.dialect.core import arguments, sizes, views
from linfuse.dialect.core.compute import element
from linfuse.dialect.core.conversion import as_in_numpy
from linfuse.dialect.core.promotion import agree, result_dtype
from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.forms import windows
from linfuse.dialect.forms.compaction import all_but, chosen_by
from linfuse.dialect.forms.windows import Span
from linfuse.dialect.indexing.selection import (
    checked_position,
    checked_positions,
    is_mask,
    items_of,
)
from linfuse.dialect.ir.checks import check
from linfuse.dialect.ir.dtypes import BOOL, is_float, limits_of
from linfuse.dialect.numpy_api.ufuncs import updatable
from linfuse.dialect.ops import creation, gathering, joining
from linfuse.dialect.ops.comparisons import where as choose

from .declaring import numpy_function, tensors

MAX_RUNS = 4
"""`delete` joins the slices between up to so many constant positions. Each slice is a kernel."""


@numpy_function
def where(condition: Tensor, *choices: Any) -> Any:
    return choose(condition, *choices) if choices else gathering.nonzero(condition)


@numpy_function
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Tensor = 0) -> Any:  # type: ignore[assignment]
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError(
            f"choicelist must be as long as condlist, {len(condlist)}; got {len(choicelist)}"
        )
    *choices, result = tensors([*choicelist, default])
    result = result.astype(result_dtype("select", *choices, result))
    conditions = [as_in_numpy(condition, "condlist") for condition in condlist]
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        if condition.dtype != BOOL:
            raise TypeError(f"condlist must hold arrays of bools, got one of {condition.dtype}")
        result = choose(condition, choice, result)
    return result


@numpy_function
def flatnonzero(a: Tensor) -> Any:
    return gathering.nonzero(a.reshape(-1))[0]


@numpy_function
def argwhere(a: Tensor) -> Tensor:
    positions: Tensor = joining.stack(gathering.nonzero(a if a.ndim else a.reshape(1)), 1)
    return positions if a.ndim else positions[:, :0]


@numpy_function
def compress(condition: Tensor, a: Tensor, axis: int | None = None) -> Tensor:
    arguments.require_rank(condition, "condition", 1, 1)
    a, axis = arguments.array_and_axis(a if a.ndim else a.reshape(1), axis)
    mask, length = condition.astype(BOOL), a.shape[axis]
    if not sizes.identical(mask.shape[0], length):
        message = f"condition is true beyond the end of axis {axis}, which has size {{0}}"
        check(~element(mask[length:].any()), IndexError, message, sizes.extent(length))
    return chosen_by(mask).rows_of(a, axis)


@numpy_function
def extract(condition: Tensor, arr: Tensor) -> Any:
    return compress(condition.reshape(-1), arr)


@numpy_function
def place(arr: Any, mask: Tensor, vals: Any) -> None:
    target = updatable(arr, "place")
    values = as_in_numpy(vals, "vals").reshape(-1)
    if isinstance(vals, Tensor | np.ndarray) and not np.can_cast(values.dtype, target.dtype):
        raise TypeError(f"vals must cast safely to {target.dtype}, got {values.dtype}")
    values = creation.asarray(values, target.dtype)
    agree(mask.size, target.size, "mask must have the {1} elements of arr, got {0}")
    chosen, period = chosen_by(mask.astype(BOOL)), sizes.extent(values.size)
    message = "vals must have an element if mask has a true one, got none"
    sizes.require(values.size, ">=", sizes.minimum(chosen.count, 1), ValueError, message)
    if not sizes.identical(values.size, 0):
        changed = chosen.expand(target.reshape(-1), lambda k: element(values, k % period))
        views.update(target, changed.reshape(target.shape))


@numpy_function
def delete(arr: Tensor, obj: Any, axis: int | None = None) -> Tensor:
    x, axis = arguments.array_and_axis(arr, axis)
    length = x.shape[axis]
    if isinstance(obj, list | tuple) and 0 < len(obj) <= MAX_RUNS:
        if all(type(at) is int and at >= 0 for at in obj):
            checked_position(max(obj), length, axis)
            return _without_runs(x, axis, [Span(at, 1) for at in sorted(set(obj))])
    [named] = items_of((obj,))
    if named is None or named is Ellipsis:
        raise IndexError(f"obj must be a slice, integers or bools, got {obj}")
    if isinstance(named, Tensor) and not is_mask(named) and sizes.identical(named.size, 1):
        named = sizes.from_data(element(named.reshape(())))
    if not isinstance(named, Tensor | slice):
        return _without_runs(x, axis, [Span(checked_position(named, length, axis), 1)])
    if isinstance(named, slice):
        start, count, step = windows.span_of(named, length)
        if step == 1:
            return _without_runs(x, axis, [Span(start, count)])
        named = creation.arange(count) * step + start
    if not is_mask(named):
        return all_but(checked_positions(named, length, axis), length).rows_of(x, axis)
    arguments.require_rank(named, "obj, if it holds bools,", 1, 1)
    agree(named.shape[0], length, f"obj must have the {{1}} bools of axis {axis}, got {{0}}")
    return chosen_by(~named).rows_of(x, axis)


def _without_runs(x: Tensor, axis: int, runs: Sequence[Span]) -> Tensor:
    """The result's size is known when tracing, which that of a compaction is not."""
    starts = [0, *(run.start + run.length for run in runs)]
    stops = [*(run.start for run in runs), x.shape[axis]]
    spans = [Span(start, stop - start) for start, stop in zip(starts, stops, strict=True)]
    spans = [span for span in spans if not sizes.identical(span.length, 0)] or spans[:1]
    parts = [windows.part_of(x, windows.along(x.shape, axis, span)) for span in spans]
    joined: Tensor = joining.concat(parts, axis)
    return joined


@numpy_function
def nan_to_num(
    x: Tensor, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tensor:
    result = x.detached()
    if is_float(x.dtype):
        largest = float(limits_of(x.dtype).max)
        for is_it, new in (
            (x != x, nan),
            (x == np.inf, largest if posinf is None else posinf),
            (x == -np.inf, -largest if neginf is None else neginf),
        ):
            result = choose(is_it, creation.asarray(new, x.dtype), result)
    return result if copy or x._is_scalar else views.update(x, result)
