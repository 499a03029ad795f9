"""A Dask frame is fitted partition by partition, and transformed lazily."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import ranking
from dask.callbacks import Callback
from table_reference import MIXED, assert_encoded, encoded, mixed_table

from linfuse.sklearn import Bins, Categories, TableEncoder

TABLE = mixed_table(400)
FRAME = pd.DataFrame(TABLE, index=range(100, 500)).assign(ignored=1j)
EXACT = {name: entry for name, entry in MIXED.items() if name != "price"}


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.mark.parametrize("partitions", [1, 3, 20])
def test_the_fit_is_that_of_one_table(partitions):
    encoder = TableEncoder(MIXED).fit(dd.from_pandas(FRAME, partitions))
    assert ranking.rank_error(encoder.boundaries_["price"], FRAME["price"].to_numpy()) <= 0.01
    assert_encoded(encoder.transform(TABLE)[:, 1:], encoded(EXACT, TABLE, TABLE))
    assert encoder.feature_names_in_.tolist() == list(FRAME)


def test_partial_fit_with_empty_partitions_and_no_entries():
    frame = dd.from_pandas(FRAME[list(TABLE)], 4)
    encoder = (
        TableEncoder()
        .fit(FRAME[list(TABLE)][:200])
        .partial_fit(frame.map_partitions(lambda x: x[x.index >= 300]))
    )
    whole = TableEncoder().fit(TABLE)
    assert encoder.columns_ == whole.columns_
    assert encoder.categories_["user"].tolist() == whole.categories_["user"].tolist()


@pytest.mark.parametrize("form", ["ordinal", "onehot", "onehot-dense", "pandas"])
def test_each_partition_is_read_once_and_none_is_joined(form):
    reads, lengths = [], [0]

    def part(start):
        reads.append(start)
        return FRAME[start : start + 100]

    def note(key, result, *_):
        lengths.append(len(result) if isinstance(result, pd.DataFrame) else 0)

    frame = dd.from_map(part, range(0, 400, 100), meta=FRAME[:0])
    encode, output = ("ordinal", form) if form == "pandas" else (form, None)
    encoder = TableEncoder(EXACT, encode).set_output(transform=output)
    with Callback(posttask=note):
        lazy = encoder.fit_transform(frame)
    assert (sorted(reads), max(lengths)) == ([0, 100, 200, 300], 100)
    encoder.fit(FRAME[:1])
    got = lazy.compute()
    if form == "pandas":
        assert got.index.equals(FRAME.index) and list(got) == list(EXACT)
        got = got.to_numpy()
    assert_encoded(got, encoded(EXACT, TABLE, TABLE, encode))


def test_a_fit_on_a_matrix_serves_a_frame():
    x = np.array([[5, 1, 7], [5, 2, 7]])
    lazy = TableEncoder({1: Categories()}).fit(x).transform(dd.from_pandas(pd.DataFrame(x), 2))
    assert lazy.compute().tolist() == [[0], [1]]


def test_errors():
    frame = dd.from_pandas(FRAME, 2)
    with pytest.raises(ValueError, match="column 'x' is absent"):
        TableEncoder().fit({"x": [1]}).transform(frame)
    with pytest.raises(TypeError, match="column 'city' holds text"):
        TableEncoder({"city": Bins(2)}).fit(frame)
    with pytest.raises(ValueError, match="choose another set_output"):
        TableEncoder(MIXED).set_output(transform="polars").fit(FRAME).transform(frame)


@pytest.mark.slow
def test_two_worker_processes_give_the_single_process_result(run_sharing):
    script = """
        import dask.dataframe as dd, pandas as pd
        from distributed import Client, LocalCluster
        from linfuse.sklearn import Bins, Categories, TableEncoder

        rng = np.random.default_rng(0)
        table = pd.DataFrame({"x": rng.random(20_000), "word": rng.zipf(1.5, 20_000).astype(str)})
        entries = {"x": Bins(8), "word": Categories(min_count=2, max_size=100)}
        options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
            frame = dd.from_pandas(table, 6)
            encoder = TableEncoder(entries).fit(frame)
            codes = encoder.transform(frame).compute()
        alone = TableEncoder(entries).fit(table)
        assert encoder.categories_["word"].tolist() == alone.categories_["word"].tolist()
        np.testing.assert_array_equal(codes, encoder.transform(table), strict=True)
        ranks = np.searchsorted(np.sort(table["x"]), encoder.boundaries_["x"]) / len(table)
        print(abs(ranks - np.arange(1, 8) / 8).max())
    """
    assert float(run_sharing(script)) <= 0.01
