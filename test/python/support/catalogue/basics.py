"""The elementwise operators, shapes, subscripts, reductions and products."""

import math

import numpy as np
import reference
import scipy.special

import linfuse as lf

from .entries import ANY, MATRICES, SOME, add, in_numpy


def as_float(x):
    return x.astype(np.exp(np.zeros(1, x.dtype)).dtype)


def through_float64(function, dtype=lambda x: as_float(x).dtype):
    return lambda x: np.asarray(function(x.astype("float64"))).astype(dtype(x))


def real_dtype(x):
    return x.dtype if reference.is_float(x.dtype) else np.dtype("float64")


# Elementwise.

for name in (
    "abs bitwise_count bitwise_invert ceil conj floor imag isfinite isinf isnan logical_not "
    "negative positive real round sign signbit sqrt square trunc"
).split():
    add(name)
for name in (
    "acos acosh asin asinh atan atanh cbrt cos cosh exp exp2 expm1 log log10 log1p log2 sin sinh "
    "tan tanh"
).split():
    add(name, wanted=through_float64(getattr(np, name)), ulps=4)
for name in ("erf", "erfc"):
    add(name, wanted=through_float64(np.vectorize(getattr(math, name), "d")), ulps=4)
for name in (
    "add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign divide "
    "equal floor_divide fmod gcd greater greater_equal lcm less less_equal logical_and logical_or "
    "logical_xor multiply nextafter not_equal remainder subtract"
).split():
    add(name, None, "xy")
for name in ("maximum", "minimum"):
    add(name, None, "xy", zeros_differ=False)
for name in ("atan2", "hypot", "logaddexp"):
    add(name, None, "xy", ulps=4)
add("reciprocal", lambda xp, x: xp.reciprocal(xp.where(x == 0, True, x)), kinds="iu")
add("reciprocal-floats", lambda xp, x: xp.reciprocal(x), kinds="f")
add("pow", None, "xy", ulps=4, kinds="f")
add("pow-integers", lambda xp, x, c: xp.pow(x, c.astype(x.dtype)), "xc", (1,), kinds="biu")
add("pow-scalars", lambda xp, x: [x**n for n in (2, 0.5, -1.0, 3, 0)], ulps=4, kinds="f")
add("round-decimals", lambda xp, x: [xp.round(x / 8, 1), xp.round(x * 7, -1)], "s", kinds="iuf")
add("clip", lambda xp, x, y: xp.clip(x, y, 5), "xy", zeros_differ=False, kinds="iuf")
add("clip-open", lambda xp, x: [xp.clip(x, None, 300), xp.clip(x, -300, None)], kinds="iuf")
add("where", None, "mxy")
add("isclose", lambda xp, x, y: xp.isclose(x, y, rtol=0.25, equal_nan=True), "st")
add("astype", lambda xp, x: [xp.astype(x, to) for to in ("bool", "float32", "float64")])
add("bitcast", lambda xp, x: x.view(f"i{x.itemsize}"), kinds="iuf")
add("operators", lambda xp, a, b: [a + b, a * b, a / b, a < b, a == b, abs(a), 2 * a], "xy")
add("operators-bits", lambda xp, a: [a << 3, a >> 1, 1 << a, *divmod(a, 7), ~a], kinds="iu")

# The three encoders, and their relatives.

add("one_hot", lambda xp, x: xp.one_hot(x, 5), wanted=lambda x: reference.one_hot(x, 5))
add("repeat", lambda xp, x: xp.repeat(x, 3))
add("repeat-counts", lambda xp, x, c: xp.repeat(x, c, axis=0), "xc", SOME)
add("tile", lambda xp, x: xp.tile(x, (2, 3)))
add("bucketize", None, "xe", wanted=reference.bucketize)
add("searchsorted", lambda xp, x, e: xp.searchsorted(e, x, side="right"), "xe")
add("digitize", lambda xp, x, e: [xp.digitize(x, e), xp.digitize(x, e, right=True)], "se")
add("digitize-falling", lambda xp, x, e: [xp.digitize(x, e[::-1], r) for r in (False, True)], "se")

