"""Tables that come a batch at a time: `partial_fit`, and streams of each library."""

import datetime as dt
import io
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
import ranking
import scipy.sparse
from table_reference import MIXED, assert_encoded, encoded, mixed_table

from linfuse._tables.data import streams
from linfuse.sklearn import Bins, Categories, TableEncoder

TABLE = mixed_table(600)
ARROW = pa.table({"ignored": [[1]] * 600} | TABLE)
EXACT = {name: entry for name, entry in MIXED.items() if name != "price"}
"""The entries that learn the same from a stream as from one table."""


def reader():
    return pa.RecordBatchReader.from_batches(ARROW.schema, ARROW.to_batches(70))


class Query:
    """Has only Arrow's protocol, and can be run once."""

    def __init__(self):
        self._readers = [reader()]

    def __arrow_c_stream__(self, requested_schema=None):
        return self._readers.pop().__arrow_c_stream__(requested_schema)


def dataset(folder):
    for k in range(3):
        pa.parquet.write_table(ARROW.slice(200 * k, 200), folder / f"{k}.parquet", 70)
    return pa.dataset.dataset(folder)


SOURCES = {
    "reader": lambda _: reader(),
    "query": lambda _: Query(),
    "dataset": dataset,
    "filtered dataset": lambda folder: dataset(folder).filter(pa.dataset.scalar(True)),
    "dataset in memory": lambda _: pa.dataset.dataset(ARROW.to_batches(70)),
    "scanner": lambda folder: dataset(folder).scanner(),
    "lazy frame": lambda _: pl.DataFrame(ARROW).lazy(),
    "pandas frames": lambda _: (batch.to_pandas() for batch in reader()),
    "all sorts": lambda _: iter(
        [
            ARROW[:0],
            ARROW[:99].to_pydict(),
            *ARROW[99:400].to_batches(99),
            pl.DataFrame(ARROW[400:]),
        ]
    ),
}


@pytest.fixture(params=SOURCES)
def source(request, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "GATHERED_BYTES", 80_000)
    return lambda: SOURCES[request.param](tmp_path)


def test_the_fit_of_a_stream(source):
    encoder = TableEncoder(MIXED).fit(source())
    assert ranking.rank_error(encoder.boundaries_["price"], np.array(TABLE["price"], float)) <= 0.01
    assert_encoded(encoder.transform(TABLE)[:, 1:], encoded(EXACT, TABLE, TABLE))
    assert encoder.feature_names_in_.tolist() == ARROW.column_names


@pytest.mark.parametrize("encode", ["ordinal", "onehot"])
def test_the_transform_of_a_stream(source, encode):
    batches = list(TableEncoder(MIXED, encode).fit(TABLE).transform(source()))
    stack = np.vstack if encode == "ordinal" else scipy.sparse.vstack
    assert_encoded(stack(batches), encoded(MIXED, TABLE, TABLE, encode))


@pytest.mark.parametrize("read", [pa.table, pl.DataFrame], ids=["pyarrow", "polars"])
def test_the_result_is_an_arrow_stream(source, read):
    encoder = TableEncoder(MIXED, "onehot-dense").fit(TABLE)
    got = pa.table(read(encoder.transform(source())))
    assert got.column_names == encoder.get_feature_names_out().tolist()
    assert_encoded(np.column_stack(got.columns), encoded(MIXED, TABLE, TABLE, "onehot-dense"))


def test_a_transform_reads_only_as_it_is_asked_and_with_the_fit_of_its_call():
    encoder = TableEncoder({"x": Categories()}).set_output(transform="pandas").fit({"x": [0, 1, 2]})
    numbers = iter(range(3))
    results = encoder.transform({"x": [k]} for k in numbers)
    encoder.set_output(transform="default").fit({"x": [9]})
    assert next(numbers) == 0
    assert next(results).to_dict("list") == {"x": [1]}
    assert list(numbers) == [2]


def test_streams_of_matrices_and_of_nothing():
    encoder = TableEncoder().fit(iter([np.eye(2), np.eye(2) * 2]))
    assert pa.table(encoder.transform(iter([np.eye(2)]))).to_pydict() == {
        "x0": [1, 0],
        "x1": [0, 1],
    }
    assert pa.table(encoder.transform(iter([]))).shape == (0, 2)


def test_a_stream_may_begin_with_an_empty_list():
    encoder = TableEncoder().fit(iter([[], [{"a": "x"}], []]))
    assert encoder.categories_["a"].tolist() == ["x"]


def test_fit_transform_needs_a_stream_that_starts_over(tmp_path):
    got = np.vstack(list(TableEncoder(EXACT).fit_transform(dataset(tmp_path))))
    assert_encoded(got, encoded(EXACT, TABLE, TABLE))
    for once in (reader(), Query()):
        with pytest.raises(TypeError, match="may be read only once; call fit"):
            TableEncoder(EXACT).fit_transform(once)


def test_a_stream_without_the_column(source):
    with pytest.raises(ValueError, match=r"column 'x' is absent: there are only .*'price'"):
        TableEncoder({"x": Bins(2)}).fit(source())


def as_dictionaries(columns):
    return pa.record_batch(
        {name: pa.DictionaryArray.from_arrays(x, range(4)) for name, x in columns.items()}
    )


