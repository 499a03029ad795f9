"""A Dask frame is fitted partition by partition, and transformed lazily."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import ranking
import scipy.sparse
from dask.callbacks import Callback
from table_reference import MIXED, assert_encoded, encoded, mixed_table

from linfuse.sklearn import Bins, Bucketizer, Categories, TableEncoder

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
        from linfuse.sklearn import Bins, Bucketizer, Categories, TableEncoder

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


NUMBERS = pd.DataFrame(
    {
        "x": np.sin(np.arange(3000.0)),
        "id": pd.array([None] * 1000 + [2**60 + k for k in range(2000)], "Int64"),
        "age": np.arange(3000) % 90,
        "when": pd.date_range("2024", periods=3000, freq="min", tz="Asia/Tokyo"),
    }
)


def with_an_empty_partition(frame):
    return dd.from_map(lambda k: frame[k : k + 300], range(0, 3001, 300), meta=frame[:0])


@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
def test_a_bucketizer_merges_the_fits_of_partitions(strategy):
    def bins():
        return Bucketizer([4, 8, None, 4], strategy, nan="own", edges={"age": [18, 65]})

    whole = bins().fit(NUMBERS)
    later = with_an_empty_partition(NUMBERS[700:])
    for found in (
        bins().fit(with_an_empty_partition(NUMBERS)),
        bins().fit(NUMBERS[:700]).partial_fit(later),
    ):
        differences = (found.transform(NUMBERS) != whole.transform(NUMBERS)).mean(0)
        assert (differences <= np.array([3, 7, 0, 3]) * 0.01 * (strategy == "quantile")).all()
        assert found.bin_edges_[2].tolist() == [0, 18, 65, 89]
        assert found.inverse_transform([[0] * 4])[0, 3].utcoffset().seconds == 9 * 3600


@pytest.mark.parametrize("encode", ["ordinal", "onehot", "onehot-dense"])
@pytest.mark.parametrize("frame", [NUMBERS, NUMBERS[["x"]].astype("float32")], ids=["all", "f4"])
def test_a_bucketizer_transforms_lazily(encode, frame):
    bins, started = Bucketizer(3, encode=encode, nan="own").fit(frame), []
    with Callback(start=started.append):
        lazy = bins.transform(with_an_empty_partition(frame))
    wanted, got = bins.transform(frame), lazy.compute()
    assert not started and lazy.dtype == got.dtype == wanted.dtype
    assert not (scipy.sparse.csr_array(got) != scipy.sparse.csr_array(wanted)).nnz


def test_a_bucketizers_refusals_and_frames():
    bins = Bucketizer(strategy="uniform", nan="own").fit(NUMBERS)
    reordered = with_an_empty_partition(NUMBERS.iloc[:, ::-1])
    for call in (bins.transform, bins.partial_fit):
        with pytest.raises(ValueError, match=r"same order|columns of the fit"):
            call(reordered)
    naive = NUMBERS.assign(when=NUMBERS["when"].dt.tz_localize(None))
    with pytest.raises(TypeError, match="zoned times in some rows and naive times in others"):
        bins.partial_fit(with_an_empty_partition(naive))
    got = bins.set_output(transform="pandas").transform(with_an_empty_partition(NUMBERS))
    pd.testing.assert_frame_equal(got, bins.transform(NUMBERS))
