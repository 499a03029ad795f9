"""Compaction, scans and segments, at sizes that reach their vectors and threads."""

import itertools

import numpy as np
import pytest
import reference
from reference import LAYOUTS, LENGTHS, assert_all_same, assert_same

import linfuse as lf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

LONG = 200_003
"""A scan of so many elements is cut into chunks."""


def named(results):
    several = results if isinstance(results, list | tuple) else [results]
    return dict(enumerate(map(np.asarray, several)))


def agrees(function, *calls):
    compiled = lf.jit(function)
    for arguments in calls:
        assert_all_same(named(compiled(*arguments)), named(function(*arguments)))


def masks(rng, length):
    yield from (rng.random(length) < share for share in (0, 0.01, 0.5, 0.99, 1))
    yield np.arange(length) > length // 2


def orders(rng, length, dtype):
    x = reference.random_bits(rng, length, dtype)
    x = np.where(x == x, x, 1).astype(dtype)
    yield from (x, np.sort(x), np.sort(x)[::-1].copy(), np.ones(length, dtype))
    if reference.is_float(dtype):
        for share in (3 / max(length, 1), 0.9):
            yield np.where(rng.random(length) < share, np.nan, x).astype(dtype)


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
@pytest.mark.sampled
def test_a_mask_of_any_density(cpu, dtype, rng):
    def chosen(x, mask):
        return x[mask], np.flatnonzero(mask)

    arrays = (reference.random_bits(rng, length, dtype) for length in [*LENGTHS, 128, LONG])
    agrees(chosen, *((x, mask) for x in arrays for mask in masks(rng, len(x))))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.sampled
def test_a_computed_mask_in_any_layout(cpu, layout, rng):
    x = LAYOUTS[layout](rng.standard_normal((70, 33), "float32"))
    agrees(lambda x: ((x * 2)[x > 0], x[x[:, 0] > 0], *np.nonzero(x > x[0])), (x,))


@pytest.mark.parametrize("shape", [(300,), (7, 40)], ids=str)
def test_a_mask_is_never_stored(shape):
    text = lf.jit(lambda x: x[x > 0]).lower(np.ones(shape)).ir("fused")
    assert "linalg.generic" not in text


def test_the_lanes_that_a_mask_leaves_out_do_not_divide(cpu):
    x = np.arange(-100, 100)
    agrees(lambda x: (1000 // x)[x != 0], (x,))


def test_assigning_through_a_mask(target, rng):
    def assign(x, mask, values):
        x = x.copy()
        x[mask] = values
        x[~mask] = x[~mask] * 2
        return x

    x = rng.integers(0, 99, (3, 64))
    chosen = [mask.reshape(x.shape) for mask in masks(rng, x.size)]
    agrees(assign, *((x, mask, -np.arange(mask.sum())) for mask in chosen[2:]), (x, chosen[0], []))
    with pytest.raises(ValueError, match="values cannot be broadcast"):
        lf.jit(assign)(x, chosen[2], np.arange(3))


def test_an_argument_is_assigned_in_place():
    def shift(x):
        x[x > 2] = x[x < 5]

    x = np.arange(8)
    lf.jit(shift)(x)
    assert x.tolist() == [0, 1, 2, 0, 1, 2, 3, 4]


def test_the_values_for_a_mask_may_be_a_view_of_the_array():
    def spread(x):
        x[x % 2 == 0] = x[: len(x) // 2]

    x = np.arange(1000)
    lf.jit(spread)(x)
    assert_same(x[::2], np.arange(500))


def test_delete_takes_positions_in_any_order(target, rng):
    calls = [(np.arange(n), rng.integers(-n, n, k)) for n, k in [(64, 9), (63, 500), (999, 0)]]
    agrees(lambda x, at: (np.delete(x, at), np.delete(x, [5, 0, 5, 6])), *calls)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: np.delete(x, [1, 6]), IndexError),
        (lambda x: np.delete(x, x - 7), IndexError),
        (lambda x: np.delete(x, x[1:] > 0), ValueError),
        (lambda x: np.delete(x, 1.5), IndexError),
        (lambda x: np.compress(x > 0, x[1:]), IndexError),
        (lambda x: np.add.reduceat(x, x + 1), IndexError),
        (lambda x: np.add.reduceat(x, [-1]), IndexError),
        (lambda x: np.add.reduceat(x, x / 2), TypeError),
        (lambda x: np.add.accumulate(x.reshape(2, 3), None), ValueError),
        (lambda x: np.power.accumulate(1 - x), ValueError),
        (lambda x: np.subtract.reduce(x[:0]), ValueError),
        (lambda x: np.subtract.reduce(x.reshape(2, 3), None), ValueError),
        (lambda x: np.maximum.reduce(x, where=x > 0), ValueError),
        (lambda x: np.bitwise_or.accumulate(x / 2), TypeError),
    ],
)
def test_errors_are_numpys(function, error):
    for version in (function, lf.jit(function)):
        with pytest.raises(error):
            version(np.arange(6))


