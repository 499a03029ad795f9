"""A fit without weights or ties selects its edges, and gets what the histograms give."""

import numpy as np
import pytest

import linfuse as lf
from linfuse._quantiles.methods import plain


@pytest.mark.costly
@pytest.mark.parametrize("dtype", ["float32", "float16", ">f8", "uint64", "int16", "M8[s]"])
@pytest.mark.filterwarnings("ignore")
def test_it_agrees_with_the_histograms(rng, monkeypatch, dtype):
    x = rng.uniform(0, 2000, (70_000, 4))
    if np.dtype(dtype).kind in "fM":
        x[::3, 1], x[5:, 2] = np.nan, np.nan
    tied = np.where(x < 1500, 0, x)

    def fits():
        return [
            lf.quantiles(y.astype(dtype), 7, elementwise=True, ties=ties).tobytes()
            for y in (x, tied)
            for ties in ("apart", "keep")
        ]

    selected = fits()
    monkeypatch.setattr(plain, "MAX_ROWS", 0)
    assert selected == fits()


def test_it_copies_no_memory_map_and_no_long_column(rng, monkeypatch, tmp_path):
    monkeypatch.setattr(plain, "_compiled", None)
    x = rng.standard_normal(plain.MAX_ROWS + 1, "float32")
    np.save(tmp_path / "x.npy", x[: plain.MIN_ELEMENTS])
    for y in (x, np.load(tmp_path / "x.npy", mmap_mode="r")):
        assert lf.quantiles(y, 2) == np.sort(y)[len(y) // 2]
