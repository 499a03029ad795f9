"""The three encoders on random arguments, against the references."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import DTYPES, INTEGERS, LAYOUTS, assert_same

import linfuse as lf

pytestmark = pytest.mark.usefixtures("target")

dtypes = st.sampled_from(DTYPES)
shapes = st.lists(st.sampled_from([2, 3, 17, 1, 5, 0]), max_size=4).map(tuple)


@st.composite
def arrays(draw, shape=shapes, dtype=dtypes):
    rng = np.random.default_rng(draw(st.integers(0, 1 << 32)))
    layout = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))]
    return layout(reference.mixed(rng, draw(shape), draw(dtype)))


@settings(max_examples=8)
@given(st.data(), arrays(), st.integers(1, 70), dtypes)
@pytest.mark.costly
def test_one_hot(data, indices, depth, dtype):
    on, off = (data.draw(arrays(st.just(()), st.just(dtype))) for _ in range(2))
    arguments = indices, depth, on, off, data.draw(st.integers(-1, indices.ndim)), dtype
    assert_same(lf.one_hot(*arguments), reference.one_hot(*arguments))


@settings(max_examples=8)
@given(st.data(), arrays())
@pytest.mark.costly
def test_repeat(data, x):
    axis = data.draw(st.sampled_from([*range(-x.ndim, x.ndim), None]))
    length = x.size if axis is None else x.shape[axis]
    counts = np.random.default_rng(length).integers(0, 4, length)
    repeats = data.draw(st.integers(0, 20) | st.sampled_from(INTEGERS).map(counts.astype))
    assert_same(lf.repeat(x, repeats, axis), np.repeat(x, np.asarray(repeats, "int64"), axis))


@settings(max_examples=8)
@given(arrays(), arrays(st.tuples(st.integers(0, 1500))), st.booleans(), st.booleans())
@pytest.mark.costly
def test_bucketize(x, boundaries, out_int32, right):
    arguments = x, reference.in_order(boundaries), out_int32, right
    assert_same(lf.bucketize(*arguments), reference.bucketize(*arguments))
