"""A Bucketizer with bins for each feature, given edges and a dtype."""

import copy
import datetime as dt
import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from ranking import assert_same
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator
from time_samples import EVENT_CODES, EVENTS

import linfuse as lf
from linfuse.sklearn import Bucketizer

X = np.random.default_rng(0).standard_normal((600, 4))
PEOPLE = pd.DataFrame({"age": [17, 18, 70, 40, 65, 30], "pay": [1.0, 2, 3, 4, 5, np.nan]})
ENCODINGS = "ordinal", "onehot-dense", "onehot"

encodings = pytest.mark.parametrize("encode", ENCODINGS)
strategies = pytest.mark.parametrize("strategy", ["quantile", "uniform"])


def dense(codes):
    return codes.toarray() if scipy.sparse.issparse(codes) else codes


def reference(columns, boundaries, encode, nan):
    """In Python's numbers, which compare exactly."""
    parts = []
    for column, own in zip(columns, boundaries, strict=True):
        last = len(own) + (nan == "own")
        codes = [last if x is None or x != x else sum(edge <= x for edge in own) for x in column]
        parts.append(np.c_[codes] if encode == "ordinal" else np.eye(last + 1)[codes])
    return np.hstack(parts, dtype=float)


def copies(fitted, folder):
    fitted.save(folder / "bins.json")
    return fitted, pickle.loads(pickle.dumps(fitted)), Bucketizer.load(folder / "bins.json")


def assert_same_edges(got, wanted):
    assert [row.tolist() for row in got] == [list(row) for row in wanted]


WHOLE = st.integers(-4, 4) | st.integers(2**53 - 1, 2**53 + 2)
FLOATS = st.sampled_from([-np.inf, -1.5, -0.0, 1.0, 2.25, 2.0**53, np.inf])
CENTS = st.integers(-12, 12).map(lambda k: Decimal(k * 25) / 100)
VALUES = {
    pa.int64(): WHOLE,
    pa.int8(): st.integers(-128, 127),
    pa.float64(): FLOATS,
    pa.float32(): FLOATS,
    pa.decimal128(9, 2): CENTS,
}
LIBRARIES = [pa.table, pl.from_arrow, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)]


@given(st.data())
@pytest.mark.costly
def test_any_table_gets_the_codes_of_a_plain_reference(data):
    def table():
        rows, has_nulls = data.draw(st.integers(1, 20)), data.draw(st.booleans())
        items = (VALUES[type] | st.none() if has_nulls else VALUES[type] for type in types)
        columns = [data.draw(st.lists(each, min_size=rows, max_size=rows)) for each in items]
        arrays = {f"c{k}": pa.array(x, types[k]) for k, x in enumerate(columns)}
        return columns, data.draw(st.sampled_from(LIBRARIES))(pa.table(arrays))

    types = data.draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=4))
    lists = st.one_of(st.lists(x, max_size=4).map(sorted) for x in (WHOLE, FLOATS, CENTS))
    edges = [data.draw(st.none() | lists) for _ in types]
    counts = [data.draw(st.integers(1, 5)) for _ in types]
    encode, nan = data.draw(st.sampled_from(ENCODINGS)), data.draw(st.sampled_from(["last", "own"]))
    columns, frame = table()
    fitted = Bucketizer(counts, encode=encode, nan=nan, edges=edges, dtype="uint8").fit(frame)
    for k, column in enumerate(columns):
        if edges[k] is None and (present := [x for x in column if x is not None]):
            edges[k] = lf.quantiles(present, counts[k]).tolist()
        elif edges[k] is None:
            edges[k] = [np.nan] * (counts[k] - 1)
    edges = [[float(x) if isinstance(x, Decimal) else x for x in row] for row in edges]
    assert fitted.n_bins_.tolist() == [len(row) + 1 for row in edges]
    for columns, frame in table(), table():
        columns = [[float(x) if isinstance(x, Decimal) else x for x in own] for own in columns]
        wanted = reference(columns, edges, encode, nan).astype("uint8")
        assert_same(dense(fitted.transform(frame)), wanted)


