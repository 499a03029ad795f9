"""`sum`, `max`, `min` and `matmul`. Small whole numbers add up exactly in any order."""

import itertools
import math

import numpy as np
import pytest
import reference
from numpy import inf, nan
from reference import (
    DTYPES,
    FLOATS,
    LAYOUTS,
    LENGTHS,
    assert_all_same,
    assert_same,
    is_float,
    small,
)
from running import compiled

import linfuse as lf

pytestmark = pytest.mark.usefixtures("quiet_numpy", "target")


def reductions(names, axes, **options):
    def function(library, x):
        return {
            f"{name} over {axis}": getattr(library, name)(x, axis=axis, **options)
            for name in names
            for axis in axes
        }

    return function


def test_the_default_is_all_axes():
    x = np.int16([[4, -2], [9, 1]])
    assert_same(lf.sum(x), np.int64(12))
    assert_same(lf.max(x), np.int16(9))
    assert_same(lf.min(x), np.int16(-2))


@pytest.mark.parametrize(
    ("name", "keepdims"), [("sum", False), ("sum", True), ("max", True), ("min", False)]
)
@pytest.mark.sampled
def test_every_set_of_axes(name, keepdims, rng):
    subsets = [axes for count in range(4) for axes in itertools.combinations(range(3), count)]
    function = reductions([name], [*subsets, -1, (-1, 0), None], keepdims=keepdims)
    x = small(rng, (5, 3, 19), "int32", 1000)
    assert_all_same(compiled(function)(x), function(np, x))


@pytest.mark.parametrize("shape", [(), (1,), (1, 9), (9, 1), (2, 3, 2, 3, 2, 3)], ids=str)
@pytest.mark.sampled
def test_ranks_and_sizes_of_1(shape, rng):
    function, x = reductions(["sum"], [None, *range(len(shape))]), small(rng, shape, "float32")
    assert_all_same(compiled(function)(x), function(np, x))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.sampled
def test_every_dtype(dtype, rng):
    function = reductions(["sum", "max", "min"], [0, 1])
    x = small(rng, (21, 19), dtype) if is_float(dtype) else reference.mixed(rng, (21, 19), dtype)
    assert_all_same(compiled(function)(x), function(np, x))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
@pytest.mark.sampled
def test_lengths_around_the_vector_widths(cpu, dtype, rng):
    """All values have one sign, so that a padding lane of 0 would win."""

    def function(library, x):
        return reductions(["sum", "min"], [0, 1])(library, x) | reductions(["max"], [None])(
            library, -x
        )

    reduce = compiled(function)
    for length in [*LENGTHS[1:], 20_001]:
        for shape in (3, length), (length, 3):
            x = rng.integers(1, 100, shape).astype(dtype)
            assert_all_same(reduce(x), function(np, x), shape)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.sampled
def test_layouts(layout, rng):
    function, x = (
        reductions(["sum"], [0, 1, None]),
        LAYOUTS[layout](small(rng, (37, 70), "float32")),
    )
    assert_all_same(compiled(function)(x), function(np, x))


def test_the_dtype_of_a_sum():
    def sums(library, x):
        dtypes = "bool", "int8", "uint16", "float16", "float64"
        return {dtype: library.sum(x, dtype=dtype) for dtype in dtypes}

    x = np.float32([100.75, 90.5, 0.25, 110])
    assert_all_same(compiled(sums)(x), sums(np, x))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)], ids=str)
def test_no_elements(shape):
    x, empty, other = np.ones(shape, "float32"), shape.index(0), shape.index(3)
    assert_same(lf.sum(x, empty), np.zeros(3, "float32"))
    assert_same(lf.sum(x), np.float32(0))
    assert_same(lf.max(x, other), np.float32([]))
    for function in lf.max, lf.min:
        with pytest.raises(ValueError, match=f"axis {empty}"):
            function(x, empty)


