"""`TableEncoder` among scikit-learn's tools: checks, pipelines, parameters, names and outputs."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks
from table_reference import MIXED, assert_encoded, encoded, mixed_table

import linfuse.sklearn
from linfuse._tables import fitting
from linfuse.sklearn import Bins, Categories, Cross, Hashed, TableEncoder

TABLE = mixed_table(60)
FRAME = pd.DataFrame(TABLE, index=range(160, 100, -1))


@pytest.mark.sampled
@estimator_checks.parametrize_with_checks([TableEncoder(encode=x) for x in ("ordinal", "onehot")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:.*go by position")
@pytest.mark.parametrize("encode", ["ordinal", "onehot-dense"])
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
def test_scikit_learns_checks_of_names_and_outputs(check, encode):
    getattr(estimator_checks, check)("TableEncoder", TableEncoder(encode=encode))


def test_a_grid_search_varies_one_entry():
    frame = pd.DataFrame({"price": np.arange(400.0) * 7 % 80, "city": list("ab") * 200})
    entries = {"price": Bins(2), "city": Categories()}
    pipeline = Pipeline([("table", TableEncoder(entries, "onehot")), ("model", Ridge(1e-3))])
    grid = {"table__price__n_bins": [2, 8, 3], "table__city__min_count": [1]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(frame, frame["price"])
    assert search.best_estimator_["table"].columns_["price"] == Bins(8)
    assert search.score(frame, frame["price"]) > 0.95
    assert entries["price"] == Bins(2)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_in_a_column_transformer(output):
    entries = {"city": Categories(), "age": Bins(3)}
    parts = [("a", TableEncoder(entries), ["age", "city"]), ("b", "passthrough", ["score"])]
    whole = ColumnTransformer(parts).set_output(transform=output)
    got = whole.fit_transform(pl.DataFrame(TABLE) if output == "polars" else FRAME)
    assert_encoded(np.asarray(got), encoded(entries | {"score": "passthrough"}, TABLE, TABLE))
    assert whole.get_feature_names_out().tolist() == ["a__city", "a__age", "b__score"]


@pytest.mark.parametrize("by_config", [False, True])
@pytest.mark.parametrize("encode", ["ordinal", "onehot-dense"])
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames_as_output(library, encode, by_config):
    encoder = TableEncoder(MIXED, encode).set_output(
        transform=None if by_config else library.__name__
    )
    with sklearn.config_context(transform_output=library.__name__ if by_config else "default"):
        got = clone(encoder).fit_transform(FRAME)
        assert encoder.fit(FRAME).transform(FRAME[:0]).shape == (0, got.shape[1])
    assert isinstance(got, library.DataFrame)
    assert list(got.columns) == encoder.get_feature_names_out().tolist()
    assert library is pl or got.index.equals(FRAME.index)
    assert_encoded(got.to_numpy(), encoded(MIXED, TABLE, TABLE, encode))


def test_the_encoders_own_output_wins_over_the_configuration():
    with sklearn.config_context(transform_output="pandas"):
        got = TableEncoder(MIXED, "onehot").set_output(transform="default").fit_transform(FRAME)
    assert scipy.sparse.issparse(got)


def test_parameters():
    encoder = TableEncoder({"a__b": Bins(2), 3: Hashed(4), "c": "passthrough"})
    assert encoder.get_params(deep=False).keys() == {"columns", "encode", "dtype"}
    assert encoder.set_params(**encoder.get_params()).get_params()["a__b__n_bins"] == 2
    encoder.set_params(a__b__n_bins=None, a__b__edges=[1], **{"3__size": 5})
    assert encoder.columns == {"a__b": Bins(edges=[1]), 3: Hashed(5), "c": "passthrough"}
    with pytest.raises(ValueError, match=r"must be among .*'3__size'.* got 'c__size'"):
        encoder.set_params(c__size=2)
    assert TableEncoder({"a": Hashed}).get_params().keys() == {"a", "columns", "encode", "dtype"}


def test_a_clone_is_not_fitted():
    twin = clone(TableEncoder(MIXED, "onehot", "float64").fit(FRAME))
    assert (twin.columns, twin.encode, twin.dtype) == (MIXED, "onehot", "float64")
    for name in (
        "transform",
        "transform_row",
        "inverse_transform",
        "get_feature_names_out",
        "save",
    ):
        with pytest.raises(NotFittedError):
            getattr(twin, name)(TABLE)


def test_what_a_fit_shows():
    table = {"a": [1.0, 2.0, 3.0, 4.0], "ignored": [[]] * 4, "b": ["y", "x", None, "y"]}
    encoder = TableEncoder({"b": Categories(), "a": Bins(2)}).fit(table)
    assert (encoder.n_features_in_, encoder.feature_names_in_.tolist()) == (3, list(table))
    encoder.boundaries_["a"][:], encoder.categories_["b"][:] = 0, "changed"
    assert encoder.boundaries_["a"].tolist() == [3]
    assert encoder.categories_["b"].tolist() == ["x", "y"]


def test_the_names_of_a_one_hot():
    table = {"a": [1.0, None], "b": ["other", "x_0"], "c": [1, 2], "b_x": [1, 2], "d": [0.5, 1]}
    entries = {"a": Categories(), "b": Categories(), "c": Hashed(1), "b_x": Bins(1)}
    entries |= {"ab": Cross(["a", "b"], 2), "d": "passthrough"}
    assert TableEncoder(entries, "onehot").fit(table).get_feature_names_out().tolist() == [
        *("a_1", "a_other", "a_missing", "b_other", "b_x_0", "b_other_", "b_missing"),
        *("c_0", "c_missing", "b_x_0_", "b_x_missing", "ab_0", "ab_1", "d"),
    ]


def test_the_names_for_a_matrix():
    encoder = TableEncoder({1: Bins(2), 0: Bins(2), "both": Cross([0, 1], 2)}).fit(np.eye(2))
    assert encoder.get_feature_names_out().tolist() == ["x1", "x0", "both"]
    assert encoder.get_feature_names_out(["a", "b"]).tolist() == ["b", "a", "both"]


def test_a_matrix_and_a_frame_meet_by_position():
    frame = pd.DataFrame({"a": [1, 2], "b": [4, 3]})
    for fitted, served in ((frame, frame.to_numpy()), (frame.to_numpy(), frame)):
        with pytest.warns(UserWarning, match="go by position") as caught:
            assert TableEncoder().fit(fitted).transform(served).tolist() == [[0, 1], [1, 0]]
        assert caught[0].filename == __file__


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("encode", ["ordinal", "onehot", "onehot-dense"])
def test_inverse_transform(encode, output):
    day = pd.Timestamp("2020-01-01", tz="Asia/Tokyo")
    columns = {
        "bins": (Bins(2, strategy="uniform"), [0, 8, None], [2, 6, None]),
        "edges": (Bins(edges=[2, 4]), [1, 2, 9], [None, 3, 4]),
        "text": (Categories(max_size=1), ["a", "b", None], ["a", None, None]),
        "ints": (Categories(), [2**63 + 1, 1, None], [2**63 + 1, 1, None]),
        "cents": (Categories(), *[[Decimal("0.10"), Decimal(2), None]] * 2),
        "days": (Categories(), [day, None, day], [day, None, day]),
        "blank": (Bins(2), [None] * 3, [None] * 3),
        "hashed": (Hashed(3), [1, 2, None], [None] * 3),
        "cross": (Cross(["bins", "text"], 3), [0] * 3, [None] * 3),
        "passed": ("passthrough", [0.5, 0, None], [0.5, 0, None]),
    }
    entries, table, wanted = ({k: x[part] for k, x in columns.items()} for part in range(3))
    encoder = TableEncoder(entries, encode).set_output(
        transform=None if encode == "onehot" else output
    )
    got = encoder.inverse_transform(result := encoder.fit_transform(table))
    assert dict(zip(columns, got.T.tolist(), strict=True)) == wanted
    assert encoder.inverse_transform(result[:0]).shape == (0, len(columns))


def test_the_automatic_choice_and_its_repr(monkeypatch):
    monkeypatch.setattr(fitting, "AUTOMATIC_CATEGORIES", 20)
    k = np.arange(42)
    table = pa.table(
        {
            "few": k % 16,
            "many": k % 17,
            "halves": k % 3 / 2,
            "whole": np.where(k, k % 3, np.nan),
            "flag": k > 3,
            "codes": pa.array(k % 20).dictionary_encode(),
            "words": (k % 20).astype(str),
            "ids": (k % 21).astype(str),
            "day": [dt.date(2020, 1, 1)] * 42,
            "blank": [None] * 42,
        }
    )
    wanted = dict.fromkeys(table.column_names, Categories())
    wanted |= dict.fromkeys(["many", "halves", "day"], Bins(16)) | {"ids": Hashed(2**18)}
    assert repr(TableEncoder()) == "TableEncoder()"
    for form in (table, table.to_pandas(), (table.slice(start, 6) for start in range(0, 42, 6))):
        encoder = TableEncoder(encode="onehot").fit(form)
        assert (encoder.columns_, encoder.columns) == (wanted, None)
    assert "    'many': Bins(16),\n" in repr(encoder)
    written = eval(repr(encoder), vars(linfuse.sklearn).copy())
    assert (written.columns, written.encode) == (wanted, "onehot")


def test_entries_print_as_they_are_written():
    for written in [
        "Bins(3, strategy='uniform')",
        "Bins(edges=[1, 2.5])",
        "Categories(min_count=2, max_size=3)",
        "TableEncoder({'a': Cross(['b', 1], 9)}, dtype='int8')",
    ]:
        assert repr(eval(written)) == written


def test_a_cross_is_not_named_after_an_ignored_column():
    encoder = TableEncoder({"a": Categories(), "b": Cross(["a"], 5)}).fit(
        {"a": [1], "b": [1], 2: [1]}
    )
    assert encoder.get_feature_names_out(["x", "y", "z"]).tolist() == ["x", "b"]


def test_a_whole_entry_is_a_parameter_too():
    given = {"a": Categories(), "b__c": Bins(2), "encode": Bins(3)}
    encoder = TableEncoder(given).set_params(a__n_bins=5, a=Bins(4), b__c="passthrough")
    assert encoder.columns == {"a": Bins(5), "b__c": "passthrough", "encode": Bins(3)}
    assert given["a"] == Categories()
    assert [encoder.get_params()[key] for key in ("a", "encode")] == [Bins(5), "ordinal"]
    with pytest.raises(ValueError, match="only if columns names it"):
        TableEncoder().set_params(a__n_bins=4)
