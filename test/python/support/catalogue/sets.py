"""Distinct values, membership, and operations on sets."""

from .entries import SOME, in_numpy

in_numpy("unique-counts", lambda xp, x: xp.unique(x, return_counts=True), "s", zeros_differ=False)
in_numpy("isin-partner", lambda xp, x, y: xp.isin(x, y, kind="sort"), "xy")
in_numpy("union1d", None, "xy", zeros_differ=False)
in_numpy("intersect1d", None, "st", zeros_differ=False)
in_numpy(
    "intersect1d-indices",
    lambda xp, x, t: xp.intersect1d(x, t, return_indices=True),
    "st",
    zeros_differ=False,
)
in_numpy("setdiff1d", None, "xy", zeros_differ=False)
in_numpy("setxor1d", None, "xs", zeros_differ=False)
in_numpy(
    "unique-along",
    lambda xp, x: xp.unique(x % 2, True, True, True, axis=x.ndim // 3),
    "s",
    ranks=SOME,
    zeros_differ=False,
)
