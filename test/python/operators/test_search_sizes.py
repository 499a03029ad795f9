"""Long searches, whose tree has more or fewer levels, among boundaries that end in NaN."""

import numpy as np
import pytest
from reference import assert_same

import linfuse as lf


@pytest.mark.parametrize(("dtype", "side"), [("float32", "left"), ("float64", "right")])
def test_each_power_of_two(dtype, side, cpu, rng):
    search = lf.jit(lambda b, x: np.searchsorted(b, x, side), target="cpu")
    for count in [(1 << bits) + more for bits in range(10, 18) for more in (-1, 0)]:
        boundaries = np.sort(rng.lognormal(0, 9, count).round(2).astype(dtype))
        boundaries[count - rng.choice([0, 1, 77, count]) :] = np.nan
        x = np.concatenate([rng.choice(boundaries, 5000), [np.nan, np.inf, -1, 0.5]], dtype=dtype)
        x[::2] *= 1.001
        assert_same(search(boundaries, x), np.searchsorted(boundaries, x, side))