@strategies
@encodings
def test_each_feature_is_fitted_as_it_would_be_alone(strategy, encode, tmp_path):
    counts, weights, x = [3, 7, 3, 1], X[:, 0] + 1, np.where(X > 2, np.nan, X)
    fitted, *alone = (Bucketizer(n, strategy, encode, "own") for n in (counts, *counts))
    for rows in slice(400), slice(400, None):
        fitted.partial_fit(x[rows], sample_weight=weights[rows])
        for k, each in enumerate(alone):
            each.partial_fit(x[rows, [k]], sample_weight=weights[rows])
    parts = [each.transform(x[:, [k]]) for k, each in enumerate(alone)]
    back = np.hstack([each.inverse_transform(y) for each, y in zip(alone, parts, strict=True)])
    names = [name for k, each in enumerate(alone) for name in each.get_feature_names_out([f"x{k}"])]
    for own in copies(fitted, tmp_path):
        assert own.n_bins_.tolist() == own.n_bins == counts
        assert_same_edges(own.bin_edges_, [each.bin_edges_[0] for each in alone])
        assert_same(dense(codes := own.transform(x)), np.hstack(list(map(dense, parts))))
        assert_same(own.inverse_transform(codes), back)
        assert own.get_feature_names_out().tolist() == names


def test_a_memory_map_is_fitted_in_place(tmp_path):
    np.save(tmp_path / "x.npy", X.astype(">f8"))
    mapped, wanted = np.load(tmp_path / "x.npy", "r"), Bucketizer([3, 5, 3, 3]).fit(X)
    assert_same(clone(wanted).fit_transform(mapped), wanted.transform(X))


@pytest.mark.parametrize(
    "options",
    [
        {"n_bins": 2, "edges": {"age": [18, 65]}},
        {"n_bins": {"pay": 2}, "edges": [np.array([18, 65]), None]},
        {"n_bins": [None, 2], "edges": {"age": pd.Series([18.0, 65]), "pay": None}},
        {"edges": [[Decimal(18), Decimal(65)], (3,)]},
    ],
    ids=str,
)
def test_the_forms_of_the_parameters(options, tmp_path):
    fitted = Bucketizer(nan="own", dtype=np.uint8, **options).fit(PEOPLE)
    codes = np.uint8([[0, 1, 2, 1, 2, 1], [0, 0, 1, 1, 1, 2]]).T
    for own in copies(fitted, tmp_path):
        assert_same_edges(own.bin_edges_, [[17, 18, 65, 70], [1, 3, 5]])
        assert_same(own.transform(PEOPLE), codes)
        assert_same(clone(own).fit_transform(PEOPLE), codes)
        assert_same(own.inverse_transform(codes[[0, 5]]), np.array([[17.5, 2], [41.5, np.nan]]))
        assert type(own.edges) is type(options["edges"])


def test_one_list_serves_all_features_and_its_ends_follow_the_data(tmp_path):
    fitted = Bucketizer(edges=[0, 10], nan="last").fit([[5, np.nan], [12.5, np.nan]])
    assert_same(fitted.bin_edges_, np.array([[0, 0, 10, 12.5], [0, 0, 10, 10]]))
    for own in copies(fitted, tmp_path):
        assert own.edges == [0, 10]
        own.partial_fit([[-1, 4], [np.inf, 11]])
        assert_same(own.bin_edges_, np.array([[-1, 0, 10, 12.5], [0, 0, 10, 11]]))
    assert Bucketizer(edges=[]).fit([[1], [2]]).bin_edges_.tolist() == [[1, 2]]


def test_keys_may_be_labels_or_positions(tmp_path):
    for x, key in (PEOPLE.set_axis([2024, 2025], axis=1), 2024), (PEOPLE.to_numpy(), 0):
        for own in copies(Bucketizer(2, nan="last", edges={key: [18, 65]}).fit(x), tmp_path):
            assert clone(own).fit(x).n_bins_.tolist() == [3, 2]


