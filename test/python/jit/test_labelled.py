"""A Series, a frame or an `np.matrix` computes under `jit` as in its library, or is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from twice import assert_alike, twice

import linfuse as lf

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")

SERIES = pd.Series([1, np.nan, 3, 8], [7, 5, 6, 4])
FRAME = pd.DataFrame({"a": SERIES, "b": [2.0, 4, 9, 0]})
MATRIX = np.arange(4.0).reshape(2, 2).view(np.matrix)
KNOWN = {"np": np, "lf": lf, "pd": pd, "SERIES": SERIES, "MATRIX": MATRIX, "MEANS": FRAME.mean()}


def function(text):
    *statements, result = text.split("; ")
    exec(
        f"def f(s, t=None): {''.join(f'{x}; ' for x in statements)}return {result}",
        known := {**KNOWN},
    )
    return known["f"]


def agrees(text, *arguments):
    assert_alike(lf.jit(function(text))(*arguments), function(text)(*arguments))


@pytest.mark.parametrize(
    "text",
    [
        "(s - s.mean()) / s.std()",
        "s.sum(), s.prod(), s.min(), s.max(), s.var(), s.var(ddof=0), s.sum(skipna=False)",
        "np.sum(s), np.std(s), np.var(s, ddof=1), np.max(s), np.mean(np.log1p(s) * 2)",
        "s.cumsum(), np.cumprod(s), s.clip(2, 4), np.clip(s, np.nan, 4), s.round(), s.abs()",
        "s.fillna(0).argmax(), s.isna().any(), (s > 2).sum(), ((s > 2) & (s < 5)).mean()",
        "s[s > 2].std(), s[1:].mean(), (s[1:] - s[1:]).sum(), s[:1].std()",
        "np.asarray(s).std(), s.to_numpy().sum(), s.values[1:] - s.values[:-1], np.diff(s)",
        "np.where(s > 2, s, 0), np.digitize(s, [2]), lf.bucketize(s * 2, [5.0]), lf.sum(s)",
        "(np.arange(4) * s).mean(), (s.values * SERIES).mean(), (SERIES * s.values).mean()",
        "s.astype('f4') * np.float64(0.1), s.astype('f4').std(), s @ s, len(s), s.shape[0]",
        "t = s.copy(); u = t; t += 1; t[t > 5] = 0; u, isinstance(s, pd.Series)",
    ],
)
@pytest.mark.sampled
def test_a_series(text, target):
    agrees(text, SERIES)


@pytest.mark.parametrize(
    "text",
    [
        "m = np.zeros((3, 3)); np.add.at(m, (t, t), 1); m",
        "np.logical_and.reduce([s > 2, t > 0]), np.mean([s, t], axis=0)",
        "np.add(np.ones(4), [s, t]), np.add(np.ones(4), 1, out=np.zeros(4), where=s > 2)",
    ],
)
def test_a_series_that_numpy_only_converts_is_an_array(text):
    agrees(text, SERIES, pd.Series([0, 2, 2, 1], SERIES.index))


@pytest.mark.parametrize(
    "text",
    [
        "(s - s.mean()) / s.std()",
        "s.sum(axis=1), s.max(axis='columns'), np.mean(s, axis=0), s.cumsum(), s.T.mean()",
        "(s @ np.ones(2)).mean(), (s - MEANS).sum(), s.fillna(s.mean()), s[t > 2].mean()",
    ],
)
@pytest.mark.costly
def test_a_frame(text):
    agrees(text, FRAME, FRAME["a"])


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "text", ["s > 0.1, s == 0.1", "s * 3, -s, s + s", "(s + s)[1:] * 2, (s / 3) * 0.1 > 0.01"]
)
@pytest.mark.sampled
def test_each_column_computes_in_its_own_dtype(text, library):
    columns = {"a": np.float32([0.1, 0.3]), "b": np.array([0.1, 0.3]), "c": np.int8([100, -128])}
    if library is pl:
        text = text.replace("-s, ", "")  # Polars has no such operator on a frame.
    agrees(text, library.DataFrame(columns))


@pytest.mark.parametrize(
    "text",
    [
        "s * s, s * 2, s.A * s, s.A * s.A, np.multiply(s, s), (s + 1) * s.T, np.exp(s) * s",
        "s[0] * s, s * s[:, 1], s[0, 1], s.sum(), s.sum(axis=1) * s[0], s.A1, s.A * MATRIX",
        "t = s.copy(); t *= s; t += 1; t[0] = s[1]; t",
    ],
)
@pytest.mark.costly
def test_a_matrix(text):
    agrees(text, MATRIX)


@pytest.mark.costly
def test_polars_and_nullable_columns():
    for column in (pl.Series([1.0, 3, 8]), pd.Series([1.0, 3, 8], dtype="Float64")):
        got = lf.jit(function("(s - s.mean()) / s.std()"))(column)
        assert_alike(got, np.array(((column - column.mean()) / column.std()).to_list()))
    assert lf.jit(function("s.mean()"))(pd.Series([1, None, 3], dtype="Int64")) == 2


@pytest.mark.parametrize(
    "text",
    [
        "s.clip(0.5, 2.5) * 2, s.cumsum(axis=1) * 2, s.cumsum() + 0, s.T.T * 2, s.astype('f4') * 2",
        "(~s.isna()).sum(), s.notna() & (s > 0), s.isna() * 1, np.square(s), s.abs() * 2",
        "s // 0, s % (s - s), s.fillna(0) * 2, s.copy() * 2",
    ],
)
@pytest.mark.costly
def test_a_columns_dtype_follows_what_is_done_to_it(text):
    agrees(text, pd.DataFrame({"a": [0.5, 1.5, 2.5], "b": np.int8([100, 100, 3]), "c": [1, 2, 3]}))


NARROW = pd.DataFrame({"a": np.int8([100, -3]), "b": np.float32([0.1, np.nan]), "c": [1.5, 0.1]})


@pytest.mark.parametrize(
    "text",
    ["s.clip(0, 120.0) * 2", "s.clip(-1000, 1000) * 2", "s.cumsum() > 0.1", "s.cumprod() * 2"],
)
@pytest.mark.sampled
def test_clip_and_running_totals_keep_each_columns_dtype(text):
    agrees(text, NARROW)
    agrees(text, NARROW["a"])


@pytest.mark.parametrize(
    "text",
    [
        "(s // 2) * 5, s % 7 * 100",
        "s.clip(0, np.inf) * 2",
        "s.round(1) > 0.1, s.fillna(0.1) + 0, s.round(1) + 0",
    ],
)
@pytest.mark.sampled
def test_division_and_rounding_keep_each_columns_dtype(text):
    agrees(text, NARROW)


def test_a_statistic_is_exact_for_integers_beside_narrow_floats():
    frame = pd.DataFrame({"a": np.full(1001, 30001, "i2"), "b": np.ones(1001, "f4")})
    assert lf.jit(function("s.sum()"))(frame).tolist() == [30031001, 1001]


def test_integers_stay_integers_between_whole_bounds():
    agrees("s.clip(0, 1e6), s.clip(2, np.inf)", pd.Series([1, 5, 9]))
    agrees("s.clip(t)", pd.Series(np.int32([1, 5])), np.array([1 << 40, 0]))


@pytest.mark.parametrize("text", ["s.clip(0.5)", "s.clip(t)", "s.clip(t, 2**60 - 1)"])
def test_clip_does_not_round_a_large_integer(text):
    with pytest.raises(ValueError, match="would round one of its values"):
        agrees(text, pd.Series([3, 2**60 + 1]), 2.0)


def test_clip_takes_a_large_integer_that_it_replaces_or_does_not_convert():
    agrees("s.clip(0.5, 7.5), s.clip(np.nan), s.clip(5)", pd.Series([3, 2**60 + 1]))


def test_clip_is_refused_where_the_values_would_decide_the_dtype():
    with pytest.raises(ValueError, match="a bound must fit in int8"):
        agrees("s.clip(200)", NARROW)
    with pytest.raises(TypeError, match="assigning anything but one number of its kind"):
        agrees("d = s.copy(); d[:1] = 0.5; d", NARROW)
    with pytest.raises(TypeError, match="clip with arguments other than lower and upper"):
        agrees("s.clip(s.min(), axis=1)", NARROW)


def test_a_null_among_integers_stays_missing():
    agrees("s / 2, s * 2 + 1, s + s", pl.DataFrame({"a": [1, None, 3], "b": [1.0, 2, 3]}))
    agrees("s + s", pl.DataFrame({"a": pl.Series([1, None], dtype=pl.Int32), "b": [1, 2]}))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_series_is_made_of_an_array_as_without_jit(library):
    weights = np.arange(3.0)

    def f(x):
        z = np.ones(3)
        a, b = library.Series(weights), pd.Series(z)
        if library is pd:
            a.iloc[0] = 50
        z *= x
        return z * a.sum() * b.sum() * isinstance(a, library.Series) * (type(b) is pd.Series)

    twice(lambda jit: (jit(f)(np.full(3, 2.0)), weights.tolist()))
    assert weights[0] == 0


@pytest.mark.costly
def test_an_exported_function_refuses_columns_that_it_would_widen(tmp_path):
    mixed = FRAME.astype({"a": "f4"})
    lf.jit(function("s > 0.1")).export(tmp_path / "f", FRAME)
    for frame, dtype in ((mixed, "float32"), (FRAME.astype({"b": "i1"}), "int8")):
        with pytest.raises(TypeError, match=f"the dtypes float64 or int64, .* got .*'{dtype}'"):
            lf.load(tmp_path / "f")(frame)
    assert_alike(lf.load(tmp_path / "f")(FRAME.astype({"b": int})), FRAME > 0.1)
    lf.jit(function("np.digitize(s, [2])")).export(tmp_path / "g", FRAME)
    assert_alike(lf.load(tmp_path / "g")(mixed), np.digitize(mixed, [2]))


@pytest.mark.costly
def test_an_exported_function_computes_in_the_dtypes_of_its_examples_columns(tmp_path):
    f = function("s * 2, s > 0.1, (s - s.mean()) / s.std()")
    lf.jit(f).export(tmp_path / "f", NARROW)
    longer = pd.concat([NARROW] * 3, ignore_index=True)
    assert_alike(lf.load(tmp_path / "f")(longer), f(longer))
    with pytest.raises(TypeError, match=r"must have the dtypes \['int8', 'float32', 'float64'\]"):
        lf.load(tmp_path / "f")(NARROW.astype(float))


def test_polars_has_its_own_promotion():
    small = np.uint8([100, 7])
    agrees("s * 3, s - 101, s + 0.1, s // 3", pl.DataFrame({"a": small}))
    agrees("s * 3, s.sum() - 200, s * (s > 9)", pl.Series(small))
    with pytest.raises(TypeError, match="add on bools is not supported"):
        agrees("s + s", pl.Series([True]))


def test_equal_indexes_may_change_from_call_to_call():
    def scenario(jit):
        add = jit(function("s + t"))
        return [
            add(pd.Series([1, 2], index), pd.Series([3, 4], index)) for index in ([0, 1], [*"ab"])
        ]

    twice(scenario, compiles=1)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("s + t", (SERIES, SERIES.sort_index()), "align"),
        ("s[1:] - s[:-1]", (SERIES,), "align"),
        ("s - t", (FRAME, SERIES), "align"),
        ("s + t", (FRAME, FRAME[["b", "a"]]), "align"),
        ("s[t > 1]", (SERIES, SERIES.sort_index()), "align"),
        ("s[4]", (SERIES,), "subscript.*np.asarray"),
        ("s['a']", (FRAME,), "select it in the caller"),
        ("s.rolling(2)", (SERIES,), "'rolling'"),
        ("np.sum(s)", (FRAME,), "number of an axis"),
        ("np.trim_zeros(s)", (SERIES,), "numpy.trim_zeros"),
        ("np.add(np.ones(4), 1, out=s.copy())", (SERIES,), "writing with numpy.add"),
        ("list(s)", (FRAME,), "iteration"),
        ("4 in s", (SERIES,), "`in`"),
        ("s.argmax()", (SERIES,), "missing values"),
        ("s.astype(int)", (SERIES,), "missing values"),
        ("s // t", (pd.Series([1, 2]), 0), "divided by zero"),
        ("s += 1; s", (SERIES,), "cannot change a Series"),
        ("s[s > 1] = 0; s", (SERIES,), "cannot change a Series"),
        ("s > 1", (pl.Series([np.nan]),), "missing values"),
        ("s.mean()", (pl.Series([1.0, None]),), "missing values"),
        ("s > 1", (pd.Series([1, 2], dtype="category"),), "categories"),
        ("s**2", (MATRIX,), "power of a matrix"),
        ("np.ravel(s)", (MATRIX,), "numpy.ravel"),
    ],
)
def test_what_would_differ_is_refused(text, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lf.jit(function(text))(*arguments)


@pytest.mark.costly
def test_an_exported_function_keeps_the_meaning(tmp_path):
    lf.jit(function("s.std()")).export(tmp_path / "f", SERIES)
    assert_alike(lf.load(tmp_path / "f")(SERIES), SERIES.std())


class Foreign:
    """Another library's array, with the arithmetic that tells linfuse what kind it is."""

    shape = (3,)

    def __init__(self):
        self.array = np.arange(3.0)

    def __array__(self, dtype=None, copy=None):
        return self.array

    def __add__(self, other):
        return self.array + other


