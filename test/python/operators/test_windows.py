"""Sliding windows and convolutions, beyond the small arrays of the catalogue."""

import numpy as np
import pytest
from engines import assert_arrays, engine_for, invoke
from numpy.lib.stride_tricks import sliding_window_view

import linfuse as lf

MODES = "full", "same", "valid"
LENGTHS = [(1, 1), (2, 1), (9, 2), (300, 4), (131, 130), (700, 301), (1100, 1100), (30_011, 31)]


def in_all_modes(function):
    return lambda a, v: [function(a, v, mode) for mode in MODES]


@pytest.mark.sampled(one_in=4)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64", "bool"])
@pytest.mark.parametrize("function", [np.convolve, np.correlate])
def test_sums_of_small_whole_numbers_are_exact(function, dtype, rng):
    plain = in_all_modes(function)
    compiled = lf.jit(plain)
    for lengths in LENGTHS:
        a, v = (rng.integers(-3, 4, n).astype(dtype) for n in lengths)
        for pair in ((a, v), (v, a)):
            for got, wanted in zip(compiled(*pair), plain(*pair), strict=True):
                np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.usefixtures("quiet_numpy")
def test_an_infinity_reaches_only_the_sums_that_it_is_in():
    compiled = lf.jit(np.convolve)
    for n, m in [(500, 7), (600, 400)]:
        for operand, at, value in [
            (0, 0, np.nan),
            (0, -1, np.inf),
            (1, 0, np.inf),
            (1, -1, np.nan),
        ]:
            pair = np.ones(n), np.ones(m)
            pair[operand][at] = value
            np.testing.assert_array_equal(compiled(*pair), np.convolve(*pair))


def test_a_constant_signal_stays_constant(rng):
    weights = rng.standard_normal(45, "float32")
    sums = lf.jit(np.convolve)(np.full(5001, 0.1, "float32"), weights)
    assert len(set(sums[44:-44])) == 1


def test_a_long_kernel_keeps_its_accuracy(rng):
    x, weights = rng.random(200_300, "float32"), rng.random(200_000, "float32")
    exact = np.correlate(x.astype("float64"), weights.astype("float64"))
    np.testing.assert_allclose(lf.jit(np.correlate)(x, weights), exact, rtol=4e-6)


def test_a_mask_may_decide_the_lengths(rng):
    def smooth(x):
        return np.correlate(x[x > 0], x[x < 0], "same")

    compiled = lf.jit(smooth)
    for x in ([1, 2, 3, -1, -2], [1, 2, -1, -2, -3, -4], [1, -1]):
        np.testing.assert_array_equal(compiled(np.array(x)), smooth(np.array(x)))
    with pytest.raises(ValueError, match="v must not be empty"):
        compiled(np.ones(3, int))


@pytest.mark.costly
def test_the_routines_run_in_upstreams_engine(rng):
    def f(x, weights, table):
        return np.convolve(x, weights), np.nanmean(table, 0)

    given = [rng.integers(-3, 4, shape).astype(float) for shape in (70_001, 5, (9000, 11))]
    given[2][::7] = np.nan
    engine = engine_for(lf.jit(f).lower(*given).ir("linalg"))
    got, error = invoke(engine, [(1, "f8")] * 2, *given)
    assert error is None
    assert_arrays(got, f(*given))


def test_windows_are_never_stored(rng):
    def features(x):
        windows = sliding_window_view(x * 2, 50)
        return windows.std(axis=1), windows[::3, 5:].max(axis=1), windows @ x[:50]

    x = rng.standard_normal(1000)
    compiled = lf.jit(features)
    fused = compiled.lower(x).ir("fused")
    assert not [line for line in fused.splitlines() if "tensor.empty" in line and "?x4" in line]
    assert not [line for line in fused.splitlines() if "tensor.empty" in line and "?x50" in line]
    for got, wanted in zip(compiled(x), features(x), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-12)


def test_windows_follow_their_array_and_are_read_only():
    def after_an_update(x):
        windows = sliding_window_view(x, 2)
        x[1] = 9
        return windows.sum(1)

    def writes(x):
        sliding_window_view(x, 2)[0] = 1

    assert lf.jit(after_an_update)(np.arange(4)).tolist() == [9, 11, 5]
    with pytest.raises(ValueError, match="read-only"):
        lf.jit(writes)(np.arange(4))
    with pytest.raises(TypeError, match="writeable=True"):
        lf.jit(lambda x: sliding_window_view(x, 2, writeable=True))(np.arange(4))


def test_the_width_may_be_an_argument():
    means = lf.jit(lambda x, width: sliding_window_view(x, width).mean(1))
    assert means(np.arange(4), 3).tolist() == [1, 2]
    assert means(np.arange(4), 4).tolist() == [1.5]
    with pytest.raises(ValueError, match="at most 4 along axis 0, got 5"):
        means(np.arange(4), 5)
