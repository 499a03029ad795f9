"""The approximate fit: streams, and summaries that are merged."""

import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import DATA
from ranking import KINDS, assert_same, exact, plain, rank_error

import linfuse as lf
from linfuse._quantiles.data import stream
from linfuse._quantiles.methods import sorting
from linfuse._quantiles.methods.edges import Goal

ROWS = 6000
CASES = {
    "epsilon": st.sampled_from([0.3, 0.05, 0.01, 0.002]),
    "cuts": st.lists(st.integers(0, ROWS), max_size=30).map(sorted),
    "is_weighted": st.booleans(),
    "seed": st.integers(0, 99),
    "few_rows": st.sampled_from([0, sorting.FEW_ROWS]),
}
HARD = ["sorted", "reversed", "heavy-tailed", "mostly equal", "neighbours"]


def drawn(kind, cuts, is_weighted, seed):
    rng = np.random.default_rng(seed)
    x = KINDS[kind](rng, ROWS)
    weights = rng.pareto(1, ROWS) - 0.1 if is_weighted else None
    own = np.split(weights, cuts) if is_weighted else [None] * (len(cuts) + 1)
    return x, weights, list(zip(np.split(x, cuts), own, strict=True))


def entries(summary):
    return summary._seen.groups[0].counts.max()


def finest(summary):
    """Far more boundaries than `quantiles` gives, to probe the ranks everywhere."""
    return summary._seen.layout.boundaries(*summary._seen.edges(Goal(997)))


@pytest.mark.parametrize("kind", HARD)
@settings(max_examples=15)
@given(**CASES, small=st.sampled_from([0, 300, stream.SMALL]))
def test_a_stream_in_any_chunks_is_within_epsilon(
    kind, epsilon, cuts, is_weighted, seed, few_rows, small
):
    x, weights, chunks = drawn(kind, cuts, is_weighted, seed)
    parts, own = map(iter, zip(*chunks, strict=True))
    with (
        mock.patch.object(stream, "SMALL", small),
        mock.patch.object(sorting, "FEW_ROWS", few_rows),
    ):
        summary = lf.QuantileSummary(epsilon).add(parts, own if is_weighted else None)
    assert rank_error(finest(summary), x, weights) <= epsilon


@pytest.mark.parametrize("kind", HARD)
@settings(max_examples=15)
@given(**CASES, data=st.data())
@pytest.mark.sampled
def test_any_order_of_merging_is_within_epsilon(
    kind, epsilon, cuts, is_weighted, seed, few_rows, data
):
    x, weights, chunks = drawn(kind, cuts, is_weighted, seed)
    with mock.patch.object(sorting, "FEW_ROWS", few_rows):
        parts = [lf.QuantileSummary(epsilon).add(*chunk) for chunk in chunks]
    while len(parts) > 1:
        a, b = (parts.pop(data.draw(st.integers(0, len(parts) - 1))) for _ in range(2))
        parts.append(a.merge(b))
    found = finest(parts[0])
    assert rank_error(found, x, weights) <= epsilon


def test_the_measure_of_the_error_can_fail():
    x = np.arange(100.0)
    assert rank_error(np.array([50.0]), x) == 0
    assert rank_error(np.array([53.0]), x) == pytest.approx(0.03)
    assert rank_error(np.array([45.0]), x) == pytest.approx(0.04)


@pytest.mark.parametrize("kind", ["normal", "sorted"])
def test_a_long_stream_leaves_a_small_summary(kind, rng):
    x, summary = KINDS[kind](rng, 400_000), lf.QuantileSummary(0.02)
    for chunk in np.split(x, 400):
        summary.add(chunk)
    assert entries(summary) < 10 / 0.02
    assert rank_error(finest(summary), x) <= 0.02


def test_the_deepest_tree_of_merges_is_small_and_within_epsilon(rng):
    x = rng.standard_normal(20_000)
    summary = lf.QuantileSummary(0.02).add(x)
    for _ in range(50):
        summary.merge(summary)
    assert entries(summary) < 10 / 0.02
    assert rank_error(finest(summary), x) <= 0.02


def test_the_default_epsilon_shrinks_with_the_buckets(rng):
    x = rng.standard_normal(100_000)
    assert 0 < rank_error(lf.quantiles(iter([x]), 10), x) <= 0.01
    assert rank_error(lf.quantiles(iter([x]), 2000), x) <= 1 / 2000


def test_few_distinct_values_stay_exact(rng):
    x, summary = KINDS["few values"](rng, 5000), lf.QuantileSummary()
    for chunk in np.split(x, 20):
        summary.add(chunk)
    assert_same(finest(summary), plain(x, 997))
    assert_same(summary.quantiles(77), exact(x, 77))


