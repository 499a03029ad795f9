"""Code that was written for NumPy, or for the Array API, under `jit`."""

import os
import subprocess
import sys

import numpy as np
import pytest
from reference import BFLOAT16, assert_same, numbered

import linfuse as lf

X = numbered(4, 5).astype("float32") - 7


def test_an_encoder_in_plain_numpy_is_one_kernel(target):
    def encode(x, edges):
        buckets = np.searchsorted(edges, np.abs(np.where(np.isnan(x), 0, x)))
        return np.repeat(buckets, 2, axis=1).astype(np.int8)

    edges = np.float32([1, 3, 8])
    assert_same(lf.jit(encode)(X, edges), encode(X, edges))
    assert len(lf.jit(encode).lower(X, edges).kernels) == 1


@pytest.mark.costly
def test_numpys_ways_to_pass_arguments():
    def program(x):
        out = np.empty_like(x, subok=False)
        np.multiply(x, 2, out=out)
        np.sqrt(x, out=out, where=x > 0)
        first, *_, last = x
        return [
            out,
            np.sum(a=x, axis=1, dtype=None, out=None, keepdims=True),
            np.var(x[:, :2], 1, None, None, 1),
            np.clip(x, a_min=0, a_max=None),
            np.add(x, 1, dtype="float64"),
            np.reshape(x, (5, -1), order="C"),
            np.sort(-x, axis=None, kind="stable"),
            np.concatenate((first, last), axis=0),
            np.stack(x, axis=1),
            x.transpose(1, 0).dot(x),
            np.maximum.reduce(x, axis=None),
            np.float32([1, 2, 3, 4]) @ x,
            lf.sum([first, last], axis=0),
        ]

    for got, want in zip(lf.jit(program)(X), program(X), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (np.linalg.inv, "numpy.linalg.inv"),
        (np.fft.fft, "numpy.fft.fft"),
        (np.roots, "numpy.roots"),
        (np.frexp, "numpy.frexp"),
        (lambda x: np.linalg.norm(x.reshape(1, -1), 2), "numpy.linalg.norm .* ord=2"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "numpy.pad .* reflect_type="),
        (lambda x: x.reshape(-1, order="A"), "numpy.reshape .* order="),
        (lambda x: np.ravel(x, "K"), "numpy.ravel .* order="),
        (lambda x: np.exp(x, where=x > 0), "numpy.exp .* where="),
        (lambda x: np.exp(x, out=np.float32(X.tolist())), r"np\.array\(a\)"),
        (lambda x: np.float32([1, 2])[x.argmax()], r"np\.asarray\(a\)\[x\]"),
    ],
)
def test_what_is_not_supported_is_named(call, named):
    with pytest.raises(TypeError, match=named):
        lf.jit(lambda x: call(x))(X)


STANDARD = """
abs acos acosh add all any arange argmax argmin argsort asarray asin asinh astype atan atan2 atanh
bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor bool
broadcast_arrays broadcast_to can_cast ceil clip concat conj copysign cos cosh count_nonzero
cumulative_prod cumulative_sum diff divide e empty empty_like equal exp expand_dims expm1 eye finfo
flip float32 float64 floor floor_divide from_dlpack full full_like greater greater_equal hypot
iinfo imag inf int16 int32 int64 int8 isdtype isfinite isinf isnan less less_equal linspace log
log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul matrix_transpose
max maximum mean meshgrid min minimum moveaxis multiply nan negative newaxis nextafter nonzero
not_equal ones ones_like permute_dims pi positive pow prod real reciprocal remainder repeat reshape
result_type roll round searchsorted sign signbit sin sinh sort sqrt square squeeze stack std
subtract sum take take_along_axis tan tanh tensordot tile tril triu trunc uint16 uint32 uint64
uint8 unique_all unique_counts unique_inverse unique_values unstack var vecdot where zeros
zeros_like
""".split()


