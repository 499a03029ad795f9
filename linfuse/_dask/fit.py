"""The fit of a Dask array, as a graph: each block is summarized or tallied, and a tree merges."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import delayed

from .._quantiles.applying import buckets
from .._quantiles.arguments import require_data
from .._quantiles.grid import Grid, root_for_any
from .._quantiles.reader import Reader, merged
from .._quantiles.selection import MAX_CELLS, Selection, bits_within
from .._quantiles.summary import QuantileSummary, boundaries_in
from .._quantiles.table import Table, columns_of, spread_shape
from .._quantiles.weights import Scale, common_scale
from ..dialect.dtypes import INT64, DType, as_dtype, is_float
from ..runtime.arrays import Array
from .blocks import as_dask, blockwise, is_known, task
from .repeating import again

FAN_IN = 8
"""Results that one task merges."""


def _safely_cast(block: Any, target: DType) -> Any:
    return np.asanyarray(block).astype(target, casting="safe", copy=False)


def _as_declared(x: Any, name: str) -> Any:
    """Dask does not see to it that blocks have the dtype of their array, on which keys depend."""
    dtype = as_dtype(x.dtype, f"the dtype of {name}")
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


def _merging(merge: Callable[[list[Any]], Any], parts: Any, **_: Any) -> Any:
    return task(merge, list(flatten([parts])))


def _unchanged(part: Any, **_: Any) -> Any:
    return part


def _over_blocks(
    each: Callable[..., Any], merge: Callable[[list[Any]], Any], x: Any, weights: Any, **more: Any
) -> Any:
    """`merge` of `each(x=block, weights=block, **more)`, delayed."""
    index = range(x.ndim)
    given: dict[str, Any] = {name: (value, None) for name, value in more.items()}
    given |= {"x": (x, index), "weights": (weights, None if weights is None else index)}
    options = {"adjust_chunks": dict.fromkeys(index, 1), "align_arrays": False}
    parts = blockwise(each, index, object, given, **options)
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


def _tally(x: Any, weights: Any, elementwise: bool, job: tuple[Grid | None, Scale]) -> Array | None:
    (grid, scale), table = job, Table(x, weights, elementwise)
    return Reader(table, scale, keeps=False).cells(grid) if grid and table.x.size else None


def _merge_cells(parts: list[Array | None]) -> Array | None:
    total = None
    for cells in parts:
        total = total if cells is None else merged(total, cells)
    return total


def _job(selection: Selection) -> tuple[Grid | None, Scale]:
    return selection.grid, selection.scale


def _advanced(selection: Selection, cells: Array | None) -> Selection:
    if selection.grid is None:
        return selection
    require_data(np.array([cells is None]), ())
    assert cells is not None
    following = copy.deepcopy(selection)  # Dask may run a task twice.
    following.advance(cells)
    return following


def _boundaries(selection: Selection, dtype: DType, columns: tuple[int, ...]) -> Array:
    assert selection.grid is None
    require_data(selection.is_empty, columns)
    return boundaries_in(selection.edges(dtype), columns)


def _exact(x: Any, num_buckets: int, weights: Any, columns: tuple[int, ...]) -> Any:
    """A graph is laid before any value is known, so it has all the passes that keys of this dtype
    can need. Each computes the blocks again, where Dask would else keep all of them in memory."""
    width, later = math.prod(columns), functools.partial(delayed, pure=True)
    largest = math.prod(x.chunksize) if is_known(x) else MAX_CELLS
    budget = min(max(largest, MAX_CELLS // 8), MAX_CELLS)
    root = root_for_any(x.dtype, width, bits_within(budget, width))
    passes = 1 + math.ceil(root.widest / bits_within(budget, width * (num_buckets - 1)))
    scale = common_scale([])
    if weights is not None and is_float(weights.dtype):
        scale = _over_blocks(_scale, common_scale, weights, weights)
    selection = later(Selection)(root, scale, num_buckets, budget)
    for _ in range(passes):
        job = later(_job)(selection)
        data = [None if array is None else again(array, job) for array in (x, weights)]
        cells = _over_blocks(
            _tally, _merge_cells, data[0], data[1], elementwise=bool(columns), job=job
        )
        selection = later(_advanced)(selection, cells)
    return later(_boundaries)(selection, x.dtype, columns)


def quantiles(x: Any, num_buckets: int, epsilon: float, weights: Any, elementwise: bool) -> Any:
    columns = columns_of(x.shape, elementwise)
    if any(map(math.isnan, columns)):
        raise ValueError("with elementwise, x must have known columns; call compute_chunk_sizes")
    require_data(np.array([0 in x.shape]), ())
    x = _as_declared(x, "x")
    x = _in_whole_rows(x) if elementwise else x
    if weights is not None:
        weights = _spread(_as_declared(as_dask(weights, "weights"), "weights"), x)
    if not x.ndim:
        x, weights = x[None], None if weights is None else weights[None]
    if epsilon:
        settings = {"epsilon": epsilon, "elementwise": elementwise}
        summary = _over_blocks(_summarize, _merge_summaries, x, weights, **settings)
        found = delayed(QuantileSummary.quantiles, pure=True)(summary, num_buckets)
    else:
        found = _exact(x, num_buckets, weights, columns)
    return da.from_delayed(found, (*columns, num_buckets - 1), x.dtype)


def bucketed(x: Any, boundaries: Any) -> Any:
    x = again(x, boundaries.to_delayed(optimize_graph=False).item())
    index = range(x.ndim)
    columns = [*index[1:]] if x.ndim > 1 else [-2]
    given = {"x": (x, index), "boundaries": (boundaries, [*columns[: boundaries.ndim - 1], -1])}
    return blockwise(buckets, index, INT64, given)