def test_an_edge_may_lie_beyond_what_the_columns_unit_holds():
    x = np.array([["2020-01-01"], ["2024-01-01"]], "M8[ns]")
    fitted = Bucketizer(edges=[dt.date(2022, 1, 1), dt.date.max]).fit(x + 1).partial_fit(x + 2)
    assert fitted.transform(x).tolist() == [[0], [1]]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_edges_in_a_polars_series_keep_their_nanoseconds(zone):
    times = pl.Series("t", [1, 2, 3]).cast(pl.Datetime("ns", zone))
    assert Bucketizer(edges=times[1:]).fit_transform(times.to_frame()).tolist() == [[0], [1], [2]]


@encodings
def test_edges_may_be_times_or_what_quantiles_gives(encode, tmp_path):
    day = dt.date(2024, 3, 3)
    edges = {"day": [day], "seen": [EVENTS["seen"][2]], "wait": [dt.timedelta(2), dt.timedelta(9)]}
    fitted = Bucketizer(2, encode=encode, nan="own", edges=edges).fit(EVENTS[:2])
    fitted = fitted.partial_fit(EVENTS[2:])
    wanted = reference([[0, 0, 1, 1, None]] * 4, [[1], [1], [1], [1, 2]], encode, "own")
    for own in copies(fitted, tmp_path):
        assert_same(dense(codes := own.transform(EVENTS)), wanted)
        back = pd.DataFrame(own.inverse_transform(codes), columns=EVENTS.columns)
        assert_same(dense(own.transform(back)), wanted)
    found = lf.quantiles(EVENTS.iloc[:, ::-1], 2)
    assert Bucketizer(nan="own", edges=found).fit_transform(EVENTS).T.tolist() == [EVENT_CODES] * 4


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_bins": [2]}, ValueError, "n_bins must have an item for each of the 2 features, got 1"),
        ({"n_bins": [2, 0]}, ValueError, r"n_bins\[1\] must be at least 1"),
        ({"n_bins": {"age": 2.5}}, TypeError, r"n_bins\['age'\] must be an integer"),
        ({"n_bins": {"age": 2}}, ValueError, "each feature that has no edges, got none for 'pay'"),
        ({"n_bins": {0: 2, "0": 3}}, ValueError, "keys of n_bins must differ as text"),
        ({"edges": {"Age": [1]}}, ValueError, r"features \['age', 'pay'\], got 'Age'"),
        ({"edges": [[1], [2], [3]]}, ValueError, "edges must have an item for each of the 2"),
        ({"edges": 3}, TypeError, "edges must be a list of boundaries"),
        ({"edges": pd.DataFrame([[5, 6]])}, TypeError, "edges must be a list of boundaries"),
        ({"edges": [None, [2, 1]]}, ValueError, r"edges\[1\] must be in ascending order"),
        ({"edges": [1, None]}, ValueError, "with none missing"),
        ({"edges": {"pay": ["a"]}}, TypeError, r"edges\['pay'\] must be numbers or times"),
        ({"edges": {"pay": [dt.date.min]}}, TypeError, "column 'pay' of X must hold naive times"),
        ({"dtype": "float16"}, TypeError, "dtype must be an integer dtype"),
        ({"n_bins": [2, 256], "dtype": "uint8"}, ValueError, "of 'pay', which go up to 256, got u"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refused_fit_leaves_nothing_behind(options, error, message):
    fitted = Bucketizer(nan="own").fit(PEOPLE).set_params(**options)
    for method in fitted.fit, fitted.partial_fit:
        with pytest.raises(error, match=message):
            method(PEOPLE)
        assert vars(fitted).keys() == fitted.get_params().keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_bins": [2, 4, 2]}, "n_bins must stay 3 for partial_fit, got 4 for feature 1"),
        ({"edges": {2: [1]}}, r"edges must stay \[0.\] for partial_fit, got \[1\] for feature 2"),
        ({"edges": None}, "edges must stay"),
        ({}, "column 1 of x is .* no type holds"),
    ],
)
def test_a_refused_partial_fit_changes_nothing(change, message):
    fitted = Bucketizer([2, 3, 2], edges={2: [0]}).fit(X[:, :3]).set_params(**change)
    before = pickle.dumps(fitted)
    with pytest.raises(ValueError, match=message):
        fitted.partial_fit([[9.0, 2**60 + 1, 9.0]])
    assert pickle.dumps(fitted) == before


