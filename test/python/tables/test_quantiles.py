"""The exact fit, of arrays in memory and sparse matrices."""

import pickle
from unittest import mock

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from ranking import KINDS, assert_same, exact, exact_columns

import linfuse as lf
from linfuse._quantiles.data import dataset, table
from linfuse._quantiles.methods import exact as fitting
from linfuse._quantiles.methods import reader, selection, sorting, tally

TEN = np.arange(1.0, 11)


def test_a_boundary_is_the_first_value_past_its_share():
    assert_same(lf.quantiles(TEN, 4), np.array([3.0, 6, 8]))
    assert_same(lf.quantiles(TEN, 5), np.array([3.0, 5, 7, 9]))
    assert_same(lf.quantile_bucketize(TEN, 5), np.repeat(np.arange(5), 2))


def test_one_bucket_has_no_boundary():
    assert_same(lf.quantiles(TEN, 1), np.zeros(0))
    assert_same(
        lf.quantile_bucketize(TEN.reshape(5, 2), 1, elementwise=True), np.zeros((5, 2), int)
    )


def test_equal_boundaries_stay_on_request(either_method):
    assert_same(lf.quantiles([0.0] * 9 + [5], 4, ties="keep"), np.zeros(3))
    assert_same(lf.quantiles([1.0, 2.0], 6, ties="keep"), np.array([1.0, 1, 2, 2, 2]))
    assert_same(lf.quantiles(7.0, 3), np.array([7.0, 7]))


def test_nan_is_left_out_and_lands_in_the_last_bucket():
    x = np.array([np.nan, 1, 2, -np.nan, 3, 4])
    assert_same(lf.quantile_bucketize(x, 2), np.array([1, 0, 0, 1, 1, 1]))


def test_zeros_and_infinities_keep_their_bits(either_method):
    x = np.array([np.inf, -0.0, -np.inf, 5e-324, -0.0, -np.inf])
    kept = lf.quantiles(x, 6, ties="keep")
    assert kept.tobytes() == np.array([-np.inf, -0.0, -0.0, 5e-324, np.inf]).tobytes()


@pytest.mark.parametrize(
    "dtype", [*"?bBhHiIqQefd", ml_dtypes.bfloat16], ids=lambda dtype: np.dtype(dtype).name
)
@pytest.mark.sampled
def test_every_dtype_over_its_whole_range(dtype, rng, either_method):
    dtype = np.dtype(dtype)
    x = rng.integers(0, 2 if dtype.kind == "b" else 256, 3000 * dtype.itemsize, "uint8").view(dtype)
    with np.errstate(invalid="ignore"):
        wanted = exact(x.astype("float32") if dtype.kind == "V" else x, 50).astype(dtype)
    assert_same(lf.quantiles(x, 50), wanted)


@settings(max_examples=60)
@given(
    kind=st.sampled_from(list(KINDS)),
    rows=st.integers(2, 3000) | st.just(70_000),
    num_buckets=st.integers(1, 40) | st.just(1000),
    seed=st.integers(0, 99),
    few_rows=st.sampled_from([0, sorting.FEW_ROWS]),
)
@pytest.mark.costly
def test_it_is_exact(kind, rows, num_buckets, seed, few_rows):
    rng = np.random.default_rng(seed)
    x = np.stack([KINDS[kind](rng, rows) for _ in range(3)], 1)
    with mock.patch.object(sorting, "FEW_ROWS", few_rows):
        found = lf.quantiles(x, num_buckets, 0.5, elementwise=True)
        assert_same(found, exact_columns(x, num_buckets))
        assert_same(lf.quantiles(x, num_buckets), exact(x, num_buckets))


WEIGHTS = {
    "equal": lambda rng, shape: np.full(shape, 0.1),
    "some left out": lambda rng, shape: rng.choice([0.3, 1, 0, -2, np.nan, -np.inf], shape),
    "all exponents": lambda rng, shape: np.ldexp(
        rng.random(shape), rng.integers(-1074, 1024, shape)
    ),
    "subnormal": lambda rng, shape: rng.integers(0, 9, shape) * 5e-324,
    "too large to add": lambda rng, shape: rng.random(shape) * 1.7e308,
    "float32": lambda rng, shape: rng.exponential(1, shape).astype("float32"),
    "uint64": lambda rng, shape: np.uint64(2**64 - 1) - rng.integers(0, 2, shape, "uint64"),
    "bool": lambda rng, shape: rng.random(shape) < 0.5,
}


@pytest.mark.parametrize("kind", WEIGHTS)
def test_weights_are_added_exactly(kind, rng, either_method):
    x, weights = rng.standard_normal(1000), WEIGHTS[kind](rng, 1000)
    assert_same(lf.quantiles(x, 20, weights=weights), exact(x, 20, weights))


def test_a_tiny_weight_breaks_a_tie(either_method):
    assert lf.quantiles([1.0, 2, 3], 2, weights=[1e300, 0, 1e300]) == 3
    assert lf.quantiles([1.0, 2, 3], 2, weights=[1e300, 1e-300, 1e300]) == 2


