"""Reductions over a one-hot, which become gathers and scatters, against the dense computation."""

import numpy as np
import pytest
from numpy import inf, nan
from reference import assert_same

import linfuse as lf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

DEPTH = 19


def hot(ids, dtype="float32"):
    if isinstance(ids, lf.Tensor):
        return lf.one_hot(ids, DEPTH, dtype=dtype)
    return (ids[..., None] == np.arange(DEPTH)).astype(dtype)


def product(a, b):
    """BLAS may skip a zero, and with it a NaN."""
    return a @ b if isinstance(a, lf.Tensor) else (a[:, :, None] * b).sum(1)


def is_on(ids, count=DEPTH):
    return ids[:, None] == (lf if isinstance(ids, lf.Tensor) else np).arange(count)


# A program, and its second argument's shape for n ids.
PROGRAMS = {
    "embedding": (lambda i, w: product(hot(i), w), lambda n: (DEPTH, 70)),
    "comparison": (lambda i, w: product(is_on(i, w.shape[0]), w), lambda n: (DEPTH, 5)),
    "constant": (lambda i, w: product(np.arange(DEPTH) == i[:, None], w), lambda n: (DEPTH, 5)),
    "pick": (lambda i, z: (hot(i) * z).sum(1), lambda n: (n, DEPTH)),
    "loss": (lambda i, z: (-hot(i) * z / 2).sum(), lambda n: (n, DEPTH)),
    "weights": (lambda i, w: (hot(i) * w).sum(), lambda n: (DEPTH,)),
    "where": (lambda i, z: np.where(~is_on(i), 0, z).sum(1), lambda n: (n, DEPTH)),
    "largest": (lambda i, z: np.where(is_on(i), z, -inf).max(1), lambda n: (n, DEPTH)),
    "histogram": (lambda i, _: hot(i).sum(0), lambda n: (2,)),
    "weighted": (lambda i, w: (hot(i) * w[:, None]).sum(0), lambda n: (n,)),
    "segments": (lambda i, x: product(hot(i).T, x), lambda n: (n, 21)),
    "columns": (lambda i, z: (hot(i) * z).sum(0), lambda n: (n, DEPTH)),
    "present": (lambda i, _: is_on(i).any(0), lambda n: (2,)),
}


def whole_numbers(rng, shape, dtype="float32"):
    return rng.integers(-4, 5, shape).astype(dtype)


def has_dense_loop(function, *arguments):
    """The one-hot's counter is still compared in vectors. A count in few rows compares bytes."""
    text = lf.jit(function, target="cpu").lower(*arguments).ir("vector")
    return "dense<[0, 1, 2, 3" in text and any(
        "arith.cmpi eq" in line and "vector<" in line and "xi8>" not in line
        for line in text.splitlines()
    )


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.sampled
def test_with_infinities_and_ids_out_of_range(name, target, rng):
    program, shape = PROGRAMS[name]
    jitted = lf.jit(program)
    for count in (0, 3, 77, *[40_000] * (target == "cpu")):
        ids = rng.integers(-2, DEPTH + 2, count)
        for spoiled in (0, 1, 3):
            x = whole_numbers(rng, shape(count))
            if x.size:
                x.flat[rng.integers(x.size, size=spoiled)] = rng.choice([inf, -inf, nan], spoiled)
            assert_same(jitted(ids, x), program(ids, x), f"{count} ids")


@pytest.mark.parametrize("name", ["embedding", "comparison", "constant", "where", "histogram"])
def test_the_dense_loop_is_gone(name):
    program, shape = PROGRAMS[name]
    assert not has_dense_loop(program, np.zeros(9, int), np.zeros(shape(9), np.float32))


def test_other_values_than_zero_stay_dense(rng):
    def smoothed(ids, z):
        return (np.where(is_on(ids), 4, 1) * z).sum(1)

    ids, z = rng.integers(DEPTH, size=9), whole_numbers(rng, (9, DEPTH))
    assert has_dense_loop(smoothed, ids, z)
    assert_same(lf.jit(smoothed)(ids, z), smoothed(ids, z))


