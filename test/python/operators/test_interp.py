"""`np.interp` gives NumPy's bits, also where its points are not finite or not distinct."""

import numpy as np
import pytest
from reference import assert_same

import linfuse as lf

interp = lf.jit(lambda x, xp, fp: np.interp(x, xp, fp))


def test_special_points(rng):
    values = np.array([-np.inf, -1e308, -2, -0.5, 0, 1, 3, 1e308, np.inf, np.nan])
    x = np.concatenate([values, [-1, 0.3, 2, 4]])
    for count in rng.integers(1, 8, 300):
        xp, fp = np.sort(rng.choice(values[:-1], count)), rng.choice(values, count)
        assert_same(interp(x, xp, fp), np.interp(x, xp, fp))


@pytest.mark.parametrize(("dtype", "points"), [("float32", 200), ("int64", 5000)])
def test_many_values(dtype, points, rng):
    x, xp, fp = (rng.normal(0, 1000, n).astype(dtype) for n in ((300, 70), points, points))
    assert_same(interp(x, np.sort(xp), fp), np.interp(x, np.sort(xp), fp))


@pytest.mark.parametrize("options", [{"left": -1, "right": np.nan}, {"period": -360, "left": 9}])
def test_options(options):
    def program(x):
        xp = [190, -190, 350, -350] if "period" in options else [-350, -190, 190, 350]
        return np.interp(x, xp, [5, 10, 3, 4], **options), np.interp(x[0], [0, 1], [2, 3])

    x = np.array([-180, -400, -185, 185, 0, 365, 350.0])
    for got, want in zip(lf.jit(program)(x), program(x), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: np.interp(x, x, x[1:]), "fp must have the length 3"),
        (lambda x: np.interp(x, x[:0], x[:0]), "at least one point"),
        (lambda x: np.interp(x, x[None], x[None]), "xp must have"),
        (lambda x: np.interp(x, x, x, period=0), "period must not be 0"),
    ],
)
def test_bad_points(call, message):
    with pytest.raises(ValueError, match=message):
        lf.jit(call)(np.arange(3.0))
