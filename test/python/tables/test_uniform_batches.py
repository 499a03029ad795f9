"""Uniform edges do not depend on the order of batches whose types differ."""

import itertools
import pickle
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from paths import DATA

from linfuse.sklearn import Bins, Bucketizer, TableEncoder

SINGLE, NULLS = np.float32([0.25, 0.7]), [None, None]
BATCHES = {
    "float64": ([0.0, 1.0], SINGLE, np.float32([0, 1])),
    "float64 inside float32": ([0.5], np.float32([0, 1]), SINGLE),
    "float64 for ints": ([0, 1], SINGLE, NULLS),
    "float32": (SINGLE, np.float32([0, 1]), NULLS),
    "int64": ([0, 2**60 + 1], [-0.5], [-3.0]),
    "int64 in a matrix of floats": ([0, 5 * 2**58], [1.0], [2]),
    "float64 for large floats": ([0, 5], [2.0**60], SINGLE),
    "float64 beyond ints": ([2**60], [1e300], [1]),
    "object": ([Decimal("0.10"), Decimal("1.00")], [0], [0.35], NULLS),
    "datetime64[ms]": (np.array([0, 7], "M8[s]"), np.array([1], "M8[ms]"), np.array([0], "M8[D]")),
    "timedelta64[s]": (np.array([1], "m8[s]"), np.array([0, 7], "m8[h]"), NULLS),
}


def unfitted():
    return Bucketizer(10, "uniform", nan="own")


def beside_float64(column):
    return pd.DataFrame({"x": column, "y": 0.5})


@pytest.mark.parametrize("name", BATCHES)
def test_every_order_gives_the_same_edges(name):
    found = []
    for batches in itertools.permutations(BATCHES[name]):
        encoder = TableEncoder({"x": Bins(10, strategy="uniform")})
        alone, mixed = unfitted(), unfitted()
        for column in batches:
            encoder.partial_fit({"x": column})
            alone.partial_fit(pd.DataFrame({"x": column}))
            mixed.partial_fit(beside_float64(column))
        assert alone.bin_edges_[0].dtype == name.split()[0]
        found += [x.bin_edges_[0][1:-1].tolist() for x in (alone, mixed)]
        found.append(encoder.boundaries_["x"].tolist())
    assert all(each == found[0] for each in found)


def test_a_tenth_is_in_the_second_of_ten_bins():
    for first, second in itertools.permutations([np.array([[0.0], [1]]), np.float32([[0.5]])]):
        assert unfitted().partial_fit(first).partial_fit(second).transform([[0.1]]) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_stored_fit_knows_each_features_dtype(dtype, tmp_path):
    """Ten bins from 0 to 10 have the same edges in both dtypes."""
    first = np.array([0, 10], dtype)
    fitted = unfitted().fit(beside_float64(first))
    fitted.save(tmp_path / "bins.json")
    copies = [Bucketizer.load(tmp_path / "bins.json"), pickle.loads(pickle.dumps(fitted))]
    if dtype == "float32":
        copies.append(pickle.loads((DATA / "bucketizer_v4.pickle").read_bytes()))
    wanted = unfitted().fit(beside_float64(np.array([0, 11], dtype))).bin_edges_
    for each in copies:
        np.testing.assert_array_equal(each.bin_edges_, fitted.bin_edges_, strict=True)
        each.partial_fit(beside_float64(np.float32([11])))
        np.testing.assert_array_equal(each.bin_edges_, wanted, strict=True)


def test_partitions_keep_each_features_dtype():
    frame = beside_float64(np.float32([0, 0.3, 0.6, 1]))
    parts = dd.from_pandas(frame, npartitions=3)
    assert unfitted().fit(parts).bin_edges_.tolist() == unfitted().fit(frame).bin_edges_.tolist()
