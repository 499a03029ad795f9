"""`save` and `load`, pickles, and the samples of each stored version."""

import copy
import datetime as dt
import json
import pickle
import zoneinfo
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import DATA
from table_forms import EDGES, FORMS
from table_reference import MIXED, assert_encoded, encoded, mixed_table

from linfuse.sklearn import Bins, Categories, Cross, Hashed, TableEncoder

DAYS = pd.date_range("2020-01-01", periods=4, tz="Europe/Oslo", unit="us")
SAMPLE = {
    "price": [0.1, 2.5, None, np.inf],
    "age": [10, 20, 70, None],
    "ignored": [0] * 4,
    "city": ["Zürich", "Oslo", "Oslo", None],
    "id": [2**64 - 1, 1, 1, 1],
    "cents": [Decimal("0.10"), Decimal("2.25"), None, Decimal("0.10")],
    "when": DAYS,
    "wait": [dt.timedelta(hours=k) for k in range(4)],
    "blank": [None] * 4,
    "user": ["ada", "alan", None, "ada"],
    "score": [0.5, None, 1, 2],
}
SAMPLE_ENTRIES = {
    "price": Bins(2),
    "age": Bins(edges=[18, 65]),
    "city": Categories(min_count=1, max_size=5),
    "id": Categories(),
    "cents": Categories(),
    "when": Bins(2),
    "wait": Bins(3, strategy="uniform"),
    "blank": Categories(),
    "user": Hashed(1000),
    "city_age": Cross(["city", "age"], 100),
    "score": "passthrough",
}
"""The stored samples were fitted with these, with dtype="float32" and pandas as output."""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "encoder.json"


def reloaded(encoder, path):
    encoder.save(path)
    first, loaded = path.read_bytes(), TableEncoder.load(path)
    loaded.save(path)
    assert path.read_bytes() == first
    return loaded


def learned(encoder):
    rows = encoder.boundaries_ | encoder.categories_
    return {k: (x.dtype, x.tolist() if x.dtype == object else x.tobytes()) for k, x in rows.items()}


@pytest.mark.sampled
@pytest.mark.parametrize(
    "name",
    [
        *(f"numpy {x}" for x in "bool int8 int64 uint64 float16 float32 float64".split()),
        *("arrow string", "arrow decimal", "numpy M8[D]", "numpy M8[ns]", "numpy m8[s]"),
        *("arrow zoned M8[ns]", "python zoned time in us"),
    ],
)
def test_each_type_comes_back_to_the_bit(name, path):
    form = FORMS[name]
    values = [x for x in EDGES[form.kind] if form.holds(x)]
    if form.kind == "zoned time":  # Its local time is beyond what pandas can show.
        values = [x for x in values if x != 2**63 - 1]
    entries = {"all": Categories(), "none": Categories(min_count=99)}
    if form.kind != "text":
        edges = form.column(sorted(values)[:3])
        entries |= {"bins": Bins(5), "even": Bins(3, strategy="uniform"), "at": Bins(edges=edges)}
    table = form.table(dict.fromkeys(entries, form.column(values)))
    encoder = TableEncoder(entries, "onehot-dense").fit(table)
    for twin in (reloaded(encoder, path), pickle.loads(pickle.dumps(encoder))):
        assert learned(twin) == learned(encoder)
        assert twin.get_feature_names_out().tolist() == encoder.get_feature_names_out().tolist()
        assert_encoded(twin.transform(table), result := encoder.transform(table))
        assert twin.inverse_transform(result).tolist() == encoder.inverse_transform(result).tolist()
    assert learned(TableEncoder.load(path).fit(table)) == learned(encoder)


@settings(max_examples=25)
@given(
    names=st.lists(st.text(st.characters()) | st.integers(), min_size=1, max_size=3, unique=True),
    texts=st.lists(st.text(), min_size=1),
)
def test_any_characters(names, texts, path):
    table = dict.fromkeys(names, texts)
    loaded = reloaded(TableEncoder().fit(table), path)
    assert list(loaded.columns) == names
    assert loaded.categories_[names[0]].tolist() == sorted(set(texts))
    assert_encoded(loaded.transform(table), encoded(loaded.columns, table, table))


def test_the_form_of_the_result_is_kept(path):
    encoder = TableEncoder(MIXED, "onehot-dense", np.float64).set_output(transform="polars")
    wanted = encoder.fit_transform(table := mixed_table(30))
    for twin in (
        reloaded(encoder, path),
        pickle.loads(pickle.dumps(encoder)),
        copy.deepcopy(encoder),
    ):
        assert isinstance(got := twin.transform(table), pl.DataFrame) and got.equals(wanted)
        assert (twin.columns, twin.feature_names_in_.tolist()) == (MIXED, list(table))


@pytest.mark.parametrize("label", [np.int64(1), 1.0])
def test_labels_that_equal_an_int(label, path):
    encoder = TableEncoder({1: Categories()}).fit({label: ["a"], ("not", "used"): [0], 0.5: [0]})
    assert reloaded(encoder, path).transform({1: ["a", "b"]}).tolist() == [[0], [1]]


def test_a_fit_on_a_matrix(path):
    loaded = reloaded(TableEncoder().fit(np.eye(2)), path)
    assert loaded.transform(np.eye(2)).tolist() == [[1, 0], [0, 1]]
    assert loaded.get_feature_names_out().tolist() == ["x0", "x1"]


