"""What a Bucketizer keeps between calls of `transform`, and its ways with small and wide tables."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from processes import run_python
from ranking import assert_same
from time_samples import EVENT_CODES, EVENTS

from linfuse.runtime.inputs.frames import read_columns
from linfuse.sklearn import Bucketizer
from linfuse.sklearn._small_frames import small_frame

X = np.random.default_rng(0).standard_normal((1000, 3))
MIXED = {"a": X[:, 0], "b": (X[:, 1] * 50).astype("int64"), "c": X[:, 2].astype("float32")}

libraries = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
counts = pytest.mark.parametrize("n_bins", [4, [3, 4, 5]], ids=str)


@libraries
@pytest.mark.parametrize("encode", ["ordinal", "onehot-dense", "onehot"])
def test_batches_get_the_rows_of_the_whole_and_keep_them(encode, make):
    frame = make(MIXED)
    fitted = Bucketizer([3, 4, 5], encode=encode).fit(frame)
    parts = [slice(start, start + size) for start, size in enumerate([10, 1, 100, 512, 513, 1, 17])]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda rows: fitted.transform(frame[rows]), parts * 3))
    whole = fitted.transform(frame)
    for rows, codes in zip(parts * 3, found, strict=True):
        assert codes.shape == whole[rows].shape and (codes != whole[rows]).sum() == 0


@counts
@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u8", "?"])
@pytest.mark.sampled
def test_batches_of_any_dtype_follow_one_another(dtype, n_bins):
    fitted = Bucketizer(n_bins, dtype="int8").fit(abs(X) * 3)
    for x in (
        (abs(X[:5]) * 3).astype(dtype),
        X[5:9].astype(dtype) * False,
        (X[:7] > 0).astype(dtype),
    ):
        assert_same(fitted.transform(x[::-1]), fitted.transform(x.astype(float))[::-1])


@counts
def test_changed_edges_and_parameters_take_effect(n_bins):
    fitted, x = Bucketizer(n_bins, nan="last").fit(X), np.array([[3.0, np.nan, -9]])
    assert fitted.transform(x).tolist() == [[fitted.n_bins_[0] - 1, 3, 0]]
    fitted.bin_edges_[0][1:] += 100
    assert fitted.transform(x).tolist() == [[0, 3, 0]]
    assert fitted.set_params(nan="own").transform(x).tolist() == [[0, 4, 0]]
    fitted.nan = "error"
    with pytest.raises(ValueError, match="got nan in row 0 of feature 1"):
        fitted.transform(x)
    fitted.encode = "hot"
    with pytest.raises(ValueError, match="encode must be"):
        fitted.transform(X)


@libraries
def test_a_small_batch_meets_every_check(make):
    fitted, row = Bucketizer().fit(make(MIXED)), {name: x[:1] for name, x in MIXED.items()}
    fitted.transform(make(row))
    with pytest.raises(ValueError, match="must be in the same order"):
        fitted.transform(make(dict(reversed(row.items()))))
    with pytest.raises(ValueError, match="got inf in row 0 of feature 'a'"):
        fitted.transform(make(row | {"a": [np.inf]}))
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        fitted.transform(X[:1])
    with pytest.warns(UserWarning, match="X has feature names"):
        fitted.fit(X).transform(make(row))
    with pytest.raises(ValueError, match="X has 2 features"):
        fitted.transform(X[:1, :2])


def test_nulls_of_another_kind_do_not_let_its_values_in():
    fitted = Bucketizer(2, nan="own").fit(EVENTS)
    for _ in range(2):
        codes = fitted.transform(EVENTS.assign(day=np.nan))
        assert codes.T.tolist() == [EVENT_CODES, [2] * 5, EVENT_CODES, EVENT_CODES]
    with pytest.raises(TypeError, match="column 'day' of X must hold naive times"):
        fitted.transform(EVENTS.assign(day=1.0))


@libraries
@pytest.mark.parametrize("other", ["i1", "u1", "u4", "i8", "u8", "f4", "f8"])
def test_a_small_frame_is_read_as_a_large_one_is(other, make):
    read = 0
    for dtype in "i1", "u2", "i4", "i8", "f4":
        limits = np.finfo(dtype) if dtype == "f4" else np.iinfo(dtype)
        for values in [1, 2], [limits.min, limits.max], [0, min(int(limits.max), 2**53 + 1)]:
            frame = make({"a": np.array(values, dtype), "b": np.array([3, 127], other)})
            if (found := small_frame(frame)) is not None:
                read += 1
                for got, wanted in zip(found.blocks, read_columns(frame, "X").blocks, strict=True):
                    assert_same(got.values, wanted.values)
    assert read >= 13 or other == "u8"
    assert make is pd.DataFrame or small_frame(make({"a": [1, None], "b": [0.5, 1]})) is None


@pytest.mark.parametrize("encode", ["ordinal", "onehot"])
def test_a_wide_frame_of_two_dtypes(encode, rng):
    x = rng.integers(0, 99, (70, 300))
    frame = pd.concat([pd.DataFrame(x[:, :100]), pd.DataFrame(x[:, 100:] * 1.0)], axis=1)
    frame.columns = range(300)
    fitted = Bucketizer(4, encode=encode).fit(frame)
    assert (fitted.transform(frame) != fitted.transform(x)).sum() == 0


WITHOUT_ARROW = """
import datetime, decimal, sys
sys.modules["pyarrow"] = None
import pandas as pd, polars as pl
from linfuse.sklearn import Bucketizer
columns = {
    "n": [1, None, 3],
    "cents": [decimal.Decimal("0.1"), None, decimal.Decimal("0.3")],
    "day": [datetime.datetime(2020, 1, 1), None, datetime.datetime(2020, 1, 3)],
}
for frame in pd.DataFrame(columns).astype({"n": "Int64"}), pl.DataFrame(columns):
    print(Bucketizer(2, nan="own", edges={"n": [2, 3]}, dtype="i1").fit_transform(frame).tolist())
"""


@pytest.mark.costly
def test_it_needs_no_pyarrow():
    assert run_python(WITHOUT_ARROW) == "[[0, 0, 0], [3, 2, 2], [2, 1, 1]]\n" * 2


@pytest.mark.parametrize("repeats", [1, 1000])
def test_any_byte_but_zero_is_true(repeats):
    odd = np.uint8([255, 0, 1, 2] * repeats).view(bool)
    frame = pd.DataFrame({"flag": odd, "x": np.zeros(len(odd))})
    bins = Bucketizer(edges=[0.5, 1.5]).fit(frame)
    for part in (frame, frame[1:]):
        assert bins.transform(part)[:, 0].tolist() == part["flag"].tolist()


def test_edges_may_be_set_without_a_fit(tmp_path):
    bins = Bucketizer()
    bins.bin_edges_, bins.n_features_in_ = np.array([[0, 0.5, 1]]), 1
    bins.save(tmp_path / "bins.json")
    for each in (bins, pickle.loads(pickle.dumps(bins)), Bucketizer.load(tmp_path / "bins.json")):
        assert each.transform([[0.2], [0.7]]).tolist() == [[0], [1]]


@pytest.mark.parametrize("encode", ["onehot", "onehot-dense"])
def test_the_inverse_of_features_with_very_unequal_bins(encode):
    ordinal = Bucketizer([2, 300, 3], "uniform").fit(X)
    hot = Bucketizer([2, 300, 3], "uniform", encode, dtype="float64").fit(X)
    want = ordinal.inverse_transform(ordinal.transform(X))
    assert_same(hot.inverse_transform(hot.transform(X)), want)
