"""Columns of times and durations are read with their unit, zone and nulls, from every library."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from linfuse.runtime.inputs.frames import columns_of_objects, read_columns

TOKYO = "Asia/Tokyo"
TICKS = [-5, None, 7]
WEST = dt.timezone(-dt.timedelta(hours=3, minutes=30))


def times(dtype):
    return np.array([-5, "NaT", 7], dtype)


def zoned(zone=TOKYO):
    return pd.Series(times("M8[ms]")).dt.tz_localize("UTC").dt.tz_convert(zone)


def assert_read(columns, want, zone=None):
    [block] = columns.blocks
    assert (block.type, block.missing) == ((want.dtype, None, zone), None)
    np.testing.assert_array_equal(block.values[:, 0], want)


COLUMNS = {
    "pandas": (pd.Series(times("M8[s]")), "M8[s]", None),
    "pandas index": (pd.Index(times("m8[ns]")), "m8[ns]", None),
    "pandas zoned": (zoned(), "M8[ms]", TOKYO),
    "pandas offset": (zoned(WEST), "M8[ms]", "-03:30"),
    "pandas categories": (zoned().astype("category"), "M8[ms]", TOKYO),
    "pandas on Arrow": (
        pd.Series(pa.array(zoned()), dtype=pd.ArrowDtype(pa.timestamp("ms", TOKYO))),
        "M8[ms]",
        TOKYO,
    ),
    "Polars date": (pl.Series(TICKS).cast(pl.Date), "M8[D]", None),
    "Polars zoned": (pl.Series(TICKS).cast(pl.Datetime("us", TOKYO)), "M8[us]", TOKYO),
    "Polars duration": (pl.Series(TICKS).cast(pl.Duration("ms")), "m8[ms]", None),
    "date32": (pa.array([0, *TICKS], pa.date32())[1:], "M8[D]", None),
    "date64": (pa.array(TICKS).view(pa.date64()), "M8[ms]", None),
    "chunks": (pa.chunked_array([TICKS[:1], TICKS[1:]], pa.duration("s")), "m8[s]", None),
    "dictionary": (pa.array(zoned()).dictionary_encode(), "M8[ms]", TOKYO),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_keeps_its_unit_zone_and_nulls(name):
    column, dtype, zone = COLUMNS[name]
    assert_read(read_columns(column, "x"), times(dtype), zone)
    assert_read(read_columns(column[:0], "x"), times(dtype)[:0], zone)


def test_a_time_of_day_is_the_duration_since_midnight():
    given = [dt.time(1, 0, 2), None]
    for column, unit in [
        (pa.array(given, pa.time32("s")), "s"),
        (pa.array(given, pa.time64("us")), "us"),
        (pl.Series(given), "ns"),
        (pd.Series(given), "us"),
    ]:
        want = np.array([3602, "NaT"], "m8[s]").astype(f"m8[{unit}]")
        assert_read(read_columns(column, "x"), want)


def test_a_column_without_nulls_is_not_copied():
    naive = pd.Series(np.arange(9).astype("M8[us]"))
    for column in naive, naive.dt.tz_localize("UTC"), pa.array(naive), pl.Series(naive.to_numpy()):
        first, second = (read_columns(column, "x").blocks[0].values for _ in range(2))
        assert np.shares_memory(first, second)


def test_columns_of_different_zones_stay_apart():
    frame = pd.DataFrame({"a": zoned(), "b": zoned("UTC"), "c": zoned(), "d": times("M8[ms]")})
    for table in frame, pa.table(frame), pl.from_pandas(frame):
        zones = {block.zone: block.positions.tolist() for block in read_columns(table, "x").blocks}
        assert zones == {TOKYO: [0, 2], "UTC": [1], None: [3]}


@pytest.mark.parametrize(
    ("items", "want", "dtype", "zone"),
    [
        (
            [dt.date(1, 1, 1), None, np.nan, pd.NA, pd.NaT],
            ["0001-01-01", *["NaT"] * 4],
            "M8[D]",
            None,
        ),
        (
            [dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 5)],
            ["2020", "2020-01-01T05"],
            "M8[us]",
            None,
        ),
        ([pd.Timestamp(1), np.datetime64("1970-02")], [1, 31 * 86400 * 10**9], "M8[ns]", None),
        (
            [np.datetime64(0, "ns"), np.datetime64("9999-12-31")],
            ["1970", "9999-12-31"],
            "M8[D]",
            None,
        ),
        ([dt.datetime(1970, 1, 1, 9, tzinfo=ZoneInfo(TOKYO))], [0], "M8[us]", TOKYO),
        ([pd.Timestamp(1, tz=TOKYO), pd.Timestamp(2, tz=WEST)], [1, 2], "M8[ns]", "UTC"),
        ([pd.Timedelta(1), dt.timedelta(microseconds=-1)], [1, -1000], "m8[ns]", None),
        ([dt.timedelta(999_999_999)], [999_999_999], "m8[D]", None),
        ([np.timedelta64(1, "Y"), np.timedelta64(1, "M")], [12, 1], "m8[M]", None),
        ([pd.NaT, None, np.datetime64("NaT", "s")], [np.nan] * 3, "f8", None),
        ([pd.NaT, 1.5], [np.nan, 1.5], "f8", None),
    ],
)
def test_objects_are_read_exactly(items, want, dtype, zone):
    assert_read(columns_of_objects(items, "x"), np.array(want, dtype), zone)


@pytest.mark.parametrize(
    ("items", "error", "message"),
    [
        ([pd.Timestamp(0), pd.Timestamp(0, tz="UTC")], TypeError, "naive times .* and zoned times"),
        ([dt.date.min, dt.timedelta(1)], TypeError, "naive times .* and durations"),
        ([np.timedelta64(1, "s"), 1], TypeError, "durations .* and other values"),
        ([np.timedelta64(1, "M"), np.timedelta64(1, "D")], TypeError, "durations in months"),
        ([np.timedelta64(1)], TypeError, "without a unit"),
        ([dt.time(1, tzinfo=dt.UTC)], TypeError, "zone needs a date"),
        ([pd.Timestamp(1), dt.date.max], ValueError, "no unit holds"),
    ],
)
def test_objects_that_have_no_one_type_are_refused(items, error, message):
    with pytest.raises(error, match=f"^x .*{message}"):
        columns_of_objects(items, "x")


def test_periods_and_intervals_are_refused_by_name():
    for table in (
        pd.DataFrame({"t": pd.period_range("2020", periods=2, freq="M")}),
        pd.DataFrame({"t": pd.interval_range(0, 2)}),
        pa.table({"t": pa.array([(1, 2, 3)], pa.month_day_nano_interval())}),
    ):
        with pytest.raises(TypeError, match="column 't' of x has the type"):
            read_columns(table, "x")
