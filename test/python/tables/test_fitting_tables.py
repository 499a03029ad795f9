"""Fits of frames, whose columns keep their types, names and nulls; and `apply_buckets`."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import DATA
from ranking import assert_same, exact

import linfuse as lf
from linfuse.common import DefaultHostTarget, Int
from linfuse.frontend import NetBuilder
from linfuse.sklearn import Bucketizer

ID = 2**61 + 1

NULLABLE = {"int64": "Int64", "int8": "Int8", "bool": "boolean", "double": "Float64"}
FORMS = {
    "Arrow": lambda table: table,
    "Arrow in chunks": lambda table: pa.concat_tables([table.slice(0, 1), table.slice(1)]),
    "Polars": pl.from_arrow,
    "Arrow-backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "plain": lambda table: table.to_pandas(integer_object_nulls=True),
    "nullable": lambda table: table.to_pandas(
        types_mapper=lambda type: (
            pd.api.types.pandas_dtype(NULLABLE[str(type)]) if str(type) in NULLABLE else None
        )
    ),
}
COLUMNS = {
    "id": (pa.int64(), st.integers(ID - 9, ID + 9) | st.integers(-(2**63), 2**63 - 1)),
    "small": (pa.int8(), st.integers(-3, 3)),
    "flag": (pa.bool_(), st.booleans()),
    "size": (pa.float64(), st.floats() | st.just(0.0)),
    "price": (pa.decimal128(18, 2), st.integers(-(10**17), 10**17).map(lambda n: Decimal(n) / 100)),
}
MIXED = pa.table(
    {
        "id": [ID, ID + 1, None, ID + 2, ID + 3],
        "size": [0.5, 0.25, 4.0, None, 0.1],
        "price": pa.array(
            [*map(Decimal, "1.10 0.30 7.00 1.11".split()), None], pa.decimal128(9, 2)
        ),
    }
)
MIXED_CODES = np.array([[0, 1, 0], [0, 0, 0], [2, 1, 1], [1, 2, 1], [1, 0, 2]])
PEOPLE = pd.DataFrame({"age": [20, 30, 40, 60], "pay": [9.5, 3.5, 4.5, 1.5]})


def reference_codes(values, num_buckets, weights):
    """By the places of Python's own numbers in their order."""
    places = {x: k for k, x in enumerate(sorted({x for x in values if x is not None and x == x}))}
    x = np.array([places.get(value, np.nan) for value in values], float)
    found = exact(x, num_buckets, weights) if places else []
    return np.where(x == x, np.searchsorted(found, x, "right"), num_buckets)


@settings(max_examples=25)
@given(data=st.data(), rows=st.integers(1, 25), num_buckets=st.integers(1, 6))
@pytest.mark.costly
def test_a_table_gives_the_same_in_each_library(data, rows, num_buckets):
    def drawn(values):
        return data.draw(st.lists(values, min_size=rows, max_size=rows))

    lists = {name: drawn(values | st.none()) for name, (_, values) in COLUMNS.items()}
    lists["small"][0] = 1
    table = pa.table({name: pa.array(lists[name], COLUMNS[name][0]) for name in COLUMNS})
    weights = np.array(drawn(st.integers(1, 9))) if data.draw(st.booleans()) else None
    wanted = np.array([reference_codes(each, num_buckets, weights) for each in lists.values()]).T
    frames = [form(table) for form in FORMS.values()]
    for frame, other in zip(frames, frames[1:] + frames[:1], strict=True):
        assert_same(lf.quantile_bucketize(frame, num_buckets, weights=weights, nan="own"), wanted)
        found = lf.quantiles(iter([frame]), num_buckets, weights=weights)
        assert_same(lf.apply_buckets(other, found, nan="own"), wanted)
        fitted = Bucketizer(num_buckets, nan="own").fit(frame, sample_weight=weights)
        assert_same(fitted.transform(other), wanted.astype(float))


@pytest.mark.parametrize("form", FORMS)
def test_a_long_table(form):
    long = FORMS[form](pa.concat_tables([MIXED] * 4000))
    assert_same(lf.quantile_bucketize(long, 2, nan="own"), np.tile(MIXED_CODES, (4000, 1)))


