"""Arithmetic on bin edges, which have a row for each feature."""

import numpy as np

from ..dialect.dtypes import FLOAT64, DType
from ..runtime.arrays import Array


def evenly_spaced(low: Array, high: Array, n_bins: int) -> Array:
    """As `np.linspace` for each feature, but a range may be wider than its dtype holds."""
    low, high, k = low[:, None], high[:, None], np.arange(n_bins + 1, dtype=low.dtype)
    with np.errstate(all="ignore"):
        step, half_step = (high - low) / n_bins, (high / 2 - low / 2) / n_bins
        edges = np.where(np.isinf(step), (k * half_step + low / 2) * 2, k * step + low)
    edges[:, -1:] = high
    return np.asarray(np.minimum(edges, high))


def centres(edges: Array, dtype: DType) -> Array:
    """The middle of each bin, or its lower edge where the middle would not lie in the bin."""
    with np.errstate(all="ignore"):
        low, high = edges[:, :-1].astype(FLOAT64), edges[:, 1:].astype(FLOAT64)
        middles = (low / 2 + high / 2).astype(dtype)
        return np.where((low <= middles) & (middles < high), middles, low.astype(dtype))
