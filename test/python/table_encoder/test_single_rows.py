"""`transform_row` gives what `transform` does for one row, or fails as it does."""

import collections
import contextlib
import datetime as dt
import enum
import sqlite3
import types
import uuid
import zoneinfo
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import table_reference as reference
from table_forms import EDGES, rows_of
from table_reference import MIXED, assert_encoded, mixed_table

from linfuse.sklearn import Bins, Categories, Hashed, TableEncoder

Word, Level = enum.Enum("Word", {"FIRST": "a"}, type=str), enum.IntEnum("Level", {"HIGH": 3})
NOON, OSLO = dt.datetime(2020, 10, 25, 12), zoneinfo.ZoneInfo("Europe/Oslo")
NULLS = [None, np.nan, np.float32("nan"), Decimal("NaN"), pd.NA, pd.NaT, np.datetime64("NaT")]
NULLS += [np.datetime64("NaT", "s"), np.timedelta64("NaT", "ns")]
VALUES = [
    *NULLS,
    *EDGES["number"],
    *(True, np.True_, Level.HIGH, 3.0, 2**64, 2**64 + 1, -(2**63) - 1, 10**400, 2.0**64, 3.5e38),
    *(np.dtype(code).type(3) for code in "bhilBHILefd"),
    *(np.uint64(2**64 - 1), np.float32(0.1), np.float16(0.1), np.array(3), np.array(0.5)),
    *map(Decimal, ["3", "3.00", "1E+2", "1E-30", "Infinity", "9007199254740993", "1E+30"]),
    *("a", "", "é", "a\0", "\n", "é\n", "\ud800", np.str_("a"), Word.FIRST),
    *(NOON, NOON.date(), dt.datetime.min, dt.datetime.max, dt.date.max, NOON.time()),
    *(NOON.replace(tzinfo=zone) for zone in (dt.UTC, OSLO)),
    *(NOON.replace(hour=2, minute=30, fold=fold, tzinfo=OSLO) for fold in (0, 1)),
    *(pd.Timestamp(NOON).as_unit(unit) for unit in ("s", "ns")),
    *(pd.Timestamp(NOON) - pd.Timedelta(1), pd.Timestamp(NOON, tz="UTC").tz_convert(OSLO)),
    *(np.datetime64(NOON, unit) for unit in ("Y", "W", "D", "h", "ns")),
    *(dt.timedelta(1), dt.timedelta.max, pd.Timedelta(1), pd.Timedelta(days=1)),
    *(np.timedelta64(1, unit) for unit in ("M", "D", "ns")),
    *(b"a", 1j, Fraction(1, 2), [1], (), {"a": 1}, np.ones(2), object(), np.ma.masked),
]
KNOWN = {
    "ints": [0, 1, 3, 2**53 + 1],
    "floats": [0.1, 0.5, 3.0, 2.0**53],
    "float32": np.array([0.1, 0.5, 3], "float32"),
    "decimals": [Decimal("0.1"), Decimal(3), Decimal("2.76")],
    "text": ["a", "", "é", "a\0"],
    "times": [NOON, NOON.replace(hour=0), dt.datetime(2020, 1, 1)],
    "zoned": [NOON.replace(hour=hour, minute=0, tzinfo=dt.UTC) for hour in (1, 11, 12)],
    "durations": [dt.timedelta(1), dt.timedelta(hours=12), dt.timedelta(0)],
    "nulls": [None],
}
CASES = [
    *((name, Categories(), None) for name in KNOWN),
    *((name, Bins(4), None) for name in KNOWN if name != "text"),
    *((name, Hashed(1000), None) for name in ("ints", "text", "nulls")),
    *(("floats", "passthrough", dtype) for dtype in ("float32", "float64")),
]


def outcome(call, argument):
    try:
        return repr(call(argument).ravel().tolist())
    except (TypeError, ValueError) as error:
        assert str(error).startswith("column 'x' ")
        return type(error)


@pytest.mark.sampled
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("known", "entry", "dtype"), CASES, ids=str)
def test_each_type_of_value(known, entry, dtype):
    encoder = TableEncoder({"x": entry}, dtype=dtype).fit({"x": KNOWN[known]})
    for value in VALUES:
        wanted = outcome(encoder.transform, {"x": [value]})
        assert outcome(encoder.transform_row, {"x": value}) == wanted, value


