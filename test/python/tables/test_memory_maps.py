"""Tables on disk: fitted and encoded chunk by chunk."""

import io
import os
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from paths import SUPPORT
from ranking import assert_same, exact, exact_columns, rank_error

import linfuse as lf
from linfuse._quantiles import summary
from linfuse._quantiles.data import table
from linfuse._support import chunks
from linfuse.sklearn import Bucketizer

EDGES = np.array([-1.0, 0.0, 1.0])


@pytest.fixture
def mapped(tmp_path):
    def store(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r+")

    return store


@pytest.fixture
def small_chunks(monkeypatch):
    for module in (chunks, table):
        monkeypatch.setattr(module, "CHUNK", 1000)
    monkeypatch.setattr(summary, "PIECE", 4000)


@pytest.mark.parametrize(("shape", "limit"), [((), 1), ((7,), 3), ((4, 5, 6), 13), ((3, 9), 2)])
def test_chunks_cover_an_array_in_order(shape, limit):
    x = np.arange(np.prod(shape)).reshape(shape)
    parts = [x[chunk].ravel() for chunk in chunks.chunks_of(shape, limit)]
    assert max(map(len, parts)) <= limit
    assert_same(np.concatenate(parts), x.ravel())


@pytest.mark.sampled
def test_a_memory_map_is_exact_unless_epsilon_is_given(mapped, small_chunks, either_method, rng):
    x, weights = rng.standard_normal((6000, 3)), rng.random(6000)
    for epsilon in (None, 0):
        assert_same(lf.quantiles(mapped(x), 50, epsilon), exact(x, 50))
    assert 0 < rank_error(lf.quantiles(mapped(x), 50, 0.05), x) <= 0.05
    found = lf.quantiles(mapped(x), 50, 0.05, mapped(weights), True)
    assert max(rank_error(*pair, weights) for pair in zip(found, x.T, strict=True)) <= 0.05


@pytest.mark.parametrize("elementwise", [False, True])
def test_buckets_are_written_into_a_memory_map(elementwise, mapped, small_chunks, rng):
    x, out = rng.standard_normal((2002, 3)), mapped(np.full((2002, 3), -1))
    assert lf.quantile_bucketize(mapped(x), 8, elementwise=elementwise, out=out) is out
    boundaries = exact_columns(x, 8) if elementwise else exact(x, 8)
    assert_same(np.load(out.filename), (x[..., None] >= boundaries).sum(-1))


@pytest.mark.costly
def test_known_boundaries_are_applied_in_chunks(mapped, small_chunks, rng):
    x, out = rng.standard_normal((3, 2500)), mapped(np.full((3, 2500), -1))
    assert lf.bucketize(mapped(x), EDGES, right=True, out=out) is out
    assert_same(np.asarray(out), np.searchsorted(EDGES, x, "right"))
    for axis in (-1, -2, 1, 0):
        wanted = np.moveaxis(np.eye(4, dtype="float32")[out], -1, axis)
        assert_same(np.asarray(lf.one_hot(out, 4, axis=axis, out=mapped(0 * wanted))), wanted)


@pytest.mark.parametrize("shift", [0, 500, -500])
def test_out_may_overlap_the_data(shift, small_chunks, rng):
    memory = rng.integers(0, 10**6, 6000)
    x = memory[500:5500]
    wanted = np.searchsorted(exact(x, 9), x, "right")
    assert_same(lf.quantile_bucketize(x, 9, out=memory[500 + shift :][:5000]), wanted)


@pytest.mark.parametrize("into", [slice(0, 2), slice(2, 4)])
@pytest.mark.parametrize("order", "CF")
def test_columns_of_one_table_are_encoded_in_chunks(into, order, small_chunks, rng):
    whole, sizes = np.array(rng.integers(0, 99, (3000, 4)), order=order), []
    wanted = np.searchsorted([50], whole[:, :2])

    def encode(x, out=None):
        sizes.append(x.size)
        return lf.bucketize(x, [50], out=out)

    assert_same(chunks.apply_in_chunks(encode, whole[:, :2], whole[:, into], 1), wanted)
    assert max(sizes) == 1000


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros(3001, int), ValueError, r"shape \(3000,\), got \(3001,\)"),
        (np.zeros(3000, "int32"), TypeError, "dtype int64, got int32"),
        (np.broadcast_to(0, 3000), ValueError, "must be writable"),
        ([0] * 3000, TypeError, "must be a NumPy array"),
    ],
)
def test_a_wrong_out_is_refused_untouched(out, error, message, mapped, small_chunks):
    x = mapped(np.arange(3000.0))
    with pytest.raises(error, match=message):
        lf.quantile_bucketize(x, 4, out=out)
    with pytest.raises(error, match=message):
        lf.bucketize(x, EDGES, out=out)
    assert not np.any(out)