def test_an_immutable_array_is_rebound_and_never_written():
    x = Foreign()
    assert_alike(lf.jit(function("t = s[1:]; t += 1; s += 2; s, t"))(x), (x + 2, (x + 1)[1:]))
    with pytest.raises(TypeError, match=r"immutable.*x\.at"):
        lf.jit(function("s[0] = 1; s"))(x)
    assert x.array.tolist() == [0, 1, 2]


def test_a_tensor_of_pytorchs_refuses_the_methods_that_differ():
    names = dict.fromkeys(["__torch_function__", "__iadd__", "std", "sum", "max"])
    x = type("Tensor", (Foreign,), names | {"__module__": "torch"})()
    assert lf.jit(function("s += 1; s[1:] *= 2; (s * 2).sum() + s.max()"))(x) == 28
    assert x.array.tolist() == [1, 4, 6]
    for text in ("(s + 1).std()", "s.max(0)"):
        with pytest.raises(TypeError, match=r"torch\.Tensor.*np\.asarray"):
            lf.jit(function(text))(x)


def test_hasattr_gives_the_librarys_answer():
    def f(x):
        return np.asarray(x) * sum(hasattr(x, name) for name in ("iloc", "a", "strides", "A1"))

    for given in (pd.DataFrame({"a": [1.0, 2]}), pd.Series([1.0, 2]), np.ones(2)):
        np.testing.assert_array_equal(lf.jit(f)(given), f(given))


