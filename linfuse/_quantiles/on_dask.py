"""The fit of a Dask array, as a graph: each block is summarized or tallied, and a tree merges."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed, delayed

from linfuse._dask.blocks import as_dask, blockwise, is_known, task
from linfuse._dask.rereading import SKIP, Block, Source
from linfuse.dialect.ir.dtypes import INT64, DType, as_dtype, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.columns import ColumnType

from .applying import Cuts, require_shape
from .data.arguments import nothing_to_fit
from .data.column_types import stored_dtype
from .data.dataset import Layout, as_one_array, read
from .data.table import Shape, Table, columns_of, refuse_times, spread_shape
from .data.times import in_unit
from .data.weights import Scale, common_scale
from .methods import ties
from .methods.edges import Goal
from .methods.grid import root_for_any
from .methods.reader import Reader, merged
from .methods.selection import MAX_CELLS, Selection, bits_within
from .summary import QuantileSummary

FAN_IN = 8
"""Results that one task merges."""

later = functools.partial(delayed, pure=True)


def _safely_cast(block: Any, target: DType) -> Any:
    block = np.asanyarray(block)
    cast = block.astype(target, casting="safe", copy=False)
    if is_time(block.dtype) and in_unit(np.asarray(block), target) is None:  # It would wrap.
        raise ValueError(f"x has the dtype {target}, which cannot hold a block of {block.dtype}")
    return cast


def _dtype_of(x: Any, name: str) -> DType:
    if is_time(x.dtype) and np.datetime_data(x.dtype)[0] != "generic":
        return stored_dtype(x.dtype.name)
    return as_dtype(x.dtype, f"the dtype of {name}")


def _as_declared(x: Any, name: str) -> Any:
    """Dask does not see to it that blocks have the dtype of their array, on which keys depend."""
    dtype = _dtype_of(x, name)
    return x.map_blocks(_safely_cast, dtype, meta=np.empty([0] * x.ndim, dtype))


def _in_whole_rows(x: Any) -> Any:
    if all(count == 1 for count in x.numblocks[1:]):
        return x
    return x.rechunk(({0: "auto"} if is_known(x) else {}) | dict.fromkeys(range(1, x.ndim), -1))


def _spread(weights: Any, x: Any) -> Any:
    """In the blocks of `x`, and with an axis of size 1 where it has one weight for a row."""
    if is_known(x) and is_known(weights):
        shape = spread_shape(weights.shape, x.shape)
        blocks = [own if n > 1 else (n,) for own, n in zip(x.chunks, shape, strict=True)]
        return weights.reshape(shape).rechunk(tuple(blocks))
    if weights.ndim not in (1, x.ndim) or weights.numblocks != x.numblocks[: weights.ndim]:
        raise ValueError(
            f"weights must be in the {x.numblocks} blocks of x while their sizes are not known, "
            f"got {weights.numblocks}; call compute_chunk_sizes"
        )
    return weights[(..., *[None] * (x.ndim - weights.ndim))]


def _paired(x: Any, weights: Any, elementwise: bool) -> Any:
    """An array in whose every block are those of `x` and `weights`, as a `Block`."""
    x = _as_declared(as_dask(x, "x"), "x")
    x = _in_whole_rows(x) if elementwise else x
    if weights is not None:
        refuse_times(weights.dtype, "weights")
        weights = _spread(_as_declared(weights, "weights"), x)
    if not x.ndim:
        x, weights = x[None], None if weights is None else weights[None]
    index = range(x.ndim)
    given = {"x": (x, index), "weights": (weights, None if weights is None else index)}
    options = {"adjust_chunks": dict(enumerate(x.chunks)), "align_arrays": False}
    return blockwise(dict, index, object, given, **options)


def _merging(merge: Callable[[list[Any]], Any], parts: Any, **_: Any) -> Any:
    return task(merge, list(flatten([parts])))


def _unchanged(part: Any, **_: Any) -> Any:
    return part


def _on_block(each: Callable[..., Any], block: Block, **more: Any) -> Any:
    return each(**block, **more)


def _mapped(
    each: Callable[..., Any], data: Any, dtype: Any, more: dict[str, Any], **options: Any
) -> Any:
    """`each(x, weights, **more)` for each block of `data`. Values in `more` may be delayed."""
    index = range(data.ndim)
    given = {name: (value, None) for name, value in more.items()} | {"block": (data, index)}
    function = functools.partial(_on_block, each)
    return blockwise(function, index, dtype, given, token=each.__name__.strip("_"), **options)


def _over_blocks(
    each: Callable[..., Any], merge: Callable[[list[Any]], Any], data: Any, **more: Any
) -> Any:
    """`merge` of what `_mapped` gives, delayed."""
    parts = _mapped(each, data, object, more, adjust_chunks=dict.fromkeys(range(data.ndim), 1))
    whole = da.reduction(
        parts,
        _unchanged,
        functools.partial(_merging, merge),
        dtype=object,
        split_every=FAN_IN,
        name=merge.__name__.strip("_"),
        concatenate=False,
        meta=np.empty((), object),
    )
    return whole.to_delayed(optimize_graph=False).item()


def _summarize(x: Any, weights: Any, epsilon: float, elementwise: bool) -> QuantileSummary:
    return QuantileSummary(epsilon, elementwise).add(x, weights)


def _merge_summaries(parts: list[QuantileSummary]) -> QuantileSummary:
    return functools.reduce(QuantileSummary.merge, parts[1:], copy.copy(parts[0]))


def _scale(x: Any, weights: Any) -> Scale | None:
    return Table(x, weights, False).scale


def _tally(x: Any, weights: Any, elementwise: bool, job: Any) -> Array | None:
    if job is SKIP or not (table := Table(x, weights, elementwise)).x.size:
        return None
    return Reader(table, job[1], keeps=False).cells(job[0])


def _merge_cells(parts: list[Array | None]) -> Array | None:
    total = None
    for cells in parts:
        total = total if cells is None else merged(total, cells)
    return total


def _job(selection: Selection) -> Any:
    return SKIP if selection.grid is None else (selection.grid, selection.scale)


def _advanced(selection: Selection, cells: Array | None) -> Selection:
    if selection.grid is None:
        return selection
    if cells is None:
        raise nothing_to_fit()
    following = copy.copy(selection)  # Dask may run a task twice.
    following.advance(cells)
    return following


def _boundaries(selection: Selection, dtype: DType, columns: Shape) -> Any:
    assert selection.grid is None
    layout = Layout(columns, None, (ColumnType(dtype),) * math.prod(columns))
    return layout.boundaries(selection.keys, selection.cells.totals == 0)


def _exact(source: Source, goal: Goal, dtype: DType, columns: Shape, scale: Any) -> Any:
    """A graph is laid before any value is known, so it has all the passes that keys of this dtype
    can need. Those that are left over read nothing. A `scale` that is delayed has had the first
    reading."""
    width, data = math.prod(columns), source.first
    largest = math.prod(data.chunksize) if is_known(data) else MAX_CELLS
    budget = min(max(largest, MAX_CELLS // 8), MAX_CELLS)
    root = root_for_any(dtype, width, bits_within(budget, width))
    bits = bits_within(budget, width * (goal.num_buckets - 1))
    passes = 1 + math.ceil(root.widest / bits) * (ties.STAGES if goal.sets_apart else 1)
    selection = later(Selection)(root, scale, dtype, goal, budget, bits)
    for number in range(passes):
        job = later(_job)(selection)
        data = source.again(job) if number or isinstance(scale, Delayed) else source.first
        cells = _over_blocks(_tally, _merge_cells, data, elementwise=bool(columns), job=job)
        selection = later(_advanced)(selection, cells)
    return later(_boundaries)(selection, dtype, columns)


def _buckets(x: Any, boundaries: Any, nan_is_own: bool, weights: Any = None) -> Any:
    return Cuts.of(boundaries).apply(read(x, "x"), nan_is_own)


def applied(x: Any, boundaries: Any, nan_is_own: bool) -> Any:
    """`apply_buckets`, where either is a Dask array."""
    if not isinstance(x, da.Array) and as_one_array(read(x, "x"), "x")[1]:
        raise TypeError("x holds zoned times, but boundaries are a Dask array, which has no zone")
    x, lazy, fixed = as_dask(x, "x"), {}, {"nan_is_own": nan_is_own}
    _dtype_of(x, "x")
    if isinstance(boundaries, da.Array):
        shape, lazy["boundaries"] = boundaries.shape, (boundaries, range(-boundaries.ndim, 0))
    else:
        shape, fixed["boundaries"] = Cuts.of(boundaries).shape, copy.deepcopy(boundaries)
    require_shape(shape, x.shape)
    x, index = _in_whole_rows(x) if len(shape) > 1 else x, range(x.ndim)
    return blockwise(functools.partial(_buckets, **fixed), index, INT64, {"x": (x, index)} | lazy)


def fit(
    x: Any,
    goal: Goal,
    epsilon: float,
    weights: Any,
    elementwise: bool,
    nan_is_own: bool | None = None,
) -> Any:
    """The boundaries. With `nan_is_own`, it applies them and gives the buckets."""
    columns, applies = columns_of(x.shape, elementwise), nan_is_own is not None
    if any(map(math.isnan, columns)):
        raise ValueError("with elementwise, x must have known columns; call compute_chunk_sizes")
    if 0 in x.shape:
        raise nothing_to_fit()
    weights = None if weights is None else as_dask(weights, "weights")
    source = Source(_paired(x, weights, elementwise), is_reread=applies or not epsilon)
    dtype = _dtype_of(x, "x")
    if epsilon:
        settings = {"epsilon": epsilon, "elementwise": elementwise}
        summary = _over_blocks(_summarize, _merge_summaries, source.first, **settings)
        choice = "apart" if goal.sets_apart else "keep"
        found = later(QuantileSummary.quantiles)(summary, goal.num_buckets, ties=choice)
    else:
        scale = common_scale([])
        if weights is not None and is_float(as_dtype(weights.dtype, "the dtype of weights")):
            scale = _over_blocks(_scale, common_scale, source.first)
        found = _exact(source, goal, dtype, columns, scale)
    if not applies:
        return da.from_delayed(found, (*columns, goal.num_buckets - 1), dtype)
    given = {"boundaries": found, "nan_is_own": nan_is_own}
    result = _mapped(_buckets, source.again(found), INT64, given)
    return result if x.ndim else result[0]