def test_boundaries_serve_as_an_array_where_that_rounds_nothing():
    found, matrix = lf.quantiles(PEOPLE, 2), np.array([[40], [4.5]])
    assert (found.names, found.types) == (("age", "pay"), ("int64", "float64"))
    assert (found.shape, len(found), found.tolist()) == ((2, 1), 2, matrix.tolist())
    assert_same(np.asarray(found), matrix)
    assert_same(found[:, 0], matrix[:, 0])
    assert_same(found * 2, matrix * 2)
    assert_same(found["age"], np.array([40]))
    assert_same(
        lf.searchsorted(found, PEOPLE.to_numpy().T, "right").T, lf.apply_buckets(PEOPLE, found)
    )
    with pytest.raises(KeyError, match="got 'height'"):
        found["height"]
    assert found.copy().names == found.names
    np.add(found, 0.5, out=found)
    found[1] = 7
    assert (found["age"], found["pay"]) == (40.5, 7)


def test_boundaries_that_no_dtype_holds():
    found = lf.quantiles(MIXED, 2)
    assert found.types == ("int64", "float64", "decimal") and "1.11" in repr(found)
    assert [row.tolist() for row in found] == [[ID + 2], [0.5], [Decimal("1.11")]]
    with pytest.raises(TypeError, match="no dtype holds boundaries of decimal, float64, int64"):
        np.asarray(found)


def test_one_column_gives_an_array_of_its_dtype():
    assert_same(lf.quantiles(pd.Series([ID, None, ID + 2], dtype="Int64"), 2), np.array([ID + 2]))
    assert_same(lf.quantiles(pl.Series([True, None, False]), 2), np.array([True]))
    prices = lf.quantiles(MIXED["price"], 2)
    assert prices.shape == (1,) and list(prices) == [Decimal("1.11")]


def test_a_frame_is_pooled_only_on_request_and_unrounded():
    assert_same(lf.quantiles(PEOPLE, 2, elementwise=False), np.array([20.0]))
    with pytest.raises(ValueError, match=f"column 'id' of x has the int {ID}"):
        lf.quantiles(MIXED.select(["id", "size"]), 2, elementwise=False)


def test_a_list_of_rows_keeps_its_large_ints():
    rows = [[ID, 0.5], [ID + 1, 0.25]]
    assert lf.quantile_bucketize(rows, 2, elementwise=True).tolist() == [[0, 1], [1, 0]]
    assert Bucketizer(2).fit_transform(rows).tolist() == [[0, 1], [1, 0]]
    assert Bucketizer(2).fit_transform(np.array(rows, object)).tolist() == [[0, 1], [1, 0]]
    with pytest.raises(TypeError, match="masked"):
        Bucketizer(2).fit([np.ma.masked_less([1.0, 5], 2)] * 2)


def test_columns_are_matched_by_name():
    found, turned = lf.quantiles(PEOPLE, 2), PEOPLE[["pay", "age"]]
    codes = lf.apply_buckets(PEOPLE, found)
    assert_same(lf.apply_buckets(turned, found), codes[:, ::-1])
    assert_same(lf.apply_buckets(PEOPLE["pay"], found), codes[:, 1])
    assert_same(lf.apply_buckets(PEOPLE.to_numpy(), found), codes)
    assert_same(lf.quantiles(iter([PEOPLE[:2], pl.from_pandas(turned[2:])]), 2), np.asarray(found))
    merged = lf.QuantileSummary().add(PEOPLE[:1]).merge(lf.QuantileSummary().add(turned[1:]))
    assert_same(merged.quantiles(2), np.asarray(found))
    weights = pd.DataFrame({"pay": [9, 1, 1, 1], "age": [1, 1, 1, 9]})
    for x in (PEOPLE, iter([PEOPLE[:2], turned[2:]])):
        assert lf.quantiles(x, 2, weights=weights).tolist() == [[60], [9.5]]


@pytest.mark.parametrize("dtypes", ["i2 u2 f4", "i1 u1 f2", "u2 i1 f4", "u1 f2 i1", "u2 i1 f2"])
def test_boundaries_have_numpys_dtype_for_all_columns(dtypes):
    frame = pd.DataFrame({dtype: np.arange(4, dtype=dtype) for dtype in dtypes.split()})
    assert np.asarray(lf.quantiles(frame, 2)).dtype == np.result_type(*dtypes.split())