@pytest.mark.parametrize("shape", [(500,), (500, 1), (500, 3)])
@pytest.mark.sampled
def test_weights_are_for_rows_or_elements(shape, rng, either_method):
    x, weights = rng.standard_normal((500, 3)), rng.random(shape) - 0.1
    assert_same(lf.quantiles(x, 7, None, weights, True), exact_columns(x, 7, weights))
    spread = np.broadcast_to(weights.reshape(500, -1), x.shape)
    assert_same(lf.quantiles(np.asfortranarray(x), 7, None, weights), exact(x, 7, spread))


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, lambda x: x[::-2, ::3], lambda x: x.astype(">f8"), unaligned, pd.DataFrame],
)
def test_any_layout_of_a_wide_table(layout, rng, either_method):
    x = layout(rng.standard_normal((300, 2 * tally.STRIP_COLUMNS + 5)))
    plain = np.array(x, float)
    assert_same(lf.quantiles(x, 9, elementwise=True), exact_columns(plain, 9))
    assert_same(lf.quantiles(x, 9, elementwise=False), exact(plain, 9))


@pytest.mark.parametrize("shape", [(50,), (50, 5, 3)])
@pytest.mark.sampled
def test_columns_are_fitted_and_summarized_in_groups(shape, either_method, monkeypatch, rng):
    monkeypatch.setattr(dataset, "GROUP", 4)
    monkeypatch.setattr("linfuse._quantiles.methods.ranks.WORTH_SHRINKING", 0)
    monkeypatch.setattr(fitting, "SORTED_AT_ONCE", 150)
    x, weights = rng.integers(0, 30, (50, 5, 3)) ** 2 // 99, rng.integers(1, 9, shape)
    wanted = exact_columns(x.reshape(50, 15), 4, weights).reshape(5, 3, 3)
    assert_same(lf.quantiles(x, 4, None, weights, True), wanted)
    halves = [lf.QuantileSummary(0.01, True).add(x[k::2], weights[k::2]) for k in (0, 1)]
    assert_same(halves[0].merge(pickle.loads(pickle.dumps(halves[1]))).quantiles(4), wanted)


def test_a_column_with_nothing_to_fit_has_nan_for_boundaries(either_method):
    x = np.float32([[1, np.nan], [2, np.nan]])
    for data in (x, iter([x])):
        assert_same(lf.quantiles(data, 2, elementwise=True), np.float32([[2], [np.nan]]))
    assert_same(
        lf.quantile_bucketize(x, 2, elementwise=True, nan="own"), np.array([[0, 2], [1, 2]])
    )


@pytest.mark.parametrize("shape", [(60,), (20, 3), (10, 2, 3)])
@pytest.mark.sampled
def test_each_column_is_bucketized_alone(shape, rng):
    x = rng.standard_normal(shape)
    columns = x.reshape(len(x), -1)
    wanted = exact_columns(columns, 4)
    assert_same(lf.quantiles(x, 4, elementwise=True), wanted.reshape(*shape[1:] or [1], 3))
    buckets = (columns[..., None] >= wanted).sum(-1).reshape(shape)
    assert_same(lf.quantile_bucketize(x, 4, elementwise=True), buckets)


@pytest.mark.parametrize("kept_bytes", [0, 5000, reader.KEPT_BYTES])
def test_several_slabs_with_or_without_room_to_keep_entries(
    kept_bytes, monkeypatch, rng, by_passes
):
    monkeypatch.setattr(table, "SLAB", 7001)
    monkeypatch.setattr(reader, "KEPT_BYTES", kept_bytes)
    x, weights = KINDS["heavy-tailed"](rng, (5000, 3)), rng.random(5000)
    assert_same(lf.quantiles(x, 64, elementwise=True), exact_columns(x, 64))
    assert_same(lf.quantiles(x, 64, None, weights, True), exact_columns(x, 64, weights))


def test_a_sample_that_misleads_costs_only_passes(monkeypatch, rng, by_passes):
    monkeypatch.setattr(table.Table, "sample", lambda *_: np.array([[5.0], [5.1]]))
    x = KINDS["any bits"](rng, 20_000)
    assert_same(lf.quantiles(x, 33), exact(x, 33))


def test_the_data_is_read_twice(monkeypatch, rng, by_passes):
    calls = []
    monkeypatch.setattr(reader, "tally", lambda *given: calls.append(1) or tally.tally(*given))
    x = rng.standard_normal(300_000)
    assert_same(lf.quantiles(x, 32), exact(x, 32))
    assert len(calls) == 2


def test_each_cpu_level(cpu, monkeypatch, rng, by_passes):
    monkeypatch.setattr(
        reader, "tally", lf.jit(tally.tally.__wrapped__, static_argnames="column_axis")
    )
    x = KINDS["heavy-tailed"](rng, (999, 21)).astype("float32")
    assert_same(lf.quantiles(x, 8, elementwise=True), exact_columns(x, 8))


def test_data_that_changes_between_passes_is_refused(monkeypatch, rng, by_passes):
    x, advance = rng.standard_normal(9000), selection.Selection.advance
    monkeypatch.setattr(selection.Selection, "advance", lambda *both: (advance(*both), x.fill(9)))
    with pytest.raises(ValueError, match="must stay the same"):
        lf.quantiles(x, 8)


