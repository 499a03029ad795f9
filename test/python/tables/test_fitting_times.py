"""Boundaries of times and durations, fitted and applied, against arithmetic in Python's ints."""

import bisect
import datetime as dt
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ranking import assert_same, exact
from time_samples import DAYS, EVENT_CODES, EVENTS, NAT, TOKYO, instants, zoned

import linfuse as lf

MOST = 2**63 - 1
UNITS = ["Y", "M", "3M", "W", "D", "h", "7m", "s", "ms", "us", "ns", "as"]
TICKS = st.integers(-MOST, MOST) | st.integers(-70, 70) | st.sampled_from([NAT, -MOST, MOST])


def array_of(ticks, dtype):
    return np.array(ticks, np.int64).view(dtype)


@st.composite
def pairs(draw):
    """Two vectors that can be compared."""
    kind, units = draw(st.sampled_from([("M", UNITS), ("m", UNITS[:3]), ("m", UNITS[3:])]))
    vector, unit = st.lists(TICKS, min_size=1, max_size=6), st.sampled_from(units)
    return [array_of(draw(vector), f"{kind}8[{draw(unit)}]") for _ in range(2)]


@given(pairs(), st.sampled_from(["last", "own"]))
def test_any_units_compare_exactly(pair, nan):
    x, boundaries = pair[0], np.sort(pair[1])
    cuts, null = (
        [b for b in instants(boundaries) if b is not None],
        len(boundaries) + (nan == "own"),
    )
    want = [null if value is None else bisect.bisect_right(cuts, value) for value in instants(x)]
    assert lf.apply_buckets(x, boundaries, nan=nan).tolist() == want


