"""Tables of many columns, in each container, size and form of result, against the reference."""

import itertools
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import table_reference as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from table_forms import chunked, rows_of, sliced
from table_reference import MIXED, assert_encoded, mixed_table

import linfuse as lf
from linfuse._tables import counting, encoding
from linfuse._tables.kernels.plans import allocate
from linfuse.runtime.cpu.native import POOLED_BYTES
from linfuse.sklearn import Bins, Categories, Cross, Hashed, TableEncoder
from linfuse.sklearn._sparse import csr

ENCODINGS = "ordinal", "onehot", "onehot-dense"
DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64".split()


def arrow_with(change):
    return lambda x: pa.table({name: change(pa.array(own)) for name, own in x.items()})


CONTAINERS = {
    "dict": dict,
    "rows": rows_of,
    "pandas": pd.DataFrame,
    "pandas objects": lambda x: pd.DataFrame(x, dtype=object),
    "pandas nullable": lambda x: pd.DataFrame(x).convert_dtypes(),
    "pandas categorical": lambda x: pd.DataFrame(x).astype("category"),
    "polars": pl.DataFrame,
    "batch": pa.record_batch,
    "sliced": arrow_with(sliced),
    "chunked": arrow_with(chunked),
    "dictionaries": arrow_with(lambda x: chunked(x.dictionary_encode())),
}


@pytest.fixture
def small_parts(monkeypatch):
    """A few hundred rows then take several strips, tasks and slabs."""
    monkeypatch.setattr(encoding, "STRIP_CODES", 256)
    monkeypatch.setattr(encoding, "COPIED_ROWS", 50)
    monkeypatch.setattr(encoding, "SLAB_CODES", 777)
    monkeypatch.setattr(counting, "TASK_ROWS", 40)
    monkeypatch.setattr(counting, "FEW_ROWS", 16)


@pytest.fixture(params=[1, 2])
def threads(request):
    before = lf.get_num_threads()
    lf.set_num_threads(request.param)
    yield
    lf.set_num_threads(before)


@st.composite
def entries_and_sources(draw):
    """Each entry but a cross reads a copy of one of `mixed_table`'s columns."""
    counts, sizes = st.integers(1, 6), st.integers(1, 40)
    limited = st.builds(Categories, min_count=counts, max_size=st.none() | counts)
    for_text = limited | st.builds(Hashed, sizes)
    for_fractions = st.builds(Bins, counts) | st.just(Bins(edges=[0, 2.5])) | st.just("passthrough")
    choices = {"price": for_fractions, "score": for_fractions | limited, "city": for_text}
    choices |= {"user": for_text, "floor": for_text | for_fractions}
    entries, sources = {}, {}
    for name in map("c{}".format, range(draw(st.sampled_from([9, 1, 2, 3, 4, 7, 8, 17])))):
        coded = [other for other, entry in entries.items() if entry != "passthrough"]
        if coded and draw(st.integers(0, 3)) == 3:
            parts = st.lists(st.sampled_from(coded), min_size=1, max_size=4)
            entries[name] = Cross(draw(parts), draw(sizes))
        else:
            sources[name] = draw(st.sampled_from(list(choices)))
            entries[name] = draw(choices[sources[name]])
    return {name: entries[name] for name in draw(st.permutations(list(entries)))}, sources


@pytest.mark.sampled
@pytest.mark.parametrize("encode", ENCODINGS)
@pytest.mark.parametrize("container", CONTAINERS)
@settings(max_examples=6)
@given(
    drawn=entries_and_sources(), first=st.sampled_from(list(CONTAINERS)), rows=st.integers(1, 200)
)
def test_any_entries(container, encode, small_parts, drawn, first, rows):
    entries, sources = drawn
    tables = mixed_table(90, rows), mixed_table(rows + 30, 1)
    fitted, served = ({name: x[own] for name, own in sources.items()} for x in tables)
    encoder = TableEncoder(entries, encode).fit(CONTAINERS[first](fitted))
    wanted = reference.encoded(entries, fitted, served, encode)
    assert_encoded(encoder.transform(CONTAINERS[container](dict(reversed(served.items())))), wanted)
    assert_encoded(np.array([encoder.transform_row(row) for row in rows_of(served)]), wanted)
    if encode != "onehot":
        frame = encoder.set_output(transform="pandas").transform(CONTAINERS[container](served))
        assert_encoded(frame.to_numpy(), wanted)


@pytest.mark.sampled
@pytest.mark.parametrize("encode", ENCODINGS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype(dtype, encode):
    table = mixed_table(70)
    entries = {k: x for k, x in MIXED.items() if x != "passthrough" or dtype.startswith("float")}
    if (dtype, encode) == ("bool", "ordinal"):
        entries = {"price": Bins(1), "user": Hashed(1), "both": Cross(["price", "user"], 2)}
    encoder = TableEncoder(entries, encode, dtype)
    wanted = reference.encoded(entries, table, table, encode, dtype)
    assert_encoded(encoder.fit_transform(pa.table(table)), wanted)
    assert_encoded(encoder.transform_row(rows_of(table)[5]), wanted[5])


@pytest.mark.parametrize("encode", ENCODINGS)
def test_each_short_length(encode, cpu):
    table = mixed_table(80)
    encoder = TableEncoder(MIXED, encode).fit(arrow := pa.table(table))
    wanted = reference.encoded(MIXED, table, table, encode)
    for start, rows in itertools.product([0, 1, 7, 8], [*range(20), 31, 32, 33, 63, 64, 65]):
        assert_encoded(encoder.transform(arrow.slice(start, rows)), wanted[start : start + rows])


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 40])
def test_each_number_of_entries(count, rng, cpu):
    x = rng.integers(0, 5, (77, count))
    encoder = TableEncoder(dict.fromkeys(range(count), Bins(edges=[1, 2, 3, 4]))).fit(x)
    for rows in (1, 3, 4, 8, 9, 77):
        assert_encoded(encoder.transform(x[:rows]), x[:rows].astype("int32"))


