"""`Bucketizer`."""

import json
import os
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from paths import DATA
from ranking import KINDS, assert_same, exact_columns, rank_error
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils.estimator_checks import check_estimator

import linfuse as lf
from linfuse.sklearn import Bucketizer, _kernels

X = np.random.default_rng(0).standard_normal((400, 3))
GAPS = np.array([[1.0, 40], [2, np.nan], [np.nan, 20], [3, 10], [4, 30]])


def dense(codes):
    return codes.toarray() if scipy.sparse.issparse(codes) else codes


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.costly
def test_it_passes_check_estimator():
    for estimator in (Bucketizer(), Bucketizer(5, "uniform", "onehot", "own")):
        results = check_estimator(estimator)
        assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("encode", ["ordinal", "onehot-dense", "onehot"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.sampled
def test_each_encoding_and_its_inverse(encode, dtype):
    x, fitted = X.astype(dtype), Bucketizer(5, encode=encode).fit(X.astype(dtype))
    edges = np.column_stack([x.min(0), exact_columns(x, 5), x.max(0)])
    assert_same(fitted.bin_edges_, edges)
    assert fitted.n_bins_.tolist() == [5, 5, 5]
    bins, codes = (x[..., None] >= edges[:, 1:-1]).sum(-1), fitted.transform(x)
    wanted = bins.astype(dtype) if encode == "ordinal" else np.eye(5, dtype=dtype)[bins]
    assert scipy.sparse.issparse(codes) == (encode == "onehot")
    assert_same(dense(codes), wanted.reshape(400, -1))
    middles = np.take_along_axis((edges[:, 1:] + edges[:, :-1]).T / 2, bins, 0)
    assert_same(fitted.inverse_transform(codes), middles)
    boundaries = edges[:, 1:-1].copy()
    assert len(_kernels.encoded.lower(x, boundaries, encode, 6, True, x.dtype).kernels) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.sampled
def test_uniform_bins_are_scikit_learns(dtype):
    x, weights = X.astype(dtype), (X[:, 0] < 1) * 2.0
    theirs = KBinsDiscretizer(5, encode="ordinal", strategy="uniform").fit(x, sample_weight=weights)
    ours = Bucketizer(5, "uniform").fit(x, sample_weight=weights)
    # Its edges are rounded several times, and ours once.
    error = 4 * np.finfo(dtype).eps * abs(x).max()
    np.testing.assert_allclose(ours.bin_edges_, np.stack(theirs.bin_edges_), 0, error)
    assert_same(ours.transform(x), theirs.transform(x))


@given(data=st.data(), width=st.sampled_from([32, 64]), n_bins=st.integers(1, 50))
@pytest.mark.costly
def test_uniform_edges_are_the_nearest_floats(data, width, n_bins):
    numbers = st.floats(width=width, allow_nan=False, allow_infinity=False) | st.integers(-99, 99)
    x = np.array(sorted(data.draw(st.tuples(numbers, numbers))), f"float{width}")
    [edges], (low, high) = Bucketizer(n_bins, "uniform").fit(x[:, None]).bin_edges_, x.tolist()
    assert edges.dtype == x.dtype
    for k, edge in enumerate(edges):
        wanted = Fraction(low) + (Fraction(high) - Fraction(low)) * k / n_bins
        near = [edge, *np.nextafter(edge, x)]
        assert min(near, key=lambda each: abs(Fraction(float(each)) - wanted)) == edge


def test_uniform_edges_of_round_numbers_and_between_two_floats():
    tenths = np.arange(11)[:, None] / 10
    assert Bucketizer(10, "uniform").fit_transform(tenths)[:, 0].tolist() == [*range(10), 9]
    # By way of float64, three quarters of this would be rounded down, from the very middle.
    x = np.float32([[1e-30], [1 + 3 * 2.0**-23]])
    assert Bucketizer(4, "uniform").fit(x).bin_edges_[0, 3] == 0.75 + 5 * 2.0**-24


def test_uniform_bins_span_the_finite_values_however_wide():
    x = np.array([[-1.6e308, 0], [1.6e308, 4], [np.inf, np.nan]])
    edges = Bucketizer(4, "uniform", nan="last").fit(x).bin_edges_
    np.testing.assert_allclose(edges, [np.arange(-2, 3) * 0.8e308, range(5)])


def test_a_failed_fit_leaves_it_unfitted():
    estimator = Bucketizer().fit(X)
    with pytest.raises(ValueError, match="sample_weight must have a positive weight"):
        estimator.fit(X, sample_weight=0)
    with pytest.raises(NotFittedError):
        estimator.transform(X)


def test_weights(rng):
    weights = rng.random(400) - 0.2
    weights[0] = np.nan
    edges = Bucketizer(5).fit(X, sample_weight=weights).bin_edges_
    assert_same(edges[:, 1:-1], exact_columns(X, 5, weights))


@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
def test_large_integers_keep_their_digits(strategy):
    x = 2**60 + np.arange(8).reshape(4, 2)
    assert_same(
        Bucketizer(2, strategy).fit_transform(x), np.array([[0.0, 0], [0, 0], [1, 1], [1, 1]])
    )


def test_nan_is_refused_or_has_the_last_bin_or_its_own():
    with pytest.raises(ValueError, match="got nan in row 2 of feature 'a'; allow them with nan="):
        Bucketizer(2).fit(pd.DataFrame(GAPS, columns=["a", "b"]))
    with pytest.raises(ValueError, match="got inf in row 1 of feature 2"):
        Bucketizer(2).fit(X).transform([[0, 0, 0], [0, 0, np.inf]])
    assert Bucketizer(2, nan="last").fit_transform(GAPS)[:, 0].tolist() == [0, 0, 1, 1, 1]
    assert Bucketizer(2, nan="own").fit_transform(GAPS)[:, 0].tolist() == [0, 0, 2, 1, 1]
    own = Bucketizer(2, encode="onehot", nan="own").fit(GAPS)
    assert own.transform(GAPS).toarray()[1].tolist() == [1, 0, 0, 0, 0, 1]
    assert_same(own.inverse_transform(own.transform(GAPS))[1], np.array([2, np.nan]))
    assert own.get_feature_names_out(["a", "b"]).tolist() == "a_0 a_1 a_nan b_0 b_1 b_nan".split()


@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
@pytest.mark.filterwarnings("error")
def test_constant_and_mostly_zero_columns(strategy):
    x = np.column_stack([np.full(400, 3.0), *(np.where(X[:, 0] > k, X[:, 0], 0) for k in (0.3, 2))])
    fitted = Bucketizer(5, strategy, "onehot-dense").fit(x)
    codes = fitted.transform(x)
    bins = codes.reshape(400, 3, 5).argmax(-1)
    assert_same(codes, np.eye(5)[bins].reshape(400, 15))
    assert bins[x[:, 1].argmin(), 1] < bins[x[:, 1].argmax(), 1]
    if strategy == "quantile":
        assert_same(bins, lf.quantile_bucketize(x, 5, elementwise=True))
    back = fitted.inverse_transform(codes)
    assert (back[:, 0] == 3).all()
    assert_same(fitted.transform(back), codes)


def test_the_inverse_of_a_narrow_or_endless_bin_lies_in_it():
    narrow = 1 + np.arange(1, 5) * np.finfo(float).eps
    x = np.column_stack([narrow, [-np.inf, 0, 1, np.inf]])
    fitted = Bucketizer(4, nan="last").fit(x)
    assert_same(
        fitted.transform(fitted.inverse_transform(fitted.transform(x))), fitted.transform(x)
    )


def test_partial_fit_goes_on_from_fit(rng):
    x = np.column_stack([KINDS[kind](rng, 9000) for kind in ("sorted", "heavy-tailed", "normal")])
    weights = rng.random(9000) * (np.arange(9000) // 1000 != 4)
    fitted = {strategy: Bucketizer(20, strategy) for strategy in ("quantile", "uniform")}
    for number, rows in enumerate(np.split(np.arange(9000), 9)):
        for each in fitted.values():
            (each.partial_fit if number else each.fit)(x[rows], sample_weight=weights[rows])
    edges = fitted["quantile"].bin_edges_
    assert max(rank_error(*pair, weights) for pair in zip(edges[:, 1:-1], x.T, strict=True)) <= 0.01
    whole = Bucketizer(20, "uniform").fit(x, sample_weight=weights).bin_edges_
    assert_same(fitted["uniform"].bin_edges_, whole)
    assert_same(edges[:, [0, -1]], whole[:, [0, -1]])
    assert_same(fitted["quantile"].fit(X).bin_edges_, Bucketizer(20).fit(X).bin_edges_)


@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
def test_a_feature_may_start_late(strategy):
    early, estimator = np.array([[1, np.nan], [2, np.nan]]), Bucketizer(2, strategy, nan="own")
    assert estimator.fit_transform(early).tolist() == [[0, 2], [1, 2]]
    assert np.isnan(estimator.bin_edges_[1]).all()
    assert estimator.partial_fit([[3.0, 5], [4, 5]]).bin_edges_[1].tolist() == [5, 5, 5]


@pytest.mark.parametrize(("library", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
@pytest.mark.sampled
def test_frames_in_and_out(library, kind):
    frame = kind({"age": np.float32([30, 10, 20, 40]), "pay": np.float32([1, 2, 3, 4])})
    estimator = Bucketizer(2, encode="onehot-dense").set_output(transform=library)
    codes = estimator.fit_transform(frame)
    assert type(codes) is kind and list(codes.columns) == ["age_0", "age_1", "pay_0", "pay_1"]
    assert_same(codes["age_1"].to_numpy(), np.float32([1, 0, 0, 1]))
    assert estimator.inverse_transform(codes)[:, 1].tolist() == [2, 2, 3.5, 3.5]
    with pytest.raises(ValueError, match="feature names"):
        estimator.transform(frame[["pay", "age"]])
    both = ColumnTransformer([("bins", Bucketizer(2), ["pay"])]).set_output(transform=library)
    assert both.fit_transform(frame)["bins__pay"].to_list() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame({"a": pd.array([1, None, 3], "Int64")}), pl.DataFrame({"a": [1, None, 3]})],
)
def test_a_missing_value_in_a_frame_is_nan(frame):
    assert Bucketizer(2, nan="own").fit_transform(frame).tolist() == [[0], [2], [1]]


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        ([[1], [None], [3]], "float64"),
        (pl.DataFrame({"a": [False, None, True]}), "float64"),
        (pd.DataFrame({"a": pd.array([1, None, 3], "Float32")}), "float32"),
        (np.array([[1], [np.nan], [3]], ">f4"), "float32"),
    ],
)
def test_the_dtype_of_a_table_that_is_converted(x, dtype):
    codes = Bucketizer(2, nan="own").fit(x, sample_weight=[1, None, 1]).transform(x)
    assert_same(codes, np.array([[0], [2], [1]], dtype))


def test_a_mask_is_not_dropped():
    with pytest.raises(TypeError, match="X is a masked array"):
        Bucketizer().fit(np.ma.masked_less(X, 0))


def test_float32_codes_do_not_round_wider_edges():
    fitted = Bucketizer(2).fit(2.0**30 + np.arange(4)[:, None])
    assert fitted.inverse_transform(np.float32([[0], [1]])).tolist() == [[2**30 + 1], [2**30 + 2.5]]


@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
def test_a_first_batch_may_have_no_weight(strategy):
    fitted = Bucketizer(2, strategy).partial_fit([[7], [9]], sample_weight=[0, 0])
    assert np.isnan(fitted.bin_edges_).all()
    assert fitted.partial_fit([[1], [2], [3]]).bin_edges_.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("change", [{"n_bins": 500}, {"strategy": "uniform"}])
def test_partial_fit_refuses_other_bins(change):
    with pytest.raises(ValueError, match=f"{next(iter(change))} must stay"):
        Bucketizer().fit(X).set_params(**change).partial_fit(X)


def test_transform_writes_into_out():
    out, fitted = np.zeros((400, 15)), Bucketizer(5, encode="onehot-dense").fit(X)
    assert fitted.transform(X, out=out) is out
    assert_same(out, fitted.transform(X))
    with pytest.raises(TypeError, match="out must be None"):
        fitted.set_params(encode="onehot").transform(X, out=out)


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"n_bins": 0}, ValueError),
        ({"n_bins": 2.5}, TypeError),
        ({"strategy": "kmeans"}, ValueError),
        ({"encode": "hot"}, ValueError),
        ({"nan": None}, ValueError),
        ({"ties": "drop"}, ValueError),
    ],
)
def test_bad_parameters(given, error):
    with pytest.raises(error, match=f"{next(iter(given))} must be"):
        Bucketizer(**given).fit(X)