def test_the_first_of_the_absent_columns_is_named():
    frame = pd.DataFrame({name: [1.0, 2.0] for name in "abcdefghijklmnop"})
    with pytest.raises(ValueError, match="none named 'b'"):
        lf.quantiles(iter([frame, frame[["a"]]]), 2)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (PEOPLE.rename(columns={"pay": "rent"}), r"columns \['age', 'pay'\], got 'rent'"),
        (PEOPLE[["age"]], "got none named 'pay'"),
        (PEOPLE[["pay", "age", "age"]], "a name is there twice"),
        (np.ones((2, 3)), r"rows of the shape \(2,\)"),
        (PEOPLE.assign(pay=ID), "column 'pay' of x is float64 in some chunks and int64 in others"),
    ],
)
def test_other_columns_leave_a_summary_as_it_was(other, message):
    summary = lf.QuantileSummary().add(PEOPLE)
    with pytest.raises(ValueError, match=message):
        summary.add(other)
    assert summary.quantiles(2).tolist() == [[40], [4.5]]


def test_a_frame_is_not_pooled_with_an_array():
    with pytest.raises(ValueError, match="choose with elementwise"):
        lf.quantiles(iter([PEOPLE.to_numpy(), PEOPLE]), 2)


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ([ID, ID + 2], [1.0, np.nan], [ID, ID + 2]),
        ([ID, ID + 2, ID + 4], [None], [ID + 2, ID + 4]),
        ([Decimal("0.5"), Decimal("0.7")], [Decimal("0.625")], [Decimal("0.625"), Decimal("0.7")]),
        ([Decimal("0.1"), Decimal("3.0")], [2], [2, 3]),
        ([Decimal("0.1"), Decimal("0.3")], [0.125], [0.125, 0.3]),
    ],
)
def test_chunks_of_other_types_round_nothing(first, second, wanted):
    chunks = [pl.DataFrame({"a": values}) for values in (first, second)]
    for order in (1, -1):
        assert lf.quantiles(iter(chunks[::order]), 3)["a"].tolist() == wanted


@pytest.mark.parametrize(
    ("x", "boundaries", "wanted"),
    [
        ([3, 2, 7, np.nan], [3, 7], [1, 0, 2, 3]),
        (np.array([ID - 1, ID, 2**63 - 1]), [-np.inf, ID, np.inf], [1, 2, 2]),
        (np.array([2.0**61, np.inf]), [0.5, ID, 10**400], [1, 3]),
        (np.uint8([0, 1, 255]), [Decimal("-1"), Decimal("0.5"), Decimal(300)], [1, 2, 2]),
        (np.array([0.1, 0.3]), [Decimal("0.1"), Decimal("0.3")], [1, 2]),
        (pl.Series([Decimal("0.09"), Decimal("0.10"), None]), [0.1, 1e300, np.nan], [0, 1, 4]),
        (np.array([[ID, 1], [ID + 1, 0]]), [[ID + 1], [0.5]], [[0, 1], [1, 0]]),
        (np.float32([0.7, 0.1]), [Decimal("0.100000001"), Decimal("0.7")], [2, 0]),
        (pl.Series([Decimal("0.1"), Decimal("0.7")]), np.float32([0.1, 0.7]), [1, 2]),
        (np.arange(3), np.zeros(0), [0, 0, 0]),
        (2.0, [1, 2], 2),
    ],
)
def test_apply_buckets_compares_exactly(x, boundaries, wanted):
    assert_same(lf.apply_buckets(x, boundaries, nan="own"), np.array(wanted))


