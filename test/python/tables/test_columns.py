"""Tables, columns and lists reach each front door with their values, nulls and names."""

import bisect
import collections
import subprocess
import sys
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exporting import rewritten
from numpy import inf, nan
from numpy.testing import assert_array_equal

import linfuse as lf
from linfuse._tracing.labelled import column_names
from linfuse.runtime.inputs.arrays import as_array
from linfuse.runtime.inputs.frames import columns_of_objects, read_columns

BIG = 1_700_000_000_000_000_001
TWO = pa.table({"age": [20.0, 60], "income": [9000.0, 3000]})


class Stream:
    """A table of a library that only the Arrow C interface knows."""

    def __init__(self, table):
        self._table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self._table.__arrow_c_stream__(requested_schema)


LIBRARIES = {
    "arrow": lambda table: table,
    "chunks": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "polars": pl.from_arrow,
    "backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda table: table.to_pandas(integer_object_nulls=True),
    "narwhals": narwhals.from_native,
    "stream": Stream,
}


def libraries(*names):
    names = names or LIBRARIES
    return pytest.mark.parametrize("make", [LIBRARIES[name] for name in names], ids=list(names))


def listed(columns):
    """For each column its dtype, scale and values, with None for a null."""
    found = {}
    for block in columns.blocks:
        missing = block.values != block.values if block.missing is None else block.missing
        for k, position in enumerate(block.positions):
            values = np.where(missing[:, k], None, block.values[:, k].astype(object)).tolist()
            found[position] = (block.values.dtype.name, block.scale, values)
    return [found[position] for position in range(len(found))]


@libraries()
def test_each_column_keeps_its_type_name_and_nulls(make):
    wide = pa.array([Decimal(50), Decimal("0.5")], pa.decimal128(38, 30))
    given = {"i": [BIG, None], "b": [True, None], "f": np.float32([1.5, nan]), "j": [1, 2]}
    given |= {"d": [None, Decimal("-1.10")], "wide": wide, "none": [None, None]}
    columns = read_columns(make(pa.table(given)), "x")
    assert (columns.shape, columns.names) == ((2, 7), tuple(given))
    assert listed(columns) == [
        ("int64", None, [BIG, None]),
        ("bool", None, [True, None]),
        ("float32", None, [1.5, None]),
        ("int64", None, [1, 2]),
        ("int64", 2, [None, -110]),
        ("int64", 1, [500, 5]),
        ("float64", None, [None, None]),
    ]


@pytest.mark.parametrize(
    "column",
    [
        pd.array([BIG, None, 3]),
        pd.Categorical.from_codes([1, -1, 0], [3, BIG]),
        pd.Index([BIG, pd.NA, 3], object),
        pd.Series([BIG, nan, 3.0], dtype=object),
        pl.Series([BIG, None, 3], dtype=pl.Int128),
        pa.array([0, BIG, None, 3])[1:],
        pa.array([BIG, None, 3]).dictionary_encode(),
    ],
    ids=lambda column: type(column).__name__,
)
def test_one_column(column):
    columns = read_columns(column, "x")
    assert (columns.shape, columns.names) == ((3,), None)
    assert listed(columns) == [("int64", None, [BIG, None, 3])]


def test_a_slice_of_an_arrow_table():
    table = pa.table({"f": [0.0, None, 2], "i": [0, BIG, 2], "n": pa.array([None, 1, 2], "int8")})
    for part in (table[1:], table.to_batches()[0][1:], pa.concat_tables([table[:0], table[1:]])):
        values = [column[2] for column in listed(read_columns(part, "x"))]
        assert values == [[None, 2], [BIG, 2], [1, 2]]


def test_what_is_no_table_is_left_alone():
    for value in (np.ones(2), [1], 1.5, da.ones(2), TWO.to_reader(), "text"):
        assert read_columns(value, "x") is None


@libraries("arrow", "polars", "backed", "objects")
@pytest.mark.parametrize("values", [["1"], [[1]]], ids=str)
def test_a_column_of_no_numbers_is_named(make, values):
    with pytest.raises(TypeError, match="column 't' of x has the type"):
        lf.sum(make(pa.table({"n": [1.0], "t": values})))


def test_other_refusals():
    with pytest.raises(TypeError, match=r"x is a lazy frame.*collect it"):
        lf.jit(lambda x: x)(pl.LazyFrame({"a": [1]}))
    with pytest.raises(ValueError, match=r"column 'd' of x has decimals.*round"):
        read_columns(pl.DataFrame({"d": [Decimal(2**63 - 1)]}), "x")
    with pytest.raises(TypeError, match=r"column 'd' of x holds decimals.*apply_buckets"):
        lf.sum(pl.DataFrame({"d": [Decimal(1)]}))