def test_inside_jit_it_fits_plain_arrays_only():
    assert_same(lf.jit(lambda x: x + lf.quantiles(TEN, 2, weights=TEN))(TEN), TEN + 7)
    for fit in (lf.quantiles, lf.quantile_bucketize):
        with pytest.raises(TypeError, match="fit outside jit"):
            lf.jit(lambda x, fit=fit: fit(x, 2))(TEN)


@pytest.mark.parametrize("fit", [lf.quantiles, lf.quantile_bucketize])
@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"num_buckets": 2.0}, TypeError, "num_buckets must be an integer, got 2.0"),
        ({"num_buckets": True}, TypeError, "num_buckets must be an integer"),
        ({"num_buckets": 0}, ValueError, "num_buckets must be at least 1 .* got 0"),
        ({"num_buckets": 2**40}, ValueError, "num_buckets must be .* at most"),
        ({"epsilon": "0.1"}, TypeError, "epsilon must be a number"),
        ({"epsilon": -0.1}, ValueError, "epsilon must be .* from 0 to 1, got -0.1"),
        ({"epsilon": np.nan}, ValueError, "epsilon must be"),
        ({"elementwise": "yes"}, TypeError, "elementwise must be True or False"),
        ({"x": []}, ValueError, "x must have a value"),
        ({"x": [np.nan, np.nan]}, ValueError, "x must have a value"),
        ({"x": [[1, 2]], "weights": [[1, 0]], "elementwise": True}, ValueError, "none in column 1"),
        ({"x": np.zeros((0, 3)), "elementwise": True}, ValueError, "x must have a value"),
        ({"x": np.float64(1), "elementwise": True}, ValueError, "at least 1 dimension"),
        ({"x": np.zeros((0, 2**28)), "elementwise": True}, ValueError, "can have .* columns"),
        ({"x": ["a"]}, TypeError, "x .*'a'"),
        ({"x": np.ma.masked_less(TEN, 3)}, TypeError, "x is a masked array"),
        ({"weights": -TEN}, ValueError, "x must have a value"),
        ({"weights": TEN[1:]}, ValueError, r"weights must have .* \(10,\); got shape \(9,\)"),
        ({"weights": TEN * np.inf}, ValueError, "weights must be finite"),
        ({"weights": TEN * 1j}, TypeError, "weights must hold numbers"),
    ],
)
def test_bad_arguments(fit, given, error, message):
    with pytest.raises(error, match=message):
        fit(**{"x": TEN, "num_buckets": 2} | given)


DENSE = np.array([[0, 5.0, 0, 1], [0, 0, 0, 0], [9, 0, 3, 7]])


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "lil", "dok"])
def test_only_stored_values_count(kind, format):
    x = kind(DENSE).tobsr((1, 1)) if format == "bsr" else kind(DENSE).asformat(format)
    assert_same(lf.quantiles(x, 3), np.array([3.0, 7]))
    buckets = lf.quantile_bucketize(x, 3)
    assert (type(buckets), buckets.nnz) == (type(x), 5)
    assert_same(buckets.toarray(), np.array([[0, 1, 0, 0], [0, 0, 0, 0], [2, 0, 1, 2]]))
    assert_same(x.toarray(), DENSE)


def test_a_stored_zero_counts_and_duplicates_are_one_value():
    x = scipy.sparse.coo_array(([2.0, 0, 3, 4], ([0, 1, 0, 2], [0, 0, 0, 0])))
    assert_same(lf.quantiles(x, 4, ties="keep"), np.array([0.0, 4, 5]))
    assert x.nnz == 4


def test_weights_of_a_sparse_matrix():
    x, weights = scipy.sparse.csc_array(DENSE), np.where(DENSE == 7, 9.0, 1)
    assert lf.quantiles(x, 2, weights=[1.0, 1, 0]) == 5
    for each in (weights, scipy.sparse.coo_array(weights), scipy.sparse.csr_matrix(weights)):
        assert lf.quantiles(x, 2, weights=each) == 7
    with pytest.raises(ValueError, match="weights must have one weight a row or one an element"):
        lf.quantiles(x, 2, weights=np.ones(5))


def test_what_a_sparse_matrix_cannot_do():
    x = scipy.sparse.csr_array(DENSE)
    for fit in (lf.quantiles, lf.quantile_bucketize):
        with pytest.raises(ValueError, match="elementwise must be False"):
            fit(x, 2, elementwise=True)
        with pytest.raises(ValueError, match="x must have a value"):
            fit(scipy.sparse.csr_array((3, 3)), 2)
    with pytest.raises(TypeError, match="out must be None"):
        lf.quantile_bucketize(x, 2, out=np.zeros((3, 4), int))


def test_sparse_weights_are_refused_beside_an_array():
    with pytest.raises(TypeError, match="weights may be sparse only beside one sparse x"):
        lf.quantiles(np.eye(3), 2, weights=scipy.sparse.eye_array(3))
