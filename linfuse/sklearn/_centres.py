"""The value that stands for each bin."""

from decimal import Decimal

import numpy as np

from linfuse._quantiles.data.boundaries import ragged
from linfuse._quantiles.data.column_types import numbers_of
from linfuse._quantiles.data.times import ticks_of
from linfuse.dialect.ir.dtypes import FLOAT64, DType, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time


def centres(edges: Array, dtype: DType) -> Array:
    """The middle of each bin, or its lower edge where the middle would not lie in the bin. They
    are objects if `dtype` would round such an edge. Times keep their own dtype, and beside other
    dtypes they are NumPy's scalars among objects."""
    if is_time(edges.dtype):
        low, high = ticks_of(edges[:, :-1]), ticks_of(edges[:, 1:])
        return np.asarray((low >> 1) + (high >> 1) + (low & high & 1)).view(edges.dtype)
    if edges.ndim == 1 and any(is_time(row.dtype) for row in edges):
        rows = (centres(row[None] if is_time(row.dtype) else ragged([row]), dtype) for row in edges)
        return np.array([numbers_of(row[0]) for row in rows], object)
    with np.errstate(all="ignore"):
        near = edges.astype(FLOAT64) if edges.ndim == 2 else np.array(list(edges), FLOAT64)
        low, high = near[:, :-1], near[:, 1:]
        middles = (low / 2 + high / 2).astype(dtype)
        is_inside = (low < middles) & (middles < high)
        table = np.where(is_inside, middles, low.astype(dtype))
    for feature in () if is_float(edges.dtype) else np.flatnonzero(~is_inside.all(1)):
        exact = numbers_of(edges[feature])
        for k in np.flatnonzero(~is_inside[feature]):
            edge, shown = exact[k], low[feature, k].item()
            if edge == edge != (Decimal(repr(shown)) if isinstance(edge, Decimal) else shown):
                table = table.astype(object, copy=False)
                table[feature, k] = edge
    return table
