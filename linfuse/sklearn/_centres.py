"""The value that stands for each bin."""

from decimal import Decimal

import numpy as np

from linfuse._quantiles.data.column_types import numbers_of
from linfuse.dialect.ir.dtypes import FLOAT64, DType, is_float
from linfuse.runtime.inputs.arrays import Array


def centres(edges: Array, dtype: DType) -> Array:
    """The middle of each bin, or its lower edge where the middle would not lie in the bin. They
    are objects if `dtype` would round such an edge."""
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
