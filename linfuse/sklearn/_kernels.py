"""The passes of a `Bucketizer` over a table, other than the fit of quantiles."""

from typing import Any

from linfuse._jit import jit
from linfuse._quantiles.applying import buckets
from linfuse._types import Tensor
from linfuse.dialect.ir.dtypes import DType


@jit(target="cpu")
def is_finite(x: Tensor) -> Any:
    return x.__array_namespace__().isfinite(x).all()


@jit(target="cpu", static_argnames=("encode", "depth", "has_nan_bin", "dtype"))
def encoded(
    x: Tensor, boundaries: Tensor | None, encode: str, depth: int, has_nan_bin: bool, dtype: DType
) -> Any:
    """Without `boundaries`, `x` holds the bins already. `depth` is a feature's number of bins. For
    "onehot", this gives the columns of the ones."""
    xp, (rows, features) = x.__array_namespace__(), x.shape
    bins = x if boundaries is None else buckets(x, boundaries, has_nan_bin, True)
    if encode == "onehot-dense":
        return xp.one_hot(bins, depth, dtype=dtype).reshape(rows, features * depth)
    if encode == "onehot":
        columns = bins.astype(dtype) + xp.arange(features, dtype=dtype) * depth
        return columns.copy()  # In C order, as CSR has them.
    return bins.astype(dtype)


@jit(target="cpu", static_argnames="depth")
def hot_bins(codes: Tensor, depth: int) -> Any:
    """The largest of each feature's columns, or -1 where none is above 0."""
    groups = codes.reshape(codes.shape[0], codes.shape[1] // depth, depth)
    return codes.__array_namespace__().where(groups.max(axis=2) > 0, groups.argmax(axis=2), -1)


@jit(target="cpu")
def looked_up(bins: Tensor, table: Tensor, depths: Tensor) -> tuple[Any, Any]:
    """`table[j, bins[i, j]]`, and whether each `bins[i, j]` is a position below `depths[j]`."""
    xp, positions = bins.__array_namespace__(), bins.astype("int64")
    is_valid = (positions == bins) & (positions >= 0) & (positions < depths)
    return xp.take_along_axis(table.T, xp.where(is_valid, positions, 0), axis=0), is_valid.all()