def test_the_namespace_of_the_array_api():
    def program(x):
        xp = x.__array_namespace__(api_version="2024.12")
        assert xp is lf and xp.result_type(x, xp.int8, 1.0) == xp.float32
        with pytest.raises(ValueError, match="api_version"):
            x.__array_namespace__(api_version="1999.12")
        ones = xp.ones(3, dtype=x.dtype, device=x.device).to_device(x.device)
        return ones.at[1].set(xp.finfo(x).eps)

    assert_same(lf.jit(program)(X), np.float32([1, 2**-23, 1]))
    assert set(STANDARD) <= set(dir(lf)) and lf.__array_api_version__ == "2024.12"


def test_the_dtype_functions():
    assert lf.finfo(lf.bfloat16).eps == 2**-7 and lf.iinfo(np.ones(1, "int8")).min == -128
    assert lf.isdtype(BFLOAT16, "real floating") and lf.isdtype(lf.uint8, ("bool", "integral"))
    assert not lf.isdtype(lf.bool, ("numeric", lf.int8))
    assert lf.can_cast(lf.int8, lf.int16) and not lf.can_cast(X, lf.int64)
    assert lf.result_type(X, lf.int32) == lf.float64
    info = lf.__array_namespace_info__()
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert info.default_dtypes()["indexing"] == lf.argmax(X).dtype
    for wrong in (lambda: lf.finfo("int8"), lambda: lf.iinfo(X), lambda: lf.isdtype("i1", "odd")):
        with pytest.raises(ValueError):
            wrong()


LIBRARIES = """
import numpy as np, sklearn
from scipy import integrate, special, stats
from sklearn import preprocessing
from sklearn.metrics import pairwise
import linfuse as lf

sklearn.set_config(array_api_dispatch=True, assume_finite=True)

def program(x):
    is_recent = not sklearn.__version__.startswith("1.7.")  # That writes through a view.
    return [
        special.softmax(x, axis=1), special.logsumexp(x, axis=0), stats.zscore(x),
        integrate.cumulative_trapezoid(x), preprocessing.normalize(x),
        *([pairwise.rbf_kernel(x)] if is_recent else []),
    ]

x = np.random.default_rng(0).random((6, 5))
for got, want in zip(lf.jit(program)(x), program(x), strict=True):
    np.testing.assert_allclose(got, want, rtol=1e-12)
"""


