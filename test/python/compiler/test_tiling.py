"""The CPU's tiles, chunks, panels and squares, at sizes on both sides of each of their edges.

Small whole numbers add up exactly in any order.
"""

import re
import tracemalloc

import numpy as np
import pytest
from numpy import inf, nan
from reference import assert_same

import linfuse as lf

pytestmark = pytest.mark.usefixtures("quiet_numpy", "cpu")

SHAPES = [(2, 3), (9, 1025), (1030, 65), (70_001, 5), (3, 200_003), (0, 4), (4, 0), (777, 2100)]


def whole(rng, shape, dtype="float32"):
    return rng.integers(-3, 4, shape).astype(dtype)


def check(function, *calls, reference=None):
    jitted = lf.jit(function, target="cpu")
    for arguments in calls:
        note = str([x.shape for x in arguments])
        assert_same(jitted(*arguments), (reference or function)(*arguments), note)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_sums_in_chunks(axis, dtype, rng):
    check(lambda x: np.sum(x, axis=axis), *([whole(rng, shape, dtype)] for shape in SHAPES))


@pytest.mark.parametrize(("name", "dtype"), [("max", "float32"), ("min", "float64")])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.sampled
def test_extrema_find_a_nan_of_either_sign_in_any_chunk(name, dtype, axis, rng):
    calls = []
    for shape in (shape for shape in SHAPES if 0 not in shape):
        for special in (nan, -nan, inf, -inf):
            calls.append([rng.standard_normal(shape).astype(dtype)])
            calls[-1][0].flat[rng.integers(np.prod(shape))] = special
    check(lambda x: getattr(np, name)(x, axis=axis), *calls)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_extrema_order_the_zeros_and_keep_subnormals(dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    x = np.array([[-0.0, 0.0], [0.0, -0.0], [-tiny, -0.0], [tiny, 0.0]], dtype)
    largest, least = lf.jit(lambda x: (lf.max(x, 1), lf.min(x, 1)), target="cpu")(x)
    assert_same(largest, np.array([0.0, 0.0, -0.0, tiny], dtype))
    assert_same(least, np.array([-0.0, -0.0, -tiny, 0.0], dtype))


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
@pytest.mark.sampled
def test_argmax_finds_the_first_of_several_blocks(dtype):
    calls = []
    for length in (2, 1023, 1024, 1025, 2047, 300_001):
        for first in {0, length // 2, length - 2, min(1023, length - 1), length - 1}:
            calls.append([np.zeros(length, dtype)])
            calls[-1][0][[first, -1]] = nan if dtype == "float32" and first % 2 else 1
    check(np.argmax, *calls)
    check(lambda x: np.argmax(x, 1), *([np.stack([x, x[::-1], x])] for [x] in calls))


START = """
func.func @main(%x: tensor<?x?xi32>, %given: tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>) {
  %five = arith.constant 5 : i32
  %fives = linalg.fill ins(%five : i32) outs(%given : tensor<?xi32>) -> tensor<?xi32>
  %a = linalg.reduce { arith.addi } ins(%x : tensor<?x?xi32>) outs(%given : tensor<?xi32>)
      dimensions = [0]
  %b = linalg.reduce { arith.addi } ins(%x : tensor<?x?xi32>) outs(%fives : tensor<?xi32>)
      dimensions = [0]
  return %a, %b : tensor<?xi32>, tensor<?xi32>
}
"""


def test_a_start_counts_once_however_many_chunks_there_are(rng):
    sums = lf.compile(START, target="cpu")
    for shape in SHAPES:
        x, given = whole(rng, shape, "int32"), whole(rng, shape[1], "int32")
        for got, start in zip(sums(x, given), (given, 5), strict=True):
            assert_same(got, x.sum(0, dtype="int32") + start)


def centred(x):
    return x - x.max(-1, keepdims=True)


ROW_PROGRAMS = {
    "centred": centred,
    "stored": lambda x: (lambda y: (y * x).sum(1) + y.max(1))(np.floor(np.exp2(centred(x) + 6))),
    "across rows": lambda x: centred(x) + x.sum(1)[::-1, None],
    "with columns": lambda x: centred(x) - x.max(0) + x.sum(1, keepdims=True),
    "three axes": lambda x: centred(np.stack([x, -x], 1)),
}


@pytest.mark.parametrize("name", ROW_PROGRAMS)
@pytest.mark.sampled
def test_passes_over_rows(name, rng):
    check(ROW_PROGRAMS[name], *([whole(rng, shape)] for shape in SHAPES if 0 not in shape))


def test_what_stays_within_rows_needs_no_whole_temporary(rng):
    function, x = lf.jit(ROW_PROGRAMS["stored"], target="cpu"), whole(rng, (4000, 500))
    function(x)
    tracemalloc.start()
    function(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 50


@pytest.mark.parametrize("length", [1 << 50, 1 << 61])
def test_a_tile_that_cannot_fit(length):
    def shares(x, like):
        y = lf.sin(x[:, None] * lf.arange(like.shape[0]))
        return (y / y.sum(1, keepdims=True)).max(1)

    with pytest.raises(MemoryError, match="a tile"):
        lf.jit(shares, target="cpu")(np.ones(2), np.broadcast_to(np.int8(1), length))


PRODUCTS = [(5, 7, 9), (6, 1024, 64), (515, 1030, 67), (3, 90_000, 5), (7, 0, 3), (0, 3, 4)]


@pytest.mark.parametrize(
    ("dtype", "form"),
    [
        ("float32", lambda a, b: a @ b),
        ("float64", lambda a, b: np.maximum(a @ b + b[:1].sum(0), 0)),
        ("int32", lambda a, b: -(a @ (b + 1))),
    ],
)
@pytest.mark.parametrize("orders", ["CC", "FF"])
@pytest.mark.sampled
def test_products(dtype, form, orders, rng):
    def operands(rows, depth, columns):
        shapes = zip([(rows, depth), (depth, columns)], orders, strict=True)
        return [np.asarray(whole(rng, shape, dtype), order=order) for shape, order in shapes]

    check(form, *(operands(*sizes) for sizes in PRODUCTS))


@pytest.mark.parametrize("right", [(70, 130, 33), (130, 33)])
def test_batched_products(right, rng):
    check(lambda a, b: (a @ b) * 2, [whole(rng, (70, 13, 130)), whole(rng, right)])


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64"])
@pytest.mark.sampled
def test_transposes(dtype, rng):
    shapes = [*SHAPES, (15, 16), (16, 16), (64, 79), (130, 17)]
    pairs = [[whole(rng, shape, dtype), whole(rng, shape[::-1], dtype)] for shape in shapes]
    check(lambda x, _: x.T.copy(), *pairs)
    check(lambda x, y: x.T * y, *pairs)
    check(lambda x, y: (x * y).T, *([x, y.T.copy()] for x, y in pairs))


def test_a_permutation_of_three_axes(rng):
    check(lambda x: np.transpose(x, (2, 0, 1)) + 1, [whole(rng, (5, 70, 67))])


@pytest.mark.parametrize("bins", [2, 50, 300_000])
@pytest.mark.sampled
def test_scatters_in_chunks(bins, rng):
    def added(start, ids, rows):
        np.add.at(start := start.copy(), ids, rows)
        return start

    ids, rows = rng.integers(bins, size=200_000), whole(rng, (200_000, 3))
    check(np.bincount, [ids, rows[:, 0]])
    check(lambda y, i, x: y.at[i].add(x), [whole(rng, (bins, 3)), ids, rows], reference=added)


def test_a_scatter_of_one_staged_row():
    add = lf.jit(lambda y, ids, row: y.at[ids].add(lf.sqrt(row)), target="cpu")
    got = add(np.zeros((3, 2)), np.array([2, 0, 2]), np.array([4.0, 9.0]))
    assert got.tolist() == [[2, 3], [0, 0], [4, 6]]


@pytest.mark.parametrize(
    ("dtype", "boundaries"), [("float32", 31), ("float64", 200), ("int16", 1500)]
)
@pytest.mark.sampled
def test_searches_with_a_sequence_for_each_row(dtype, boundaries, rng):
    def by_rows(edges, x):
        return np.array(list(map(np.searchsorted, edges, x)))

    def draw(*shape):
        return (300 * rng.standard_normal(shape)).astype(dtype)

    # Few values pay for no tree.
    calls = [[np.sort(draw(19, boundaries)), draw(19, count)] for count in (3, 70, 700)]
    check(lf.searchsorted, *calls, reference=by_rows)
    check(
        lambda edges, x: lf.searchsorted(edges, x.T).T,
        *([edges, x.T.copy()] for edges, x in calls),
        reference=lambda edges, x: by_rows(edges, x.T).T,
    )


def test_a_large_table_with_few_and_many_values(rng):
    edges = np.sort(rng.standard_normal(100_001))
    check(np.searchsorted, *([edges, rng.standard_normal(count)] for count in (2, 255, 256, 9999)))


@pytest.mark.costly
def test_tables_on_both_sides_of_each_power_of_two(rng):
    lengths = [(1 << bits) + more for bits in range(7, 17) for more in (-1, 0)]
    x = rng.integers(-9, 70_000, 5000).astype("float32")
    check(np.searchsorted, *([np.arange(length, dtype="float32"), x] for length in lengths))


@pytest.mark.parametrize("length", [70, 1000, 500_000])
def test_the_first_misplaced_boundary_is_named(length):
    bucketize = lf.jit(lf.bucketize, target="cpu")
    for first in (1, 64, length // 2, length - 1):
        edges = np.arange(length, dtype="float32")
        edges[[first, -1]] = -1
        with pytest.raises(ValueError, match=f"position {first} is"):
            bucketize(edges[:2], edges)


@pytest.mark.parametrize("offset", [0, 1])
def test_stores_that_bypass_the_cache(offset):
    """Only aligned ones may, whatever `out=` and the rows' length make of the others."""
    x = np.arange(3001 * 2003, dtype=np.float32).reshape(3001, 2003)
    out = lf.zeros(3 * x.size + 1, dtype="float32")[offset:][: 3 * x.size].reshape(-1, 2003)
    thrice = lf.jit(lambda x: lf.repeat(x, 3, axis=0), target="cpu")
    assert np.array_equal(thrice(x, out=out), np.repeat(x, 3, axis=0))


@pytest.mark.costly
def test_many_small_kernels_do_not_pile_up_on_the_stack(rng):
    x = whole(rng, (40, 40), "float64")

    def chain(y):
        y = y.reshape(40, 40)
        return [(y + k).T * y for k in range(12)] + [(y * k).sum(0) for k in range(6)]

    jitted = lf.jit(chain, target="cpu")
    frames = re.findall(r"sub[a-z]*\s+(?:sp, sp, #|\$)(\d+)", jitted.lower(x.ravel()).ir("asm"))
    assert max(map(int, frames)) < 100_000
    for got, wanted in zip(jitted(x.ravel()), chain(x.ravel()), strict=True):
        assert np.array_equal(got, wanted)
