"""Heavy values get buckets of their own, by every way to fit."""

import pickle
from unittest import mock

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import DATA
from ranking import KINDS, assert_same, counted, exact, exact_columns, plain, rank_error

import linfuse as lf
from linfuse._quantiles.methods import reader, sorting, tally
from linfuse.sklearn import Bucketizer

DRY = np.concatenate([np.zeros(1800), np.arange(1, 201)])

FITS = {
    "array": lambda x, n, **more: lf.quantiles(x, n, **more),
    "stream": lambda x, n, **more: lf.quantiles(iter(np.array_split(x, 7)), n, **more),
    "Dask": lambda x, n, **more: lf.quantiles(da.from_array(x, 700), n, **more).compute(),
    "exact Dask": lambda x, n, **more: lf.quantiles(da.from_array(x, 999), n, 0, **more).compute(),
    "Bucketizer": lambda x, n, weights=None, **more: (
        Bucketizer(n, **more).fit(x[:, None], sample_weight=weights).bin_edges_[0, 1:-1]
    ),
}


def sizes(x, boundaries):
    return np.bincount(lf.apply_buckets(x, boundaries)).tolist()


@pytest.mark.parametrize("way", FITS)
def test_each_way_sets_a_heavy_value_apart_or_keeps_it(way):
    zeros, *others = sizes(DRY, FITS[way](DRY, 5))
    assert zeros == 1800 and others == pytest.approx([50] * 4, abs=2)
    assert_same(FITS[way](DRY, 5, ties="keep"), np.zeros(4))
    heavy_middle = FITS[way](np.arange(5.0), 3, weights=np.array([1, 1, 50, 1, 1.5]))
    assert_same(heavy_middle, np.array([2.0, 3]))


@pytest.mark.parametrize(
    ("counts", "num_buckets", "wanted"),
    [
        ([95, 5], 4, [95, 0, 0, 5]),
        ([7], 3, [0, 0, 7]),
        ([1] * 6 + [90], 4, [2, 2, 2, 90]),
        ([1] * 9 + [90] + [1] * 3, 5, [3, 3, 3, 90, 3]),
        ([900, 90, 9] + [1] * 4, 5, [900, 90, 9, 2, 2]),
        # The second would need two more buckets, so it shares one.
        ([1, 90, 1, 50, 1], 4, [1, 90, 1, 51]),
        ([1, 20, 1, 90, 1], 3, [22, 90, 1]),
        # A run is cut on the nearer side of a large value.
        ([830, 1, 650, 580], 3, [830, 651, 580]),
        ([90, 1, 36, 9, 19, 1], 3, [90, 37, 29]),
        # The quantiles leave no bucket empty, so they stay.
        ([2, 3, 1], 2, [2, 4]),
        ([1, 9, 1], 2, [1, 10]),
    ],
)
def test_worked_cases(counts, num_buckets, wanted, either_method):
    x = np.repeat(np.arange(len(counts)), counts)
    assert sizes(x, lf.quantiles(x, num_buckets)) == wanted


VALUES = st.sampled_from([-0.0, 0.0, 1.0, 5e-324, -5e-324, np.inf, -np.inf, np.nan]) | st.floats()
ROWS = st.tuples(
    VALUES | st.integers(-3, 9),
    st.integers(1, 3) | st.integers(1, 300),
    st.sampled_from([1.0, 0.0, 0.1, 1e-300, 1e300]) | st.floats(0, 50),
)


@settings(max_examples=150)
@given(
    rows=st.lists(ROWS, min_size=1, max_size=40),
    num_buckets=st.integers(1, 12) | st.just(60),
    is_weighted=st.booleans(),
    few_rows=st.sampled_from([0, sorting.FEW_ROWS]),
)
@pytest.mark.costly
def test_any_data_uses_all_the_buckets_that_it_can(rows, num_buckets, is_weighted, few_rows):
    values, counts, weights = np.array([*rows, (2, 1, 1)], float).T
    x, weights = (each.repeat(counts.astype(int)) for each in (values, weights))
    weights = weights if is_weighted else None
    with mock.patch.object(sorting, "FEW_ROWS", few_rows):
        found = lf.quantiles(x, num_buckets, weights=weights)
        codes = lf.quantile_bucketize(x, num_buckets, weights=weights)
        kept = lf.quantiles(x, num_buckets, weights=weights, ties="keep")
    assert_same(found, exact(x, num_buckets, weights))
    assert_same(kept, plain(x, num_buckets, weights))
    assert_same(codes, lf.apply_buckets(x, found))
    assert (np.diff(codes[np.argsort(x)]) >= 0).all()
    fitted = counted(x, weights)[0]
    used = np.unique(lf.apply_buckets(fitted, found))
    assert len(used) == min(num_buckets, len(np.unique(fitted)))