@pytest.mark.costly
def test_scipy_and_scikit_learn():
    """In a process of its own, as SciPy reads the variable when it is imported."""
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    done = subprocess.run(
        [sys.executable, "-c", LIBRARIES], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.costly
def test_corners_of_numpys_ufuncs():
    def program(x, small):
        np.subtract.at(x := x * 1, np.array([2, 0, 2]), small[:, None])
        np.subtract.at(less := small.copy(), np.array([0, 0]), 1)
        return (
            x,
            less,
            np.add.outer(small, 1),
            np.multiply.outer(x, 2.0),
            np.subtract.outer(3, small),
        )

    small = np.uint8([200, 1, 255])
    for got, want in zip(lf.jit(program)(X, small), program(X, small), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("dtype", ["float32", "m8[ms]", "M8[D]"])
def test_numpys_descending_order_ends_with_nan(dtype):
    def program(x):
        y = x.copy()
        y.sort(descending=True)
        return x.argsort(descending=True), y, x[None].argsort(None, descending=True)

    x = np.array([1, 0, 3, -2, 3]).astype(dtype)
    x[1] = np.nan if dtype == "float32" else "NaT"
    order = np.array([2, 4, 0, 3, 1])
    for got, want in zip(lf.jit(program)(x), (order, x[order], order), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    if hasattr(np, "top_k"):

        def newer(x):
            return *np.top_k(x[:4], 3, sorted=True), np.sort(x, descending=True)

        for got, want in zip(lf.jit(newer)(x), newer(x), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_asarray_reads_a_list_in_the_dtype_that_is_asked_for():
    for door in (lambda call: call(), lambda call: lf.jit(call)()):
        assert_same(door(lambda: lf.asarray([2**64 - 1, 0], lf.uint64)), np.uint64([2**64 - 1, 0]))
        assert_same(door(lambda: lf.asarray([2**70], lf.float32)), np.float32([2**70]))
        with pytest.raises(OverflowError, match="uint8"):
            door(lambda: lf.asarray([1, 300], lf.uint8))


def test_copy_false_never_copies():
    assert lf.asarray(X) is lf.asarray(X, copy=False) is lf.astype(X, X.dtype, copy=False) is X
    assert np.shares_memory(lf.from_dlpack(X, copy=False), X)
    assert not np.shares_memory(lf.asarray(X, copy=True), X)
    assert_same(lf.astype(X, "int8", copy=False), X.astype("int8"))
    for call in (
        lambda: lf.asarray([1], copy=False),
        lambda: lf.asarray(X, "int8", copy=False),
        lambda: lf.reshape(X, -1, copy=False),
    ):
        with pytest.raises(ValueError, match="copy must not be False"):
            call()


def test_traced_integers_may_exceed_any_size():
    def program(xp, start, stop, step):
        return xp.arange(start, stop, step), xp.roll(xp.arange(7), stop)

    compiled, now = lf.jit(lambda *numbers: program(lf, *numbers)), 1_700_000_000 * 10**9
    for numbers in [(now, now + 5 * 10**9, 10**9), (now, -now, -(10**18)), (3, 3, 1), (0, 9, -1)]:
        for got, want in zip(compiled(*numbers), program(np, *numbers), strict=True):
            assert_same(got, want)


def test_arange_counts_its_steps_in_the_dtype_of_its_numbers():
    numbers = np.float32([0, 0.3, 0.1])
    for function in (lf.arange, lf.jit(lf.arange)):
        assert_same(function(*numbers), np.arange(*numbers))


def copied(x, where):
    np.copyto(y := x.copy(), -x, where=where)
    return y


@pytest.mark.parametrize(
    "program",
    [
        lambda x: [x.astype("f8", order="F"), x.T.astype("f4", "C", copy=False).ravel()],
        lambda x: [np.add(x.T, 1, order="C"), *np.divmod(x, 2, order="F")],
        lambda x: [np.mean(x * 1.5, dtype=int), (x * 9).astype(int).mean(1, "i1", keepdims=True)],
        lambda x: [np.mean(x, 0, int, where=x > -4), copied(x, [1, 0, 2, 0, 0])],
        lambda x: [np.pad(x / 3, (3, 0), "linear_ramp", end_values=(0.1, 2))],
        lambda x: [np.pad(x / 3, 3, "linear_ramp", end_values=[[0.1, 2], [3, 0.7]])],
        lambda x: [np.pad(x.astype("i1"), (2, 3), "linear_ramp")],
        lambda x: [np.stack([np.array_equal(x[x > 0], x[x > k]) for k in (-1, 0.5, 11, 99)])],
        lambda x: [np.stack([np.array_equal(x[x < k], x[0]) for k in (-3, -2, -1)])],
        lambda x: [np.sum(x, initial=None), np.concatenate([x, x.astype("i1")], casting="safe")],
    ],
)
def test_rare_keywords_and_modes(program):
    for got, wanted in zip(lf.jit(program)(X), program(X), strict=True):
        assert_same(got, wanted)


@pytest.mark.parametrize(
    ("program", "error"),
    [
        (lambda x: copied(x, x.astype(int)), TypeError),
        (lambda x: np.exp(x, out=x.copy(), where=x.astype(int)), TypeError),
        (lambda x: np.sum(x[:0], initial=None), ValueError),
        (lambda x: np.nansum(x[:0], initial=None), ValueError),
        (lambda x: np.pad(x, 1, "edge", constant_values=None), ValueError),
        (lambda x: np.pad(x, 1, end_values=0), ValueError),
        (lambda x: np.pad(x[:0], 1, "linear_ramp"), ValueError),
        (lambda x: x.astype(int, order="X"), ValueError),
        (lambda x: np.concatenate([x, x.astype("i1")], casting="no"), TypeError),
    ],
)
def test_what_numpy_rejects_is_rejected(program, error):
    for function in (program, lf.jit(program)):
        with pytest.raises(error):
            function(X)
