"""Windows, statistics, norms, and other functions of NumPy that are made of operators."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .entries import MATRICES, SOME, in_numpy

VECTORS = (1,)
SUM = {"ulps": 16, "is_sum": True}
LONG_SUM = {"ulps": 256, "is_sum": True}


def holes(x, m):
    return np.where(m, x.dtype.type(np.nan), x) if x.dtype.kind in "fV" else x


def real(x):
    """The result is float64 for every dtype, and the special values are gone."""
    return np.nan_to_num(x.astype("float64"), posinf=7, neginf=-7)


# Windows.

in_numpy(
    "lib.stride_tricks.sliding_window_view",
    lambda xp, x: [
        sliding_window_view(x, 3, -1),
        sliding_window_view(x, (2,) * x.ndim)[::2],
        sliding_window_view(x, (2, 3, 0), (0, 0, -1)),
    ],
    ranks=SOME,
)
in_numpy(
    "lib.stride_tricks.sliding_window_view-reduced",
    lambda xp, x: [getattr(xp, f)(sliding_window_view(x, 4, 0), -1) for f in ("sum", "std", "max")],
    "s",
    SOME,
    **SUM,
)
for f in (np.convolve, np.correlate):
    for mode in ("full", "same", "valid"):
        in_numpy(
            f"{f.__name__}-{mode}",
            lambda xp, x, y, f=f, mode=mode: [f(x, y[:4], mode), f(x[:4], y, mode)],
            "st",
            VECTORS,
            **SUM,
        )

# Reductions that skip NaN, or what a mask leaves out.

for f in (np.nanvar, np.nanstd):
    in_numpy(
        f.__name__,
        lambda xp, x, m, f=f: [f(holes(x, m)), f(holes(x, m), 0, ddof=2)],
        "sm",
        SOME,
        **SUM,
    )
for f in (np.nanargmax, np.nanargmin):
    in_numpy(f.__name__, lambda xp, x, m, f=f: f(holes(x, m), -1), "xm", SOME)
    in_numpy(f"{f.__name__}-flat", lambda xp, x, f=f: f(x, keepdims=True))
in_numpy("nanprod", lambda xp, x, m: xp.nanprod(holes(x, m)[:4], 0), "sm", SOME, **SUM)
for f in (np.sum, np.prod, np.max, np.amin, np.nansum, np.nanmax, np.nanmin):
    in_numpy(
        f"{f.__name__}-where",
        lambda xp, x, m, f=f: [
            f(x[:4], 0, where=m[:4], initial=1),
            f(x[:1], initial=0),
        ],
        "sm",
        SOME,
        **SUM,
    )
for f in (np.all, np.any, np.mean, np.std, np.var, np.nanmean, np.nanvar):
    in_numpy(
        f"{f.__name__}-where",
        lambda xp, x, m, f=f: [f(x, where=m), f(x, -1, where=m[0], keepdims=True)],
        "sm",
        SOME,
        **SUM,
    )
in_numpy("var-mean", lambda xp, x: xp.var(x, 0, mean=xp.mean(x, 0)), "s", SOME, **SUM)
in_numpy("array_equal-nan", lambda xp, x: xp.array_equal(x, x[::-1][::-1], True), "x", SOME)

# Moments and norms.

in_numpy("average", lambda xp, x: xp.average(x, 0, returned=True), "s", VECTORS, **SUM)
in_numpy(
    "average-weights",
    lambda xp, x, y: [
        xp.average(x, weights=y * y),
        xp.average(x, -1, (y * y).sum(0, y.dtype), True),
    ],
    "st",
    (2,),
    **SUM,
)
in_numpy("cov", lambda xp, x, y: [xp.cov(x), xp.cov(x, y, bias=True)], "st", VECTORS, **LONG_SUM)
in_numpy(
    "cov-weights",
    lambda xp, x, c: xp.cov(real(x), rowvar=False, fweights=c + 1, aweights=c / 2 + 1),
    "sc",
    (2,),
    **LONG_SUM,
)
in_numpy(
    "corrcoef", lambda xp, x, y: [xp.corrcoef(x), xp.corrcoef(x, y)], "st", VECTORS, **LONG_SUM
)
in_numpy("linalg.norm", lambda xp, x: xp.linalg.norm(x), "s", **SUM)
in_numpy(
    "linalg.norm-vectors",
    lambda xp, x: [xp.linalg.norm(x, p, 0, True) for p in (None, 0, 1, 3, np.inf)],
    "s",
    SOME,
    **SUM,
)
in_numpy("linalg.vector_norm", lambda xp, x: xp.linalg.vector_norm(x, ord=-np.inf), "s", **SUM)
in_numpy(
    "linalg.matrix_norm",
    lambda xp, x: [xp.linalg.matrix_norm(x, ord=p) for p in ("fro", 1, np.inf)],
    "s",
    MATRICES,
    **SUM,
)

# Products.

in_numpy("linalg.outer", lambda xp, x, y: xp.linalg.outer(x, y), "st", VECTORS)
in_numpy("linalg.diagonal", lambda xp, x: xp.linalg.diagonal(x, offset=1), ranks=MATRICES)
in_numpy("linalg.trace", lambda xp, x: xp.linalg.trace(x), "s", MATRICES, **SUM)
in_numpy("linalg.matrix_transpose", lambda xp, x: xp.linalg.matrix_transpose(x), ranks=MATRICES)
in_numpy("linalg.matmul", lambda xp, x, y: xp.linalg.matmul(x, y.mT), "st", MATRICES, **SUM)
in_numpy("linalg.vecdot", lambda xp, x, y: xp.linalg.vecdot(x, y, axis=0), "st", SOME, **SUM)
in_numpy(
    "linalg.tensordot", lambda xp, x, y: xp.linalg.tensordot(x, y.T, axes=1), "st", (2,), **SUM
)
in_numpy("linalg.cross", lambda xp, x, y: xp.linalg.cross(x[:3], y[:3], axis=0), "st", SOME)
in_numpy("cross", lambda xp, x, y: xp.cross(x[..., :3], y[0, ..., :3], axisc=0), "st", MATRICES)
in_numpy("vdot", None, "st", **SUM)
in_numpy("kron", lambda xp, x, y: xp.kron(x, y[:3]), "sy", SOME)

# Sampled values.

NUMBERS = {"kinds": "iuf", **SUM}
in_numpy("gradient", None, "s", SOME, **NUMBERS)
in_numpy("gradient-step", lambda xp, x: xp.gradient(x, 0.5, edge_order=2), "s", SOME, **NUMBERS)
in_numpy(
    "gradient-coordinates",
    lambda xp, x, c: [
        xp.gradient(x, xp.cumsum(steps), axis=0, edge_order=order)
        for steps, order in ((c + 1, 1), (c + 1, 2), (c * 0 + 2, 2))
        if x.shape[0] > 1  # NumPy's own check comes after an IndexError.
    ],
    "sc",
    SOME,
    **NUMBERS,
)
in_numpy(
    "trapezoid",
    lambda xp, x, y: [xp.trapezoid(x, dx=0.5), xp.trapezoid(x, y, axis=0)],
    "st",
    SOME,
    **NUMBERS,
)
in_numpy("ediff1d", lambda xp, x: [xp.ediff1d(x), xp.ediff1d(x, x, x[:1])], "x", SOME, kinds="iuf")
in_numpy(
    "unwrap",
    lambda xp, x: [xp.unwrap(real(x)), xp.unwrap(real(x).astype("int16"), axis=0, period=4)],
    "s",
    SOME,
    **LONG_SUM,
)
in_numpy("sinc", lambda xp, x: xp.sinc(x / 3), "s", **NUMBERS)
in_numpy(
    "polyval", lambda xp, x, y: [xp.polyval(y[:3], x), xp.polyval([2, -1, 0.5], x)], "st", SOME
)
in_numpy("vander", lambda xp, x: [xp.vander(x, 4), xp.vander(x[:3], None, True)], "s", VECTORS)

# Positions.

in_numpy(
    "ravel_multi_index",
    lambda xp, i, c: [
        xp.ravel_multi_index((c, c[::-1]), (4, 5)),
        xp.ravel_multi_index((i, c[:, None]), (7, 3), ("wrap", "clip"), "F"),
    ],
    "ic",
    VECTORS,
    kinds="b",
)
in_numpy(
    "unravel_index",
    lambda xp, x, c: [xp.unravel_index(c * 5, (2, 3, 4)), xp.unravel_index(c, x.shape, "F")],
    "xc",
    SOME,
    kinds="b",
)
in_numpy(
    "choose",
    lambda xp, x, y, j: [xp.choose(j % 2, [x, y]), xp.choose(j, [x, y, x], mode="wrap")],
    "xyj",
    SOME,
)


def put_along_rows(xp, x, y):
    changed = x.copy()
    xp.put_along_axis(changed, xp.argsort(x, 0, stable=True)[:2], y[:2], 0)
    return changed


in_numpy("put_along_axis", put_along_rows, "st", SOME)

# Shapes.

in_numpy(
    "insert",
    lambda xp, x: [xp.insert(x, 0, 1), xp.insert(x, -1, x[0], 0), xp.insert(x, [2], x[:3], 0)],
    ranks=SOME,
)
in_numpy(
    "insert-several",
    lambda xp, x, i: [xp.insert(x, i, x[i], 0), xp.insert(x, slice(1, None, 2), 1, -1)],
    "xi",
    SOME,
)
in_numpy("array_split", lambda xp, x: xp.array_split(x, 4, -1), ranks=SOME)
for k, f in enumerate((np.hsplit, np.vsplit, np.dsplit)):
    in_numpy(f.__name__, lambda xp, x, f=f: f(x, [1, 3]), ranks=SOME[k:])
in_numpy("dstack", lambda xp, x: xp.dstack([x, x]))
in_numpy("atleast_3d")
in_numpy("diagflat", lambda xp, x: xp.diagflat(x[:2], -1), ranks=SOME)
in_numpy("rot90", lambda xp, x: [xp.rot90(x, k, (-1, 0)) for k in range(-1, 3)], ranks=MATRICES)
in_numpy("resize", lambda xp, x: [xp.resize(x, (7, 9)), xp.resize(x, 2)])
in_numpy("iscomplexobj")
in_numpy("isrealobj")
in_numpy(
    "pad-statistics",
    lambda xp, x: [xp.pad(x, (2, 1), "maximum"), xp.pad(x, 1, "mean", stat_length=(2, 4))],
    "s",
    (1, 2),
    **NUMBERS,
)
in_numpy("pad-sides", lambda xp, x: xp.pad(x, (1, 2), constant_values=(1, 0)), ranks=SOME)

# Keywords that the operators lack, and small functions.

in_numpy(
    "concatenate-dtype",
    lambda xp, x: [f([x, x], dtype="float64") for f in (xp.concatenate, xp.stack, xp.vstack)],
    ranks=SOME,
)
in_numpy(
    "take-modes", lambda xp, x, i: [x.take(i * 3, 0, mode=m) for m in ("clip", "wrap")], "xi", SOME
)
in_numpy("reshape-fortran", lambda xp, x: [x.reshape(1, -1, 1, order="F"), x.ravel("F")])
in_numpy("array_equiv", lambda xp, x: [xp.array_equiv(x, y) for y in (x[None], x[:3])], "s", SOME)
for f in (np.triu_indices_from, np.tril_indices_from):
    in_numpy(f.__name__, lambda xp, x, f=f: f(x, 1), ranks=(2,), kinds="b")
in_numpy("diag_indices_from", lambda xp, x: xp.diag_indices_from(x[:4, :4]), ranks=(2,), kinds="b")
in_numpy("ix_", lambda xp, x, r: x[xp.ix_(r, [1, 0])], "xr", MATRICES)
in_numpy("fix", lambda xp, x: xp.fix(x / 3), "s")
in_numpy("isposinf")
in_numpy("isneginf")
in_numpy("logspace", lambda xp, x: xp.logspace(0, real(x), 5, base=2), "s", (0,), **SUM)
in_numpy(
    "geomspace",
    lambda xp, x: [xp.geomspace(real(x), x.dtype.type(3), 5, end) for end in (True, False)],
    "s",
    (0,),
    **SUM,
)
in_numpy(
    "piecewise",
    lambda xp, x, m: [
        xp.piecewise(x, [x > 1, m], [1, xp.square, lambda v: v[::-1]]),
        xp.piecewise(x, [m], [lambda v, other: v > other], 1),
    ],
    "sm",
)
in_numpy(
    "trim_zeros",
    lambda xp, x: [xp.trim_zeros(x * (x > 2), side) for side in ("fb", "F", "b")],
    "s",
    (1,),
)
in_numpy("heaviside", None, "xy")
in_numpy("float_power", None, "st", ulps=4)
in_numpy("modf")
in_numpy(
    "packbits", lambda xp, x: [xp.packbits(x, *how) for how in ((), (0, "little"), (-1,))], "s"
)
in_numpy(
    "unpackbits",
    lambda xp, x: [
        xp.unpackbits(x.astype("uint8"), *how) for how in ((), (0, -3, "little"), (-1, 70))
    ],
    ranks=(1,),
    kinds="u",
)
