"""Sorts and scans at the sizes where their pieces, passes and threads meet."""

import pickle
import threading

import numpy as np
import pytest
from reference import assert_same, mixed, random_bits

import linfuse as lf
from linfuse.passes.cpu.routines.sorting import quicksort

LENGTHS = [2, 3, 63, 64, 65, 127, 128, 129, 193, 255, 256, 257, 513, 1025, 5000]


def distributions(rng, size, dtype):
    """Each by its name."""
    bits = random_bits(rng, size, dtype)
    rising = np.sort(bits)
    yield from {"random": bits, "rising": rising, "falling": rising[::-1].copy()}.items()
    yield "falling without ties", np.resize(np.unique(bits)[::-1], size)
    yield "rising but for its end", np.roll(rising, -1)
    yield "rising, then falling", np.concatenate([rising[::2], rising[1::2][::-1]])
    yield "constant", np.full(size, bits[0])
    yield "nearly constant", np.where(rng.random(size) < 0.02, bits, rising[-1])
    yield "few values", rng.choice(bits[:3], size)
    yield "special values", mixed(rng, size, dtype)
    if bits.dtype.kind == "f":
        yield "ties that differ", rng.choice(np.array([0.0, -0.0, np.nan, -np.nan, 1], dtype), size)
    if bits.itemsize == 8:
        close = rng.integers(0, 300, size)
        close[0], close[size // 2] = -(2**63), 2**62
        yield "close values beside far ones", close.view(dtype)


def assert_sorts(sort, x, note):
    """`sort` gives the values, whose bits must be those of a stable sort, and the positions."""
    (values, order), wanted = sort(x), np.argsort(x, stable=True)
    assert_same(order, wanted, note)
    assert values.tobytes() == np.take_along_axis(x, wanted, -1).tobytes(), note


def both(x):
    return np.sort(x), np.argsort(x)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", "bool int8 uint16 float16 int32 float32 uint64 float64".split())
def test_a_vector_of_any_length_and_distribution(cpu, rng, dtype):
    sort = lf.jit(both)
    for length in [*range(2, 36), *LENGTHS, 40_001]:
        for name, x in distributions(rng, length, dtype):
            assert_sorts(sort, x, f"{length} elements, {name}")


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64", "float64"])
def test_rows_of_any_length_and_distribution(cpu, rng, dtype):
    sort = lf.jit(both)
    for shape in [*((701, length) for length in range(2, 19)), (50, 100), (3, 5000), (2, 70_001)]:
        for name, x in distributions(rng, shape[0] * shape[1], dtype):
            assert_sorts(sort, x.reshape(shape), f"{shape}, {name}")


@pytest.mark.costly
@pytest.mark.parametrize("dtype", ["float32", "uint64", "m8[s]"])
def test_a_long_descending_sort_is_stable_and_starts_with_nan(rng, dtype):
    sort = lf.jit(lambda x: (lf.sort(x, descending=True), lf.argsort(x, descending=True)))
    for name, x in distributions(rng, 40_001, "int64" if dtype == "m8[s]" else dtype):
        x = x.view(dtype)
        wanted = len(x) - 1 - np.argsort(x[::-1], stable=True)[::-1]
        values, order = sort(x)
        assert_same(order, wanted, name)
        assert values.tobytes() == x[wanted].tobytes(), name


@pytest.mark.costly
def test_rows_of_which_some_or_all_rise_or_fall(rng):
    sort = lf.jit(both)
    for shape in [(90, 9), (90, 100), (5, 3000), (3, 100_000)]:
        x = np.sort(rng.random(shape))
        x[::2] = x[::2, ::-1]
        assert_sorts(sort, x, shape)
        x[1, -1] = -1
        assert_sorts(sort, x, shape)


@pytest.mark.sampled
@pytest.mark.parametrize("length", [2, 17, 33, 64, 65, 128, 129])
def test_rows_of_a_fixed_length(cpu, rng, length):
    sort = lf.jit(lambda x: both(x[:, np.arange(length)]))
    x = mixed(rng, (5, length), "float32")
    assert_sorts(sort, x, length)


@pytest.mark.cheap
def test_an_old_pickle_finds_the_class_of_top_ks_result():
    found = pickle.loads(b"clinfuse.dialect.ops.sorting\nTopK\n.")
    assert found._fields == ("values", "indices")


@pytest.mark.costly
def test_numpys_descending_sort_ends_with_nan(target):
    x = np.array([0.0, -np.nan, 2, -0.0, np.nan, -1], "float32")
    got = lf.jit(lambda x: x.__array_function__(np.sort, (), (x,), {"descending": True}))(x)
    assert got.tobytes() == x[[2, 0, 3, 5, 1, 4]].tobytes()


@pytest.mark.costly
def test_the_worst_pivots_do_not_make_the_recursion_deep(rng, monkeypatch):
    """With the least key as each pivot, a level would part one key from a million."""
    monkeypatch.setenv("LINFUSE_CACHE_DIR", "/dev/null")
    monkeypatch.setattr(quicksort, "_pivot", lambda keys, count: keys[0].like(-(2**63)))
    x = rng.integers(-(2**63), 2**63, (40, 25_000))
    assert_same(lf.jit(lambda x: np.sort(x))(x), np.sort(x))


@pytest.mark.costly
def test_lexsort_takes_keys_of_any_dtypes(target, rng):
    keys = mixed(rng, (3, 300), "float32"), rng.integers(0, 3, (3, 300)), rng.random((3, 300)) < 0.5
    assert_same(lf.jit(lambda *keys: np.lexsort(keys))(*keys), np.lexsort(keys))


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("keys", "axis", "error"),
    [
        (lambda x: (), -1, TypeError),
        (lambda x: (x, x[1:]), -1, ValueError),
        (lambda x: (x, x[None]), -1, ValueError),
        (lambda x: (x, x), 1, np.exceptions.AxisError),
    ],
)
def test_lexsort_refuses_what_numpy_does(keys, axis, error):
    for wrap in (lambda f: f, lf.jit):
        with pytest.raises(error):
            wrap(lambda x: np.lexsort(keys(x), axis))(np.arange(4))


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


@pytest.mark.costly
def test_a_sort_stays_in_its_result_while_another_thread_writes_the_input(rng):
    """NaNs whose bits differ from `np.nan`'s are read twice, and there may be more by then."""
    size, done = 300_000, threading.Event()
    few = np.where(np.arange(size) % 50, rng.standard_normal(size), -np.nan)
    x, memory, sort = few.copy(), np.zeros(2 * size), lf.jit(lambda x: np.sort(x))

    def write():
        while not done.is_set():
            x[:] = few
            x[:] = -np.nan

    sort(x, out=memory[:size])
    (writer := threading.Thread(target=write)).start()
    try:
        for _ in range(40):
            sort(x, out=memory[:size])
    finally:
        done.set()
        writer.join()
    assert not memory[size:].any()