def test_a_summary_refuses_buckets_that_it_cannot_resolve(rng):
    x = rng.standard_normal(20_000)
    for count in (3, 49, 100):
        summary = lf.QuantileSummary(1 / count).add(x)
        assert len(summary.quantiles(count)) == count - 1
        with pytest.raises(
            ValueError, match=f"at most 1 / epsilon, which is {count} .* {count + 1}"
        ):
            summary.quantiles(count + 1)
    assert len(np.unique(lf.quantiles(iter([x]), 500, epsilon=0.1))) == 499


def test_wide_gaps_are_not_taken_for_heavy_values(rng):
    x = rng.standard_normal(20_000)
    summary = lf.QuantileSummary(0.02).add(x)
    for _ in range(50):
        summary.merge(summary)
    assert rank_error(summary.quantiles(50), x) <= 0.02


@pytest.mark.parametrize("small", [0, stream.SMALL])
def test_columns_with_weights_and_a_late_start(small, monkeypatch, rng):
    monkeypatch.setattr(stream, "SMALL", small)
    x, weights = rng.standard_normal((3000, 3)), rng.random(3000)
    x[:2000, 1], x[::2, 2] = np.nan, np.inf
    found = lf.quantiles(iter(np.split(x, 6)), 20, None, weights, True, ties="keep")
    assert found.shape == (3, 19)
    assert max(rank_error(*pair, weights) for pair in zip(found, x.T, strict=True)) <= 0.01


def test_the_smallest_weights_count_in_full():
    assert lf.quantiles(iter([[1, 2, 3]]), 2, weights=[5e-324] * 3) == 2


def test_an_iterator_may_fill_one_buffer_again():
    def chunks(buffer):
        for start in range(0, 100, 10):
            buffer[:] = range(start, start + 10)
            yield buffer

    assert_same(lf.quantiles(chunks(np.zeros(10)), 4), np.array([25.0, 50, 75]))


def test_chunks_of_several_dtypes_are_promoted():
    chunks = [np.array([-4, 1]), np.zeros(0, "float32"), np.array([0.5, np.nan, 2.5])]
    assert_same(lf.quantiles(iter(chunks), 4), np.array([0.5, 1, 2.5]))
    assert_same(lf.quantiles(iter([2**60 + np.arange(4)]), 2), np.array([2**60 + 2]))


def test_an_iterator_is_read_once():
    chunks = iter([np.arange(5.0)])
    with pytest.raises(ValueError, match="epsilon must be above 0"):
        lf.quantiles(chunks, 2, epsilon=0)
    with pytest.raises(TypeError, match="x must not be an iterator"):
        lf.quantile_bucketize(chunks, 2)
    assert lf.quantiles(chunks, 2) == 2
    with pytest.raises(ValueError, match="x must have a value"):
        lf.quantiles(chunks, 2)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda: iter([np.ones(2)]), "none for chunk 1"),
        (lambda: iter([np.ones(2)] * 3), "has more"),
        (lambda: np.ones(3), r"got shape \(3,\) for at least 4 rows"),
        (lambda: [np.ones(2)] * 2, r"or be an iterator of chunks; got shape \(2, 2\)"),
        (lambda: np.ones(5), "the 4 rows of x, got 5"),
        (lambda: np.full(4, 1e308), "must add up to less"),
    ],
)
def test_bad_weights_leave_a_summary_as_it_was(weights, message):
    summary = lf.QuantileSummary().add(np.array([7.0, 7.0]))
    with pytest.raises(ValueError, match=message):
        summary.add(iter([np.zeros(2)] * 2), weights())
    assert summary.quantiles(2) == 7


def test_what_cannot_be_merged():
    summary = lf.QuantileSummary(elementwise=True).add(np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"rows of the shape \(3,\), got \(4,\)"):
        summary.add(np.ones((2, 4)))
    with pytest.raises(ValueError, match=r"got QuantileSummary\(epsilon=0.1"):
        summary.merge(lf.QuantileSummary(0.1, True))
    with pytest.raises(TypeError, match="other must be a QuantileSummary"):
        summary.merge(np.ones((2, 3)))


def test_a_pickle_of_version_1_opens():
    summary = pickle.loads((DATA / "summary_v1.pickle").read_bytes())
    assert_same(summary.quantiles(2), np.float32([[4], [5]]))
    copy = pickle.loads(pickle.dumps(summary)).add(np.float32([[9, 9]] * 4))
    assert_same(copy.quantiles(2), np.float32([[8], [9]]))
    with pytest.raises(ValueError, match="up to version 3, got 4"):
        copy.__setstate__(copy.__getstate__() | {"version": 4})
