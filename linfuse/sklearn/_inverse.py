"""A `Bucketizer`'s inverse transform: from codes or one-hots to the middles of the bins."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from linfuse._quantiles.centres import decoded_bins
from linfuse._quantiles.data.boundaries import joined
from linfuse._quantiles.data.column_types import by_key, float_dtype
from linfuse._support.chunks import CHUNK
from linfuse.runtime.inputs.arrays import Array

from . import _kernels
from ._binning import Binning
from ._inputs import matrix_in


def middles_of(binning: Binning, X: Any) -> Any:
    is_hot, depths = binning.encode != "ordinal", np.array(binning.counts) + binning.has_nan_bin
    X = matrix_in(X, "X", accept_sparse=is_hot and "csr")
    if X.shape[1] != (width := depths.sum() if is_hot else len(depths)):
        raise ValueError(f"X must have the {width} columns of transform, got {X.shape[1]}")
    table = _stand_ins(binning, X)
    codes = _hot_bins(X, depths) if is_hot else X
    # A kernel can look up the places of objects and of times.
    places = table if table.dtype.kind == "f" else np.arange(table.size).reshape(table.shape)
    values, are_bins = _kernels.looked_up(codes, places, depths)
    if not are_bins:
        row, k = np.argwhere(~np.isin(codes, np.arange(depths.max())) | (codes >= depths))[0]
        wanted = "a 1 for each feature" if is_hot else f"whole numbers from 0 to {depths[k] - 1}"
        got = "none" if is_hot else codes[row, k]
        raise ValueError(f"X must hold {wanted}, got {got} in row {row} for feature {k}")
    return values if places is table else table.take(values)


def _stand_ins(binning: Binning, X: Any) -> Array:
    """A row for each feature, with a value for each of its codes and then anything."""
    edges, most = binning.edges, max(binning.counts)
    if binning.depth is None:
        edges = joined([row.take(range(most + 1), mode="clip") for row in edges])
    dtype = float_dtype(X.dtype, edges.dtype)
    table = decoded_bins(edges, binning.zones, most + binning.has_nan_bin, dtype)
    if binning.has_nan_bin:
        table[range(len(table)), binning.counts] = table[:, -1].copy()
    return table


def _hot_bins(X: Any, depths: Array) -> Any:
    is_sparse, is_even = scipy.sparse.issparse(X), depths.min() == depths.max()
    if is_even and not is_sparse:
        return _kernels.hot_bins(X, int(depths[0]))
    found, step = np.empty((X.shape[0], len(depths)), np.int64), CHUNK // X.shape[1] + 1
    groups = list(_of_like_depth(depths))
    for start in range(0, X.shape[0], step):
        rows = slice(start, start + step)
        part = X[rows].toarray() if is_sparse else X[rows]
        for features, columns, depth in groups:
            own = part if is_even else part[:, columns]
            found[rows, features] = _kernels.hot_bins(own, depth)
    return found


def _of_like_depth(depths: Array) -> Iterator[tuple[Array, Array, int]]:
    """Groups of features, each with its columns and its greatest depth. A feature with fewer
    columns repeats its last, which changes no `argmax` and at most doubles them."""
    starts = depths.cumsum() - depths
    for features in by_key(depth.bit_length() for depth in depths.tolist()).values():
        most = int(depths[features].max())
        places = np.minimum(np.arange(most), depths[features, None] - 1)
        yield features, (starts[features, None] + places).reshape(-1), most