def test_objects_get_a_type_for_each_column():
    rows = [[BIG, 1, True, 2**63], [nan, 2.5, None, 1]]
    for given in (rows, np.array(rows, object)):
        assert listed(columns_of_objects(given, "x")) == [
            ("int64", None, [BIG, None]),
            ("float64", None, [1, 2.5]),
            ("bool", None, [True, None]),
            ("uint64", None, [2**63, 1]),
        ]
    with pytest.raises(ValueError, match=f"column 1 of x has the int {BIG}"):
        columns_of_objects([[0, BIG], [0, 0.5]], "x")


def test_wide_frames_come_in_few_blocks_and_long_ones_uncopied():
    for make in (pd.DataFrame, pl.DataFrame):
        assert len(read_columns(make(np.ones((2, 500))), "x").blocks) == 1
        frame = make({"a": np.ones(20_000), "i": np.arange(20_000), "b": np.zeros(20_000)})
        for block in read_columns(frame, "x").blocks:
            first = frame[frame.columns[block.positions[0]]]
            assert np.shares_memory(block.values, first.to_numpy())
            assert np.shares_memory(as_array(first, "x"), first.to_numpy())
    matrix = np.ones((20_000, 3))
    assert np.shares_memory(as_array(pd.DataFrame(matrix, copy=False), "x"), matrix)


