"""Histograms with a number of bins, and interpolation."""

import numpy as np

from .entries import add, in_numpy


def wide(x):
    """Edges round to the dtype, and bfloat16's reference is float32. See test_histogram.py."""
    return x if x.dtype.kind in "iu" else x.astype("float64")


def finite(xp, x):
    return wide(xp.where(xp.isfinite(x), x, xp.zeros_like(x)))


add("histogram-count", lambda xp, x: xp.histogram(finite(xp, x), 7), "s", kinds="iuf")
add("histogram-range", lambda xp, x: xp.histogram(wide(x), 9, range=(-3, 5.3)), kinds="iuf")
in_numpy(
    "histogram_bin_edges",
    lambda xp, x: xp.histogram_bin_edges(finite(xp, x), 3),
    "s",
    kinds="iuf",
)
in_numpy(
    "histogram2d",
    lambda xp, x, y: xp.histogram2d(x, y, (3, 4), [(-2, 5), (0, 4)]),
    "st",
    (1,),
    kinds="iuf",
)
in_numpy(
    "histogramdd",
    lambda xp, x, y: xp.histogramdd([x, y, x], 2, [(-2, 5)] * 3)[0],
    "st",
    (1,),
    kinds="iuf",
)
in_numpy("interp", lambda xp, x: xp.interp(x, [-3, 0, 0, 2.5, 7], [1, -2, 4, np.inf, 0.1], -5))