@pytest.mark.parametrize("dtype", FLOATS[:1] + FLOATS[2:], ids=str)
@pytest.mark.costly
def test_nan_and_infinity_in_any_lane(cpu, dtype):
    function = reductions(["sum", "max", "min"], [0, 1])
    reduce = compiled(function)
    for special in nan, inf, -inf:
        x = np.where(np.eye(37, 39), special, 2).astype(dtype)
        assert_all_same(reduce(x), function(np, x), special)
    for x in np.full((3, 5), -inf, dtype), np.array([[inf, -inf], [1, inf]], dtype):
        assert_all_same(reduce(x), function(np, x))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_sum_that_overflows_is_infinite(dtype):
    assert_same(lf.sum(np.full(100, np.finfo(dtype).max / 4, dtype)), np.array(inf, dtype))


@pytest.mark.costly
def test_a_float32_sum_does_not_stall():
    ones = np.broadcast_to(np.float32(1), (2**24 + 2**20, 2))
    assert_same(lf.sum(ones, axis=0), np.float32([2**24 + 2**20] * 2))
    assert_same(lf.sum(np.ones(2**24 + 2**20, "float32")), np.float32(2**24 + 2**20))


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_a_16_bit_sum_rounds_once(dtype):
    assert_same(lf.sum(np.ones((4096, 3), dtype), axis=0), np.full(3, 4096, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("mean", [0, 10])
@pytest.mark.sampled
def test_sums_are_as_accurate_as_numpys_pairwise_ones(cpu, dtype, mean, rng):
    x = rng.normal(mean, 1, (40, 10_000)).astype(dtype)
    exact = np.array([math.fsum(row) for row in x.tolist()])
    along, across = lf.jit(lambda x, y: (lf.sum(x, 1), lf.sum(y, 0)))(x, x.T.copy())
    allowed = np.abs(np.sum(x, 1) - exact).mean()
    assert np.abs(along - exact).mean() <= allowed
    assert np.abs(across - exact).mean() <= allowed


@pytest.mark.costly
def test_softmax_and_variance(cpu, rng):
    def statistics(library, x):
        weights = library.exp(x - library.max(x, axis=1, keepdims=True))
        centered = x - library.sum(x, axis=0) / x.shape[0]
        return weights / library.sum(weights, axis=1)[:, None], library.sum(centered**2, axis=0)

    x = rng.standard_normal((50, 37)) + 1000
    x[:, 5] = -1e6
    for got, want in zip(compiled(statistics)(x), statistics(np, x), strict=True):
        np.testing.assert_allclose(got, want, rtol=100 * np.finfo(float).eps, strict=True)


@pytest.mark.parametrize("name", ["sum", "max", "min"])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"axis": 2}, ValueError, "axis"),
        ({"axis": -3}, ValueError, "axis"),
        ({"axis": (1, -1)}, ValueError, "axis"),
        ({"axis": 0.5}, TypeError, "axis"),
        ({"keepdims": "no"}, TypeError, "keepdims"),
    ],
    ids=str,
)
@pytest.mark.cheap
def test_bad_arguments(name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(lf, name)(np.ones((2, 3)), **arguments)


def test_a_bad_dtype():
    with pytest.raises(TypeError, match="dtype"):
        lf.sum([1, 2], dtype=object)


def product(a, b):
    """A sum of products starts from 0.0, where BLAS may start from the first, which can be -0.0."""
    result = a @ b
    return result if result.dtype == bool else result + result.dtype.type(0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.sampled
def test_matmul_around_the_register_tile(cpu, dtype, rng):
    multiply = lf.jit(lambda a, b: a @ b)
    sizes = [0, 2, 5, 6, 7, 13], [0, 3, 127, 128, 129, 300], [0, 2, 8, 15, 17, 63, 64, 65, 150]
    for rows, depth, columns in [*itertools.product(*sizes), (203, 140, 530)]:
        a, b = small(rng, (rows, depth), dtype), small(rng, (depth, columns), dtype)
        assert_same(multiply(a, b), product(a, b), (rows, depth, columns))


@pytest.mark.costly
def test_matmul_of_constant_matrices(cpu, rng):
    weights = [small(rng, (7, columns), "float32") for columns in (1, 3, 16, 70)]

    def layers(_, x):
        return {f"x @ {w.shape}": x @ w for w in weights} | {"w @ x": weights[1].T @ x.T}

    x = small(rng, (20, 7), "float32")
    assert_all_same(compiled(layers)(x), {key: y + 0 for key, y in layers(np, x).items()})


@pytest.mark.parametrize(
    "shapes",
    [
        ((70,), (70,)),
        ((9, 70), (70,)),
        ((9,), (9, 70)),
        ((1, 9), (9, 1)),
        ((7, 1), (1, 19)),
        ((3, 7, 5), (5, 19)),
        ((5,), (3, 5, 19)),
        ((3, 7, 5), (5,)),
        ((2, 1, 7, 5), (3, 5, 19)),
        ((0, 7, 5), (0, 5, 2)),
    ],
    ids=str,
)
@pytest.mark.sampled
def test_matmul_of_vectors_and_batches(shapes, rng):
    a, b = (small(rng, shape, "float32") for shape in shapes)
    assert_same(lf.matmul(a, b), product(a, b))


@pytest.mark.parametrize(
    "dtypes",
    [
        *((dtype, dtype) for dtype in ("bool", "int8", "uint64", *FLOATS[:2])),
        ("int8", "uint8"),
        ("int32", "float32"),
        ("bool", "float16"),
    ],
    ids=lambda pair: "-".join(map(str, pair)),
)
@pytest.mark.sampled
def test_matmul_dtypes(dtypes, rng):
    a, b = small(rng, (7, 5), dtypes[0], 50), small(rng, (5, 70), dtypes[1], 50)
    assert_same(lf.matmul(a, b), product(a, b))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.sampled
def test_matmul_layouts(layout, rng):
    a, b = (LAYOUTS[layout](small(rng, shape, "float32")) for shape in ((8, 33), (33, 70)))
    assert_same(lf.matmul(a, b), product(a, b))


def test_matmul_keeps_nan_and_infinity():
    a, b = np.float32([[0, 1], [2, 1], [nan, 0]]), np.float32([[inf, 1, -inf], [3, 1, inf]])
    assert_same(lf.matmul(a, b), np.float32([[nan, 1, nan], [inf, 3, nan], [nan, nan, nan]]))


def test_a_long_matmul_is_as_accurate_as_numpys(cpu, rng):
    a, b = rng.random((30, 8000), "float32"), rng.random((8000, 70), "float32")
    exact = a.astype("float64") @ b.astype("float64")
    assert np.abs(lf.jit(lambda a, b: a @ b)(a, b) - exact).mean() <= np.abs(a @ b - exact).mean()


@pytest.mark.costly
def test_two_layers(cpu, rng):
    def network(library, x, w, bias, v):
        return library.maximum((x * 2) @ w + bias, 1) @ v.T

    arguments = [small(rng, shape, "float32") for shape in ((13, 9), (9, 70), (70,), (5, 70))]
    assert_same(compiled(network)(*arguments), network(np, *arguments) + 0)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (((2, 3), (4, 2)), "x2"),
        (((2, 3), (1, 2)), "x2"),
        (((3,), (2,)), "x2"),
        (((), (2,)), "x1"),
        (((2,), ()), "x2"),
        (((2, 3, 3), (4, 3, 3)), "broadcast"),
    ],
    ids=str,
)
def test_matmul_of_shapes_that_do_not_match(shapes, message):
    with pytest.raises(ValueError, match=message):
        lf.matmul(*map(np.ones, shapes))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.sampled
def test_a_product_that_sums_over_nothing_has_no_negative_zero(dtype):
    a, b = np.array([-0.0, -1], dtype), np.array([1, 0], dtype)
    assert_same(lf.einsum("i,i->i", a, b), np.zeros(2, dtype))
    assert_same(lf.tensordot(a, b, 0), np.array([[0, 0], [-1, 0]], dtype))
    assert_same(lf.einsum("i->i", a), a)
