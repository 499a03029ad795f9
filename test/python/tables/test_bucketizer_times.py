"""A Bucketizer with features of times and durations."""

import datetime as dt
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from ranking import assert_same
from time_samples import DAYS, EVENT_CODES, EVENTS, TOKYO, zoned

import linfuse as lf
from linfuse.sklearn import Bucketizer

DATA = Path(__file__).parents[1] / "data"
CODES = np.array([EVENT_CODES] * 4, float).T
SERVED = EVENTS.assign(
    day=[*DAYS[:4].tolist(), None],
    seen=zoned(DAYS, "America/Lima", "ms"),
    wait=EVENTS["wait"].astype("m8[ns]"),
)

strategies = pytest.mark.parametrize("strategy", ["quantile", "uniform"])


def bins(strategy="quantile", n_bins=2, **options):
    return Bucketizer(n_bins, strategy, nan="own", **options)


def reloaded(fitted, folder):
    fitted.save(folder / "bins.json")
    return Bucketizer.load(folder / "bins.json")


@strategies
@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas, pa.table])
def test_another_unit_or_zone_gets_the_same_codes(make, strategy, tmp_path):
    fitted = bins(strategy).fit(make(EVENTS))
    for own in fitted, pickle.loads(pickle.dumps(fitted)), reloaded(fitted, tmp_path):
        for row, want in zip(own.bin_edges_, fitted.bin_edges_, strict=True):
            assert_same(row, want)
        assert_same(own.transform(make(EVENTS)), CODES)
        assert_same(own.transform(make(SERVED)), CODES)
    assert json.loads((tmp_path / "bins.json").read_text())["zones"] == [None, None, TOKYO, None]


@strategies
@pytest.mark.parametrize("dtype", ["<M8[D]", ">M8[h]", "m8[3M]"])
def test_an_array(dtype, strategy, tmp_path):
    x = np.array([[0, 9], [1, 9], [5, 9], [9, 9], ["NaT", "NaT"]], object).astype(dtype)
    x[:, 1] = x[4, 1]
    fitted = reloaded(bins(strategy, encode="onehot").fit(x), tmp_path)
    native = x.dtype.newbyteorder("=")
    assert_same(fitted.bin_edges_, np.array([[0, 5, 9], ["NaT"] * 3], object).astype(native))
    hot = fitted.transform(x)
    assert hot.toarray().reshape(5, 2, 3).argmax(2).T.tolist() == [EVENT_CODES, [2] * 5]
    want = np.array([[2, 2, 7, 7, "NaT"], ["NaT"] * 5], object).astype(native).T
    assert_same(fitted.inverse_transform(hot), want)


