"""The totals of a weighted histogram neither wrap nor overflow unseen."""

import numpy as np
import pytest
from reference import assert_same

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
