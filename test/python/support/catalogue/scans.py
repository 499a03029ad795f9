"""Compaction, and the ufuncs' scans, segments and reductions."""

import numpy as np

from .entries import SOME, in_numpy

TOTALS = {"is_sum": True, "zeros_differ": False}


def place(xp, x, m):
    y = x.copy()
    xp.place(y, m, xp.ones(3, x.dtype))
    return y


def methods(name, **options):
    """Of one ufunc, along the first and the last axis."""

    def call(xp, x, c):
        ufunc = getattr(xp, name)
        scans = [ufunc.accumulate(x, axis) for axis in (0, -1)]
        return [*scans, ufunc.reduceat(x, c), ufunc.reduce(x, -1, keepdims=True)]

    in_numpy(f"ufunc-{name}-methods", call, "sc", SOME, zeros_differ=False, **options)


in_numpy("compress", lambda xp, x, r: [xp.compress(r, x, 0), xp.compress(r[1:], x)], "xr", SOME)
in_numpy("extract", lambda xp, x, m: xp.extract(m, x), "xm")
in_numpy("place", place, "xm")
in_numpy("delete", lambda xp, x, i, r: [xp.delete(x, i, 0), xp.delete(x, r, 0)], "xir", SOME)
in_numpy("delete-one", lambda xp, x: [xp.delete(x, -2), xp.delete(x, [1], -1)], ranks=SOME)
in_numpy("delete-slice", lambda xp, x: [xp.delete(x, np.s_[1:3]), xp.delete(x, np.s_[::-2])])
in_numpy("nancumsum", lambda xp, x: [xp.nancumsum(x), xp.nancumsum(x, -1)], "s", is_sum=True)
in_numpy("nancumprod", lambda xp, x: xp.nancumprod(x.clip(-1, 1), 0), "s", is_sum=True)

for name in "maximum minimum fmax fmin logical_and logical_or logical_xor subtract".split():
    methods(name)
for name in "bitwise_and bitwise_or bitwise_xor multiply floor_divide not_equal".split():
    methods(name, kinds="biu")
methods("add", is_sum=True)
in_numpy(
    "ufunc-reduce-where",
    lambda xp, x, m: [
        xp.add.reduce(x, None, where=m),
        xp.maximum.reduce(x, -1, initial=1, where=m),
        xp.subtract.reduce(x, 0, initial=2, where=m),
    ],
    "sm",
    SOME,
    **TOTALS,
)