def test_uniform_edges_and_middles_span_all_of_int64(tmp_path):
    most = 2**63 - 1
    x = np.array([[-most], [most]]).view("M8[ns]")
    fitted = reloaded(bins("uniform", 3).fit(x), tmp_path)
    edges = [-most - (-2 * most * k // 3) for k in range(4)]
    assert fitted.bin_edges_.view(np.int64).tolist() == [edges]
    middles = fitted.inverse_transform([[0], [1], [2]]).view(np.int64)[:, 0]
    assert middles.tolist() == [(edges[k] + edges[k + 1]) // 2 for k in range(3)]


@strategies
@pytest.mark.parametrize("null", [None, pd.NaT])
def test_batches_may_differ_in_unit_and_zone_or_hold_only_nulls(null, strategy):
    blank, fitted = pd.DataFrame({name: [null] for name in EVENTS}), bins(strategy)
    for batch in blank, EVENTS[:2], blank, SERVED[2:], blank:
        fitted.partial_fit(batch)
    assert_same(fitted.transform(EVENTS), CODES)
    assert_same(fitted.transform(blank), CODES[4:])
    assert str(fitted.inverse_transform(CODES)[0, 2].tzinfo) == TOKYO


@strategies
def test_batches_that_no_unit_holds_are_refused(strategy):
    fitted = bins(strategy).fit(np.array([[1]], "M8[ns]"))
    with pytest.raises(ValueError, match=r"column 0.* no (type|unit) holds"):
        fitted.partial_fit(np.array([["9999"]], "M8[D]"))


@strategies
@pytest.mark.parametrize("columns", [list(EVENTS), ["seen"], ["day", "wait"]], ids=str)
def test_the_inverse_lies_in_its_bin(columns, strategy):
    fitted = bins(strategy, 3).fit(EVENTS[columns])
    codes = fitted.transform(EVENTS[columns])
    back = pd.DataFrame(fitted.inverse_transform(codes), columns=columns)
    assert_same(fitted.transform(back), codes)


def test_the_inverse_of_zoned_times_keeps_zone_and_nanoseconds():
    zone = dt.timezone(dt.timedelta(hours=-2))
    for unit, kind in ("ns", pd.Timestamp), ("us", dt.datetime):
        frame = zoned(np.array([0, 6], f"M8[{unit}]"), zone, unit).to_frame()
        [[middle]] = bins(n_bins=1).fit(frame).inverse_transform([[0]])
        assert (type(middle), middle.tzinfo) == (kind, zone)
        assert middle == pd.Timestamp(3, unit=unit, tz="UTC")


@strategies
@pytest.mark.parametrize("n_bins", [1, 2])
def test_another_kind_is_refused_by_name(n_bins, strategy, tmp_path):
    fitted = bins(strategy, n_bins).fit(EVENTS)
    for name, other in ("seen", "day"), ("day", "seen"), ("price", "wait"), ("wait", "price"):
        for method in fitted.partial_fit, fitted.transform, reloaded(fitted, tmp_path).transform:
            with pytest.raises(TypeError, match=f"column '{name}' of X must hold"):
                method(EVENTS.assign(**{name: EVENTS[other]}))


def test_other_refusals():
    with pytest.raises(TypeError, match="column 0 of X must hold values of one kind"):
        bins().fit([[np.timedelta64(1, "s")], [2]])
    with pytest.raises(ValueError, match="got NaT in row 4 of feature 'seen'"):
        Bucketizer().fit(EVENTS[["seen"]])
    with pytest.raises(TypeError, match="sample_weight must hold numbers"):
        bins().fit(EVENTS, sample_weight=EVENTS["wait"])
    with pytest.raises(TypeError, match="X must hold numbers"):
        bins().fit(DAYS[:, None]).inverse_transform(DAYS[:, None])
    with pytest.raises(TypeError, match="X has durations without a unit"):
        bins().fit(np.array([[1]], "m8"))


def test_stored_samples_open():
    """Each has been fitted to EVENTS."""
    boundaries, summary, bucketizer = (
        pickle.loads((DATA / f"{name}.pickle").read_bytes())
        for name in ("boundaries_v2", "summary_v3", "bucketizer_v3")
    )
    for found in boundaries, summary.add(SERVED).quantiles(2):
        assert_same(lf.apply_buckets(SERVED, found, nan="own"), CODES.astype(int))
    for fitted in Bucketizer.load(DATA / "bucketizer_v3.json"), bucketizer.partial_fit(SERVED):
        assert_same(fitted.transform(SERVED), CODES.astype("uint8"))
        assert fitted.edges == {"seen": [EVENTS["seen"][2]]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"zones": ["UTC"]}, "zones must be null or a list of 4"),
        ({"zones": ["UTC", None, None, None]}, r"zones\[0\] must be null, or a name for times"),
        ({"dtype": "datetime64"}, "dtype must be one of"),
        ({"dtype": "datetime64[s]"}, r'ticks of datetime64\[s\] or "NaT", got 1.0'),
        ({"dtype": "datetime64[s]", "bin_edges": [[0, 1, 2**63]]}, "must hold ticks"),
        ({"dtype": "datetime64[s]", "bin_edges": [["NaT", 1, 2]]}, "ascending order"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused(change, message, tmp_path):
    fields = json.loads((DATA / "bucketizer_v3.json").read_text()) | change
    (tmp_path / "bins.json").write_text(json.dumps(fields))
    with pytest.raises(ValueError, match=message):
        Bucketizer.load(tmp_path / "bins.json")