@given(pairs())
def test_chunks_of_any_units_are_fitted_exactly_or_refused(chunks):
    values = sorted(x for chunk in chunks for x in instants(chunk) if x is not None)
    try:
        found = lf.quantiles(iter(chunks), 2, ties="keep")
    except ValueError as error:
        assert "no type holds" in str(error) if values else "got none" in str(error)
        assert not values or chunks[0].dtype != chunks[1].dtype
    else:
        assert instants(found) == [values[len(values) // 2]]


@pytest.mark.parametrize("unit", ["Y", "M", "W"])
def test_the_calendar_is_cut_to_the_nanosecond(unit):
    boundaries = np.arange(-280, 280).astype(f"M8[{unit}]")
    starts = boundaries.astype("M8[ns]")
    assert_same(lf.apply_buckets(starts, boundaries), np.arange(1, 561))
    assert_same(lf.apply_buckets(starts - np.timedelta64(1, "ns"), boundaries), np.arange(560))
    assert_same(lf.apply_buckets(boundaries, starts), np.arange(1, 561))
    assert_same(lf.apply_buckets(boundaries, starts + np.timedelta64(1, "ns")), np.arange(560))


@pytest.mark.parametrize("rows", [50, 20_000])
@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[D]"])
def test_a_fit_is_that_of_the_ticks_without_nat(rows, dtype):
    rng = np.random.default_rng(0)
    ticks, weights = rng.integers(-MOST, MOST, (rows, 2)), rng.integers(0, 4, rows)
    ticks[rng.random(ticks.shape) < 0.3], ticks[0] = NAT, (-MOST, MOST)
    x, counts = ticks.view(dtype), ticks != NAT
    assert_same(lf.quantiles(x, 7), exact(ticks[counts], 7).view(dtype))
    want = np.stack([exact(own, 5, weights * (own != NAT)) for own in ticks.T])
    assert_same(lf.quantiles(x, 5, weights=weights, elementwise=True), want.view(dtype))
    codes = np.stack([b.searchsorted(own, "right") for b, own in zip(want, ticks.T, strict=True)])
    found = lf.quantile_bucketize(x, 5, weights=weights, elementwise=True, nan="own")
    assert_same(found, np.where(counts, codes.T, 5))


@pytest.mark.parametrize("order", "<>")
def test_a_memory_map(tmp_path, order):
    x = np.memmap(tmp_path / "x", f"{order}M8[D]", "w+", shape=5)
    out = np.memmap(tmp_path / "out", np.int64, "w+", shape=5)
    x[:] = DAYS
    for epsilon in None, 0.01:
        assert_same(lf.quantiles(x, 2, epsilon), DAYS[2:3])
    assert lf.quantile_bucketize(x, 2, nan="own", out=out) is out
    assert out.tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize("epsilon", [None, 0])
def test_a_dask_array(epsilon):
    x = da.from_array(DAYS, chunks=2)
    found = lf.quantiles(x, 2, epsilon)
    assert found.dtype == DAYS.dtype
    assert_same(found.compute(), DAYS[2:3])
    assert lf.apply_buckets(x.astype("M8[s]"), found, nan="own").compute().tolist() == EVENT_CODES
    assert lf.quantile_bucketize(x, 2, epsilon, nan="own").compute().tolist() == EVENT_CODES
    with pytest.raises(TypeError, match="x holds zoned times"):
        lf.apply_buckets(zoned(DAYS), found)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_frame_keeps_each_unit_and_zone(make):
    summary = pickle.loads(pickle.dumps(lf.QuantileSummary().add(make(EVENTS[:3]))))
    summary.merge(lf.QuantileSummary().add(make(EVENTS[3:])))
    for found in lf.quantiles(make(EVENTS), 2), summary.quantiles(2):
        found = pickle.loads(pickle.dumps(found))
        assert found.types == ("float64", "datetime64[ms]", "datetime64[ns]", "timedelta64[us]")
        assert found.zones == (None, None, TOKYO, None) and TOKYO in repr(found)
        assert_same(found["day"], DAYS[2:3].astype("M8[ms]"))
        assert lf.apply_buckets(make(EVENTS), found, nan="own").T.tolist() == [EVENT_CODES] * 4
        assert (
            lf.apply_buckets(make(EVENTS), list(found), nan="own").T.tolist() == [EVENT_CODES] * 4
        )
        for own in found, found["seen"], found[2]:
            served = zoned(DAYS, "America/Lima", "s").rename("seen")
            assert lf.apply_buckets(served, own, nan="own").tolist() == EVENT_CODES
        for dtype in None, float:
            with pytest.raises(TypeError, match="no dtype holds"):
                np.asarray(found, dtype)


def test_a_zoned_column_gives_boundaries_that_serve_as_an_array():
    for column in zoned(DAYS), zoned(DAYS).tolist():
        found = lf.quantiles(column, 2)
        assert (type(found), found.shape, found.zones) == (lf.Boundaries, (1,), (TOKYO,))
        assert_same(np.asarray(found), DAYS[2:3].astype("M8[ns]"))


def test_columns_of_one_kind_share_a_unit():
    frame = pd.DataFrame({"a": DAYS.astype("M8[s]"), "b": DAYS.astype("M8[us]"), "c": None})
    want = DAYS[2:3].astype("M8[us]")
    assert_same(lf.quantiles(frame, 2, elementwise=False), want)
    assert_same(np.asarray(lf.quantiles(frame[["a", "b"]], 2)), np.stack([want, want]))
    assert lf.quantiles(EVENTS[["seen", "seen"]], 2, elementwise=False).zones == (TOKYO,)
    with pytest.raises(TypeError, match=r"naive times in column 'day' .* zoned times in"):
        lf.quantiles(EVENTS[["day", "seen"]], 2, elementwise=False)


def test_objects_as_values_and_as_boundaries():
    far = [dt.date(1000, 1, 1), dt.datetime(2024, 3, 3), dt.date(9999, 12, 31)]
    assert lf.apply_buckets(DAYS.astype("M8[ns]"), far).tolist() == [1, 1, 2, 2, 3]
    assert lf.apply_buckets([*far, None], DAYS[1:3], nan="own").tolist() == [0, 2, 2, 3]
    assert lf.apply_buckets([dt.timedelta(hours=2)], [pd.Timedelta("1h")]).tolist() == [1]
    for boundaries in zoned(DAYS[:4]), zoned(DAYS[:4]).tolist():
        assert_same(
            lf.apply_buckets(pd.Timestamp("2024-03-02 01:00+09:00"), boundaries), np.array(1)
        )
    with pytest.raises(ValueError, match="ascending"):
        lf.apply_buckets(DAYS, far[::-1])


def test_zoned_times_of_any_rank_keep_their_zone():
    cube = [[zoned(DAYS).tolist()]]
    found = lf.quantiles(cube, 2)
    assert found.zones == (TOKYO,) and np.asarray(found).dtype.metadata is None
    assert lf.apply_buckets(cube, found, nan="own").tolist() == [[EVENT_CODES]]
    with pytest.raises(TypeError, match="got zoned times"):
        lf.apply_buckets(cube, DAYS)


def test_applying_inside_jit():
    applied = lf.jit(lambda x, boundaries: lf.apply_buckets(x, boundaries, nan="own"))
    found = lf.quantiles(zoned(DAYS), 2)
    assert applied(DAYS.astype("M8[ns]"), DAYS[2:3]).tolist() == EVENT_CODES
    assert applied(zoned(DAYS, "UTC", "s"), found).tolist() == EVENT_CODES
    frame = pd.DataFrame({"a": zoned(DAYS), "b": zoned(DAYS + np.timedelta64(9, "D"))})
    assert applied(frame[["b", "a"]], lf.quantiles(frame, 2)).T.tolist() == [EVENT_CODES] * 2
    with pytest.raises(TypeError, match="zone"):
        applied(DAYS, found)
    with pytest.raises(TypeError, match="naive and zoned"):
        applied(frame, lf.quantiles(frame.assign(a=DAYS.astype("M8[ns]")), 2))


KINDS = {
    "numbers": pd.Series([1.0, 2]),
    "naive times": pd.Series(DAYS[:2]),
    "zoned times": zoned(DAYS[:2]),
    "durations": pd.Series(DAYS[:2] - DAYS[0]),
}


@pytest.mark.parametrize(("a", "b"), [(a, b) for a in KINDS for b in KINDS if a != b])
def test_kinds_do_not_mix(a, b):
    first, second = KINDS[a].to_frame("t"), KINDS[b].to_frame("t")
    with pytest.raises(TypeError, match=f"column 't' of x must hold {a}, .* got {b}"):
        lf.apply_buckets(second, lf.quantiles(first, 2))
    with pytest.raises(TypeError, match=f"x must hold {a}, .* got {b}"):
        lf.apply_buckets(second["t"].tolist(), first["t"])
    with pytest.raises(TypeError, match=f"column 't' of x has {a} in some chunks and {b} in"):
        lf.quantiles(iter([first, second]), 2)


def test_months_are_no_number_of_days_and_times_are_no_weights():
    with pytest.raises(TypeError, match=r"must hold durations in months, .* got durations"):
        lf.apply_buckets(np.array([30], "m8[D]"), np.array([1], "m8[M]"))
    for x in np.arange(5), EVENTS, da.arange(5):
        with pytest.raises(TypeError, match="weights must hold numbers"):
            lf.quantiles(x, 2, weights=DAYS - DAYS[0])


@pytest.mark.parametrize("null", [None, np.nan, pd.NaT])
def test_nulls_alone_fit_any_kind(null):
    blank = pd.DataFrame(dict.fromkeys(EVENTS, [null] * 2))
    for chunks in [blank, EVENTS], [EVENTS, blank]:
        found = lf.quantiles(iter(chunks), 2)
        assert lf.apply_buckets(EVENTS, found, nan="own").T.tolist() == [EVENT_CODES] * 4
    assert (lf.apply_buckets(blank, found, nan="own") == 2).all()
    unseen = lf.quantiles(EVENTS.assign(seen=null), 2)
    assert lf.apply_buckets(EVENTS, unseen, nan="own")[:, 2].tolist() == [0, 0, 0, 0, 2]


def test_an_empty_column_of_an_array_gets_nat():
    x = np.stack([DAYS, DAYS[[4] * 5]], 1)
    for data in x, iter([np.full((1, 2), np.nan), x]):
        assert_same(lf.quantiles(data, 2, elementwise=True), DAYS[[2, 4], None])


def test_a_deep_list_says_that_no_unit_holds_it():
    with pytest.raises(ValueError, match="no unit holds"):
        lf.quantiles([[[np.datetime64(1, "as"), np.datetime64("9999")]]], 2)
