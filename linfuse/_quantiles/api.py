"""The public functions: they pick the way to fit and to apply by the kind of the data."""

import math
from collections.abc import Iterator
from typing import Any, SupportsFloat

from linfuse._dask import holds_dask, require_no_out
from linfuse._jit import written_to
from linfuse._support.chunks import check_out, is_mapped
from linfuse._types import AnyArray
from linfuse.dialect.core.conversion import holds_traced
from linfuse.dialect.core.hints import Flag, Integer
from linfuse.dialect.ir.dtypes import INT64
from linfuse.dialect.support import scope
from linfuse.runtime.inputs.frames import columns_of_objects
from linfuse.runtime.inputs.time_readers import TIME_OBJECTS

from .applying import Cuts, traced_buckets
from .data.arguments import (
    bucket_count,
    by_column,
    epsilon_for,
    has_own_bucket,
    nothing_to_fit,
    refuse_traced,
    sets_apart,
)
from .data.dataset import dataset_of, read
from .data.sparse import canonical, is_sparse, stored, with_values
from .methods.edges import Goal
from .methods.exact import fit
from .summary import QuantileSummary


def quantiles(
    x: Any,
    num_buckets: Integer,
    epsilon: SupportsFloat | None = None,
    weights: Any = None,
    elementwise: Flag | None = None,
    *,
    ties: str = "apart",
) -> AnyArray:
    """The `num_buckets - 1` boundaries that cut the data into buckets of equal weight.

    Boundary k, from 1, is the smallest value whose cumulative weight exceeds
    `k * total / num_buckets`. Where that would leave a bucket empty, heavy values get buckets of
    their own, unless `ties` is `"keep"`. NaN, NaT and nulls are left out, and so is what has no
    positive weight. `weights` has one for each row or for each element. With `elementwise`, which
    is the default for a frame, each column has boundaries of its own. `apply_buckets` applies them.
    The data may be numbers, decimals, times or durations.

    An array, a frame or a sparse matrix gets the exact answer. So does a memory map, unless
    `epsilon` is given. An iterator of chunks or a Dask array is read once, and gets boundaries
    within `epsilon` in rank, by default `min(1 / num_buckets, 0.01)`. For a Dask array the result
    is lazy, and 0 asks for the exact one.

    >>> lf.quantiles(np.arange(1, 11), 4)
    array([3, 6, 8])
    >>> lf.quantiles([0, 0, 0, 0, 0, 0, 1, 2, 3, 4], 3)
    array([1, 3])
    >>> lf.quantiles([[1, 30], [2, 20], [3, 10]], 2, weights=[1, 1, 5], elementwise=True)
    array([[ 3],
           [20]])
    """
    goal, elementwise = Goal(bucket_count(num_buckets), sets_apart(ties)), by_column(elementwise)
    error = epsilon_for(goal.num_buckets, epsilon)
    if holds_dask([x]):
        return _on_dask().fit(x, goal, error, weights, bool(elementwise))
    if isinstance(x, Iterator) or (epsilon and is_mapped(x)):
        summary = QuantileSummary(error, elementwise).add(x, weights)
        return summary.quantiles(num_buckets, ties=ties)
    if not (dataset := dataset_of(x, weights, elementwise)).size:
        raise nothing_to_fit()
    edges, is_empty, _ = fit(dataset, goal)
    return dataset.layout.boundaries(edges, is_empty)


def apply_buckets(x: Any, boundaries: Any, *, nan: str = "last", out: Any = None) -> AnyArray:
    """The bucket of each value, in int64, between boundaries such as `quantiles` gives.

    A value that equals a boundary lies above it. NaN, NaT and nulls lie in the `"last"` bucket, or
    in one of their `"own"` after that. `boundaries` is one row for all values, or has a row for
    each column; columns are matched by name where both sides have names, and keep the order of `x`.
    Times compare as instants, whatever their units and zones.

    A sparse matrix gives one with its pattern, and a Dask array a lazy one. `out` is filled chunk
    by chunk, so it may be a memory map that is larger than memory. It also works inside `jit`.

    >>> lf.apply_buckets([5, 1, np.nan, 7], [3, 7], nan="own")
    array([1, 0, 3, 2])
    """
    nan_is_own = has_own_bucket(nan)
    if scope.current() is not None and holds_traced([x, boundaries]):
        return written_to(out, traced_buckets(x, boundaries, nan_is_own))
    if holds_dask([x, boundaries]):
        require_no_out(out)
        return _on_dask().applied(x, boundaries, nan_is_own)
    cuts = Cuts.of(boundaries)
    if isinstance(x, TIME_OBJECTS):
        return cuts.apply(columns_of_objects([x], "x")._replace(shape=()), nan_is_own, out)
    if not is_sparse(x):
        return cuts.apply(read(x, "x"), nan_is_own, out)
    if out is not None:
        raise TypeError("out must be None for a sparse x, as the result is a new sparse matrix")
    if math.prod(cuts.shape[:-1]) > 1:
        raise ValueError(f"boundaries must be one row for a sparse x, got shape {cuts.shape}")
    matrix = canonical(x)
    return with_values(matrix, cuts.apply(stored(matrix, None, False)[0], nan_is_own), x.format)


def quantile_bucketize(
    x: Any,
    num_buckets: Integer,
    epsilon: SupportsFloat | None = None,
    weights: Any = None,
    elementwise: Flag | None = None,
    *,
    ties: str = "apart",
    nan: str = "last",
    out: Any = None,
) -> AnyArray:
    """Finds the quantiles of `x` and gives each value's bucket: `apply_buckets` of `quantiles`.

    >>> lf.quantile_bucketize(np.array([5, 1, np.nan, 9, 3]), 2)
    array([1, 0, 1, 1, 0])
    """
    nan_is_own = has_own_bucket(nan)
    if isinstance(x, Iterator):
        raise TypeError(
            "x must not be an iterator, which can be read only once; fit it with quantiles, "
            "and then call apply_buckets on each chunk"
        )
    if holds_dask([x]):
        require_no_out(out)
        goal = Goal(bucket_count(num_buckets), sets_apart(ties))
        error, elementwise = epsilon_for(goal.num_buckets, epsilon), bool(by_column(elementwise))
        return _on_dask().fit(x, goal, error, weights, elementwise, nan_is_own)
    refuse_traced(x, weights)
    if is_sparse(x):
        found = quantiles(x, num_buckets, epsilon, weights, elementwise, ties=ties)
        return apply_buckets(x, found, nan=nan, out=out)
    data = read(x, "x")
    if out is not None:
        check_out(out, data.shape, INT64)
    found = quantiles(data, num_buckets, epsilon, weights, elementwise, ties=ties)
    return Cuts.of(found).apply(data, nan_is_own, out)


def _on_dask() -> Any:
    from . import on_dask  # It imports Dask, which is optional.

    return on_dask