@pytest.mark.parametrize("entries", [MIXED, None], ids=["given", "chosen"])
def test_a_pickle_goes_on_learning_and_a_file_does_not(entries, path):
    encoder, more = TableEncoder(entries).fit(mixed_table(40)), mixed_table(50, 1)
    twin = pickle.loads(pickle.dumps(encoder))
    assert learned(twin.partial_fit(more)) == learned(encoder.partial_fit(more))
    with pytest.raises(ValueError, match="lacks after load; call fit, or keep it by pickle"):
        pickle.loads(pickle.dumps(reloaded(encoder, path))).partial_fit(more)


@pytest.mark.parametrize("suffix", ["json", "pickle"])
def test_the_samples_of_version_1(suffix):
    file = DATA / f"table_encoder_v1.{suffix}"
    encoder = TableEncoder.load(file) if suffix == "json" else pickle.loads(file.read_bytes())
    wanted = [
        [0, 0, 1, 1, 0, 0, 0, 1, 814, 56, 0.5],
        [1, 1, 0, 0, 1, 0, 1, 1, 733, 56, np.nan],
        [2, 2, 0, 0, 3, 1, 2, 1, 1000, 30, 1],
        [1, 3, 3, 0, 0, 1, 2, 1, 814, 10, 2],
    ]
    assert encoder.columns == SAMPLE_ENTRIES
    assert_encoded(encoder.transform(SAMPLE).to_numpy(), np.array(wanted, "float32"))
    if suffix == "pickle":
        more = SAMPLE | {"city": ["Bern"] * 4, "when": DAYS + dt.timedelta(9)}
        fresh = TableEncoder(SAMPLE_ENTRIES).fit(SAMPLE)
        assert learned(encoder.partial_fit(more)) == learned(fresh.partial_fit(more))


def test_a_pickle_of_a_later_version():
    state = TableEncoder().__getstate__() | {"_version": 2}
    with pytest.raises(ValueError, match="version 1, got 2"):
        TableEncoder().__setstate__(state)


def places(node, above=()):
    children = (
        node.items() if isinstance(node, dict) else enumerate(node) if type(node) is list else ()
    )
    for key, child in children:
        yield (*above, key)
        yield from places(child, (*above, key))


def test_a_file_with_any_field_changed_is_refused_or_works(path, some_of):
    text = (DATA / "table_encoder_v1.json").read_text("ascii")
    others = [..., None, True, -1, 0.5, 10**400, float("nan"), "UTC", "text", "int8", [], [[]], {}]
    for *above, key in some_of(places(json.loads(text)), one_in=4):
        for other in others:
            node = fields = json.loads(text)
            for step in above:
                node = node[step]
            node[key] = other
            if other is ...:
                del node[key]
            path.write_text(json.dumps(fields))
            try:
                loaded = TableEncoder.load(path)
            except ValueError as error:
                assert "encoder.json' is no saved TableEncoder: " in str(error)
                continue
            result = loaded.transform(dict.fromkeys(loaded.columns, (None,)))
            assert result.shape == (1, len(loaded.columns))
            if key != "zone":  # Only times that are shown need a zone that this machine knows.
                assert loaded.inverse_transform(result).shape == result.shape


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("]\n}", "", "not JSON"),
        ("TableEncoder", "Bucketizer", '"format": "linfuse.TableEncoder"'),
        ('"version": 1', '"version": 2', "version 2"),
        ('"Oslo"', '"\\u00ff"', "'city', categories must be distinct, and in ascending order"),
        ("[18, 65]", "[65, 18]", "'age', edges must be in ascending order"),
        ('"n_bins": 3', '"n_bins": 4', r"'wait', edges must be n_bins \+ 1"),
        ('"name": "id"', '"name": "city"', "same name"),
        ('"name": "id"', '"name": "other"', "'other' must be a column of the table"),
        ('"Europe/Oslo"', "null", "'when', zone must be"),
    ],
)
def test_a_damaged_file(old, new, message, path):
    path.write_text((DATA / "table_encoder_v1.json").read_text("ascii").replace(old, new))
    with pytest.raises(ValueError, match=message):
        TableEncoder.load(path)


@pytest.mark.costly
def test_another_process_gives_the_same_codes(path, run_sharing):
    encoder = TableEncoder(MIXED).fit(table := mixed_table(40))
    encoder.save(path)
    script = f"""
        import polars as pl
        from linfuse.sklearn import TableEncoder
        pl.Series(["other", "codes", "Oslo"], dtype=pl.Categorical)
        table = pl.DataFrame({table!a}).cast({{pl.String: pl.Categorical}})
        print(TableEncoder.load({str(path)!r}).transform(table).tolist())
    """
    assert run_sharing(script, PYTHONHASHSEED="7").strip() == str(encoder.transform(table).tolist())


@pytest.mark.parametrize(
    "edges",
    [
        [0.1, Decimal("0.5")],
        [dt.date(2020, 1, 1), dt.datetime(2021, 1, 1, 3)],
        [pd.Timestamp("2020-01-01 00:00:00.000000001"), dt.datetime(2021, 1, 1)],
        [dt.datetime(2020, 10, 25, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))],
    ],
)
def test_a_pickle_goes_on_learning_whatever_objects_its_edges_were(edges):
    encoder = TableEncoder({"x": Bins(edges=edges)}).fit({"x": edges})
    twin = pickle.loads(pickle.dumps(encoder)).partial_fit({"x": edges})
    assert twin.columns_ == encoder.columns_
    assert hash(twin.columns_["x"]) == hash(encoder.columns_["x"])


@pytest.mark.parametrize("other", [[0.1], [np.timedelta64(0, "s")], []])
def test_edges_that_only_look_alike_differ(other):
    assert Bins(edges=[np.float32(0.1)]) != Bins(edges=other) != Bins(edges=[0])
