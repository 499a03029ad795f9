"""Selection by rank at the lengths where its samples, blocks and tasks come in."""

import threading

import numpy as np
import pytest
from reference import BFLOAT16, is_float, mixed

import linfuse as lf
from linfuse.passes.cpu.routines.selecting import quickselect, ranking

DTYPES = ["float32", "float64", "float16", BFLOAT16, "bool", "int8", "uint32", "int64", "m8[s]"]
SHAPES = [(150, 601), (3, 2049), (2, 32_769), (2, 150_001)]


def arrangements(rng, shape, dtype):
    """Even, in order, reversed, mostly one value, constant, periodic, and with special values."""
    even = rng.uniform(0, 120, shape)
    rising, skewed = np.sort(even), np.where(even < 70, 0, even)
    periodic = np.resize(even[0, :64], shape)
    for x in (even, rising, rising[:, ::-1].copy(), skewed, np.full(shape, 3), periodic):
        yield (x > 60 if dtype == "bool" else x).astype(dtype)
    yield mixed(rng, shape, "int64").view(dtype) if dtype == "m8[s]" else mixed(rng, shape, dtype)


def cases(rng, dtype):
    """Each with an array that NumPy sorts as it does the others."""
    for shape in SHAPES:
        for x in arrangements(rng, shape, dtype):
            yield x, x.astype("float64") if is_float(x.dtype) else x


def assert_equal(got, want):
    np.testing.assert_array_equal(got.astype(want.dtype), want, strict=True)


@pytest.mark.sampled(one_in=9)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_values_of_ranks(rng, dtype):
    function = lf.jit(lambda x, q: np.nanquantile(x, q, 1, method="lower"))
    for x, wide in cases(rng, dtype):
        ordered, last = np.sort(wide), (wide == wide).sum(1, keepdims=True) - 1
        for q in (np.array([0.5, 0.999, 0, 0.5, 1, 0.501]), rng.random(40)):
            want = np.take_along_axis(ordered, (last * q).astype(int), 1)
            assert_equal(function(x, q), want.T)


@pytest.mark.sampled(one_in=9)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_partitions(rng, dtype):
    function = lf.jit(lambda x, kth: (np.partition(x, kth), x.argpartition(kth)))
    for x, wide in cases(rng, dtype):
        kth = np.array([-10, x.shape[1] // 2, 0, 0])
        values, places = function(x, kth)
        assert values.tobytes() == np.take_along_axis(x, places, 1).tobytes()
        assert (np.sort(places) == np.arange(x.shape[1])).all()
        cuts = np.unique([kth % x.shape[1], kth % x.shape[1] + 1])
        parts = np.split(values.astype(wide.dtype), cuts, 1)
        assert_equal(np.hstack(list(map(np.sort, parts))), np.sort(wide))


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("mode", ["largest", "smallest"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_top_k_is_stable(rng, mode):
    function = lf.jit(lambda x, k: lf.top_k(x, k, mode=mode))
    for x, _ in cases(rng, "float32"):
        order = np.argsort(x, stable=True)
        if mode == "largest":
            order = x.shape[1] - 1 - np.argsort(x[:, ::-1], stable=True)[:, ::-1]
        for k in (0, 10, 250):
            found = function(x, k)
            assert_equal(found.indices, order[:, :k])
            assert found.values.tobytes() == np.take_along_axis(x, order[:, :k], 1).tobytes()


@pytest.mark.costly
def test_bad_luck_costs_only_time(cpu, rng, monkeypatch):
    """Nearly every bracket misses, and every pivot but the first halves the range of the keys."""
    monkeypatch.setattr(ranking, "DEVIATIONS", 0)
    monkeypatch.setattr(ranking, "SLACK", 1)
    monkeypatch.setattr(quickselect, "PATIENCE", 1)
    function = lf.jit(lambda x: np.partition(x, [77, 9000])[:, [77, 9000]])
    for x in arrangements(rng, (5, 20_000), "int64"):
        assert_equal(function(x), np.sort(x)[:, [77, 9000]])


@pytest.mark.costly
def test_a_vector_compiles_once_for_all_lengths(rng):
    median = lf.jit(lambda x: np.median(x))
    for length in (2, 3, 15, 16, 17, 33, 1000, 8192, 8193, 70_000):
        x = rng.standard_normal(length)
        assert median(x) == np.median(x)
        x[rng.integers(length)] = np.nan
        assert np.isnan(median(x))
    assert median.cache_info().compiles <= 1


@pytest.mark.costly
def test_columns_in_place_and_descending(target, rng):
    def program(x):
        filled = np.where(np.isnan(x), np.nanmedian(x, 0), x)
        falling = filled.copy()
        falling.partition(5, 0, descending=True)
        return filled, falling[5], np.median(x, 0)

    x = rng.standard_normal((700, 3))
    x[::7, 1:] = np.nan
    filled = np.where(np.isnan(x), np.nanmedian(x, 0), x)
    wanted = filled, np.sort(filled, 0)[-6], np.median(x, 0)
    for got, want in zip(lf.jit(program)(x), wanted, strict=True):
        assert_equal(got, want)


def test_an_input_that_another_thread_changes_does_no_harm(rng):
    """All elements may move into one bracket after they were kept for another."""
    q = np.linspace(0.1, 0.9, 5)
    states = [rng.random(100_000), *(np.full(100_000, value) for value in q)]
    x, done = states[0].copy(), threading.Event()
    function = lf.jit(lambda x: np.quantile(x, q), target="cpu")
    wanted = function(x)

    def write():
        while not done.is_set():
            x[:] = states[rng.integers(len(states))]

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(1000):
            function(x)
    finally:
        done.set()
        writer.join()
    np.testing.assert_array_equal(function(states[0]), wanted)


@pytest.mark.parametrize("function", [lf.sort, lambda x: lf.top_k(x, 1)])
def test_a_0_d_array_has_no_axis_to_order(function):
    with pytest.raises(np.exceptions.AxisError):
        function(np.array(1.0))