@pytest.mark.parametrize(
    ("f", "given"),
    [
        (lambda s: np.flip(s).std(), pd.Series([3, 1, 4])),
        (lambda s: s.clip(5, 2), pd.Series([3, 1, 4])),
        (lambda s: getattr(s, "name", None) or s, pd.Series([3, 1, 4])),
        (lambda d: d.imag, pd.DataFrame({"real": [1.0], "imag": [2.0]})),
        (lambda x: x.mean(), np.ones(2).view(type("Own", (np.ndarray,), {"mean": lambda _: 7}))),
    ],
)
def test_what_would_mean_something_else_is_refused(f, given):
    with pytest.raises((TypeError, ValueError), match=r"may mean something else|must not exceed"):
        lf.jit(f)(given)


def test_iterating_over_a_matrix_follows_its_rows():
    f = lf.jit(lambda m: sum(m))
    for rows in (3, 4, 2):
        assert f(np.ones((rows, 2)).view(np.matrix)).tolist() == [[rows, rows]]


@pytest.mark.costly
def test_an_exported_function_takes_another_library_only_if_the_code_is_the_same(tmp_path):
    array, series = np.arange(4.0), pd.Series(np.arange(4.0))
    lf.jit(lambda s: lf.bucketize(s * 2, [3.0])).export(tmp_path / "same", array)
    assert lf.load(tmp_path / "same")(series).tolist() == [0, 0, 1, 1]
    lf.jit(lambda s: s.std()).export(tmp_path / "other", array)
    with pytest.raises(TypeError, match=r"s must follow the rules of numpy, .* got one of pandas"):
        lf.load(tmp_path / "other")(series)
