"""What the catalogue does not show of NumPy's daily functions: errors, limits and Series."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from reference import assert_same

import linfuse as lf

X = np.array([3.0, 1.0, 4.0, 1.0, 5.0, 9.0])


@pytest.mark.sampled(one_in=3)
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: np.nanargmax(x * np.nan), ValueError, "all NaN"),
        (lambda x: np.average(x, weights=x * 0), ZeroDivisionError, "must not sum to zero"),
        (lambda x: np.average(x, weights=x[1:]), TypeError, "axis must be given"),
        (lambda x: np.cov(x, aweights=-x), ValueError, "aweights must not be negative"),
        (lambda x: np.cov(x, fweights=x / 2), TypeError, "fweights must be whole"),
        (lambda x: np.insert(x, x.argmax() + 2, 0), IndexError, "size 6, got 7"),
        (lambda x: np.insert(x, [0, 7], 0), IndexError, "size 6, got 7"),
        (lambda x: np.unravel_index(x.argmax(), (2, 2)), ValueError, r"\[0, 4\), got 5"),
        (lambda x: np.ravel_multi_index([x.argmax()] * 2, [2**32] * 2), ValueError, "2..63"),
        (lambda x: np.choose(x.astype(int), [x, x]), ValueError, r"\[0, 2\), got 3"),
        (lambda x: np.linalg.outer(x[None], x), ValueError, "x1 must have 1 dimension"),
        (lambda x: np.gradient(x[:1]), ValueError, "needs 2 elements"),
        (lambda x: x.max(where=x > 2), ValueError, "initial"),
        (lambda x: np.std(x, ddof=1, correction=1), ValueError, "ddof or correction"),
        (lambda x: np.nanvar(x, ddof=1, correction=1), ValueError, "ddof or correction"),
        (lambda x: np.select([x], [x]), TypeError, "condlist must hold arrays of bools"),
        (lambda x: np.histogram2d(x, x, [5]), ValueError, "each of 2 dimensions"),
        (lambda x: np.pad(x.astype(int), 1, constant_values=(np.nan, 0)), ValueError, "NaN"),
        (lambda x: np.pad(x.astype("i1"), 1, constant_values=(300, 0)), OverflowError, "300"),
        (lambda x: np.r_[x.astype("u1"), -1], OverflowError, "-1"),
    ],
)
@pytest.mark.usefixtures("quiet_numpy")
def test_errors_are_numpys(call, error, message):
    with pytest.raises(error):
        call(X)
    with pytest.raises(error, match=message):
        lf.jit(call)(X)


@pytest.mark.parametrize("shape", [(2**25 - 1, 2**27 - 3), (2**31 + 1, 2**31 - 1)])
def test_positions_in_a_huge_array_are_exact(shape):
    def there_and_back(flat):
        positions = np.unravel_index(flat, shape)
        return *positions, np.ravel_multi_index(positions, shape)

    flat = shape[0] * shape[1] - np.array([1, 2, shape[1], shape[1] + 1])
    np.testing.assert_array_equal(lf.jit(there_and_back)(flat), there_and_back(flat))


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("variables", [3, 5, 20])
def test_correlations_of_long_columns_far_from_zero(variables, rng):
    table = rng.standard_normal((20_000, variables)) + 1e6
    got = lf.jit(lambda x: np.corrcoef(x, rowvar=False))(table)
    np.testing.assert_allclose(got, np.corrcoef(table, rowvar=False), atol=1e-12)


def test_many_places_to_insert_keep_their_order(rng):
    x, places = rng.random(50_000), rng.integers(-100, 100, 3000)
    values = np.arange(3000.0)
    np.testing.assert_array_equal(
        lf.jit(np.insert)(x, places, values), np.insert(x, places, values)
    )


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize(
    "call",
    [
        lambda x: [np.r_[True, x[1:] != x[:-1]], np.r_[0, np.flatnonzero(x > 2), x.size]],
        lambda x: [np.r_[x.astype("f4"), np.nan], np.r_[x[0], [1, 2], : x.argmax(), 0:1:3j, X]],
        lambda x: [np.c_[x, X, np.ones(x.shape)], np.c_[x.reshape(3, 2), 0:3], np.c_[x[0], 1]],
        lambda x: [np.r_[np.datetime64("NaT", "D"), x.astype(int).astype("M8[s]")]],
        lambda x: [*np.atleast_1d(x[0], x), *np.atleast_3d(x[0], x, x[None])],
        lambda x: [
            np.var(x[:2], correction=1, ddof=0),
            np.pad(x, 2, "reflect", reflect_type="even"),
        ],
        lambda x: [f(x.astype("f4"), mean=x[:1], correction=2) for f in (np.var, np.nanvar)],
        lambda x: [np.concatenate([x, x > 2], casting="safe")],
        lambda x: [np.cumprod(x.astype(int) << 20, out=x * 0)],
        lambda x: [np.prod(x.astype("f4")[:, None] * 2.0**40, 0, None, x[:1] * 0)],
    ],
)
def test_other_spellings(call):
    for got, wanted in zip(lf.jit(call)(X), call(X), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_a_selection_can_be_resized(target):
    function = lf.jit(lambda x, least: np.resize(x[x > least], (2, 2)))
    for least in (-np.inf, 3.5, np.inf):
        np.testing.assert_array_equal(function(X, least), np.resize(X[X > least], (2, 2)))


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize(
    "call",
    [
        lambda x: [np.quantile(x, 0.5, method="inverted_cdf", weights=x)],
        lambda x: [np.unpackbits(x.astype("u1"), count=count) for count in (-3, 5, 40)],
    ],
)
def test_a_selection_is_an_operand_like_any_other(call):
    for got, wanted in zip(lf.jit(lambda x: call(x[x > 1]))(X), call(X[X > 1]), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_flat_positions_reach_an_array_in_any_order():
    def put(x):
        np.put_along_axis(x.T, np.array([1, 4]), -1, None)

    lf.jit(put)(table := X.reshape(2, 3).copy())
    assert table.tolist() == [[3, 1, -1], [-1, 5, 9]]


def test_a_submodules_function_takes_a_series():
    series = pytest.importorskip("pandas").Series(X)
    got = lf.jit(lambda s: sliding_window_view(s, 2).sum(1) / np.linalg.norm(s))(series)
    np.testing.assert_allclose(got, (X[1:] + X[:-1]) / np.linalg.norm(X))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.usefixtures("quiet_numpy")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_moments_of_columns_with_holes(dtype, rng):
    def moments(x):
        return np.nanmean(x, 0), np.nanvar(x, 0, ddof=1), np.nanstd(x, -2, keepdims=True)

    compiled = lf.jit(moments)
    for shape in [(0, 7), (5, 0), (20_001, 7), (300, 1100)]:
        x = (rng.standard_normal(shape) + np.arange(shape[0])[:, None] / 100 + 1e4).astype(dtype)
        x[rng.random(shape) < 0.2] = np.nan
        if x.size:
            x[:, 0], x[1:, 1], x[:200, 2], x[:, 3] = np.nan, np.nan, np.nan, 2.5
            x[-1, 4], x[0, 5], x[-1, 5] = np.inf, np.inf, -np.inf
        for got, wanted in zip(compiled(x), moments(x.astype("float64")), strict=True):
            assert got.dtype == dtype
            np.testing.assert_allclose(got, wanted, rtol=1e-6 if dtype == "float32" else 1e-12)


@pytest.mark.usefixtures("quiet_numpy")
def test_a_variance_that_overflows_is_infinite():
    x = np.tile([1e307, 1.0, 1e200, np.nan], (300, 1))
    x[7], x[8, 3] = (np.nan, np.inf, 0, 1), 3
    assert_same(lf.jit(lambda x: np.nanvar(x, 0))(x), np.array([np.inf, np.nan, np.inf, 1]))
