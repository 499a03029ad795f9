"""Histograms: totals that neither wrap nor overflow unseen, and NumPy's equal bins."""

import numpy as np
import pytest
from reference import BFLOAT16, assert_same

import linfuse as lf

pytestmark = pytest.mark.usefixtures("target")

X, EDGES = np.array([0.1, 0.2, 0.3, 1.5]), np.array([0, 1, 2])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "float16"])
@pytest.mark.sampled
def test_narrow_weights_are_widened(dtype):
    is_float = dtype == "float16"
    top = int((np.finfo if is_float else np.iinfo)(dtype).max)
    weights = np.array([top, top, top, 7], dtype)
    expected = np.array([3 * top, 7], "float32" if is_float else "int64")
    assert_same(lf.histogram(X, EDGES, weights=weights)[0], expected)
    assert_same(lf.bincount([0, 0, 0, 1], weights), expected.astype(float))


@pytest.mark.parametrize(
    ("dtype", "weights"),
    [
        ("int64", [2**63 - 1, 2**63 - 1, -(2**63 - 1), -(2**63)]),
        ("int64", [-(2**62), -(2**62) + 1, -1, -1]),
        ("uint64", [2**63, 2**63 - 2, 1, 2**64 - 1]),
    ],
)
@pytest.mark.sampled
def test_64_bit_totals_are_exact_up_to_their_limits(dtype, weights):
    totals, _ = lf.histogram(X, EDGES, weights=np.array(weights, dtype))
    assert_same(totals, np.array([sum(weights[:3]), weights[3]], dtype))


@pytest.mark.parametrize(
    ("dtype", "weights"),
    [("int64", [2**63 - 1, 1, 0]), ("int64", [-(2**63), 0, -1]), ("uint64", [2**64 - 1, 1, 5])],
)
def test_a_total_beyond_64_bits_is_refused(dtype, weights):
    with pytest.raises(ValueError, match=f"weights.*{dtype} holds.*bin 0"):
        lf.histogram(X, EDGES, weights=np.array([*weights, 1], dtype))


def test_a_density_has_no_limit():
    density, _ = lf.histogram(X, EDGES, weights=np.full(4, 2**62), density=True)
    assert_same(density, np.array([0.75, 0.25]))


def agrees(program, *arrays):
    for got, want in zip(lf.jit(program)(*arrays), program(*arrays), strict=True):
        assert_same(got, want)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64"])
@pytest.mark.parametrize("span", [None, (-4.1, 77), (np.float32(0.1), np.float32(50.7))])
def test_values_at_the_edges_of_equal_bins(dtype, span, rng):
    program = lf.jit(lambda x, bins: np.histogram(x, bins, span))
    for bins in (1, 10, 64, 333):
        x = rng.uniform(-100, 100, 3000).astype(dtype)
        edges = np.histogram_bin_edges(x, bins, span).astype(dtype)
        near = [np.nextafter(edges[1:-1], x.dtype.type(to)).astype(dtype) for to in (-127, 127)]
        x = np.concatenate([x, edges, *near])
        for got, want in zip(program(x, bins), np.histogram(x, bins, span), strict=True):
            assert_same(got, want)


def test_equal_bins_of_nothing_or_of_one_value():
    for x in (np.zeros(0, "float32"), np.full(5, 0.1, "float32")):
        agrees(np.histogram, x)


def test_equal_bins_of_bfloat16(rng):
    agrees(lambda x: np.histogram(x, 7), rng.normal(0, 5, 90).astype(BFLOAT16))


def test_a_range_of_large_integers_is_exact():
    agrees(lambda x: np.histogram(x, 2, (2**60, 2**61)), np.array([2**60 - 1, 2**60, 2**61 + 1]))


def test_a_traced_range_with_weights(rng):
    x, weights = rng.normal(size=(30, 4)), rng.integers(1, 9, (30, 4)) / 4
    agrees(lambda x, w: np.histogram(x, 5, (x.min() / 2, 1), True, w), x, weights)
    agrees(lambda x, span: np.histogram(x, 5, span), x, np.array([-1.0, 2]))


@pytest.mark.parametrize(
    ("bins", "span", "error", "message"),
    [
        (0, (0, 1), ValueError, "at least 1"),
        (2.5, (0, 1), TypeError, "integer"),
        (3, (1, 0), ValueError, "below its start"),
        (3, (0, np.inf), ValueError, "range must be finite"),
        (3, None, ValueError, "x must be finite"),
        (3, (0, 1, 2), ValueError, "a pair"),
        (100, (1, 1 + 1e-15), ValueError, "too narrow"),
        ("doane", None, ValueError, "'auto'"),
    ],
)
def test_bad_equal_bins(bins, span, error, message):
    with pytest.raises(error, match=message):
        lf.jit(lambda x: np.histogram(x, bins, span))(np.array([0.5, np.nan]))


@pytest.mark.costly
@pytest.mark.parametrize("rule", ["auto", "fd", "rice", "scott", "sqrt", "sturges"])
@pytest.mark.parametrize(("dtype", "span"), [("float32", None), ("int16", (-5, 20))])
def test_rules_for_the_number_of_bins(rule, dtype, span, rng):
    program = lf.jit(lambda x: np.histogram_bin_edges(x, rule, span))
    for count in (0, 1, 64, 1000, 1024):
        x = rng.normal(0, 9, count).astype(dtype)
        assert_same(program(x), np.histogram_bin_edges(x, rule, span))


@pytest.mark.costly
@pytest.mark.parametrize("bins", [3, (2, [-1, 0, 0.5]), [-1, 0, 1, 2]])
def test_two_dimensions(bins, rng):
    x, y, weights = *rng.normal(size=(2, 200)).astype("float32"), rng.integers(1, 5, 200)
    agrees(lambda x, y, w: np.histogram2d(x, y, bins, density=True, weights=w), x, y, weights)


def test_two_dimensions_count_the_extremes_that_float64_rounds():
    x = 2**60 + np.array([-1, 2**20, 2**30 + 1])
    agrees(lambda x: np.histogram2d(x, x[::-1], 2), x)


def test_many_bins_of_float16_round_as_in_numpy():
    rng, compiled = np.random.default_rng(0), lf.jit(lambda x: np.histogram(x, 1000)[0])
    for scale in np.linspace(1, 2, 20):
        x = (rng.random(5000) * scale).astype("float16")
        assert_same(compiled(x), np.histogram(x, 1000)[0])
