"""NumPy's medians and quantiles inside jit: their arithmetic, arguments and errors."""

import numpy as np
import pytest

import linfuse as lf

METHODS = (
    "inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen "
    "weibull linear median_unbiased normal_unbiased lower higher midpoint nearest"
).split()

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check(program, *calls):
    function = lf.jit(program)
    for args in calls:
        for got, want in zip(function(*args), program(*args), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def with_holes(rng, shape, dtype="float32"):
    return np.where(rng.random(shape) < 0.2, np.nan, rng.standard_normal(shape)).astype(dtype)


@pytest.mark.sampled(one_in=13)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_rounds_as_numpy(target, rng, method, dtype):
    q = np.concatenate([np.linspace(0, 1, 41), rng.random(9)]).astype(dtype)
    check(
        lambda x, q: [np.nanquantile(x, q, 1, method=method)],
        *((with_holes(rng, (9, n), dtype), q) for n in (12, 20, 50)),
    )


@pytest.mark.sampled(one_in=4)
@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "uint64"])
def test_the_kind_of_q_decides_the_dtype(rng, dtype):
    def program(x, q):
        kinds = 0.3, 1, [0.1, 0.7], np.float32(0.6), [[0.2], [0.9]], q
        return [*(np.quantile(x, kind) for kind in kinds), np.percentile(x, 35)]

    check(program, (rng.uniform(1, 100, 30).astype(dtype), 0.45))


@pytest.mark.costly
def test_several_axes(target, rng):
    def program(x):
        return [
            np.nanmedian(x, (2, 0), keepdims=True),
            np.percentile(x, [5, 50], (0, 1), keepdims=True),
            np.median(x, (), None, True),
        ]

    check(program, (with_holes(rng, (2, 3, 20)),))


@pytest.mark.costly
def test_the_data_may_decide_the_length(target):
    x = np.arange(7.0)
    check(lambda x, least: [np.median(x[x > least])], (x, 2.0), (x, 3.0), (x, 9.0))
    with pytest.raises(IndexError, match="empty"):
        lf.jit(lambda x: np.quantile(x[x > 9], 0.5))(x)


@pytest.mark.costly
def test_times(target, rng):
    spans = rng.integers(-(10**6), 10**6, (4, 30)).astype("m8[s]")
    spans[1, 3] = "NaT"

    def program(x):
        dates = x + np.datetime64("2020-01-01")
        return np.median(x, 1), np.nanmedian(x[1]), np.quantile(dates, [0.2, 0.77], 1)

    check(program, (spans,))


@pytest.mark.costly
def test_weights(target, rng):
    def program(x, w):
        options = {"q": [0, 0.25, 0.5, 1], "axis": 1, "method": "inverted_cdf"}
        return np.quantile(x, weights=w[0], **options), np.nanquantile(x, weights=w, **options)

    x, w = rng.standard_normal((5, 12)), rng.integers(0, 4, (5, 12))
    x[1, :4] = np.nan
    check(program, (x, w))
    for wrong in (-w, 0 * w):
        with pytest.raises(ValueError, match="weights must"):
            lf.jit(program)(x, wrong)


@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        (lambda x: np.quantile(x, 1.5), ValueError, r"q must lie in \[0, 1\]"),
        (lambda x: np.percentile(x, [1, np.nan]), ValueError, r"q must lie in \[0, 100\]"),
        (lambda x: np.quantile(x, 0.5, method="best"), ValueError, "method must be"),
        (lambda x: np.quantile(x, 0.5, weights=x), ValueError, "inverted_cdf"),
        (lambda x: np.quantile(x > 0, 0.5), TypeError, "boolean"),
        (lambda x: np.median(x, 1), np.exceptions.AxisError, "axis"),
        (lambda x: np.partition(x, 1.0), TypeError, "kth must hold integers"),
        (lambda x: np.partition(x, [0, -6]), ValueError, r"kth must lie in \[-5, 5\), got -6"),
        (lambda x: np.argpartition(x, 1, kind="best"), ValueError, "kind must be"),
    ],
)
def test_bad_arguments(program, error, message):
    with pytest.raises(error, match=message):
        lf.jit(program)(np.arange(5.0))


def test_a_float16_q_has_an_exact_position_and_a_rounded_share():
    x, q = np.arange(3000.0), np.float16([0.1, 0.3, 0.9])
    share, rank = np.modf(q.astype("float64") * 2999)
    got = lf.jit(lambda x, q: np.quantile(x, q))(x, q)
    np.testing.assert_array_equal(got, rank + share.astype("float16"), strict=True)