@pytest.mark.parametrize("gathered_bytes", [1, 6000, 1 << 20])
@pytest.mark.parametrize("make", [dict, pa.table, pa.record_batch, as_dictionaries])
def test_a_batch_may_be_a_buffer_that_is_filled_again(make, gathered_bytes, monkeypatch):
    monkeypatch.setattr(streams, "GATHERED_BYTES", gathered_bytes)

    def batches():
        buffer = np.zeros(50, int)
        for k in range(4):
            buffer[:] = k
            yield make({"a": buffer, "b": buffer})

    encoder = TableEncoder({"a": Categories(), "b": Bins(4)}).fit(batches())
    assert encoder.categories_["a"].tolist() == [0, 1, 2, 3]
    assert encoder.boundaries_["b"].tolist() == [1, 2, 3]


def seconds(*ticks, unit="s", zone=None):
    return pa.array([k * {"s": 1, "ms": 1000}[unit] for k in ticks], pa.timestamp(unit, zone))


DIFFERING = {
    "ints and floats": ([1, 2], [None], [2.0, 0.5, None], np.array([3], "uint8")),
    "large ints": ([2**53 + 1], [1.0, None], np.array([2**63 + 1, 2], "uint64")),
    "decimals": ([Decimal("0.1")], [1, 2], [Decimal("0.125")], [0.1]),
    "units": ([None], seconds(1, 86400), seconds(1, 3, unit="ms"), [dt.date(1970, 1, 2)]),
    "zones": (seconds(1, 2, zone="Asia/Tokyo"), seconds(2, 3, 9, unit="ms", zone="UTC")),
    "text": (
        pa.nulls(2),
        ["b", "a"],
        pl.Series(["c", "a"], dtype=pl.Categorical),
        np.array([np.nan]),
    ),
}


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        (name, entry)
        for name in DIFFERING
        for entry in (Categories(max_size=3), Bins(2), Bins(2, strategy="uniform"))
        if name != "text" or isinstance(entry, Categories)
    ],
    ids=str,
)
def test_batches_whose_types_differ(name, entry):
    lists = [x.to_pylist() if isinstance(x, pa.Array) else list(x) for x in DIFFERING[name]]
    whole = {"x": [x for own in lists for x in own]}
    wanted = TableEncoder({"x": entry}).fit_transform(whole)
    for columns in (DIFFERING[name], DIFFERING[name][::-1]):
        stepwise = TableEncoder({"x": entry})
        for column in columns:
            stepwise.partial_fit({"x": column})
        assert_encoded(stepwise.transform(whole), wanted)
        streamed = TableEncoder({"x": entry}).fit({"x": column} for column in columns)
        assert_encoded(streamed.transform(whole), wanted)


@pytest.mark.parametrize(
    ("exact", "rough"),
    [([0.0, 1.0], np.float32([0.5])), ([Decimal(0), Decimal("0.1")], [0]), ([0, 2**60], [1.0])],
)
def test_uniform_edges_do_not_depend_on_the_order_of_types(exact, rough):
    encoder = TableEncoder({"x": Bins(3, strategy="uniform")})
    wanted = encoder.fit({"x": exact}).boundaries_["x"]
    for batches in ((exact, rough), (rough, exact)):
        assert_encoded(encoder.fit({"x": x} for x in batches).boundaries_["x"], wanted)


@pytest.mark.parametrize("entry", [Categories(), Bins(2)], ids=str)
def test_batches_that_no_type_holds(entry):
    with pytest.raises(ValueError, match=r"^column 'x' (is|has) .*convert the batches to one"):
        TableEncoder({"x": entry}).fit(iter([{"x": [2**53 + 1]}, {"x": [0.5]}]))


def test_a_later_batch_changes_the_automatic_choice():
    encoder = TableEncoder().partial_fit(pd.DataFrame({"x": range(16)}))
    assert encoder.columns_ == {"x": Categories()}
    assert encoder.partial_fit({"x": [16], "new": [0]}).columns_ == {"x": Bins(16)}
    assert encoder.partial_fit({"x": [1]}).columns_ == {"x": Bins(16)}


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_shows_the_progress_of_a_stream(is_terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
    encoder = TableEncoder(MIXED)
    encoder.fit_transform(TABLE)
    assert not screen.getvalue()
    list(encoder.fit(reader()).transform(reader()))
    assert [f"{title}: " in screen.getvalue() for title in ("fitting", "encoding")] == [
        is_terminal
    ] * 2


def test_a_column_may_be_in_the_names_of_a_datasets_folders(tmp_path):
    table = pa.table({"year": [2023, 2024, 2024], "x": [1.0, 2.0, 3.0]})
    layout = {"partitioning": ["year"], "partitioning_flavor": "hive"}
    pa.dataset.write_dataset(table, tmp_path, format="parquet", **layout)
    encoder = TableEncoder({"year": Categories(), "x": Bins(3)})
    batches = encoder.fit_transform(pa.dataset.dataset(tmp_path, partitioning="hive"))
    assert np.vstack(list(batches)).tolist() == [[0, 0], [1, 1], [1, 2]]


def test_a_stream_that_the_fit_has_used_up_is_not_taken_for_an_empty_one():
    encoder = TableEncoder(EXACT).fit(stream := reader())
    with pytest.raises(ValueError, match="fit has read to its end; open it again"):
        encoder.transform(stream)


def test_dense_batches_are_an_array_to_the_next_step():
    encoder = TableEncoder(EXACT).fit(ARROW)
    assert_encoded(np.asarray(encoder.transform(reader())), encoder.transform(ARROW))
    with pytest.raises(TypeError, match="sparse; join them"):
        np.asarray(encoder.set_params(encode="onehot").transform(reader()))
