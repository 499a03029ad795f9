"""The stored values of SciPy's sparse matrices."""

import sys
from typing import Any

import numpy as np

from linfuse.runtime.inputs.arrays import Array, as_array

from .table import spread_shape


def is_sparse(value: Any) -> bool:
    """SciPy is not imported for this: if it has not been, nobody has one of its matrices."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def refuse_sparse(weights: Any) -> None:
    if is_sparse(weights):
        raise TypeError("weights may be sparse only beside one sparse x; convert them with toarray")


def canonical(x: Any) -> Any:
    """The same matrix in a format whose `data` has each stored value once. `x` stays as it is."""
    if x.format not in ("csr", "csc", "coo", "bsr"):
        x = x.tocoo()
    if not x.has_canonical_format:
        x = x.copy()
        x.sum_duplicates()
    return x


def stored(x: Any, weights: Any, elementwise: bool) -> tuple[Array, Array | None]:
    """The values of a canonical matrix and their weights, as vectors."""
    if elementwise:
        raise ValueError("elementwise must be False for a sparse x; convert it with toarray")
    values: Array = x.data.reshape(-1)[: x.nnz]
    if weights is None:
        return values, None
    weights = weights.tocsr() if is_sparse(weights) else as_array(weights, "weights")
    shape, places = spread_shape(weights.shape, x.shape), x.tocoo(copy=False).coords
    if not x.nnz:
        return values, None
    if shape != x.shape:
        dense = weights.toarray() if is_sparse(weights) else weights
        return values, dense.reshape(-1)[places[0]]
    found = (weights.reshape(shape))[places]
    return values, np.asarray(found.toarray() if is_sparse(found) else found).reshape(-1)


def with_values(x: Any, values: Array, format: str) -> Any:
    """A new matrix with the pattern of a canonical one."""
    if x.format == "coo":
        parts: Any = values, tuple(axis.copy() for axis in x.coords)
    else:
        blocks = values.reshape(-1, *x.data.shape[1:])
        parts = blocks, x.indices[: len(blocks)].copy(), x.indptr.copy()
    return type(x)(parts, shape=x.shape).asformat(format)