def test_what_has_to_be_converted_is_never_copied_whole(mapped, small_chunks):
    x, out = mapped(np.arange(400_000, dtype=">f8")), mapped(np.zeros(800_000, int))[::2]
    lf.bucketize(x[:3000], EDGES, out=out[:3000])
    tracemalloc.start()
    try:
        lf.bucketize(x, EDGES, out=out)
        assert max(len(slab) for slab, _ in table.Table(x, None, False).slabs()) == 1000
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 10
    finally:
        tracemalloc.stop()
    assert out[:3].tolist() == [1, 2, 3] and (out[3:] == 3).all()


@pytest.mark.parametrize(("is_terminal", "is_mapped"), [(True, True), (True, False), (False, True)])
def test_a_terminal_shows_progress(
    is_terminal, is_mapped, mapped, small_chunks, by_passes, monkeypatch
):
    screen, store = io.StringIO(), mapped if is_mapped else np.array
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
    lf.quantile_bucketize(store(np.arange(5000.0)), 4, out=store(np.zeros(5000, int)))
    shown = [f"{title}:   0%" in screen.getvalue() for title in ("fitting", "encoding")]
    assert shown == [is_terminal and is_mapped] * 2
    assert any(shown) or not screen.getvalue()


ROWS, COLUMNS = 2**27 + 2, 16
"""8 GB of float32, and a little over 2**31 elements."""


def large_rows(start, stop):
    """Each column holds the cubes of the numbers around 0 once, in an order of its own."""
    ranks = (np.arange(start, stop)[:, None] * 1_000_003 + np.arange(COLUMNS) * 7_654_321) % ROWS
    return value_at(ranks)


def value_at(ranks):
    centred = (ranks - ROWS // 2) / 1e6
    return (centred * centred * centred).astype("float32")


def fit_and_encode(folder):
    """Runs in a process of its own, and prints the peak of its anonymous memory in MB."""
    peak = 0

    def watch():
        nonlocal peak
        while not time.sleep(0.002):
            status = Path("/proc/self/status").read_text()
            peak = max(peak, int(status.split("RssAnon:")[1].split()[0]))

    threading.Thread(target=watch, daemon=True).start()
    x = np.load(folder / "x.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(folder / "out.npy", "w+", "int64", x.shape)
    wanted = value_at(np.arange(1, 32) * ROWS // 32)
    ends = [slice(1000), slice(ROWS // 2, ROWS // 2 + 1000), slice(-1000, None)]

    def check(out):
        for end in ends:
            np.testing.assert_array_equal(out[end], np.searchsorted(wanted, x[end], "right"))
            out[end] = -1

    assert_same(lf.quantiles(x, 32), wanted)
    assert_same(lf.quantiles(x, 32, elementwise=True), np.tile(wanted, (COLUMNS, 1)))
    near = lf.quantiles((x[k : k + 10**5] for k in range(0, ROWS, 10**5)), 32, elementwise=True)
    assert np.abs(np.cbrt(near) - np.cbrt(wanted)).max() * 1e6 <= 0.01 * ROWS
    check(lf.quantile_bucketize(x, 32, elementwise=True, out=out))
    floats = out.reshape(-1).view("float32")[: x.size].reshape(x.shape)
    check(Bucketizer(32).fit(x).transform(x, out=floats))
    # One kernel, whose positions pass 2**31.
    check(lf.jit(lambda x: lf.bucketize(x, wanted, right=True))(x, out=out))
    print(peak // 1024)


@pytest.mark.large
def test_8_gb_are_fitted_and_encoded_in_512_mb(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT), prepend=os.pathsep)
    try:
        x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "float32", (ROWS, COLUMNS))
        assert x.size > 2**31 and np.gcd(ROWS, 1_000_003) == 1
        for start in range(0, ROWS, 2**14):
            x[start : start + 2**14] = large_rows(start, min(start + 2**14, ROWS))
        done = subprocess.run([sys.executable, __file__, tmp_path], capture_output=True, text=True)
    finally:
        for path in tmp_path.iterdir():
            path.unlink()
    assert done.returncode == 0, done.stderr
    print(f"peak of anonymous memory: {done.stdout.strip()} MB")
    assert 0 < int(done.stdout) < 512


@pytest.mark.large
def test_a_one_hot_of_over_2_to_the_31_elements_is_right_at_both_ends():
    indices = np.arange(2**24 + 3) % 128
    hot = lf.one_hot(indices, 128, dtype="int8")
    assert hot.size > 2**31 and lf.sum(hot) == len(indices)
    for end in (slice(300), slice(-300, None)):
        assert_same(hot[end], np.eye(128, dtype="int8")[indices[end]])


if __name__ == "__main__":
    fit_and_encode(Path(sys.argv[1]))
