"""`quantiles` and `quantile_bucketize`: they pick the way to fit by the kind of the data."""

import functools
import importlib
from collections.abc import Iterator
from typing import Any

from .._chunks import apply_in_chunks, check_out, is_mapped, unconverted
from .._dask import holds_dask, require_no_out
from ..dialect import scope
from ..dialect.arguments import flag
from ..dialect.dtypes import INT64
from ..runtime.arrays import Array
from .applying import buckets
from .arguments import (
    bucket_count,
    default_epsilon,
    nothing_to_fit,
    rank_error,
    refuse_traced,
    require_data,
)
from .selection import select
from .sparse import canonical, is_sparse, stored, with_values
from .stream import table_of
from .summary import QuantileSummary, boundaries_in
from .table import Table


def quantiles(
    x: Any,
    num_buckets: int,
    epsilon: float | None = None,
    weights: Any = None,
    elementwise: bool = False,
) -> Any:
    """The `num_buckets - 1` boundaries that cut the data into buckets of equal weight.

    Boundary k, from 1, is the smallest value whose cumulative weight exceeds
    `k * total / num_buckets`. NaN is left out, and so is what has no positive weight. `weights` has
    one for each row or for each element. With `elementwise`, each column has boundaries of its own.

    An array or a sparse matrix gets the exact answer. So does a memory map, unless `epsilon` is
    given. An iterator of chunks or a Dask array is read once, and gets boundaries within `epsilon`
    in rank, by default `min(1 / num_buckets, 0.01)`. For a Dask array the result is lazy, and 0
    asks for the exact one.

    >>> lf.quantiles(np.arange(1, 11), 4)
    array([3, 6, 8])
    >>> lf.quantiles([[1, 30], [2, 20], [3, 10]], 2, weights=[1, 1, 5], elementwise=True)
    array([[ 3],
           [10]])
    """
    if holds_dask([x]):
        return _lazy_fit(x, num_buckets, epsilon, weights, elementwise, applies=False)
    count, error, elementwise = _settings(num_buckets, epsilon, elementwise)
    if isinstance(x, Iterator) or (epsilon and is_mapped(x)):
        return QuantileSummary(error, elementwise).add(x, weights).quantiles(count)
    return _exact(table_of(x, weights, elementwise), count)


def _settings(num_buckets: Any, epsilon: Any, elementwise: Any) -> tuple[int, float, bool]:
    count = bucket_count(num_buckets)
    error = default_epsilon(count) if epsilon is None else rank_error(epsilon)
    return count, error, flag(elementwise, "elementwise")


def _lazy_fit(
    x: Any, num_buckets: Any, epsilon: Any, weights: Any, elementwise: Any, applies: bool
) -> Any:
    count, error, elementwise = _settings(num_buckets, epsilon, elementwise)
    fit = importlib.import_module(".._dask.fit", __package__).fit
    return fit(x, count, error, weights, elementwise, applies)


def _exact(table: Table, num_buckets: int) -> Array:
    if not table.x.size:
        raise nothing_to_fit()
    selection = select(table, num_buckets)
    require_data(selection.is_empty, table.columns)
    return boundaries_in(selection.edges(table.dtype), table.columns)


def quantile_bucketize(
    x: Any,
    num_buckets: int,
    epsilon: float | None = None,
    weights: Any = None,
    elementwise: bool = False,
    *,
    out: Any = None,
) -> Any:
    """The bucket of each value, in int64, between the boundaries that `quantiles` finds.

    A value that equals a boundary lies above it, and NaN lies in the last bucket. A sparse matrix
    gives one with its pattern, and a Dask array a lazy one. `out` is filled chunk by chunk, so it
    may be a memory map that is larger than memory.

    >>> lf.quantile_bucketize(np.array([5, 1, np.nan, 9, 3]), 2)
    array([1, 0, 1, 1, 0])
    """
    fit = functools.partial(
        quantiles,
        num_buckets=num_buckets,
        epsilon=epsilon,
        weights=weights,
        elementwise=elementwise,
    )
    if isinstance(x, Iterator):
        raise TypeError(
            "x must not be an iterator, which can be read only once; fit it with quantiles, "
            "and then call bucketize with right=True on each chunk"
        )
    if holds_dask([x]):
        require_no_out(out)
        return _lazy_fit(x, num_buckets, epsilon, weights, elementwise, applies=True)
    if is_sparse(x):
        if out is not None:
            raise TypeError("out must be None for a sparse x, as the result is a new sparse matrix")
        matrix = canonical(x)
        values = _applied(stored(matrix, None, False)[0], fit(matrix), None)
        return with_values(matrix, values, x.format)
    refuse_traced(x, weights)
    x = unconverted(x, "x")[0]
    if out is not None:
        check_out(out, x.shape, INT64)
    return _applied(x, fit(x), out)


def _applied(x: Array, boundaries: Array, out: Any) -> Any:
    search = functools.partial(buckets, boundaries=boundaries)
    with scope.entered(None):
        return apply_in_chunks(search, x, out, x.ndim if boundaries.ndim == 1 else 1)