@pytest.mark.parametrize(
    ("encode", "codes", "message"),
    [
        ("ordinal", [[0.0, 1, 2], [0, 5, 0]], "from 0 to 4, got 5.0 in row 1 for feature 1"),
        ("ordinal", [[0.0, 1, 2], [0, 0, -1]], "got -1.0 in row 1 for feature 2"),
        ("ordinal", [[0.5, 1, 2], [0, 0, np.nan]], "got 0.5 in row 0 for feature 0"),
        ("ordinal", [[0.0, 1]], "the 3 columns of transform, got 2"),
        ("onehot", np.zeros((2, 15)), "a 1 for each feature, got none in row 0 for feature 0"),
    ],
)
def test_bad_codes(encode, codes, message):
    with pytest.raises(ValueError, match=message):
        Bucketizer(5, encode=encode).fit(X).inverse_transform(codes)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "bool"])
def test_a_saved_one_keeps_every_bit(dtype, tmp_path, rng):
    x = rng.integers(0, 256, (400, 3 * np.dtype(dtype).itemsize), "uint8")
    x = x > 99 if dtype == "bool" else x.view(dtype)
    if x.dtype.kind == "f":
        x[:, 0] = rng.choice([-np.inf, -0.0, np.finfo(dtype).smallest_subnormal, np.inf], 400)
    fitted = Bucketizer(5, nan="own").fit(x)
    fitted.feature_names_in_ = np.array(['a"\n', "é\ud800", ""], object)
    fitted.save(tmp_path / "bins.json")
    json.loads((tmp_path / "bins.json").read_text(), parse_constant=pytest.fail)
    loaded = Bucketizer.load(str(tmp_path / "bins.json"))
    assert loaded.bin_edges_.tobytes() == fitted.bin_edges_.tobytes()
    assert loaded.bin_edges_.dtype == dtype and loaded.get_params() == fitted.get_params()
    assert_same(loaded.feature_names_in_, fitted.feature_names_in_)


