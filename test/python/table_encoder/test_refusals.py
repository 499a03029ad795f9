"""Bad input is an error that names the column, what it got and the remedy, and changes nothing."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from table_reference import MIXED, assert_encoded, mixed_table

from linfuse._tables import counting, encoding
from linfuse.sklearn import Bins, Categories, Cross, Hashed, TableEncoder

NAIVE, ZONED = dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)


def fit(columns, **options):
    return TableEncoder(columns, **options).fit({"x": list(range(200))})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Bins(), TypeError, "either n_bins or edges, got neither"),
        (lambda: Bins(2, edges=[1]), TypeError, "got both"),
        (lambda: Bins(0), ValueError, "n_bins.*0"),
        (lambda: Bins(2.5), TypeError, "n_bins"),
        (lambda: Bins(2, strategy="kmeans"), ValueError, "strategy.*uniform.*kmeans"),
        (lambda: Bins(edges=[2, 1]), ValueError, "ascending"),
        (lambda: Bins(edges=[1, None]), ValueError, "none missing"),
        (lambda: Bins(edges=["a"]), TypeError, "edges"),
        (lambda: Bins(edges=3), TypeError, "edges must be a list, got 3"),
        (lambda: Categories(min_count=0), ValueError, "min_count must be at least 1.*got 0"),
        (lambda: Categories(max_size=0.5), TypeError, "max_size"),
        (lambda: Hashed(2**31 - 1), ValueError, "size must be .* at most 2147483646"),
        (lambda: Cross("ab", 2), TypeError, "entries must be a list"),
        (lambda: Cross([], 2), ValueError, "at least one"),
        (lambda: Bins([30, 60]), TypeError, r"write Bins\(edges=\[30, 60\]\)"),
        (lambda: Bins(edges=["2020-01-01"]), TypeError, "edges must be.*the text.*parse it"),
        (lambda: fit(["x"]), TypeError, "columns must be a dict"),
        (lambda: fit({}), ValueError, "columns must have an entry"),
        (lambda: fit({1.5: Bins(2)}), TypeError, "strings or ints, got 1.5"),
        (lambda: fit({"x": "drop"}), ValueError, "entry 'x' must be.*got 'drop'"),
        (lambda: fit({"x": Categories}), TypeError, "entry 'x' must be"),
        (lambda: fit({"c": Cross(["x"], 2)}), ValueError, "cross 'c'.*got 'x'; give that column"),
        (lambda: fit({"x": "passthrough", "c": Cross(["x"], 2)}), ValueError, "have codes"),
        (lambda: fit({"a": Cross(["b"], 2), "b": Cross(["a"], 2)}), ValueError, "circle"),
        (lambda: fit(None, encode="hot"), ValueError, "encode.*'hot'"),
        (lambda: fit(None, dtype="float16"), TypeError, "dtype must be.*float16"),
        (lambda: fit({"x": Categories()}, dtype="int8"), ValueError, "'x'.*up to 201.*wider"),
        (lambda: fit({"x": Hashed(2**24 + 1)}, dtype="float32"), ValueError, "wider"),
        (lambda: fit({"x": "passthrough"}, dtype=int), ValueError, "float for the passthrough 'x'"),
        (lambda: TableEncoder().set_output(transform="arrow"), ValueError, "transform.*arrow"),
        (lambda: fit({"x": Bins(2)}).inverse_transform([[3]]), ValueError, "0 to 2 for 'x', got 3"),
        (lambda: fit({"x": Bins(2)}).inverse_transform([[0.5]]), ValueError, "got 0.5 in row 0"),
        (lambda: fit({"x": Bins(2)}).inverse_transform([[0, 0]]), ValueError, "1 columns.*got 2"),
        (
            lambda: fit({"x": Bins(1)}, encode="onehot").inverse_transform([[0, 0]]),
            ValueError,
            "a 1",
        ),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        ({"y": [1]}, ValueError, r"'x' is absent: there are only \['y'\]. Add it"),
        ([{"x": 1}, {"y": 1}], ValueError, "'x' is absent from row 1; add it"),
        ([{"x": 1}, 2], TypeError, "row 1 of X must be a dict"),
        ({"x": 1}, TypeError, "'x' must be a list.*call transform_row"),
        ({"x": "ab"}, TypeError, "'x' must be a list"),
        ({"x": np.ones((1, 1))}, TypeError, "'x' must be a list"),
        ({"x": [1], "y": [1, 2]}, ValueError, "one length, got {'x': 1, 'y': 2}"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), ValueError, "'x' is in the table twice"),
        (pa.table([[1], [2]], ["x", "x"]), ValueError, "'x' is in the table twice"),
        (pd.Series([1], name="x"), ValueError, "got one column, a Series; make a frame"),
        (pl.Series("x", [1]), ValueError, "got one column"),
        (pa.chunked_array([[1]]), ValueError, "got one column"),
        ({"x": ["a", 1]}, TypeError, "'x' has text and the int 1;.*convert it"),
        ({"x": ["a", [[1], []]]}, TypeError, "'x' has text and the list"),
        ("data.parquet", TypeError, "must be a table, got 'data.parquet'; open a file with"),
        ({"x": [range(1)]}, TypeError, "'x' has the range.*all strings.*convert it"),
        ({"X ": [1]}, ValueError, "'x' is absent.*Rename 'X '"),
        (pd.DataFrame({"x": [1], "y": [1]}).set_index("x"), ValueError, "reset_index"),
        ([pa.table({"x": [1]})], TypeError, r"got a list of them.*iter\(X\)"),
        ({"x": [b"a"]}, TypeError, "'x' has the bytes b'a'"),
        ({"x": [NAIVE, ZONED]}, TypeError, "'x' must hold values of one kind"),
        ({"x": [2**64 + 1]}, ValueError, "'x' has the int 18446744073709551617"),
        ({"x": ["\ud800"]}, ValueError, "'x' has the text.*not valid Unicode"),
        ({"x": np.ones(1, complex)}, ValueError, "'x' has the type complex128"),
        ({"x": np.array([b"a"])}, TypeError, "'x' has the type .S1.*convert it"),
        ({"x": np.ma.masked_all(1)}, TypeError, "'x'.*mask"),
        (pa.table({"x": [[1]]}), TypeError, "'x' has the type list.*convert it"),
        (pa.table({"x": pa.array([b"a"]).dictionary_encode()}), TypeError, "'x' has the type dict"),
        (pl.DataFrame({"x": [{"a": 1}]}), TypeError, "'x' has the type struct"),
        (pl.DataFrame({"x": [b"a"]}), TypeError, "'x' has the type .*binary"),
        (pd.DataFrame({"x": pd.cut([1, 2], 2)}), TypeError, "'x' has the type interval"),
        (pd.DataFrame({"x": [pd.Period("2020")]}), TypeError, "'x' has the type period"),
    ],
)
def test_bad_tables(table, error, message):
    encoder = TableEncoder({"x": Categories()}).fit({"x": [None]})
    for call in (encoder.transform, encoder.partial_fit, encoder.fit):
        with pytest.raises(error, match=message):
            call(table)


@pytest.mark.parametrize(
    "table", [{}, {"x": []}, pd.DataFrame(index=[1]), iter([]), np.ones((0, 1))]
)
def test_nothing_to_learn_from(table):
    with pytest.raises(ValueError, match=r"empty table|0 sample"):
        TableEncoder().fit(table)


@pytest.mark.parametrize(
    ("entry", "value", "message"),
    [
        (Bins(2), "a", "holds text, but its entry takes only numbers.*use Categories or Hashed"),
        (Bins(edges=[1]), NAIVE, "holds naive times, but its entry takes only numbers"),
        (Bins(edges=[NAIVE]), ZONED, "holds zoned times, but its entry takes only naive times"),
        (Hashed(2), NAIVE, "holds naive times.*use Bins or Categories"),
        ("passthrough", "a", "holds text, but its entry takes only numbers"),
    ],
)
def test_a_kind_that_the_entry_does_not_take(entry, value, message):
    encoder = TableEncoder({"x": entry}).fit({"x": [None]})
    for call in (encoder.transform, encoder.fit):
        with pytest.raises(TypeError, match="column 'x' holds") as caught:
            call({"x": [value]})
    caught.match(message)


@pytest.mark.parametrize("make", [list, pa.array, lambda x: pa.array(x).dictionary_encode()])
@pytest.mark.parametrize(
    ("fitted", "served", "message"),
    [
        (1, "1", "holds text, but the encoder was fitted on numbers; convert it"),
        ("1", 1, "holds numbers, but the encoder was fitted on text"),
        (NAIVE, ZONED, "holds zoned times.*take its zone away"),
        (ZONED, NAIVE, "holds naive times.*give it the fit's zone"),
        (dt.timedelta(1), 1, "holds numbers, but the encoder was fitted on durations"),
    ],
)
def test_another_kind_than_was_fitted(fitted, served, message, make):
    encoder = TableEncoder({"x": Categories()}).fit({"x": [fitted]})
    with pytest.raises(TypeError, match=f"column 'x' {message}"):
        encoder.transform({"x": make([None, served])})
    with pytest.raises(TypeError, match=r"column 'x' holds .* in some batches"):
        encoder.partial_fit({"x": make([served])})


@pytest.mark.parametrize("encode", ["ordinal", "onehot", "onehot-dense"])
@pytest.mark.parametrize(
    ("entry", "value", "remedy"),
    [
        (Hashed(5), 0.5, "round it, or use Bins"),
        (Hashed(5), np.inf, "whole numbers of 64 bits"),
        (Hashed(5), 2.0**64, "whole numbers of 64 bits"),
        (Hashed(5), Decimal("1.5"), "round it"),
        ("passthrough", 2**24 + 1, "pass dtype='float64'"),
        ("passthrough", 2**63 - 1, "would change"),
        ("passthrough", 1e300, "pass dtype='float64'"),
    ],
)
def test_a_value_without_a_code(entry, value, remedy, encode, monkeypatch):
    monkeypatch.setattr(encoding, "COPIED_ROWS", 64)
    table = {"fine": [1] * 300, "x": [1, None] * 100 + [value] * 100}
    entries = {"c": Cross(["fine"], 3), "fine": Hashed(2), "x": entry}
    encoder = TableEncoder(entries, encode, "float32").fit(table)
    for form in (table, pa.table(table)):
        with pytest.raises(ValueError, match=f"column 'x' has .* in row 200, .*{remedy}") as caught:
            encoder.transform(form)
        assert str(value) in str(caught.value)


@pytest.mark.parametrize("value", [20000001, 20000001.0, -20000001.0, Decimal("20000001.0"), 1e300])
def test_a_whole_number_never_rounds_in_a_passthrough(value):
    """pandas makes floats of a column of ids as soon as it has a null."""
    table = pd.DataFrame({"id": [value, None]})
    encoder = TableEncoder({"id": "passthrough"}, "onehot-dense").fit(table)
    for call, given in (encoder.transform, table), (encoder.transform_row, {"id": value}):
        with pytest.raises(ValueError, match=r"column 'id' has .* pass dtype='float64'"):
            call(given)
    wide = encoder.set_params(dtype="float64").fit(table)
    assert (
        wide.transform(table)[0].tolist() == wide.transform_row({"id": value}).tolist() == [value]
    )


def test_a_sparse_result_is_no_frame():
    encoder = fit(None, encode="onehot").set_output(transform="pandas")
    with pytest.raises(ValueError, match=r"pandas does not hold; use encode='onehot-dense'"):
        encoder.transform({"x": [1]})


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("fault", ["last column", "second batch", "dtype"])
def test_a_failed_fit_changes_nothing(method, fault):
    entries = {name: x for name, x in MIXED.items() if name != "score"}
    table, more = mixed_table(50), mixed_table(300, 1)
    encoder, twin = (TableEncoder(entries, dtype="int8").fit(table) for _ in range(2))
    bad = {
        "last column": more | {"floor": [b""] * 300},
        "second batch": iter([more, more | {"floor": ["a"] * 300}]),
        "dtype": more | {"city": more["user"]},
    }
    with pytest.raises((TypeError, ValueError), match=r"'floor'|'city'"):
        getattr(encoder, method)(bad[fault])
    assert pickle.dumps(encoder) == pickle.dumps(twin)
    assert_encoded(
        encoder.partial_fit(more).transform(more), twin.partial_fit(more).transform(more)
    )


def test_partial_fit_keeps_its_entries():
    encoder = fit({"x": Bins(2)}).set_params(x__n_bins=3)
    with pytest.raises(ValueError, match=r"must stay {'x': Bins\(2\)} for partial_fit"):
        encoder.partial_fit({"x": [1]})


@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize("limit", ["MAX_DISTINCT", "MAX_BYTES"])
def test_the_limit_on_distinct_values(limit, kind, monkeypatch):
    monkeypatch.setattr(counting, limit, 100 if limit == "MAX_DISTINCT" else 1100)
    values = list(map(kind, range(200)))
    encoder = TableEncoder({"x": Categories(max_size=3)}).fit({"x": values[:100] * 3})
    for table in ({"x": values}, ({"x": [x]} for x in values)):
        with pytest.raises(ValueError, match=r"column 'x' has \d+ distinct values.*use Hashed"):
            encoder.fit(table)