def test_apply_buckets_takes_out_and_sparse_matrices():
    out = np.zeros((5, 3), int)
    assert lf.apply_buckets(MIXED, lf.quantiles(MIXED, 2), nan="own", out=out) is out
    assert_same(out, MIXED_CODES)
    codes = lf.apply_buckets(scipy.sparse.csc_array([[0, 5.0], [1, 0]]), [-1, 2])
    assert codes.format == "csc" and codes.toarray().tolist() == [[0, 2], [1, 0]]


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize(
    ("boundaries", "message"),
    [
        (np.array([2.0, 1]), "ascending order"),
        (np.array([[1, 2], [np.nan, 1]]), "ascending order, with NaN last"),
        (np.ones((3, 2)), "a row for each column|must match"),
        (np.ones((1, 2, 2)), "a row for each column"),
        (np.float64(1), "boundaries must"),
    ],
)
def test_bad_boundaries(boundaries, message, is_traced):
    with pytest.raises(ValueError, match=message):
        (lf.jit(lambda *x: lf.apply_buckets(*x)) if is_traced else lf.apply_buckets)(
            np.ones((4, 2)), boundaries
        )


@pytest.mark.costly
def test_apply_buckets_inside_jit(target, rng):
    x = np.where(rng.random((50, 3)) < 0.1, np.nan, rng.random((50, 3)))
    found = lf.quantiles(x, 4, elementwise=True)
    encode = lf.jit(lambda x, found: lf.one_hot(lf.apply_buckets(x, found, nan="own"), 5))
    assert_same(encode(x, found), lf.one_hot(lf.apply_buckets(x, found, nan="own"), 5))


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.sampled
def test_jit_matches_columns_by_name_too(form):
    found = lf.quantiles(PEOPLE, 2)
    closed = lf.jit(lambda x: lf.apply_buckets(x, found))
    passed = lf.jit(lambda x, found: lf.apply_buckets(x, found))
    for frame in map(form, (PEOPLE, PEOPLE[["pay", "age"]]) * 2):
        assert_same(closed(frame), lf.apply_buckets(frame, found))
        for each in (found, lf.quantiles(PEOPLE[["pay", "age"]], 2)):
            assert_same(passed(frame, each), lf.apply_buckets(frame, found))


@pytest.mark.costly
def test_a_loaded_function_matches_boundaries_by_name(tmp_path):
    found, turned = lf.quantiles(PEOPLE, 2), PEOPLE[["pay", "age"]]
    lf.jit(lambda x, found: lf.apply_buckets(x, found)).export(tmp_path / "f.lf", PEOPLE, found)
    loaded = lf.load(tmp_path / "f.lf")
    assert_same(loaded(PEOPLE, lf.quantiles(turned, 2)), lf.apply_buckets(PEOPLE, found))


@pytest.mark.costly
def test_boundaries_are_an_array_inside_jit_and_a_refit_is_seen():
    def search(x, found):
        return lf.searchsorted(found, x.T).T + found[0, 0] + found.T.sum() + (found * 2)[1]

    x, state = PEOPLE.to_numpy(), {}
    closed = lf.jit(lambda x: lf.apply_buckets(x, state["found"]) + search(x, state["found"]))
    for rows in (2, 4):
        state["found"] = found = lf.quantiles(PEOPLE[:rows], 2)
        assert_same(lf.jit(search)(x, found), search(x, found))
        assert_same(closed(x), lf.apply_buckets(x, found) + search(x, found))


def test_netbuilder_refuses_categories_for_one_hot():
    builder = NetBuilder("categories")
    ids = builder.create_input(Int(64), [2], "ids")
    on, off = (builder.fill_constant([1], value, dtype="float32") for value in (1.0, 0.0))
    hot, ids_in = builder.one_hot(ids, on, off, 2), pd.Series([30, 10], dtype="category")
    with pytest.raises(TypeError, match="'ids' holds categories"):
        builder.build().build_and_get_output(DefaultHostTarget(), [ids], [ids_in], [hot])


@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
@pytest.mark.parametrize("encode", ["ordinal", "onehot", "onehot-dense"])
@pytest.mark.sampled
def test_a_bucketizer_keeps_each_columns_edges(strategy, encode, tmp_path):
    fitted = Bucketizer(2, strategy, encode, "own").fit(MIXED[:2]).partial_fit(MIXED[2:])
    assert [row.dtype.name for row in fitted.bin_edges_] == ["int64", "float64", "object"]
    assert fitted.bin_edges_[0].tolist() == [ID, ID + 2, ID + 3]
    fitted.save(tmp_path / "bins.json")
    codes = MIXED_CODES.copy()
    if strategy == "uniform":
        codes[0, 1] = codes[3, 2] = 0
    wanted = codes if encode == "ordinal" else np.eye(3)[codes].reshape(5, 9)
    for each in (
        fitted,
        Bucketizer.load(tmp_path / "bins.json"),
        pickle.loads(pickle.dumps(fitted)),
    ):
        found = each.transform(MIXED)
        assert_same(found.toarray() if encode == "onehot" else found, wanted.astype(float))
        assert each.inverse_transform(found).shape == (5, 3)


