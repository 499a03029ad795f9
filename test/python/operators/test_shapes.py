"""`reshape`, `permute_dims` and new axes."""

import functools
import itertools

import numpy as np
import pytest
import reference
from reference import DTYPES, LAYOUTS, assert_all_same, assert_same, numbered

import linfuse as lf

pytestmark = pytest.mark.usefixtures("target")


def check(function, *arrays):
    """`function` takes a library and one array, and returns a dict of arrays."""
    compiled = lf.jit(functools.partial(function, lf))
    for x in arrays:
        assert_all_same(compiled(x), function(np, x), x.shape)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.sampled
def test_reshape_reads_in_c_order(layout):
    def reshapes(library, x):
        shapes = [-1, 120, (24, 5), (4, -1), (5, 6, 4), (2, 2, -1, 3), (1, 4, 1, 6, 5, 1)]
        return {str(shape): library.reshape(x, shape) for shape in shapes}

    check(reshapes, LAYOUTS[layout](numbered(4, 6, 5)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ((), (1, 1)),
        ((), -1),
        ((1, 1), ()),
        ((1, 7, 1), (7,)),
        ((0,), (3, 0)),
        ((0, 3), (5, 0, 2)),
        ((4, 0), (-1,)),
        ((4, 0), (3, 0)),
        ((0, 4), (0, 3)),
        ((0, 4), (-1, 2)),
        ((40, 30), (20, 60)),
        ((40, 30), np.array([-1, 25])),
    ],
    ids=str,
)
def test_reshape_with_sizes_of_0_and_1_and_large_ones(old, new):
    assert_same(lf.reshape(numbered(*old), new), numbered(*old).reshape(new))


def test_reshape_to_symbolic_sizes():
    def reshapes(_, x):
        rows, columns = x.shape
        return {
            "swapped": x.reshape(columns, rows) + 1,
            "flat": x.reshape(rows * columns) * 2,
            "halves": x.reshape(rows, 2, columns // 2).sum(axis=1),
            "pairs": x.reshape(-1, 2).max(axis=1),
            "there and back": x.reshape(-1).reshape(x.shape) - x,
        }

    check(reshapes, numbered(3, 4), numbered(17, 70), numbered(5, 2), numbered(0, 6))


def test_an_inferred_size_of_1_broadcasts():
    check(lambda _, x: {"sum": x.reshape(-1, 4) + numbered(3, 4)}, numbered(12), numbered(4))


def test_reshapes_of_an_empty_array():
    check(lambda _, x: {"twice": x.reshape(6, -1).reshape(2, -1).reshape(-1)}, numbered(0, 5))


@pytest.mark.costly
def test_reshapes_between_other_operators(cpu):
    def chains(library, x):
        return {
            "transposed": (x.T * 2).reshape(-1) + x.reshape(-1),
            "repeated": library.repeat(x, 3, 1).reshape(-1, 2).sum(axis=0),
            "tiled": library.tile(x.reshape(2, -1), (1, 2)).T - 1,
            "square": library.repeat(x, x.shape[0], 0).reshape(x.shape[0], -1).sum(axis=1),
        }

    check(chains, numbered(4, 5), numbered(18, 33))


def test_a_reshape_is_checked_on_each_call():
    triples = lf.jit(lambda x: x.reshape(-1, 3))
    assert_same(triples(numbered(6)), numbered(2, 3))
    with pytest.raises(ValueError, match="shape"):
        triples(numbered(7))


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        ((5, 2), ValueError),
        ((), ValueError),
        ((-1, 5), ValueError),
        ((-1, -1), ValueError),
        ((-1, 0), ValueError),
        ((-2, -6), ValueError),
        ((100, 100), ValueError),
        (((1 << 61) + 3, 4, 1 << 3), ValueError),
        (((1 << 62) + 3, 4), ValueError),  # The product wraps around to 12.
        ((3.0, 4), TypeError),
        (None, TypeError),
    ],
    ids=str,
)
@pytest.mark.cheap
def test_bad_shapes(shape, error):
    with pytest.raises(error, match="shape"):
        lf.reshape(numbered(2, 6), shape)


@pytest.mark.parametrize("shape", [(), (5,), (3, 18, 17), (2, 1, 0)], ids=str)
@pytest.mark.sampled
def test_every_permutation(shape):
    def permutations(library, x):
        orders = itertools.permutations(range(len(shape)))
        return {str(axes): library.permute_dims(x, axes) for axes in orders} | {"T": x.T}

    check(permutations, numbered(*shape))


def test_permute_dims_of_rank_6_with_negative_axes():
    x, axes = numbered(2, 3, 4, 5, 2, 3), [-1, 2, 0, -2, 3, 1]
    assert_same(lf.permute_dims(x, axes), np.permute_dims(x, axes))


@pytest.mark.costly
def test_transposes_of_every_dtype(cpu, rng):
    arrays = {dtype.name: reference.random_bits(rng, (67, 35), dtype) for dtype in DTYPES}
    got = lf.jit(lambda arrays: {name: x.T for name, x in arrays.items()})(arrays)
    assert_all_same(got, {name: x.T for name, x in arrays.items()})


def test_an_array_with_its_own_transpose():
    check(lambda _, x: {"skew": x - x.T, "double": x.T.T + x}, numbered(3, 3), numbered(700, 700))


@pytest.mark.parametrize(
    ("axes", "error"),
    [
        ((0,), ValueError),
        ((0, 0), ValueError),
        ((1, -1), ValueError),
        ((0, 2), ValueError),
        ((1.0, 0), TypeError),
        (None, TypeError),
    ],
    ids=str,
)
def test_bad_axes(axes, error):
    with pytest.raises(error, match="axes"):
        lf.permute_dims(numbered(2, 3), axes)


@pytest.mark.costly
def test_new_axes():
    keys = np.s_[None, :, ...], np.s_[:, None], np.s_[..., None], np.s_[None, :, None, :, None]
    keys += None, ..., np.s_[:], np.s_[:, ..., None, :], ()
    check(lambda _, x: {str(key): x[key] for key in keys}, numbered(3, 5), numbered(0, 1))


def test_new_axes_broadcast():
    def outer(_, x):
        return {"outer": x[:, None] * x[None, :], "of a scalar": x.sum()[None, None] + x}

    check(outer, numbered(19), numbered(1))


@pytest.mark.parametrize(
    "key", [np.s_[:, :, :], np.s_[..., None, ...]], ids=["too many", "ellipses"]
)
def test_bad_subscripts(key):
    with pytest.raises(IndexError):
        lf.jit(lambda x: x[key])(numbered(2, 3))


def test_a_rearranged_result_is_a_new_array():
    x = numbered(2, 3)
    for result in lf.jit(lambda x: (x.reshape(x.shape), x.reshape(-1), x.T.T, x[None]))(x):
        assert result.flags.writeable
        assert not np.shares_memory(result, x)
