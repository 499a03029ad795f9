"""The encoders on Dask arrays. Each checks its arguments at once, by a call on empty arrays."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from ..dialect import arguments
from ..runtime.arrays import as_array
from .blocks import Index, as_dask, blockwise, is_known

Operator = Callable[..., Any]


def _empty_like(value: Any) -> Any:
    return np.zeros([0] * value.ndim, value.dtype) if isinstance(value, da.Array) else value


def _model(operator: Operator, given: dict[str, Any], *lazy: str) -> Any:
    """The result for no elements, in the Dask arrays and in the arguments that become one."""
    given.update({name: as_dask(given[name], name) for name in lazy if given[name] is not None})
    return operator(**{name: _empty_like(value) for name, value in given.items()})


def _applied(
    operator: Operator,
    given: dict[str, Any],
    axes: Mapping[str, Index],
    index: Index,
    dtype: Any,
    **options: Any,
) -> Any:
    lazy = {name: (x, axes.get(name, ())) for name, x in given.items() if isinstance(x, da.Array)}
    fixed = {name: value for name, value in given.items() if name not in lazy}
    return blockwise(functools.partial(operator, **fixed), index, dtype, lazy, **options)


def _with_room_for(x: Any, growth: float) -> Any:
    """In smaller blocks, if each would give a result far beyond Dask's `array.chunk-size`."""
    limit = parse_bytes(dask.config.get("array.chunk-size"))
    if not is_known(x) or math.prod(x.chunksize) * growth <= 2 * limit:
        return x
    return x.rechunk("auto", block_size_limit=max(int(limit / growth), 1) * x.itemsize)


def bucketize(operator: Operator, given: dict[str, Any]) -> Any:
    dtype = _model(operator, given, "x").dtype
    given["sorted_sequence"] = as_dask(given["sorted_sequence"], "sorted_sequence")
    index = range(given["x"].ndim)
    return _applied(operator, given, {"x": index, "sorted_sequence": [-1]}, index, dtype)


def searchsorted(operator: Operator, given: dict[str, Any]) -> Any:
    dtype = _model(operator, given, "sorted_sequence", "values", "sorter").dtype
    batch, index = given["sorted_sequence"].shape[:-1], range(given["values"].ndim)
    if is_known(given["values"]) and batch != given["values"].shape[: len(batch)]:
        raise ValueError(
            f"values must match sorted_sequence on all but the last axis, {batch}, "
            f"got shape {given['values'].shape}"
        )
    rows = [*range(len(batch)), -1]
    axes: dict[str, Index] = {"values": index, "sorted_sequence": rows, "sorter": rows}
    return _applied(operator, given, axes, index, dtype)


def one_hot(operator: Operator, given: dict[str, Any]) -> Any:
    dtype, depth = _model(operator, given, "indices").dtype, int(given["depth"])
    given["indices"] = _with_room_for(given["indices"], depth * dtype.itemsize)
    axes = range(given["indices"].ndim)
    place = int(given["axis"]) % (len(axes) + 1)
    index = [*axes[:place], -1, *axes[place:]]
    return _applied(operator, given, {"indices": axes}, index, dtype, new_axes={-1: depth})


def repeat(operator: Operator, given: dict[str, Any]) -> Any:
    x, counts = as_dask(given["x"], "x"), given["repeats"]
    x = x.reshape(-1) if (given["axis"] is None and x.ndim != 1) or not x.ndim else x
    axis = 0 if given["axis"] is None else arguments.axis(given["axis"], x.ndim)
    is_lazy = isinstance(counts, da.Array)
    if not is_lazy:
        counts = as_array(counts, "repeats")
    is_single = counts.size == 1
    if not is_single and not (is_known(x) and is_known(counts)):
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