@pytest.mark.parametrize("known", KNOWN)
def test_each_null_is_missing(known):
    encoder = TableEncoder({"x": Categories()}).fit({"x": KNOWN[known]})
    missing = len(encoder.categories_["x"]) + 1
    assert [encoder.transform_row({"x": null})[0] for null in NULLS] == [missing] * len(NULLS)
    beside = encoder.transform({"x": [KNOWN[known][0], *NULLS]})
    assert beside[1:, 0].tolist() == [missing] * len(NULLS)


@pytest.mark.parametrize("make", [collections.OrderedDict, types.MappingProxyType, pd.Series])
def test_other_mappings(make):
    encoder = TableEncoder(MIXED).fit(table := mixed_table(30))
    row = make(rows_of(table)[3] | {"ignored": object()})
    assert_encoded(encoder.transform_row(row), encoder.transform(table)[3])


@pytest.mark.parametrize("row", [[1], "x", None, np.ones(1), pd.DataFrame({"x": [1]})], ids=type)
def test_what_is_no_row(row):
    with pytest.raises(TypeError, match=r"(?s)row must be a dict.*call transform"):
        TableEncoder().fit({"x": [1]}).transform_row(row)


@pytest.mark.parametrize("row", [{"y": 1}, collections.defaultdict(int, y=1)])
def test_an_absent_value_is_not_made_up(row):
    with pytest.raises(ValueError, match=r"column 'x' is absent: there are only \['y'\]"):
        TableEncoder().fit({"x": [1]}).transform_row(row)


def test_many_threads_share_a_fresh_encoder():
    table = mixed_table(200)
    encoder, rows = TableEncoder(MIXED, "onehot-dense").fit(table), rows_of(table)

    def serve(number):
        return (
            encoder.transform(rows) if number % 2 else np.array([*map(encoder.transform_row, rows)])
        )

    with ThreadPoolExecutor(8) as pool:
        for got in pool.map(serve, range(24)):
            assert_encoded(got, reference.encoded(MIXED, table, table, "onehot-dense"))


def test_a_series_with_a_label_twice():
    encoder = TableEncoder({"a": Categories()}).fit({"a": [1, 2]})
    assert encoder.transform_row(pd.Series([2, 1, 1], ["a", "b", "b"])).tolist() == [1]
    with pytest.raises(ValueError, match="column 'a' is in the table twice"):
        encoder.transform_row(pd.Series([1, 2], ["a", "a"]))


def database_row():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute("select 2 b, 1 a").fetchone()


@pytest.mark.parametrize(
    "row",
    [
        pd.Series({"b": 2, "a": 1}),
        next(pd.DataFrame({"b": [2], "a": [1]}).itertuples()),
        database_row(),
    ],
    ids=lambda row: type(row).__name__,
)
def test_a_row_with_names_goes_by_them(row):
    encoder = TableEncoder(dict.fromkeys("ab", Categories())).fit({"a": [1, 2], "b": [1, 2]})
    assert encoder.transform_row(row).tolist() == [0, 1]
    assert encoder.transform([row, row]).tolist() == [[0, 1]] * 2


def test_a_vector_is_a_row_only_after_a_fit_on_a_matrix():
    encoder = TableEncoder({1: Bins(2)}).fit(np.array([[1, 10], [2, 20]]))
    assert [encoder.transform_row(x)[0] for x in ([0, 25], np.array([99.0, 5]))] == [1, 0]
    with pytest.raises(ValueError, match="row must have 2 values, got 3"):
        encoder.transform_row([1, 2, 3])
    with pytest.raises(TypeError, match="row must be a dict"):
        TableEncoder().fit({"a": [1]}).transform_row([1])


def test_a_uuid_is_its_text():
    ids = [uuid.UUID(int=2), None, uuid.UUID(int=1)]
    encoder = TableEncoder().fit({"id": [x and str(x) for x in ids]})
    assert [encoder.transform_row({"id": x})[0] for x in ids] == [1, 3, 0]
    for column in (ids, pa.array([x and x.bytes for x in ids], pa.uuid())):
        assert encoder.transform({"id": column})[:, 0].tolist() == [1, 3, 0]
