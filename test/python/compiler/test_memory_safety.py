"""Kernels stay inside their arrays, and what C leaves undefined sends no signal.

A failure here may end pytest's worker, which it reports. The fuzzer guards all its arrays too.
"""

import platform

import numpy as np
import pytest
import reference
from fuzz.guards import blank, guarded, margins_are_intact
from reference import FLOATS, INTEGERS, LAYOUTS, assert_same

import linfuse as lf

pytestmark = pytest.mark.usefixtures("target", "quiet_numpy")

KERNELS = {
    "elementwise": lambda xp, x, edges: x * x + 1,
    "a search": lambda xp, x, edges: xp.searchsorted(edges, x),
    "a one-hot": lambda xp, x, edges: (reference if xp is np else xp).one_hot(x, 5),
    "a repeat": lambda xp, x, edges: xp.repeat(x, 3, axis=1),
    "a transposition": lambda xp, x, edges: x.T + 1,
    "reductions": lambda xp, x, edges: xp.sum(x, axis=0) + xp.sum(xp.argmax(x, axis=1)),
    "a product": lambda xp, x, edges: x @ x.T,
    "a gather": lambda xp, x, edges: edges[xp.astype(abs(x), "int32") % edges.shape[0]],
}


@pytest.mark.parametrize(("dtype", "layout"), [("float32", "contiguous"), ("int8", "reversed")])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.sampled
def test_arrays_between_guard_pages(cpu, kernel, dtype, layout, rng):
    function = lf.jit(lambda *arrays: KERNELS[kernel](lf, *arrays))
    for rows, columns in [(2, 2), (3, 17), (5, 63), (17, 65), (67, 131)]:
        x = LAYOUTS[layout](reference.small(rng, (rows, columns), dtype, 3))
        edges = np.sort(reference.small(rng, 13, dtype))
        wanted = KERNELS[kernel](np, x, edges)
        for at_end in (False, True):
            out = blank(wanted.shape, wanted.dtype, at_end)
            function(guarded(x, at_end), guarded(edges, at_end), out=out)
            np.testing.assert_array_equal(out, wanted)
            assert margins_are_intact(out)


def pairs(first, second, dtype):
    """Each with each, and enough of them for whole vectors and a tail."""
    return [np.resize(x, 203) for x in np.meshgrid(np.array(first, dtype), np.array(second, dtype))]


def check_at_run_time_and_folded(function, a, b):
    """LLVM folds constants by other rules than those of the instructions."""
    folded = lf.jit(lambda a, b, k: [function(lf, x, y) for x, y in ((a, b), (a, k[1]), k)])
    constants = [x[1:2].reshape(()) for x in (a, b)]
    with_constants = lf.jit(lambda a, b: folded(a, b, tuple(map(lf.asarray, constants))))
    operands = (a, b), (a, constants[1]), constants
    for got, (x, y) in zip(with_constants(a, b), operands, strict=True):
        for part, want in zip(got, function(np, x, y), strict=True):
            assert_same(part, want)


@pytest.mark.parametrize("divisor", [0, -1])
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.sampled(one_in=16)
def test_integer_divisions_that_would_trap(dtype, divisor):
    limits, divisor = np.iinfo(dtype), np.array(divisor).astype(dtype)
    a, b = pairs([7, limits.min, limits.max, 0], [divisor, 0, limits.max, limits.min], dtype)
    check_at_run_time_and_folded(lambda xp, a, b: [a // b, a % b, xp.fmod(a, b)], a, b)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.sampled
def test_shifts_by_the_width_and_more(dtype):
    limits = np.iinfo(dtype)
    counts = [limits.bits, limits.bits + 1, limits.bits - 1, limits.max, limits.min]
    a, b = pairs([1, limits.min + 1, limits.max], counts, dtype)
    check_at_run_time_and_folded(lambda xp, a, b: [a << b, a >> b], a, b)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="NumPy's results differ by the CPU")
@pytest.mark.parametrize("source", FLOATS, ids=str)
@pytest.mark.sampled
def test_casts_of_nan_and_of_what_is_out_of_range(source):
    """NumPy's own vector loop for uint32 disagrees with its cast of one element, which counts."""
    x = np.resize(np.array([np.nan, np.inf, -np.inf, -3, 300, 5e9, 1e19, -1e30]).astype(source), 67)
    casts = lf.jit(lambda x: [[y.astype(to) for to in INTEGERS] for y in (x, lf.full(2, np.nan))])
    for results, given in zip(casts(x), [x.astype("float64"), np.full(2, np.nan)], strict=True):
        for got, to in zip(results, INTEGERS, strict=True):
            assert_same(got, np.array([value.astype(to) for value in given]))