def spiky(rng, rows):
    """Heavy values of many weights, deep among others."""
    x = KINDS[rng.choice(["normal", "neighbours", "any bits", "heavy-tailed"])](rng, rows)
    spikes = np.append(rng.choice(x[x == x], 12), [0.0, -0.0])
    is_spike = rng.random(rows) < rng.choice([0.5, 0.9, 0.999])
    return np.where(is_spike, rng.choice(spikes, rows, p=rng.dirichlet([0.3] * 14)), x)


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), num_buckets=st.integers(2, 40), is_weighted=st.booleans())
@pytest.mark.costly
def test_columns_of_many_rows_are_exact(seed, num_buckets, is_weighted):
    rng = np.random.default_rng(seed)
    x = np.stack([spiky(rng, 3000), rng.standard_normal(3000), spiky(rng, 3000)], 1)
    weights = rng.pareto(1, len(x)) if is_weighted else None
    with mock.patch.object(sorting, "FEW_ROWS", 0):
        found = lf.quantiles(x, num_buckets, weights=weights, elementwise=True)
    assert_same(found, exact_columns(x, num_buckets, weights))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.sampled
def test_dask_has_passes_enough(seed):
    x = np.stack([spiky(np.random.default_rng([seed, k]), 4000) for k in range(3)], 1)
    found = lf.quantiles(da.from_array(x, 2000), 9, 0, elementwise=True).compute(scheduler="sync")
    assert_same(found, exact_columns(x, 9))


def test_dask_reads_nothing_for_the_passes_that_are_left_over():
    readings = []
    x = da.from_array(DRY, 1000).map_blocks(lambda x: readings.append(1) or x, meta=DRY[:0])
    lf.quantiles(x, 5, 0).compute(scheduler="sync")
    assert 2 <= len(readings) <= 2 * 3


def test_a_column_of_mostly_zeros_is_read_twice(monkeypatch, rng):
    calls = []
    monkeypatch.setattr(reader, "tally", lambda *given: calls.append(1) or tally.tally(*given))
    x = np.maximum(rng.standard_normal(100_000) - 0.5, 0)
    assert_same(lf.quantiles(x, 32), exact(x, 32))
    assert len(calls) == 2


@pytest.mark.costly
def test_whole_weights_count_as_repeated_rows(rng, either_method):
    x, counts = rng.integers(0, 30, 200), rng.geometric(0.3, 200) ** 3
    for weights in (counts, counts / 8, counts * 2.0**70):
        assert_same(lf.quantiles(x, 17, weights=weights), lf.quantiles(x.repeat(counts), 17))


@pytest.mark.parametrize("seed", range(4))
def test_merged_summaries_use_all_the_buckets(seed, either_method):
    x, summary = spiky(np.random.default_rng(seed), 8000), lf.QuantileSummary()
    for chunk in np.split(x, 16):
        summary.merge(lf.QuantileSummary().add(chunk))
    x = x[x == x]
    assert np.count_nonzero(sizes(x, summary.quantiles(20))) == min(20, len(np.unique(x)))


def test_a_summary_resolves_values_that_are_rarer_than_its_epsilon(rng, either_method):
    x, summary = np.zeros(100_000), lf.QuantileSummary(0.05)
    x[rng.choice(len(x), 400, replace=False)] = rng.random(400) + 1
    for chunk in np.split(x, 50):
        summary.add(chunk)
    zeros, *others = sizes(x, summary.quantiles(5))
    assert zeros == 99_600 and others == pytest.approx([100] * 4, abs=20)
    assert summary._seen.groups[0].counts.max() < 10 / 0.05


@pytest.mark.parametrize("distinct", [11, 13, 19])
def test_a_coarse_summary_takes_no_gap_for_a_heavy_value(distinct, rng):
    x, summary = rng.integers(0, distinct, 50_000), lf.QuantileSummary(0.1)
    for chunk in np.split(x, 100):
        summary.add(chunk)
    assert rank_error(summary.quantiles(10), x) <= 0.1


def test_a_summary_takes_both_zeros_for_one_value():
    x = np.concatenate([[-0.0] * 30, [0.0] * 60, np.arange(1.0, 11)])
    assert sizes(x, lf.quantiles(iter([x]), 3)) == [90, 5, 5]


def test_many_batches_fill_many_bins(rng):
    x, fitted = rng.integers(0, 110, (50_000, 1)), Bucketizer(100)
    for batch in np.split(x, 50):
        fitted.partial_fit(batch)
    assert len(np.unique(fitted.transform(x))) == 100
    assert rank_error(fitted.bin_edges_[0, 1:-1], x) <= 0.01


def test_an_old_summary_stays_small_under_zeros_and_rare_values(rng):
    summary = pickle.loads((DATA / "summary_v1.pickle").read_bytes())
    state = summary.__getstate__() | {"epsilon": 0.05}
    # Two entries with a wide gap between them, as a summary of that version could have.
    keys = np.float32([[0, 1, 2, 2]] * 2).view("int32").astype("int64")
    lower, upper = (
        np.float64([[1e5, 1e5, 101e3, 101e3]] * 2),
        np.float64([[0, 1e5, 101e3, 101e3]] * 2),
    )
    summary.__setstate__(state | {"ranks": [(keys, lower, upper, np.array([3, 3]))]})
    for _ in range(40):
        summary.add(1 + rng.random((10, 2), "float32"))
    assert summary._seen.groups[0].counts.max() < 10 / 0.05


@pytest.mark.parametrize("fit", [lf.quantiles, lf.quantile_bucketize])
def test_another_word_for_ties_is_refused(fit):
    with pytest.raises(ValueError, match=r"ties must be .*'apart'.*got 'drop'"):
        fit(DRY, 2, ties="drop")
