"""Medians, quantiles and partitions."""

import numpy as np

from .entries import SOME, in_numpy

NUMBERS = {"kinds": "iuf", "zeros_differ": False}


def around(xp, y, kth):
    """What does not depend on the order within each part."""
    return [y[..., kth], xp.sort(y[..., :kth]), xp.sort(y[..., kth:])]


for name in ("median", "nanmedian"):
    in_numpy(name, None, "s", zeros_differ=False)
    in_numpy(f"{name}-axis", lambda xp, x, f=name: getattr(xp, f)(x, 0, keepdims=True), "s", SOME)
for name, whole in (("quantile", 1), ("percentile", 100)):
    for form in (name, f"nan{name}"):
        in_numpy(form, lambda xp, x, f=form, q=whole / 4: getattr(xp, f)(x, q), "s", **NUMBERS)
        in_numpy(
            f"{form}-axis",
            lambda xp, x, f=form, q=whole: getattr(xp, f)(x, [0.3 * q, q], -1, method="nearest"),
            ranks=SOME,
            **NUMBERS,
        )
in_numpy(
    "partition", lambda xp, x: around(xp, xp.partition(x, -3), -3), ranks=SOME, zeros_differ=False
)
in_numpy(
    "argpartition",
    lambda xp, x: around(xp, np.take_along_axis(x, xp.argpartition(x, 2), -1), 2),
    ranks=SOME,
    zeros_differ=False,
)