@pytest.mark.parametrize("n_bins", [2, [2, 1, 2, 2]], ids=str)
@pytest.mark.parametrize("dtype", ["bool", "int16", "float32"])
@encodings
@pytest.mark.sampled
def test_a_dtype(encode, dtype, n_bins):
    plain, fitted = (Bucketizer(n_bins, encode=encode, dtype=x).fit(X) for x in (None, dtype))
    assert_same(dense(codes := fitted.transform(X)), dense(plain.transform(X)).astype(dtype))
    assert_same(fitted.inverse_transform(codes), plain.inverse_transform(plain.transform(X)))


def test_a_dtype_may_be_filled_to_the_last_code():
    fitted = Bucketizer(256, nan="last", dtype="uint8").fit(X)
    assert fitted.transform(X).max() == 255
    with pytest.raises(ValueError, match="dtype must hold the codes of 0, which go up to 256"):
        fitted.set_params(nan="own").transform(X)
    assert fitted.set_params(encode="onehot").transform(X).dtype == "uint8"


@pytest.mark.parametrize("encode", ENCODINGS[:2])
def test_out_of_any_layout(encode, monkeypatch):
    monkeypatch.setattr("linfuse.sklearn._plans.CHUNK", 1)
    fitted = Bucketizer([2, 3, 4, 5], encode=encode).fit(X)
    wanted = fitted.transform(X)
    for out in wanted * 0, np.asfortranarray(wanted * 0), np.zeros_like(wanted, ">f8")[::-1]:
        assert fitted.transform(X, out=out) is out and (out == wanted).all()
    out = np.zeros_like(wanted)
    out[::-1, :4] = X
    assert_same(fitted.transform(out[::-1, :4], out=out), wanted)
    with pytest.raises(ValueError, match="out must have the result's shape"):
        fitted.transform(X, out=out[1:])
    with pytest.raises(TypeError, match="out must have the result's dtype float64"):
        fitted.transform(X, out=out.astype("f4"))


def test_a_code_beyond_a_features_own_bins_is_refused():
    with pytest.raises(ValueError, match="from 0 to 1, got 2 in row 1 for feature 0"):
        Bucketizer([2, 5]).fit(X[:, :2]).inverse_transform([[1, 4], [2, 0]])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output(library):
    estimator = Bucketizer(
        2, "uniform", "onehot-dense", "last", edges={"age": [18, 65]}, dtype="u1"
    )
    codes = copy.copy(estimator.set_output(transform=library).fit(PEOPLE)).transform(PEOPLE)
    assert list(codes.columns) == ["age_0", "age_1", "age_2", "pay_0", "pay_1"]
    assert_same(codes["age_2"].to_numpy(), np.uint8([0, 0, 1, 0, 1, 0]))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.costly
def test_it_passes_check_estimator():
    for estimator in Bucketizer(edges=[0.5, 2], dtype="uint8"), Bucketizer(edges={0: [1]}):
        assert sum(result["status"] == "passed" for result in check_estimator(estimator)) > 40


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_bins": [2, 3]}, r"bin_edges\[1\] must be a list of n_bins \+ 1"),
        ({"n_bins": {"x": 2}}, "keys of n_bins must be among"),
        ({"edges": [True]}, "edges must have an item for each of the 2"),
        ({"edges": {"age": [18, 65]}}, "edges must have true or null"),
        ({"edges": None}, r"bin_edges\[0\] must be a list of n_bins \+ 1"),
        ({"dtype": "float64"}, "a name for each feature, for unequal n_bins"),
        ({"code_dtype": "bool"}, "dtype must hold the codes of 'age'"),
        ({"code_dtype": 3}, "dtype must be"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused(change, message, tmp_path):
    path = tmp_path / "bins.json"
    Bucketizer(2, nan="own", edges={"age": [18, 65]}).fit(PEOPLE).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=f"is no saved Bucketizer: .*{message}"):
        Bucketizer.load(path)