# New arrays.

add("asarray", lambda xp, x: [xp.asarray(x), xp.asarray(x, dtype="float64", copy=True)])
add("from_dlpack", wanted=np.array)
add("zeros", lambda xp, x: [xp.zeros(x.shape), xp.zeros((2, *x.shape), dtype=x.dtype)])
add("ones", lambda xp, x: [xp.ones(x.shape), xp.ones(x.size, dtype=x.dtype)])
add("full", lambda xp, x: [xp.full(x.shape, 2.5), xp.full((2, *x.shape), x), xp.full(2, True)])
add("empty", lambda xp, x: xp.zeros_like(xp.empty(x.shape, dtype=x.dtype)))
add("empty_like", lambda xp, x: xp.ones_like(xp.empty_like(x)))
add("zeros_like")
add("ones_like", lambda xp, x: [xp.ones_like(x), xp.ones_like(x, dtype="int8")])
add("full_like", lambda xp, x: xp.full_like(x, 3))
add("arange", lambda xp, x: [xp.arange(x.size), xp.arange(x.size, -3, -4), xp.arange(5, 2)])
add("arange-dtype", lambda xp, x: xp.arange(2, 9 + x.size % 5, 3, dtype=x.dtype), kinds="iuf")
add(
    "arange-floats",
    lambda xp, x: xp.arange(0.1, x.size, 0.7, dtype=x.dtype),
    kinds="f",
    is_sum=True,
    ulps=1024,
)
add(
    "arange-float64", lambda xp, x: [xp.arange(0.1, x.size, 0.7), xp.arange(1, -1, -0.1)], kinds="i"
)
add("linspace", lambda xp, x: xp.linspace(0.3, 70, x.size, dtype=x.dtype), kinds="iuf")
add("linspace-open", lambda xp, x: xp.linspace(-1, x.ndim, x.size, endpoint=False), kinds="b")
add("eye", lambda xp, x: [xp.eye(x.shape[0], dtype=x.dtype), xp.eye(3, x.size, k=-1)], ranks=SOME)
add("tril", lambda xp, x: [xp.tril(x), xp.tril(x, k=-2)], ranks=SOME)
add("triu", lambda xp, x: [xp.triu(x), xp.triu(x, k=1)], ranks=SOME)
add("meshgrid", lambda xp, x, e: [*xp.meshgrid(x, e), *xp.meshgrid(x, e, indexing="ij")], "xe")

# Shapes.

add("reshape", lambda xp, x: [xp.reshape(x, -1), xp.reshape(x, (1, *x.shape[::-1]))])
add("permute_dims", lambda xp, x: xp.permute_dims(x, (*range(1, x.ndim), 0)), ranks=SOME)
add("matrix_transpose", lambda xp, x: [xp.matrix_transpose(x), x.mT, x.T])
add(
    "moveaxis",
    lambda xp, x: [xp.moveaxis(x, 0, -1), xp.moveaxis(x, (0, 1), (-1, 0))],
    ranks=MATRICES,
)
add("expand_dims", lambda xp, x: [xp.expand_dims(x, axis=-1), xp.expand_dims(x, axis=(0, -1))])
add("squeeze", lambda xp, x: [xp.squeeze(x[None, ..., None]), xp.squeeze(x[None], axis=0)])
add("flip", lambda xp, x: xp.flip(x))
add("flip-axis", lambda xp, x: [xp.flip(x, axis=0), xp.flip(x == x, axis=-1)], ranks=SOME)
add("broadcast_to", lambda xp, x: xp.broadcast_to(x[..., None], (2, *x.shape, 3)))
add("broadcast_arrays", None, "xy")
add("concat", lambda xp, x, m: [xp.concat([x, m, x]), xp.concat((m, x), axis=-1)], "xm")
add("concat-flat", lambda xp, x, y: xp.concat([x, y], axis=None), "xy")
add("stack", lambda xp, x, m: [xp.stack([x, m]), xp.stack([x == x, m, x], axis=-1)], "xm")
add("unstack", lambda xp, x: xp.unstack(x[..., :3], axis=-1), ranks=SOME)
add("roll", lambda xp, x: xp.roll(x, 3))
add("roll-axes", lambda xp, x: xp.roll(x, (-1, 100), axis=(0, -1)), ranks=SOME)
add("diff", lambda xp, x: [xp.diff(x), xp.diff(x, n=2, axis=0)], ranks=SOME)
add("diff-ends", lambda xp, x: xp.diff(x, axis=0, prepend=x.dtype.type(1), append=x), ranks=SOME)
add("pad", lambda xp, x: [xp.pad(x, (1, 2)), xp.pad(x, 1, constant_values=1)], ranks=SOME)
for mode in ("edge", "reflect", "symmetric", "wrap"):
    add(f"pad-{mode}", lambda xp, x, mode=mode: xp.pad(x, (11, 2), mode), ranks=SOME)