SAMPLE = DATA / "bucketizer_v1.json"
FRAME = pd.DataFrame({"age": np.float32([30, 5, np.nan]), "pay": np.float32([0.1, 0.3, 9])})
CODES = np.float32([[1, 0], [0, 1], [2, 1]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_version_1_opens(encoding, tmp_path):
    (tmp_path / "bins.json").write_text(SAMPLE.read_text(), encoding, newline="\r\n")
    loaded = Bucketizer.load(tmp_path / "bins.json")
    assert_same(loaded.transform(FRAME), CODES)
    loaded.save(tmp_path / "bins.json")
    saved = json.loads((tmp_path / "bins.json").read_text())
    added = {"version": 3, "ties": "apart", "labels": None, "zones": None}
    added |= {"edges": None, "code_dtype": None}
    assert saved == json.loads(SAMPLE.read_text()) | added
    with pytest.raises(ValueError, match="partial_fit needs a summary"):
        loaded.partial_fit(FRAME)


def test_a_pickle_of_version_1_opens_and_goes_on():
    loaded = pickle.loads((DATA / "bucketizer_v1.pickle").read_bytes())
    assert_same(loaded.transform(FRAME), CODES)
    assert loaded.partial_fit(FRAME).bin_edges_[0].tolist() == [5, 30, 40]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("", "it is not JSON"),
        ("[" * 10**5, "it is not JSON"),
        ("[]", 'it must have "format"'),
        ('{"format": "linfuse.Bucketizer", "version": 1}', 'it lacks "n_bins"'),
        ({"version": 4}, "the version 4, and this linfuse reads those up to 3"),
        ({"version": 2}, 'it lacks "ties"'),
        ({"dtype": ["float32"]}, "dtype must be one name or 2"),
        ({"dtype": ["decimal"], "bin_edges": [["1", "1e9999", "2"]]}, "decimals such as"),
        ({"n_bins": 3}, r"bin_edges\[0\] must be a list of n_bins \+ 1"),
        ({"n_bins": 2.0}, "n_bins must be an integer"),
        ({"encode": "hot"}, "encode must be"),
        ({"dtype": "object"}, "dtype must be one of"),
        ({"dtype": "int8"}, "numbers that int8 has exactly"),
        ({"feature_names": ["a"]}, "feature_names must be null or 2 strings"),
        ({"bin_edges": []}, "a list for each feature"),
        ({"bin_edges": [[1, 3, 2]]}, "ascending order"),
        ({"bin_edges": [[1, "nan", 2]]}, "ascending order"),
        ({"bin_edges": [[0, 0.1, 2]]}, "float32 has exactly, got 0.1"),
        ({"bin_edges": [[0, True, 2]]}, "exactly, got True"),
        ({"bin_edges": [[0, None, 10**400]]}, "exactly, got None"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_by_name(change, message, tmp_path):
    text = (
        change if isinstance(change, str) else json.dumps(json.loads(SAMPLE.read_text()) | change)
    )
    (tmp_path / "bins.json").write_text(text)
    with pytest.raises(ValueError, match=rf"bins\.json' is no saved Bucketizer: .*{message}"):
        Bucketizer.load(tmp_path / "bins.json")


def test_save_does_not_replace_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="path must be a regular file"):
        Bucketizer.load(SAMPLE).save(tmp_path / "pipe")


def test_a_failed_save_leaves_the_older_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "bins.json").write_text("older")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space left on device: .*bins\.json"):
        lf.sklearn.Bucketizer.load(SAMPLE).save(tmp_path / "bins.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]
