"""Distinct values, membership, and operations on sets."""

import numpy as np

from .entries import SOME, in_numpy


def exact_isin(x, y):
    """NumPy rounds an integer of 64 bits to compare it with a float. Python does not."""
    if x.dtype.kind in "mM":
        return np.isin(x, y)
    tests = set(y.ravel().tolist())
    return np.array([one in tests for one in x.ravel().tolist()], bool).reshape(x.shape)


def exact_difference(x, y):
    return np.unique(x[~exact_isin(x, y)])


in_numpy("unique-counts", lambda xp, x: xp.unique(x, return_counts=True), "s", zeros_differ=False)
in_numpy("isin-partner", lambda xp, x, y: xp.isin(x, y, kind="sort"), "xy", wanted=exact_isin)
in_numpy("union1d", None, "xy", zeros_differ=False)
in_numpy("intersect1d", None, "st", zeros_differ=False)
in_numpy(
    "intersect1d-indices",
    lambda xp, x, t: xp.intersect1d(x, t, return_indices=True),
    "st",
    zeros_differ=False,
)
in_numpy("setdiff1d", None, "xy", wanted=exact_difference, zeros_differ=False)
in_numpy("setxor1d", None, "xs", zeros_differ=False)
in_numpy(
    "unique-along",
    lambda xp, x: xp.unique(x % 2, True, True, True, axis=x.ndim // 3),
    "s",
    ranks=SOME,
    zeros_differ=False,
)