@pytest.mark.slow
def test_pandas_and_polars_need_no_pyarrow():
    code = """import sys; sys.modules["pyarrow"] = None
import decimal, pandas as pd, polars as pl
from linfuse.runtime.inputs.frames import read_columns
for make in (pd.DataFrame, pl.DataFrame):
    table = make({"b": [True, None], "d": [decimal.Decimal(1), None]})
    print(len(read_columns(table, "x").blocks))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["2", "2"]


@libraries("arrow", "polars", "backed", "objects")
def test_one_array_is_exact_or_refused_in_every_call(make):
    function = lf.jit(lambda x: np.asarray(x) + 0)
    for _ in range(3):
        got = function(make(pa.table({"i": [2**60, None], "b": [True, False], "f": [0.5, 1]})))
        assert_array_equal(got, np.array([[2**60, 1, 0.5], [nan, 0, 1]]), strict=True)
    for ints, cause in (([BIG, None], "nulls"), ([2**63 - 1, 0], "other columns")):
        with pytest.raises(ValueError, match=f"column 'i' of x has the int {ints[0]}.*{cause}"):
            function(make(pa.table({"i": ints, "b": [True, False], "f": [0.5, 1]})))


@pytest.mark.parametrize(
    "x",
    [
        pd.DataFrame({"b": [True], "f": [1.0]}),
        pd.Series([2**62], dtype=object),
    ],
    ids=lambda x: type(x).__name__,
)
def test_what_became_numbers_does_not_compute_as_numbers(x):
    with pytest.raises(TypeError, match=r"add on (bools|objects)"):
        lf.jit(lambda x: x + x)(x)


@libraries("arrow", "polars", "backed", "objects")
@pytest.mark.sampled
def test_a_null_is_no_bool_and_no_integer(make):
    table = make(pa.table({"a": [True, True], "b": [False, None]}))
    for call in (lf.any, lf.jit(lambda x: lf.where(x, 1, 0)), lambda x: lf.any([x["b"]])):
        with pytest.raises(ValueError, match=r"bools with nulls.*fill"):
            call(table)
    assert lf.bucketize(table, [0.5]).tolist() == [[1, 0], [1, 1]]
    assert lf.apply_buckets(table, [0.5], nan="own").tolist() == [[1, 0], [1, 2]]
    for convert, dtype in ((lf.asarray, "int64"), (lf.astype, "bool")):
        for values in ([1, None], [0.0, None]):
            with pytest.raises(ValueError, match=f"column 'n' of .* has nulls.*{dtype}"):
                convert(make(pa.table({"n": values})), dtype)


@libraries("arrow", "polars", "backed", "objects")
def test_a_table_is_rounded_on_request(make):
    given = {"i": [BIG, None], "b": [True, None], "d": [Decimal("0.3"), None], "f": [0.5, 1]}
    table, right = make(pa.table(given)), np.array([[BIG, 1, 0.3, 0.5], [nan, nan, nan, 1]])
    for dtype in ("float64", "float32"):
        for convert in (lf.asarray, lf.astype):
            assert_array_equal(convert(table, dtype), right.astype(dtype), strict=True)
    assert_array_equal(lf.asarray([table["i"]], "float64"), right.T[:1])
    assert_array_equal(lf.jit(lambda x: lf.asarray(table, "float64") + x)(0), right)


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: pl.Series("e", rows, pl.Array(pl.Int64, 2)),
        lambda rows: pl.Series("e", [x and dict(zip("ab", x, strict=True)) for x in rows]),
        lambda rows: pa.array([[0, 0], *rows], pa.list_(pa.int64(), 2))[1:],
        lambda rows: pa.chunked_array([rows[:1], rows[1:]], pa.list_(pa.int64(), 2)),
    ],
    ids=["Array", "Struct", "slice", "chunks"],
)
def test_a_column_of_rows_is_a_matrix(make):
    rows = [[BIG, 2], [3, 4]]
    for add in (lf.add, lf.jit(lambda x, y: lf.add(x, y))):
        assert add(make(rows), 0).tolist() == rows
    columns = read_columns(make([[BIG, None], None, [3, 4]]), "x")
    assert (columns.shape, columns.names) == ((3, 2), None)
    assert [values for *_, values in listed(columns)] == [[BIG, None, 3], [None, None, 4]]


def test_a_column_of_matrices():
    kind = pl.Array(pl.Int64, (1, 2))
    assert lf.asarray(pl.Series([[[BIG, 2]]], dtype=kind)).tolist() == [[[BIG, 2]]]
    with pytest.raises(ValueError, match="would be rounded"):
        lf.asarray(pl.Series([[[BIG, None]]], dtype=kind))


def test_a_float_beside_decimals_is_its_digits():
    columns = read_columns(pd.Series([Decimal("1.5"), 0.1, nan, 2.0]), "x")
    assert listed(columns) == [("int64", 1, [15, 1, None, 20])]


def test_numpy_rounds_a_traced_list_as_it_does_any():
    def lists(x):
        y = x.copy()
        y[:] = [x.max(), x.min() / 2]
        both, whole = [x.max(), x.mean()], np.asarray([x.max(), 0.5], "int64")
        return np.array(both), np.max(both), x * both, np.maximum(x, both), whole, y

    x = np.array([BIG, 2])
    for got, right in zip(lf.jit(lists)(x), lists(x), strict=True):
        assert_array_equal(got, right, strict=True)


EDGES = [-inf, -BIG, 0.5, BIG, BIG + 1, 2**64 - 1, inf]


@pytest.mark.parametrize("wrap", [lambda f: f, pytest.param(lf.jit, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "x", [np.array([-BIG, 0, BIG, BIG + 1]), np.array([-inf, 0.5, BIG, inf])], ids=["int", "float"]
)
@pytest.mark.costly
def test_a_mixed_list_is_exact_as_boundaries(x, wrap):
    def search(x, edges):
        return lf.bucketize(x, edges), lf.digitize(x, edges[::-1])

    left = [bisect.bisect_left(EDGES, each) for each in x.tolist()]
    falling = [len(EDGES) - bisect.bisect_right(EDGES, each) for each in x.tolist()]
    assert_array_equal(wrap(search)(x, EDGES), [left, falling])


@pytest.mark.costly
def test_a_list_of_boundaries_may_become_large_under_jit():
    x, function = np.array([BIG - 1, BIG, BIG + 1]), lf.jit(lambda x, b: lf.bucketize(x, b))
    for _ in range(3):
        assert function(x, [-inf, 5, inf]).tolist() == [2, 2, 2]
    assert function(x, [-inf, BIG, inf]).tolist() == [1, 1, 2]
    assert function(x, [-inf, np.int64(BIG), inf]).tolist() == [1, 1, 2]
    assert lf.jit(lambda x: np.searchsorted([-inf, BIG, inf], x))(x).tolist() == [1, 1, 2]
    for call in (function, lf.bucketize):
        with pytest.raises(ValueError, match="ascending"):
            call(x, [-inf, BIG, float(BIG - 1)])


@libraries("arrow", "polars", "backed")
@pytest.mark.sampled
def test_searches_of_mixed_columns_are_exact(make):
    table = make(pa.table({"i": [BIG, BIG + 1, None], "f": [0.5, None, 1e19]}))
    out = np.empty((3, 2), "int32")
    assert lf.bucketize(table, [BIG, BIG + 5], out_int32=True, out=out) is out
    assert out.tolist() == [[0, 0], [1, 2], [2, 2]]
    assert lf.searchsorted(table["i"], [BIG, nan, 0.5], side="right").tolist() == [1, 3, 0]


def test_elsewhere_a_list_that_would_be_rounded_is_refused():
    x = np.zeros(2)
    for items in (
        [BIG, 0.5],
        collections.UserList([BIG, 0.5]),
        [2**63 + 1, -1],
        [np.array([BIG, 0]), x],
    ):
        for add in (lf.add, lf.jit(lambda x, items: lf.add(x, items))):
            with pytest.raises(ValueError, match="would be rounded"):
                add(x, items)
    with pytest.raises(ValueError, match=r"x\[0\] has the int"):
        lf.sum([pd.array([BIG, None])])
    assert lf.asarray([2**63 + 1, 1]).tolist() == [2**63 + 1, 1]
    assert lf.asarray([2**60, 0.5]).tolist() == [2**60, 0.5]
    for convert in (lf.asarray, lf.jit(lf.asarray, static_argnames="dtype")):
        assert convert([BIG, 0.5], dtype="float64").tolist() == [float(BIG), 0.5]


def test_no_mask_is_dropped():
    row = np.ma.masked_greater([1.0, 99], 50)

    class Variable:
        def __array__(self, dtype=None, copy=None):
            return row

    for x in ([row, row], [[[1, 2]], [row]], [1, np.ma.masked], da.from_array(row), Variable()):
        with pytest.raises(TypeError, match="mask would be lost"):
            lf.sum(x)
    with pytest.raises(TypeError, match="mask would be lost"):
        lf.asarray([row], dtype="float32")
    assert lf.sum([np.ma.array([1, 2])]) == 3


CATEGORIES = {
    "Series": pd.Series([30, 10, None], dtype="category"),
    "Categorical": pd.Categorical(["a", "b", None], ["b", "a"]),
    "Index": pd.CategoricalIndex([1.5, 0.5, None]),
    "Enum": pl.Series(["a", "b", None], dtype=pl.Enum(["b", "a"])),
    "dictionary": pa.DictionaryArray.from_arrays([1, 0, None], [10, 30]),
    "null in the dictionary": pa.DictionaryArray.from_arrays([2, 1, 0], [None, 10, 30]),
    "Dask": dd.from_pandas(pd.Series([30, 10, None], dtype="category")),
}


@pytest.mark.parametrize("name", CATEGORIES)
def test_one_hot_of_categories_is_of_their_codes(name):
    x, codes = CATEGORIES[name], [2, 1, -1] if "null" in name else [1, 0, -1]
    assert_array_equal(lf.one_hot(indices=x, depth=3), lf.one_hot(codes, 3))
    assert_array_equal(lf.one_hot([x, x], 3), lf.one_hot([codes, codes], 3))
    assert_array_equal(lf.jit(lambda on: lf.one_hot(x, 3, on))(2), lf.one_hot(codes, 3, 2))
    with pytest.raises(TypeError, match=r"pass the(ir)? codes"):
        lf.jit(lambda x: lf.one_hot(x, 3))(x)


def test_one_hot_of_a_frame_with_gaps():
    frame = pd.DataFrame({"c": pd.Categorical([7, 5]), "b": pd.array([None, True])})
    frame = frame.assign(i=pd.array([BIG, None]), u=np.uint64([2**64 - 1, 0]), f=[0.5, 1])
    assert_array_equal(lf.one_hot(frame, 2), lf.one_hot([[1, -1, -1, -1, -1], [0, 1, -1, 0, 1]], 2))


def test_codes_without_one_meaning_are_refused():
    with pytest.raises(TypeError, match=r"cast it to a polars\.Enum"):
        lf.one_hot(pl.Series(["a"], dtype=pl.Categorical), 2)
    chunks = pa.chunked_array([pa.array([word]).dictionary_encode() for word in "ab"])
    with pytest.raises(ValueError, match="different dictionaries"):
        lf.one_hot(chunks, 2)
    assert lf.one_hot(chunks.unify_dictionaries(), 2).tolist() == [[1, 0], [0, 1]]


@libraries("arrow", "polars", "objects")
def test_frames_in_two_orders_are_not_combined(make):
    a, b = make(TWO), make(TWO.select([1, 0]))
    add = lf.jit(lambda a, b: lf.add(a, b))
    assert_array_equal(add(a, a), 2 * np.asarray(a))
    for call in (lf.add, add, lambda a, b: lf.stack([a, b]), lf.jit(lambda x, _: lf.add(x, b))):
        with pytest.raises(ValueError, match="columns are in different orders"):
            call(a, b)


@libraries("arrow", "polars", "objects", "stream")
def test_a_trace_knows_the_names_of_its_own_call(make):
    def position(x):
        assert column_names(np.asarray(x)) is None
        return column_names(x).index("age")

    function = lf.jit(position)
    assert [function(make(table)) for table in (TWO, TWO.select([1, 0]), TWO)] == [0, 1, 0]


def test_polars_frames_combine_as_in_polars():
    a, b = pl.from_arrow(TWO), pl.from_arrow(TWO.select([1, 0]))
    assert_array_equal(lf.jit(lambda a, b: a + b)(a, b), a + b)
    assert_array_equal(lf.jit(lambda a, b: lf.add(np.abs(a), b))(a, b), a + b)
    with pytest.raises(ValueError, match="same columns"):
        lf.jit(lambda a, b: a < b)(a, b)


@pytest.mark.costly
def test_an_exported_function_matches_columns_by_name(tmp_path):
    lf.jit(lambda x: lf.max(x, axis=0)).export(path := tmp_path / "f.lf", TWO.to_pandas())
    loaded = lf.load(path)
    for make in LIBRARIES.values():
        assert loaded(make(TWO.select([1, 0]))).tolist() == [60, 9000]
    assert loaded(np.asarray(TWO)[:, ::-1]).tolist() == [9000, 60]
    with pytest.raises(ValueError, match="lacks 'income' and also has 'pay'"):
        loaded(TWO.rename_columns(["age", "pay"]))

    def spoil(description, _):
        description["parameters"][0]["inputs"][0]["names"] = [1]

    with pytest.raises(ValueError, match="names must be"):
        lf.load(rewritten(path, tmp_path / "bad.lf", spoil))


@pytest.mark.costly
def test_exported_boundaries_meet_the_columns_of_their_names(tmp_path):
    cuts, path, swapped = lf.quantiles(TWO, 2), tmp_path / "f.lf", TWO.select([1, 0])
    function, right = lf.jit(lambda x: lf.apply_buckets(x, cuts)), lf.apply_buckets(swapped, cuts)
    function.export(path, swapped.to_pandas())
    for x in (np.asarray(swapped), TWO, pl.from_arrow(TWO), TWO.to_pandas()):
        assert_array_equal(lf.load(path)(x), right)
    function.export(path, np.asarray(TWO))
    for x in (swapped, swapped.to_pandas()):
        with pytest.raises(TypeError, match="x must have no column names"):
            lf.load(path)(x)


@pytest.mark.slow
def test_exported_arrays_may_become_frames_unless_those_would_be_matched(tmp_path):
    cuts, path = lf.quantiles(TWO, 2), tmp_path / "f.lf"
    lf.jit(lambda x, b: lf.apply_buckets(x, b)).export(path, np.asarray(TWO), np.asarray(cuts))
    loaded = lf.load(path)
    for given in ((TWO, np.asarray(cuts)), (np.asarray(TWO), cuts), (TWO, cuts)):
        assert_array_equal(loaded(*given), lf.apply_buckets(TWO, cuts))
    with pytest.raises(TypeError, match="x and b must have no column names"):
        loaded(TWO.select([1, 0]), cuts)


def test_an_exported_one_hot_refuses_categories(tmp_path):
    lf.jit(lambda x: lf.one_hot(x, 2)).export(path := tmp_path / "f.lf", np.arange(3))
    assert lf.load(path)(pd.Series([1, 0])).tolist() == [[0, 1], [1, 0]]
    with pytest.raises(TypeError, match="got categories"):
        lf.load(path)(pd.Series([30, 10], dtype="category"))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.sampled
def test_jit_rounds_no_integer_arithmetic_of_a_table(make):
    large, square = 10**9 + 7, lf.jit(lambda x: x * x - 1)
    with pytest.raises(ValueError, match="held as floats"):
        square(make({"a": [large, 3], "b": [0.5, 1]}))
    assert square(make({"a": [2, 3], "b": [1e20, 1]})).tolist() == [[3, 1e40], [8, 0]]
    gaps = pl.Series if make is pl.DataFrame else lambda values: pd.Series(values, dtype="Int64")
    with pytest.raises(ValueError, match="held as floats"):
        square(gaps([large, None]))
    assert_array_equal(square(gaps([3, None])), [8, np.nan])
    assert_array_equal(lf.jit(lambda x: x * 1e20 * 2)(gaps([1, None])), [2e20, np.nan])


def test_a_list_beside_ir_values_is_not_rounded():
    with pytest.raises(ValueError, match=f"edges has the int {BIG}"):
        lf.dialect.support.scope.OnIr().as_array([0.5, BIG], "edges")
