"""The encoders on Dask arrays. Each checks its arguments at once, by a call on empty arrays."""

import copy
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from linfuse.dialect.core import arguments
from linfuse.runtime.inputs.arrays import as_array

from .blocks import Index, as_dask, blockwise, is_known

Operator = Callable[..., Any]


def _model(operator: Operator, given: dict[str, Any]) -> Any:
    """The result for no elements in the Dask arrays."""
    lazy = {name: x for name, x in given.items() if isinstance(x, da.Array)}
    return operator(**given | {name: np.zeros([0] * x.ndim, x.dtype) for name, x in lazy.items()})


def _applied(
    operator: Operator,
    given: dict[str, Any],
    axes: Mapping[str, Index],
    index: Index,
    dtype: Any,
    **options: Any,
) -> Any:
    lazy = {name: (x, axes.get(name, ())) for name, x in given.items() if isinstance(x, da.Array)}
    fixed = {name: copy.deepcopy(value) for name, value in given.items() if name not in lazy}
    return blockwise(functools.partial(operator, **fixed), index, dtype, lazy, **options)


def _with_room_for(x: Any, growth: float) -> Any:
    """In smaller blocks, if each would give a result far beyond Dask's `array.chunk-size`."""
    limit = parse_bytes(dask.config.get("array.chunk-size"))
    if not is_known(x) or math.prod(x.chunksize) * growth <= 2 * limit:
        return x
    return x.rechunk("auto", block_size_limit=max(int(limit / growth), 1) * x.itemsize)


def _bucketize(operator: Operator, given: dict[str, Any]) -> Any:
    dtype = _model(operator, given).dtype
    given["sorted_sequence"] = as_dask(given["sorted_sequence"], "sorted_sequence")
    index = range(given["x"].ndim)
    return _applied(operator, given, {"x": index, "sorted_sequence": [-1]}, index, dtype)


def _searchsorted(operator: Operator, given: dict[str, Any]) -> Any:
    dtype = _model(operator, given).dtype
    batch, index = given["sorted_sequence"].shape[:-1], range(given["values"].ndim)
    if is_known(given["values"]) and batch != given["values"].shape[: len(batch)]:
        raise ValueError(
            f"values must match sorted_sequence on all but the last axis, {batch}, "
            f"got shape {given['values'].shape}"
        )
    rows = [*range(len(batch)), -1]
    axes: dict[str, Index] = {"values": index, "sorted_sequence": rows, "sorter": rows}
    return _applied(operator, given, axes, index, dtype)


def _one_hot(operator: Operator, given: dict[str, Any]) -> Any:
    dtype, depth = _model(operator, given).dtype, int(given["depth"])
    given["indices"] = _with_room_for(given["indices"], depth * dtype.itemsize)
    axes = range(given["indices"].ndim)
    place = int(given["axis"]) % (len(axes) + 1)
    index = [*axes[:place], -1, *axes[place:]]
    return _applied(operator, given, {"indices": axes}, index, dtype, new_axes={-1: depth})


def _flat(x: Any) -> Any:
    if not is_known(x):
        raise ValueError(
            f"without an axis, x must have a known size, got shape {x.shape}; "
            "call compute_chunk_sizes"
        )
    return x.reshape(-1) if x.size else da.empty(0, dtype=x.dtype)


def _repeat(operator: Operator, given: dict[str, Any]) -> Any:
    x, counts = given["x"], given["repeats"]
    x = _flat(x) if (given["axis"] is None and x.ndim != 1) or not x.ndim else x
    axis = 0 if given["axis"] is None else arguments.axis(given["axis"], x.ndim)
    is_lazy = isinstance(counts, da.Array)
    if not is_lazy:
        counts = as_array(counts, "repeats")
    is_single = counts.size == 1
    if not is_single and (math.isnan(x.shape[axis]) or not is_known(counts)):
        raise ValueError(
            "with a count for each element, x and repeats must have known sizes; "
            "call compute_chunk_sizes"
        )
    length = 0 if is_single else x.shape[axis]
    stand_in = np.broadcast_to(np.zeros((), counts.dtype), counts.shape) if is_lazy else counts
    dtype = operator(np.empty((length, 0), x.dtype), stand_in, 0).dtype

    if not is_lazy and counts.size:
        x = _with_room_for(x, counts.mean() * dtype.itemsize)
    if is_lazy:
        lengths = [math.nan] * x.numblocks[axis]
    elif is_single:
        lengths = [size * int(counts.item()) for size in x.chunks[axis]]
    else:
        lengths = [int(part.sum()) for part in np.split(counts, np.cumsum(x.chunks[axis][:-1]))]
    if is_single:
        counts = counts.reshape(())
    else:
        counts = as_dask(counts, "repeats").rechunk((x.chunks[axis],))
    axes: dict[str, Index] = {"x": range(x.ndim), "repeats": [axis] * counts.ndim}
    options = {"adjust_chunks": {axis: tuple(lengths)}, "align_arrays": False}
    given = {"x": x, "repeats": counts, "axis": axis}
    return _applied(operator, given, axes, axes["x"], dtype, **options)


_OPERATORS = {
    "bucketize": (_bucketize, ["x"], ["sorted_sequence"]),
    "one_hot": (_one_hot, ["indices"], ["on_value", "off_value"]),
    "repeat": (_repeat, ["x"], ["repeats"]),
    "searchsorted": (_searchsorted, ["sorted_sequence", "values", "sorter"], []),
}
"""With the arguments that become Dask arrays, and the others that may be."""


def lazy_call(operator: Operator, passed: dict[str, Any]) -> Any:
    call, always, others = _OPERATORS[operator.__name__]
    given = dict(passed)
    for name, value in passed.items():
        is_lazy = isinstance(value, da.Array)
        if is_lazy and name not in always + others:
            raise TypeError(f"{name} must be known at once, got a Dask array; compute it first")
        if is_lazy or (name in always and value is not None):
            given[name] = as_dask(value, name)
    return call(operator, given)