EXACT = [
    *((name, dtype) for name in ("maximum", "minimum") for dtype in reference.DTYPES),
    *((name, dtype) for name in ("fmax", "fmin") for dtype in ("float16", "float32", "float64")),
    *((name, dtype) for name in ("add", "multiply") for dtype in ("bool", "int8", "uint64")),
    *((f"bitwise_{name}", "int16") for name in ("and", "or", "xor")),
    *((f"logical_{name}", "float32") for name in ("and", "or", "xor")),
]


@pytest.mark.parametrize(("name", "dtype"), EXACT, ids=str)
@pytest.mark.sampled
def test_a_vectors_scan(cpu, name, dtype, rng):
    def running(x):
        totals = getattr(np, name).accumulate(x)
        return np.where(totals == 0, np.zeros((), totals.dtype), totals)  # Either zero may win.

    agrees(running, *((x,) for n in [*LENGTHS, LONG] for x in orders(rng, n, np.dtype(dtype))))


@pytest.mark.parametrize(("name", "dtype"), EXACT, ids=str)
@pytest.mark.sampled(one_in=25)
def test_a_vectors_scan_on_a_gpu(simulator, name, dtype, rng):
    x = rng.integers(1, 100, 5000).astype(dtype)
    running = lf.jit(lambda x: getattr(np, name).accumulate(x), target="cuda-sim")
    assert_same(np.asarray(running(x)), getattr(np, name).accumulate(x))
    assert "gpu.shuffle" in running.lower(x).ir("gpu")


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
@pytest.mark.parametrize("name", ["add", "subtract", "maximum"])
@pytest.mark.sampled
def test_every_axis_gives_numpys_bits(cpu, name, dtype, rng):
    def running(x):
        return [getattr(np, name).accumulate(x, axis) for axis in range(3)]

    shapes = [(3, 19, 530), (40, 9, 3), (2, 2, 64), (5, 0, 2), (700, 2, 17)]
    agrees(running, *(((rng.standard_normal(shape) * 99).astype(dtype),) for shape in shapes))


def test_a_sum_of_floats_stays_in_order(rng):
    agrees(lambda x: np.cumsum(x), (rng.standard_normal(LONG, "float32"),))


@pytest.mark.parametrize(
    "name", "divide remainder fmod power hypot logaddexp arctan2 copysign nextafter".split()
)
@pytest.mark.sampled
def test_any_binary_ufunc(target, name, rng):
    def folded(x):
        ufunc = getattr(np, name)
        return [
            *(ufunc.accumulate(x, axis) for axis in (0, 1)),
            ufunc.reduce(x),
            ufunc.reduceat(x, [3, 1, 4], 1),
        ]

    def in_order(rows):  # NumPy's own vector code for power and arctan2 skips steps of a reduce.
        return np.array(list(itertools.accumulate(rows, getattr(np, name))))

    x = rng.uniform(0.5, 1.5, (5, 19))
    segments = [in_order(x.T[part])[-1] for part in np.s_[3:4, 1:4, 4:]]
    wanted = in_order(x), in_order(x.T).T, in_order(x)[-1], np.stack(segments, 1)
    for got, want in zip(lf.jit(folded)(x), wanted, strict=True):
        np.testing.assert_allclose(np.asarray(got), want, 1e-12, strict=True)


def test_times(target):
    def running(t):
        spans = t - t[0]
        return np.maximum.accumulate(t), np.cumsum(spans), np.minimum.reduceat(t, [0, 2])

    t = np.array(["2024-03-01", "2021-01-01", "2025-01-01", "NaT"], "M8[D]")
    for got, want in zip(lf.jit(running)(t), running(t), strict=True):
        np.testing.assert_array_equal(np.asarray(got), want, strict=True)


def test_filling_forward(cpu, rng):
    def fill(x):
        return x[np.maximum.accumulate(np.where(np.isnan(x), 0, np.arange(len(x))))]

    agrees(fill, *((x,) for length in (0, 37, LONG) for x in orders(rng, length, np.dtype("f4"))))


