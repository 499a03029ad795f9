"""Inputs of every layout and origin give the right answer, without a copy if possible."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import linfuse as lf

pytestmark = [pytest.mark.usefixtures("target"), pytest.mark.shares_code]

EDGES = np.float32([-5, 0, 0.5, 7])


def unaligned(a):
    moved = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved


def packed_field(a):
    records = np.zeros(a.shape, [("value", a.dtype), ("flag", "u1")])
    records["value"] = a
    return records["value"]


def read_only(a):
    return np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape)


class DLPackOnly:
    def __init__(self, array, device=1):
        self._array, self._device = array, device

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._device, 0


READ_IN_PLACE = {
    "contiguous": lambda a: a,
    "strided": lambda a: a[::2, ::3],
    "padded rows": lambda a: a[:, 1:-1],
    "reversed": lambda a: a[::-1, ::-1],
    "broadcast rows": lambda a: np.broadcast_to(a[0], a.shape),
    "broadcast columns": lambda a: np.broadcast_to(a[:, :1], a.shape),
    "windows": lambda a: np.lib.stride_tricks.sliding_window_view(a.ravel()[:2000], 500),
    "Fortran": np.asfortranarray,
    "read-only": read_only,
}
LAYOUTS = READ_IN_PLACE | {
    "unaligned": unaligned,
    "packed field": packed_field,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "one row": lambda a: a[::-1, ::2][3:4],
    "one column": lambda a: a[:, 3:4],
    "empty": lambda a: a[:0, ::2],
}


@lf.jit
def features(x):
    return lf.bucketize(x, EDGES), lf.repeat(x, 2, axis=1), lf.sum(x, axis=0), x.reshape(-1)


def peak_of(f, *arguments):
    f(*arguments)
    tracemalloc.start()
    try:
        f(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.sampled
def test_every_layout_gives_the_same_answer(layout, rng):
    x = LAYOUTS[layout](rng.integers(-9, 10, (37, 67)).astype(np.float32))
    plain = np.array(x, np.float32, order="C")
    expected = np.searchsorted(EDGES, plain), plain.repeat(2, 1), plain.sum(0), plain.ravel()
    for got, wanted in zip(features(x), expected, strict=True):
        assert_array_equal(got, wanted, strict=True)
    assert_array_equal(x, plain)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int64"])
def test_strides_of_each_element_size(dtype, rng):
    x = rng.integers(0, 3, (5, 4, 150)).astype(dtype).transpose(1, 2, 0)[::-1, ::2]
    assert_array_equal(lf.maximum(x, x[::-1]), np.maximum(x, x[::-1]), strict=True)


@pytest.mark.costly
def test_boundaries_counts_sorters_and_matrices_may_be_strided(rng):
    x = rng.integers(-50, 3000, 99)
    for size in (9, 2000):
        edges = np.arange(2 * size)[::-1].copy()[::-2]
        assert_array_equal(lf.bucketize(x, edges), np.searchsorted(edges, x))
    counts = rng.integers(0, 4, 198)[::-2]
    assert_array_equal(lf.repeat(x, counts), x.repeat(counts))
    sorter = np.argsort(-x)[::-1]
    assert_array_equal(lf.searchsorted(x, x, sorter=sorter), np.searchsorted(x, x, sorter=sorter))
    a = rng.integers(-9, 9, (70, 70)).astype(np.float32)
    assert_array_equal(lf.matmul(a.T, a[::-1, ::2]), a.T @ a[::-1, ::2])


def test_any_byte_but_zero_is_true():
    x = np.uint8([0, 1, 2, 255] * 20).view(bool)
    assert lf.sum(x) == 60


@pytest.mark.parametrize("layout", READ_IN_PLACE)
@pytest.mark.cpu_only
def test_inputs_are_not_copied(layout):
    x = READ_IN_PLACE[layout](np.ones((1000, 1000), np.float32))
    assert peak_of(lf.sum, x, 1) < x.nbytes / 10


def test_the_measure_sees_copies_and_results():
    x = np.ones((1000, 1000), np.float32)
    assert peak_of(lf.sum, unaligned(x), 1) >= x.nbytes
    assert peak_of(lf.negative, x) >= x.nbytes


@pytest.mark.cpu_only
def test_a_fused_encoding_needs_only_its_result():
    f = lf.jit(lambda x, edges: lf.one_hot(lf.bucketize(x * 2 + 1, edges), 5, dtype="int8"))
    x = np.ones(1_000_000, np.float32)
    assert 5 * x.size <= peak_of(f, x, EDGES) <= 1.1 * 5 * x.size


@pytest.mark.cpu_only
def test_pandas():
    pandas = pytest.importorskip("pandas")
    values = np.linspace(-9, 9, 200_000)
    series = pandas.Series(values, index=np.arange(values.size)[::-1])
    result = lf.bucketize(series, pandas.Index(EDGES))
    assert type(result) is np.ndarray
    assert_array_equal(result, np.searchsorted(EDGES, values))
    assert peak_of(lf.max, series) < values.nbytes / 10
    frame = pandas.DataFrame({"a": [1.0, 2.0], "b": [3.0, 5.0]})
    assert_array_equal(lf.jit(lambda x: lf.sum(x, axis=0))(frame), [3, 8])
    with pytest.raises(TypeError, match="must hold"):
        lf.exp(pandas.Series(["a", "b"]))


@pytest.mark.cpu_only
def test_dlpack():
    x = np.arange(1e6, dtype=np.float32).reshape(1000, 1000)
    assert_array_equal(lf.bucketize(DLPackOnly(x.T), DLPackOnly(EDGES)), EDGES.searchsorted(x.T))
    assert peak_of(lf.jit(lambda x: lf.max(x)), DLPackOnly(x)) < x.nbytes / 10
    with pytest.raises(TypeError, match="must be on the CPU"):
        lf.exp(DLPackOnly(x, device=2))


def test_a_memory_map_gives_a_plain_array(tmp_path):
    np.save(tmp_path / "x.npy", EDGES)
    result = lf.negative(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert type(result) is np.ndarray
    assert_array_equal(result, -EDGES)


@pytest.mark.parametrize("x", [[1, 2], (1, 2), range(1, 3), memoryview(np.array([1, 2]))])
def test_sequences(x):
    assert_array_equal(lf.negative(x), np.array([-1, -2]), strict=True)


def test_a_mask_is_not_dropped_silently():
    with pytest.raises(TypeError, match="filled"):
        lf.exp(np.ma.masked_less(EDGES, 0))
