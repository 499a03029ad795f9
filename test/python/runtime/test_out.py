"""`out=`, on eager operators, jitted functions and compiled IR."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import linfuse as lf

pytestmark = [pytest.mark.usefixtures("target"), pytest.mark.shares_code]

X = np.arange(35.0).reshape(5, 7)
NEGATE = """
func.func @main(%x: tensor<?x?xf64>) -> tensor<?x?xf64> {
  %y = arith.negf %x : tensor<?x?xf64>
  return %y : tensor<?x?xf64>
}"""


@pytest.fixture(scope="module", params=["eager", "jit", "compile"])
def negate(request):
    if request.param == "eager":
        return lf.negative
    return lf.jit(lambda x: -x) if request.param == "jit" else lf.compile(NEGATE)


def test_out_is_filled_and_returned(negate):
    out = np.empty_like(X)
    assert negate(X, out=out) is out
    assert_array_equal(out, -X)


@pytest.mark.cpu_only
def test_no_temporary_is_made(negate):
    x, out = np.ones((1000, 1000)), np.empty((1000, 1000))
    negate(x, out=out)
    tracemalloc.start()
    try:
        negate(x, out=out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < out.nbytes / 10


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda a: a[3:38].reshape(5, 7), id="contiguous"),
        pytest.param(lambda a: a[:70:2].reshape(5, 7), id="strided"),
        pytest.param(lambda a: a[:50].reshape(5, 10)[::-1, 1:8], id="reversed rows"),
        pytest.param(lambda a: a[:35].reshape(7, 5).T, id="Fortran"),
        pytest.param(lambda a: a.view("u1")[1:281].view("f8").reshape(5, 7), id="unaligned"),
        pytest.param(lambda a: a[:35].view(a.dtype.newbyteorder()).reshape(5, 7), id="swapped"),
    ],
)
def test_only_the_elements_of_a_view_are_written(negate, view):
    got, expected = np.full(80, 0.1), np.full(80, 0.1)
    negate(X, out=view(got))
    view(expected)[...] = -X
    assert got.tobytes() == expected.tobytes()


def test_no_tail_is_written_past_the_end():
    f = lf.jit(lambda ids: lf.one_hot(ids, 3, dtype="int8"))
    for size in range(2, 140):
        ids, room = np.arange(size) % 3, np.full((size + 100, 3), 9, np.int8)
        f(ids, out=room[1 : size + 1])
        assert_array_equal(room[1 : size + 1], np.eye(3)[ids])
        assert (room[0] == 9).all()
        assert (room[size + 1 :] == 9).all()


@pytest.mark.parametrize("shift", [0, 1, -1])
def test_out_may_overlap_the_input(negate, shift):
    memory = np.arange(1002.0)
    x, out = memory[1:1001].reshape(10, 100), memory[1 + shift :][:1000].reshape(10, 100)
    expected = -x
    assert_array_equal(negate(x, out=out), expected)


def test_out_may_be_an_input_that_is_read_in_another_order():
    x = np.arange(1600.0).reshape(40, 40)
    expected = x @ x.T
    lf.jit(lambda x: x @ x.T)(x, out=x)
    assert_array_equal(x, expected)


def test_out_may_be_the_boundaries():
    edges = np.arange(100)
    lf.bucketize(np.arange(100)[::-1].copy(), edges, out=edges)
    assert_array_equal(edges, np.arange(100)[::-1])


def test_a_reduction_ignores_what_out_held():
    assert_array_equal(lf.sum(X, axis=0, out=np.full(7, np.nan)), X.sum(0))
    assert lf.sum(X, out=np.array(np.nan)) == X.sum()


def test_a_size_that_depends_on_data():
    x, counts = np.array([7, 8]), np.array([1, 2])
    assert_array_equal(lf.repeat(x, counts, out=np.empty(3, int)), [7, 8, 8])
    with pytest.raises(ValueError, match=r"shape \(3,\), got \(2,\)"):
        lf.repeat(x, counts, out=np.empty(2, int))


def test_an_empty_result(negate):
    out = np.empty((0, 7))
    assert negate(X[:0], out=out) is out


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros((5, 6)), ValueError, r"shape \(5, 7\), got \(5, 6\)"),
        (np.zeros((7, 5)), ValueError, "shape"),
        (np.zeros(35), ValueError, "shape"),
        (np.zeros((1, 5, 7)), ValueError, "shape"),
        (np.zeros((5, 7), np.float32), TypeError, "dtype float64, got float32"),
        (np.zeros((5, 7), np.int64), TypeError, "dtype"),
        (np.frombuffer(bytes(280)).reshape(5, 7), ValueError, "read-only"),
        (bytearray(280), TypeError, "NumPy array"),
    ],
)
@pytest.mark.cheap
def test_a_wrong_out_is_refused_and_left_alone(negate, out, error, message):
    with pytest.raises(error, match=message):
        negate(X, out=out)
    assert not np.any(out)


@pytest.fixture(scope="module")
def several():
    return lf.jit(lambda x: (x, {"up": x + 1, "down": x - 1}))


def test_out_is_built_like_the_result(several):
    a, b, c = np.empty((3, 5, 7))
    copy, rest = several(X, out=(a, {"down": c, "up": b}))
    assert copy is a and rest["up"] is b and rest["down"] is c
    assert_array_equal([a, b, c], [X, X + 1, X - 1])


def test_out_of_another_build_is_refused(several):
    a, b, c = np.empty((3, 5, 7))
    with pytest.raises(TypeError, match="a tuple of 2"):
        several(X, out=a)
    with pytest.raises(TypeError, match=r"keys \['up', 'down'\]"):
        several(X, out=(a, {"up": b, "dn": c}))
    with pytest.raises(ValueError, match="overlap"):
        several(X, out=(a, {"up": b, "down": b}))


def test_two_inputs_can_be_swapped():
    a, b = np.arange(9), -np.arange(9)
    lf.jit(lambda a, b: (b, a))(a, b, out=(a, b))
    assert_array_equal([b, a], [np.arange(9), -np.arange(9)])


def test_a_function_keeps_its_own_parameter_named_out():
    given = np.ones((5, 7))
    assert_array_equal(lf.jit(lambda x, out: x + out)(X, out=given), X + 1)
    assert (given == 1).all()


@pytest.mark.parametrize("strides", [(0, 8), (56, 0), (8, 8), (48, 8), (56, 4), (-24, 16)])
@pytest.mark.cheap
def test_an_out_that_overlaps_itself_is_refused(negate, strides):
    memory = np.zeros(200)
    out = np.lib.stride_tricks.as_strided(memory[100:], X.shape, strides)
    with pytest.raises(ValueError, match="its own memory for each element"):
        negate(X, out=out)
    assert not memory.any()


def test_an_out_may_interleave_its_axes(negate):
    out = np.lib.stride_tricks.as_strided(np.zeros(100), X.shape, (56, 40))
    assert_array_equal(negate(X, out=out), -X)


V, IDS, EDGES = np.arange(6.0), np.arange(6) % 3, np.array([1.0, 2, 4])
FIRSTS = {
    "elementwise": lambda x, ids: x + 1,
    "gather": lambda x, ids: x[ids],
    "scan": lambda x, ids: lf.cumulative_sum(x),
    "sort": lambda x, ids: lf.sort(x),
    "scatter": lambda x, ids: x.at[ids].add(1),
    "assignment": lambda x, ids: x.at[ids].set(1),
    "repeat": lambda x, ids: lf.repeat(x, ids),
}
SECONDS = {
    "sizes": (lambda a, b: a + b, (V, V), (V, V[1:])),
    "boundaries": (lambda a, b: lf.bucketize(a, b), (V, EDGES), (V, -EDGES)),
    "computed boundaries": (lambda a, b: lf.bucketize(a, b * 2), (V, EDGES), (V, -EDGES)),
    "counts": (lambda a, b: lf.repeat(a, b), (V, IDS), (V, -IDS)),
    "shape": (lambda a, b: lf.reshape(a * 2, (-1, b.shape[0])), (V, EDGES), (V[1:], EDGES)),
}


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("first", "second"),
    [*(("elementwise", name) for name in SECONDS), *((name, "sizes") for name in list(FIRSTS)[1:])],
)
def test_a_refusal_of_the_second_result_leaves_the_first_alone(first, second):
    body, right, wrong = SECONDS[second]
    f = lf.jit(lambda x, ids, a, b: (FIRSTS[first](x, ids), body(a, b)))
    out = tuple(map(np.zeros_like, f(V, IDS, *right)))
    for _ in range(2):  # Python refuses, and then the dispatcher.
        with pytest.raises(ValueError):
            f(V, IDS, *wrong, out=out)
        with pytest.raises(ValueError, match=r"out\[1\] must have the result's shape"):
            f(V, IDS, *right, out=(out[0], out[1][1:]))
        assert not any(map(np.any, out))
        f(V, IDS, *right, out=tuple(map(np.empty_like, out)))


def test_a_refusal_of_one_part_of_a_result_leaves_the_others_alone():
    f = lf.jit(lambda x, a, b: lf.concat([lf.bucketize(x, a), lf.bucketize(x, b)]))
    out = np.zeros(12, int)
    with pytest.raises(ValueError, match="sorted"):
        f(V, EDGES, -EDGES, out=out)
    assert not out.any()