def test_uniform_edges_of_decimals_serve_finer_ones():
    fitted = Bucketizer(3, "uniform").fit([[Decimal(0)], [Decimal(1)]])
    assert fitted.transform([[Decimal(x)] for x in ("0.333", "0.334", "0.7")]).T.tolist() == [
        [0, 1, 2]
    ]


def test_float32_beside_narrow_columns_gives_float32():
    frame = pd.DataFrame({"a": [True, False], "b": np.float32([1, 2]), "c": np.int16([1, 2])})
    assert_same(Bucketizer(2).fit_transform(frame), np.float32([[1, 0, 0], [0, 1, 1]]))


def test_a_bucketizer_refuses_any_columns_in_another_order(tmp_path):
    years = PEOPLE.set_axis([2020, 2021], axis=1)
    for frame, form in ((years, pd.DataFrame), (PEOPLE, pa.record_batch)):
        fitted, turned = Bucketizer(2).fit(form(frame)), form(frame.iloc[:, ::-1])
        fitted.save(tmp_path / "bins.json")
        for call in (fitted.partial_fit, Bucketizer.load(tmp_path / "bins.json").transform):
            with pytest.raises(ValueError, match="order"):
                call(turned)


def test_the_inverse_of_a_bin_without_a_float_lies_in_it():
    x = ID + np.arange(3)[:, None]
    fitted = Bucketizer(3, nan="own").fit(x)
    *found, gap = fitted.inverse_transform([[0], [1], [2], [3]]).tolist()
    assert found == x.tolist() and np.isnan(gap[0])
    assert Bucketizer(2).fit(x * [1, 0] // 2**20).inverse_transform([[0, 1]]).dtype == float


def test_decimals_serve_a_bucketizer_as_weights():
    weights = pd.Series([Decimal("0.5"), None, Decimal("0.25"), Decimal("0.1")])
    assert Bucketizer(2).fit(PEOPLE, sample_weight=weights).bin_edges_[0].tolist() == [20, 40, 60]


def test_a_list_of_frames_and_a_traced_series_are_refused():
    with pytest.raises(TypeError, match=r"fit iter\(x\)"):
        lf.quantiles([PEOPLE[:2], PEOPLE[2:]], 2)
    found = lf.quantiles(PEOPLE[["age"]], 2)
    with pytest.raises(TypeError, match="whose name jit does not see"):
        lf.jit(lambda x: lf.apply_buckets(x, found))(PEOPLE["pay"])


def test_a_null_is_refused_by_default():
    with pytest.raises(ValueError, match="got a null in row 2 of feature 'id'"):
        Bucketizer(2).fit(MIXED.select(["id"]))


def test_stored_samples_open():
    """Each has been fitted to MIXED."""
    boundaries, summary, bucketizer = (
        pickle.loads((DATA / f"{name}.pickle").read_bytes())
        for name in ("boundaries_v1", "summary_v2", "bucketizer_v2")
    )
    for found in (boundaries, summary.add(MIXED).quantiles(2)):
        assert_same(lf.apply_buckets(MIXED, found, nan="own"), MIXED_CODES)
    for fitted in (Bucketizer.load(DATA / "bucketizer_v2.json"), bucketizer.partial_fit(MIXED)):
        assert_same(fitted.transform(MIXED), MIXED_CODES.astype(float))
    with pytest.raises(ValueError, match="up to version 2, got 3"):
        boundaries.__setstate__(boundaries.__getstate__() | {"version": 3})
    with pytest.raises(ValueError, match="up to version 4, got 5"):
        bucketizer.__setstate__(bucketizer.__getstate__() | {"_version": 5})