# Subscripts.

add("slices", lambda xp, x: [x[1:], x[:-2], x[::-1], x[1::3], x[7:1:-2], x[4:2]], ranks=SOME)
add("slices-last", lambda xp, x: [x[..., -3:], x[None, ..., ::2], (x == x)[..., 1:]], ranks=SOME)
add("integers", lambda xp, x: [x[0], x[..., -1], x[x.shape[0] // 2, ..., None]], ranks=SOME)
add("arrays", lambda xp, x, i: [x[i], x[i[:, None], None, ...]], "xi", SOME)
add("arrays-two", lambda xp, x, i: [x[i, ..., 0], x[i, i * 0], x[i, ::-1]], "xi", MATRICES)
add("mask", lambda xp, x, m: x[m], "xm")
add("mask-rows", lambda xp, x, r: [x[r], x[r, ..., None], x.T[..., r]], "xr", SOME)
add("take", lambda xp, x, i: [xp.take(x, i, axis=0), xp.take(x.T, i, axis=-1)], "xi", SOME)
add("take-flat", lambda xp, x, j: xp.take(x, j), "xj", SOME)
add("take_along_axis", lambda xp, x, j: xp.take_along_axis(x, j, axis=-1), "xj", SOME)
add("nonzero", ranks=SOME)


def assigned(x, key, values):
    if isinstance(x, lf.Tensor):
        return x.at[key].set(values)
    x = x.copy()
    x[key] = values
    return x


def added(x, key, values):
    if isinstance(x, lf.Tensor):
        return x.at[key].add(values)
    np.add.at(x := x.copy(), key, values)
    return x


for change, sums in ((assigned, False), (added, True)):
    for label, call, operands, ranks in (
        (
            "slices",
            lambda f, x, t: [f(x, np.s_[::-2], t[::2]), f(x, np.s_[..., 1:], True)],
            "st",
            SOME,
        ),
        ("rows", lambda f, x, t, i: [f(x, i, t[i[::-1]]), f(x, i, True)], "sti", SOME),
        ("columns", lambda f, x, t, i: f(x.T, (..., i), t.T[..., i[::-1]]), "sti", MATRICES),
        (
            "points",
            lambda f, x, t, i: f(x, (i, ..., i * 0 - 1), t[i[::-1], ..., 0]),
            "sti",
            MATRICES,
        ),
        ("mask", lambda f, x, t, m: [f(x, m, True), f(x, m, t[m])], "stm", ANY),
    ):
        add(
            f"at-{change.__name__}-{label}",
            lambda xp, *arrays, call=call, f=change: call(f, *arrays),
            operands,
            ranks,
            is_sum=sums,
        )

# Reductions.


def over_axes(name, **options):
    def call(xp, x):
        function = getattr(xp, name)
        axes = [{"axis": 0}, {"axis": -1, "keepdims": True}] if x.ndim else []
        return [function(x, **where, **options) for where in ({}, *axes)]

    return call


for name in ("max", "min"):
    add(name, over_axes(name), zeros_differ=False)
for name in ("all", "any", "argmax", "argmin", "count_nonzero"):
    add(name, over_axes(name))
add("sum", over_axes("sum"), "s", is_sum=True, zeros_differ=False)
add("sum-wraps", lambda xp, x: [xp.sum(x), xp.sum(x, dtype="int8")], kinds="biu")
add(
    "sum-axes",
    lambda xp, x: xp.sum(x, axis=(0, -1)),
    "s",
    MATRICES,
    is_sum=True,
    zeros_differ=False,
)
add("prod", lambda xp, x: over_axes("prod")(xp, xp.clip(x, -1, 1)), "s", is_sum=True)
add("prod-wraps", lambda xp, x: xp.prod(x | 1), kinds="iu")
add("mean", over_axes("mean"), "s", is_sum=True, ulps=2, zeros_differ=False)
add("var", over_axes("var"), "s", is_sum=True, ulps=16)
add("std", over_axes("std", correction=1), "s", is_sum=True, ulps=16)
for name, prepare in (
    ("cumulative_sum", lambda x: x),
    ("cumulative_prod", lambda x: x.clip(-1, 1)),
):
    add(
        name,
        lambda xp, x, name=name, prepare=prepare: [
            getattr(xp, name)(prepare(x), axis=0),
            getattr(xp, name)(prepare(x), axis=-1, include_initial=True),
        ],
        "s",
        SOME,
        is_sum=True,
    )


def scipys(name, **options):
    def wanted(x):
        if not x.size:  # SciPy refuses these, or gives them another shape.
            total = np.sum(x, **options)
            return np.full(total.shape if "sum" in name else x.shape, -np.inf, real_dtype(x))
        function = getattr(scipy.special, name)
        return through_float64(lambda x: function(x, **options), real_dtype)(x)

    return {"call": lambda xp, x: getattr(xp, name)(x, **options), "wanted": wanted}


for name in ("softmax", "log_softmax", "logsumexp"):
    for axis in (0, -1, None):
        ranks = SOME if axis is not None else ANY
        add(
            f"{name}-{axis}",
            operands="s",
            ranks=ranks,
            is_sum=True,
            ulps=8,
            **scipys(name, axis=axis),
        )

PRODUCTS = {"operands": "st", "is_sum": True, "zeros_differ": False}
add("matmul", lambda xp, a, b: xp.matmul(a, b.mT if b.ndim > 1 else b), **PRODUCTS)
add(
    "vecdot",
    lambda xp, a, b: [xp.vecdot(a, b), xp.vecdot(a, b[:1], axis=-1)][: a.ndim],
    ranks=SOME,
    **PRODUCTS,
)
add(
    "tensordot",
    lambda xp, a, b: [xp.tensordot(a, b.T, axes=1), xp.tensordot(a, b, axes=a.ndim)],
    ranks=SOME,
    **PRODUCTS,
)
add(
    "tensordot-axes",
    lambda xp, a, b: xp.tensordot(a, b.T, axes=((0, 1), (-1, -2))),
    ranks=MATRICES,
    **PRODUCTS,
)
add(
    "einsum",
    lambda xp, a, b: [xp.einsum("...i,...i", a, b), xp.einsum("i...->...i", a)],
    ranks=SOME,
    **PRODUCTS,
)
add(
    "einsum-three",
    lambda xp, a, b: xp.einsum("ij,kj,kl->il", *[x != 0 for x in (a, b)], a > 0),
    "st",
    (2,),
)
add("einsum-chain", lambda xp, a, b: xp.einsum("ij,kj,kl->li", a, b, a), "st", (2,), kinds="iu")
add(
    "einsum-diagonal",
    lambda xp, a: [xp.einsum(s, a[:, None] * a) for s in ("ii", "ii->i")],
    "s",
    (1,),
    is_sum=True,
    zeros_differ=False,
)

# Order and counts.


def falling_order(x, axis=-1):
    """Stable, with NaN first."""
    rising = np.argsort(np.flip(x, axis), axis, stable=True)
    return x.shape[axis] - 1 - np.flip(rising, axis)


def top(x, order, k):
    if k > x.shape[-1]:
        raise ValueError
    return [np.take_along_axis(x, order, -1)[..., :k], order[..., :k]]


def distinct(x):
    """Of the two zeros the first is kept, where NumPy keeps either."""
    found = np.unique_all(x)
    return found._replace(values=x.ravel()[found.indices])


add("sort", lambda xp, x: [xp.sort(x, stable=True), xp.sort(x, axis=0, stable=True)], ranks=SOME)
add("argsort", lambda xp, x: [xp.argsort(x, axis=k, stable=True) for k in (-1, 0)], ranks=SOME)
add(
    "argsort-falling",
    lambda xp, x: xp.argsort(x, descending=True),
    ranks=SOME,
    wanted=falling_order,
)
add(
    "sort-falling",
    lambda xp, x: xp.sort(x, axis=0, descending=True),
    ranks=SOME,
    wanted=lambda x: np.take_along_axis(x, falling_order(x, 0), 0),
)
add("top_k", lambda xp, x: xp.top_k(x, 3), ranks=SOME, wanted=lambda x: top(x, falling_order(x), 3))
add(
    "top_k-smallest",
    lambda xp, x: xp.top_k(x, x.shape[-1] // 2, mode="smallest"),
    ranks=SOME,
    wanted=lambda x: top(x, np.argsort(x, stable=True), x.shape[-1] // 2),
)
add("unique_all", wanted=distinct)
add("unique_values", wanted=lambda x: distinct(x).values)
add("unique_counts", wanted=lambda x: distinct(x)[::3])
add("unique_inverse", wanted=lambda x: distinct(x)[::2])
add(
    "bincount",
    lambda xp, x: xp.bincount(x & x.dtype.type(63)),
    ranks=(1,),
    kinds="biu",
    wanted=lambda x: np.bincount((x & x.dtype.type(63)).astype(int)),
)
add(
    "bincount-weights",
    lambda xp, x, c: xp.bincount(c, weights=x, minlength=2) * 1.0,
    "sc",
    (1,),
    is_sum=False,
    zeros_differ=False,
)
add("histogram", lambda xp, x, e: xp.histogram(x, bins=e), "se", kinds="iuf")
add(
    "histogram-weights",
    lambda xp, x, e, m: xp.histogram(x, bins=e, weights=m * 1.5)[0],
    "sem",
    kinds="iuf",
)
add(
    "histogram-density",
    lambda xp, x: xp.histogram(x, bins=[-8, 0, 1, 8], density=True)[0],
    "s",
    kinds="iuf",
    ulps=2,
)

# NumPy's own.

for name in "argwhere atleast_1d atleast_2d copy flatnonzero ravel rint transpose".split():
    in_numpy(name, ranks=SOME if name == "argwhere" else ANY)
for name in ("diag", "diagonal", "fliplr", "flipud"):
    in_numpy(name, ranks=(1, 2) if name == "diag" else MATRICES)
in_numpy("diag-offset", lambda xp, x: [xp.diag(x, 2), xp.diag(x, -1)], ranks=(1, 2))
for name in ("deg2rad", "rad2deg"):
    in_numpy(name, None, "s", ulps=2)
for name in ("degrees", "radians"):
    in_numpy(name, None, "s", ulps=2, is_sum=True)
in_numpy("fabs")
in_numpy("expit", lambda xp, x: scipy.special.expit(x), "s", ulps=4, kinds="f", is_sum=True)
in_numpy("divmod", None, "xy")
for name in ("fmax", "fmin"):
    in_numpy(name, None, "xy", zeros_differ=False)
for name in ("hstack", "vstack", "column_stack"):
    in_numpy(name, lambda xp, x, m, name=name: getattr(xp, name)([x, m]), "xm")
in_numpy("concatenate-numbers", lambda xp, x: xp.concatenate((x, 3, 0.1)[: 2 + x.ndim % 2], None))
in_numpy("concatenate", lambda xp, x, m: xp.concatenate([x, m], 0), "xm", SOME)
in_numpy("append", None, "xy")
in_numpy("split", lambda xp, x: [*xp.split(x, [1, 4]), *xp.split(xp.repeat(x, 2), 2)], ranks=SOME)
in_numpy("swapaxes", lambda xp, x: xp.swapaxes(x, 0, -1), ranks=SOME)
in_numpy("shape", lambda xp, x: xp.full_like(x, xp.ndim(x) + (xp.size(x) + sum(xp.shape(x))) % 9))
in_numpy("size", lambda xp, x: xp.full_like(x, xp.size(x, 0) % 9), ranks=SOME)
in_numpy("ndim", lambda xp, x: xp.full_like(x, xp.ndim(x)))
in_numpy("result_type", lambda xp, x, y: xp.zeros_like(x, xp.result_type(x, y, 1)), "xy")
in_numpy("can_cast", lambda xp, x: xp.full_like(x, xp.can_cast(x, "float32")))
in_numpy("where", lambda xp, x: xp.where(x), ranks=SOME)
in_numpy("select", lambda xp, x, m: xp.select([m, x > 0], [x, m], True), "xm")
in_numpy(
    "nan_to_num",
    lambda xp, x: [xp.nan_to_num(x, posinf=3, neginf=2), xp.nan_to_num(x.astype("f8"), nan=1)],
    kinds="if",
    is_sum=False,
)
in_numpy("unique", lambda xp, x: xp.unique(x, True, True, True), zeros_differ=False)
in_numpy(
    "isin", lambda xp, x, t: [xp.isin(x, t[..., None] // 2), xp.isin(x, [1], invert=True)], "st"
)
in_numpy("cumsum", None, "s", is_sum=True)
in_numpy("cumprod", lambda xp, x: xp.cumprod(x.clip(-1, 1)), "s", is_sum=True)
in_numpy("ptp", over_axes("ptp"), zeros_differ=False)
for name in ("amax", "amin", "nanmax", "nanmin"):
    in_numpy(name, over_axes(name), zeros_differ=False)
in_numpy("nansum", over_axes("nansum"), "s", is_sum=True, zeros_differ=False)
in_numpy("nanmean", over_axes("nanmean"), "s", is_sum=True, ulps=2, zeros_differ=False)
in_numpy("around", lambda xp, x: xp.around(x), kinds="iuf")
in_numpy("array_equal", lambda xp, x, t: [xp.array_equal(x, x), xp.array_equal(x, t)], "st")
in_numpy("allclose", lambda xp, x, t: [xp.allclose(x, x), xp.allclose(x, t, atol=20)], "st")
in_numpy("trace", None, "s", MATRICES, is_sum=True, zeros_differ=False)
in_numpy("dot", lambda xp, a, b: xp.dot(a, b.mT if b.ndim > 1 else b), **PRODUCTS)
in_numpy("inner", **PRODUCTS)
in_numpy("outer", None, "xy")
in_numpy(
    "ufunc-reduce",
    lambda xp, x: [xp.add.reduce(x), xp.logical_or.reduce(x, -1)],
    "s",
    SOME,
    is_sum=True,
    zeros_differ=False,
)
in_numpy("ufunc-accumulate", lambda xp, x: xp.add.accumulate(x), "s", SOME, is_sum=True)
in_numpy("ufunc-outer", lambda xp, x, e: xp.greater.outer(x, e), "xe")
in_numpy(
    "methods",
    lambda xp, x: [x.flatten(), x.transpose(), x.any(), x.copy(), x.ravel().argsort(kind="stable")],
)


def _updated(update):
    def call(xp, x, *others):
        y = x.copy()
        update(xp, y, *others)
        return y

    return call


in_numpy("copyto", _updated(lambda xp, y, t, m: xp.copyto(y, t, where=m)), "stm", SOME)
in_numpy("put", _updated(lambda xp, y, t, i: xp.put(y, i, t[:2])), "sti", SOME)
in_numpy("putmask", _updated(lambda xp, y, t, m: xp.putmask(y, m, t[:2])), "stm", SOME)
in_numpy("fill_diagonal", _updated(lambda xp, y, t: xp.fill_diagonal(y, t[:1])), "st", (2,))