def test_an_infinity_spoils_all_rows_but_its_own():
    table = np.float32([[1, inf], [3, 4]])
    got = lf.jit(lambda i, w: lf.one_hot(i, 2) @ w)(np.array([0, 1, 2]), table)
    assert_same(got, np.float32([[1, inf], [3, nan], [0, nan]]))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "uint64", "float16", "float64"])
@pytest.mark.sampled
def test_ids_of_any_dtype(dtype, cpu, rng):
    ids = np.array([0, 1, 1.5, 18, 19, -1, 255, 2.0**32 + 1, 2.0**63, nan, inf]).astype(dtype)
    table = whole_numbers(rng, (DEPTH, 3))
    got = lf.jit(lambda i, w: (hot(i) @ w, hot(i, "int8").sum(0), is_on(i).sum(0)))(ids, table)
    for own, wanted in zip(
        got, (hot(ids) @ table + 0, *[hot(ids, "int8").sum(0)] * 2), strict=True
    ):
        assert_same(own, wanted)


def test_counts_go_beyond_float32s_integers():
    ids = np.broadcast_to(np.int8(1), (1 << 24) + 2048)
    assert lf.jit(lambda i: lf.sum(lf.one_hot(i, 3), axis=0))(ids).tolist() == [0, len(ids), 0]


def test_a_histogram_for_each_feature(rng):
    ids = rng.integers(DEPTH, size=(50_000, 3))
    assert_same(lf.jit(lambda i: hot(i).sum(0))(ids), hot(ids).sum(0))


def test_a_large_constant_range_is_seen_through(rng):
    ids, weights = rng.integers(100_000, size=7), whole_numbers(rng, 100_000)

    def pick(ids, weights):
        return np.where(ids[:, None] == np.arange(100_000), weights, 0).sum(1)

    assert not has_dense_loop(pick, ids, weights)
    assert_same(lf.jit(pick)(ids, weights), weights[ids])


HAND_WRITTEN = """
func.func @main(%ids: tensor<?xi32>, %w: tensor<?x?xf32>, %start: tensor<?x?xf32>)
    -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %ids, %c0 : tensor<?xi32>
  %depth = tensor.dim %w, %c0 : tensor<?x?xf32>
  %empty = tensor.empty(%n, %depth) : tensor<?x?xf32>
  %hot = linalg.generic {
    indexing_maps = [affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i, k)>],
    iterator_types = ["parallel", "parallel"]
  } ins(%ids : tensor<?xi32>) outs(%empty : tensor<?x?xf32>) {
  ^bb0(%id: i32, %unused: f32):
    %k = linalg.index 1 : index
    %narrow = arith.index_cast %k : index to i32
    %is_on = arith.cmpi eq, %narrow, %id : i32
    %value = arith.uitofp %is_on : i1 to f32
    linalg.yield %value : f32
  } -> tensor<?x?xf32>
  %y = linalg.matmul ins(%hot, %w : tensor<?x?xf32>, tensor<?x?xf32>)
                     outs(%start : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
"""


def test_hand_written_ir_keeps_the_sign_of_zero():
    lookup = lf.compile(HAND_WRITTEN)
    table = np.float32([[-0.0, -0.0, 2, -0.0], [-1, 1, -1, nan]])
    got = lookup(np.int32([0, 5]), table, np.full((2, 4), -0.0, np.float32))
    assert_same(got, np.float32([[-0.0, 0.0, 2, nan], [-0.0, 0.0, 0.0, nan]]))
    assert_same(lookup(np.int32([0]), table[:0], table[:1]), table[:1])


def test_a_counter_that_might_wrap_is_checked():
    table = np.empty(((1 << 31) + 1, 0), np.float32)
    with pytest.raises(ValueError, match="one-hot can have 2147483648 positions"):
        lf.compile(HAND_WRITTEN)(np.int32([0]), table, np.empty((1, 0), np.float32))