def test_a_read_at_a_scans_totals_is_checked(cpu):
    read, steps = lf.jit(lambda x, steps: x[np.cumsum(steps)]), np.ones(LONG, "int8")
    assert_same(read(np.arange(LONG + 1), steps), np.arange(1, LONG + 1))
    for length in (5, LONG // 2, LONG):
        with pytest.raises(IndexError, match=f"of size {length}"):
            read(np.arange(length), steps)


def test_one_reader_of_two_scans(rng):
    def spread(x):
        return np.cumsum(np.maximum.accumulate(x) - np.minimum.accumulate(x)) > 5

    agrees(spread, *((rng.integers(0, 9, length),) for length in (3, LONG)))


def test_a_scan_of_a_routines_result(rng):
    def running(x):
        return [np.cumsum(y) for y in (np.sort(x), *np.unique(x, True, True, True))]

    agrees(running, (rng.integers(0, 9, 30),))


def test_a_scan_over_its_own_argument(rng):
    def update(x, y):
        np.maximum.accumulate(x, out=x)
        y[1:] = np.cumsum(y[:-1] + y[1:])

    x, y = rng.integers(0, 1 << 40, (2, LONG))
    wanted = x.copy(), y.copy()
    update(*wanted)
    lf.jit(update)(x, y)
    assert_all_same(named((x, y)), named(wanted))


@pytest.mark.parametrize("name", ["add", "minimum", "subtract", "logical_xor"])
@pytest.mark.sampled
def test_segments_of_any_length(cpu, name, rng):
    x = rng.integers(-2, 1 << 20, LONG, "int32")
    starts = [rng.integers(0, LONG, count) for count in (0, 2, 5, 100)]
    starts += [np.sort(rng.integers(0, LONG, 50_000)), np.array([0, 0, 1, LONG - 1, LONG - 1])]
    agrees(lambda x, at: getattr(np, name).reduceat(x, at), *((x, at) for at in starts))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.sampled
def test_segments_along_any_axis(target, axis, rng):
    x = rng.integers(0, 99, (7, 8, 19), "uint8")
    agrees(lambda x: np.add.reduceat(x, [2, 0, 5, 5, 6], axis), (x,), (x[:, :7],))


def test_a_segments_product_stays_in_order(target):
    x = np.full(20_000, 2.0)
    x[0] = 0  # On its own, any later piece would overflow.
    agrees(lambda x: np.multiply.reduceat(x, [0]), (x,))


def test_a_long_segments_sum_is_accurate(rng):
    x = rng.random(LONG, "float32")
    got = lf.jit(lambda x: np.add.reduceat(x, [0, 10]))(x)
    np.testing.assert_allclose(got, np.add.reduceat(x.astype("float64"), [0, 10]), 2e-7)


def test_the_keywords_of_reduce(target, rng):
    def reduced(x, start):
        return [
            np.bitwise_and.reduce(x, (0, 1), keepdims=True),
            np.minimum.reduce(x[:0], initial=start),
            np.add.reduce(x, 1, "int8", initial=3, where=x[0] > 4),
            np.logical_and.reduce(x, None, where=x > 0),
            np.subtract.reduce(x, 1, keepdims=True),
            np.power.reduce(x - 1, initial=1, where=x > 0),
        ]

    agrees(reduced, (rng.integers(0, 9, (4, 5)), 7))


COMPRESSING = """
func.func @main(%x: tensor<40xi32>, %word: i64) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %one = arith.constant 1 : i64
  %empty = tensor.empty() : tensor<2xi32>
  %r:2 = scf.for %k = %c0 to %c2 step %c1
      iter_args(%rest = %word, %y = %empty) -> (i64, tensor<2xi32>) {
    %bit = math.cttz %rest : i64
    %at = arith.index_cast %bit : i64 to index
    %a = tensor.extract %x[%at] : tensor<40xi32>
    %more = tensor.insert %a into %y[%k] : tensor<2xi32>
    %below = arith.subi %rest, %one : i64
    %next = arith.andi %rest, %below : i64
    scf.yield %next, %more : i64, tensor<2xi32>
  } {linfuse.compresses}
  return %r#1 : tensor<2xi32>
}
"""


def test_a_marked_loop_keeps_its_checks():
    compiled, x = lf.compile(COMPRESSING), np.arange(40, dtype="int32")
    assert compiled(x, 1 << 39 | 1 << 3).tolist() == [3, 39]
    with pytest.raises(IndexError):
        compiled(x, 1 << 40 | 1 << 3)