@pytest.mark.sampled(one_in=3)
@pytest.mark.parametrize("encode", ENCODINGS)
@pytest.mark.parametrize("container", ["polars", "pandas objects"])
def test_sizes_beyond_the_real_strips_and_slabs(container, encode, threads):
    table, times = mixed_table(1001), encoding.COPIED_ROWS // 1001 + 2
    entries = MIXED | {"floor": Categories(min_count=2 * times, max_size=4)}
    long = CONTAINERS[container]({name: own * times for name, own in table.items()})
    wanted = np.tile(reference.encoded(MIXED, table, table, encode), (times, 1))
    assert_encoded(TableEncoder(entries, encode).fit_transform(long), wanted)


@pytest.mark.parametrize("kind", [int, "a rather long name with the number {}".format, str])
@pytest.mark.parametrize("room", [3, 1 << 15])
def test_many_categories(kind, room, rng, threads, monkeypatch):
    monkeypatch.setattr(counting, "FEW_ROWS", 16)
    monkeypatch.setattr(counting, "TASK_ROWS", 400)
    monkeypatch.setattr(counting, "FEW_DISTINCT", room)
    values = list(map(kind, rng.integers(0, 2000, 1500).tolist()))
    entry, served = Categories(max_size=1000), list(map(kind, range(2000)))
    got = TableEncoder({"x": entry}).fit({"x": values}).transform({"x": served})
    known = reference.vocabulary(values, entry)
    assert got[:, 0].tolist() == reference.category_codes(served, known)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "objects": lambda x: x.astype(object),
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_matrices(layout, rng, small_parts):
    x = rng.integers(0, 6, (130, 5)).astype(float)
    x[::7, 1:] = np.nan
    entries = {3: Bins(3), 1: Categories(), 4: "passthrough", 0: Hashed(9), "x": Cross([1, 3], 5)}
    lists = {k: [None if v != v else v for v in own] for k, own in enumerate(x.T.tolist())}
    got = TableEncoder(entries).fit_transform(LAYOUTS[layout](x))
    assert_encoded(got, reference.encoded(entries, lists, lists))


def test_a_broadcast_column():
    table = {"a": np.broadcast_to(7, 100), "b": np.broadcast_to(2.5, 100)}
    got = TableEncoder({"a": Categories(), "b": "passthrough"}).fit_transform(table)
    assert_encoded(got, np.array([[0, 2.5]] * 100))


@pytest.mark.parametrize("encode", ENCODINGS)
def test_an_empty_list_of_rows(encode):
    encoder = TableEncoder(MIXED, encode).fit(mixed_table(9))
    assert encoder.transform([]).shape == (0, len(encoder.get_feature_names_out()))


@pytest.mark.parametrize(
    ("scale", "digits"),
    [(18, ["1.5", "-0.333333333333333333", "9.007199254740993"]), (30, ["7e-30"])],
)
def test_decimals_of_any_scale_pass_through_as_the_nearest_floats(scale, digits):
    values, encoder = list(map(Decimal, digits)), TableEncoder({"x": "passthrough"})
    got = encoder.fit_transform({"x": pa.array([*values, None], pa.decimal128(38, scale))})
    assert_encoded(got[:, 0], np.array([*map(float, digits), np.nan]))
    assert [encoder.transform_row({"x": x})[0] for x in values] == list(map(float, digits))


def test_scipy_copies_no_part_of_a_large_result():
    size = POOLED_BYTES // 4
    parts = allocate([size], np.dtype("f4")), allocate([size], np.dtype("i4"))
    parts[1][:] = 0
    matrix = csr((*parts, np.arange(size + 1, dtype="i4")), (size, 1))
    assert np.shares_memory(matrix.data, parts[0]) and np.shares_memory(matrix.indices, parts[1])


def test_a_one_hot_wider_than_int32():
    size = 2**31 - 2
    encoder = TableEncoder({"a": Hashed(size), "b": Hashed(size)}, "onehot")
    got = encoder.fit_transform({"a": ["x", None], "b": [5, None]})
    [a], [b] = reference.hash_codes(["x"], size), reference.hash_codes([5], size)
    assert got.shape == (2, 2 * size + 2)
    assert got.indices.tolist() == [a, size + 1 + b, size, 2 * size + 1]


def test_float32_passes_through_rounded():
    encoder = TableEncoder({"x": "passthrough"}, dtype="float32")
    values = [0.1, -0.0, 1e-60, np.inf, 20000000.5, 20000002.0, float(np.finfo("float32").max)]
    wanted = np.array(values, "float32")
    assert encoder.fit_transform({"x": values}).tobytes() == wanted.tobytes()
    assert b"".join(encoder.transform_row({"x": x}).tobytes() for x in values) == wanted.tobytes()


@pytest.mark.parametrize("type", [pa.string(), pa.string_view()], ids=str)
def test_a_few_rows_of_a_long_dictionary(type):
    words = [None if k % 7 == 0 else f"{k:05}" + "-" * (k % 20) for k in range(9000)]
    rows = [8000, 7, None, 15, 8000, 19]
    column = pa.DictionaryArray.from_arrays(pa.array(rows), pa.array(["", *words], type)[1:])
    encoder = TableEncoder({"x": Categories()}).fit({"x": column[:4]})
    assert encoder.categories_["x"].tolist() == [words[15], words[8000]]
    assert encoder.transform({"x": column})[:, 0].tolist() == [1, 3, 3, 0, 1, 2]
    assert encoder.transform({"x": column[1:3]})[:, 0].tolist() == [3, 3]
