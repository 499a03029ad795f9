"""Sorts and scans at the sizes where their pieces, passes and threads meet."""

import numpy as np
import pytest
from reference import assert_same, mixed

import linfuse as lf

LENGTHS = [2, 3, 63, 64, 65, 127, 128, 129, 193, 255, 256, 257, 513, 1025, 5000]


@pytest.mark.parametrize("dtype", ["float32", "uint64"])
@pytest.mark.costly
def test_argsort_is_stable_at_any_length(target, rng, dtype):
    """Keys and positions of one width once shared a buffer."""
    argsort = lf.jit(lf.argsort)
    for length in LENGTHS + [300_001] * (target == "cpu"):
        x = mixed(rng, length, dtype)
        for keys in (x, np.sort(x), np.sort(x)[::-1].copy()):
            assert_same(argsort(keys), np.argsort(keys, stable=True))


@pytest.mark.costly
def test_top_k_for_any_k(target, rng):
    """It skips the pieces of a merge that lie past k."""
    smallest = lf.jit(lambda x, k: lf.top_k(x, k, mode="smallest"))
    x = rng.integers(0, 300, (3, 700))
    for k in (0, 1, 2, 63, 64, 65, 128, 129, 256, 257, 513, 700):
        found = smallest(x, k)
        assert_same(found.indices, np.argsort(x, stable=True)[:, :k])
        assert_same(found.values, np.sort(x)[:, :k])
    with pytest.raises(ValueError, match="at most 700"):
        smallest(x, 701)


def test_long_running_sums(target, rng):
    x = rng.integers(-9, 10, (3, 20_001)).astype("float32")
    got = lf.jit(lambda x: [np.cumsum(x), np.cumsum(x, 0), np.cumsum(x, 1)])(x)
    for totals, axis in zip(got, (None, 0, 1), strict=True):
        assert_same(totals, np.cumsum(x, axis))


@pytest.mark.costly
def test_a_running_sum_of_what_a_parallel_loop_wrote(target):
    def program(x):
        return np.cumsum(np.repeat(x[0], x[1])), np.cumsum(np.cumsum(x, 1), 0), np.sort(x).cumsum(1)

    x = np.arange(12).reshape(3, 4)
    for got, want in zip(lf.jit(program)(x), program(x), strict=True):
        assert_same(got, want)
