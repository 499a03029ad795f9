"""Subscripts of traced arrays, to read and to update, against NumPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import assert_same, numbered

import linfuse as lf

X = numbered(4, 5, 6)

BOUNDS = st.none() | st.integers(-7, 7)
ITEMS = st.one_of(
    st.integers(-4, 3),
    st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, 1, 2, -1, -3])),
    st.sampled_from([None, Ellipsis, True]),
    st.sampled_from([[0, -1, 0], [[1], [3]], [2], np.uint8(1)]).map(np.array),
    st.sampled_from([X[:, 0, 0] > 40, X[0, :, 0] > 8, X[0] % 10 == 0]),
)


def is_valid(key):
    try:
        X[key]
    except IndexError:
        return False
    return True


KEYS = st.lists(ITEMS, min_size=1, max_size=4).map(tuple).filter(is_valid)


def with_traced_arrays(function, key, *arrays):
    """Calls `function(key, *arrays)` under jit, with the key's arrays as arguments."""
    traced = {k: item for k, item in enumerate(key) if isinstance(item, np.ndarray)}

    def call(traced, *arrays):
        return function(tuple(traced.get(k, item) for k, item in enumerate(key)), *arrays)

    return lf.jit(call)(traced, *arrays)


def check_key(key):
    values = numbered(*X[key].shape) + 1000
    read, assigned, added = with_traced_arrays(
        lambda key, x, v: (x[key], x.at[key].set(v), x.at[key].add(v)), key, X, values
    )
    assert_same(read, X[key])
    want = X.copy()
    want[key] = values
    assert_same(assigned, want)
    np.add.at(want := X.copy(), key, values)
    assert_same(added, want)


@pytest.mark.costly
def test_any_subscript(request):
    count = 300 if request.config.getoption("full") else 12
    settings(max_examples=count)(given(KEYS)(check_key))()


@pytest.mark.costly
def test_any_subscript_on_the_simulator(request, simulator):
    count = 100 if request.config.getoption("full") else 3
    settings(max_examples=count)(given(KEYS)(check_key))()


def test_slices_with_bounds_known_at_run_time():
    parts = lf.jit(lambda x, a, b: (x[a:b], x[a:b:-2], x[a:] + 1, x[:b:3]))
    for x in (np.arange(7), np.arange(0)):
        for a in [*range(-9, 10), 2**62, -(2**63)]:
            for b in range(-9, 10):
                for got, want in zip(
                    parts(x, a, b), (x[a:b], x[a:b:-2], x[a:] + 1, x[:b:3]), strict=True
                ):
                    assert_same(got, want)
    assert parts.cache_info().compiles == 1


def test_slices_keep_sizes_symbolic():
    def program(x):
        return x[1:] - x[:-1], x[::2], x[-3:], x[x.shape[0] // 2 :], x[-1]

    compiled = lf.jit(program)
    for length in (9, 100, 6, 1001):
        for got, want in zip(
            compiled(np.arange(length) ** 2), program(np.arange(length) ** 2), strict=True
        ):
            assert_same(got, want)
    assert compiled.cache_info().compiles == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda x, i: x[i],
        lambda x, i: x[:, :0, i + 2],
        lambda x, i: lf.take(x, i, axis=0).sum(),
        lambda x, i: lf.take_along_axis(x[:, 0, 0], i, 0),
        lambda x, i: x.at[i].set(0),
        lambda x, i: x.at[i].add(1),
        lambda x, i: x[i[1]],
    ],
)
def test_an_index_out_of_range(target, use):
    compiled = lf.jit(use)
    compiled(X, np.array([3, -4]))
    for bad in (4, -9, 2**32, -(2**63)):
        with pytest.raises(IndexError, match="out of range for axis"):
            compiled(X, np.array([0, bad]))


def test_an_unsigned_index_never_counts_from_the_end():
    with pytest.raises(IndexError):
        lf.take(X, np.array([2**64 - 1], "uint64"))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (4, "index 4"),
        ((0, -6), "index -6"),
        (2**70, "out of range"),
        ((0, 0, 0, 0), "4 axes"),
        ((..., ...), "one `...`"),
        (1.5, "float64"),
        ("name", "'name'"),
        ([0.5], "float64"),
        (([0, 1], [0, 1, 2]), "broadcast"),
        (np.ones(5, bool), "mask"),
    ],
)
def test_a_bad_subscript(key, message):
    for use in (lambda x: x[key], lambda x: x.at[key].set(0)):
        with pytest.raises(IndexError, match=message):
            lf.jit(use)(X)


def test_bad_values():
    with pytest.raises(ValueError, match="values"):
        lf.jit(lambda x: x.at[[0, 1]].set(x))(X)
    with pytest.raises(TypeError, match="int32"):
        lf.jit(lambda x: x.at[0].add(0.5))(X)
    with pytest.raises(OverflowError):
        lf.jit(lambda x: x.at[0].set(2**40))(X)


@pytest.mark.costly
def test_assignment_changes_the_callers_array():
    def program(x, i):
        y = x * 2
        y[0] = x[1]
        y[1:, ::2] += 5
        y[i] -= 1
        y[y > 200] = -1
        y[2, 3, 4] *= 3
        x[...] = y
        np.add.at(x, i, 7)
        return x, y

    x, i = X.copy(), np.array([1, 1, 3])
    got = lf.jit(program)(x, i)
    assert got[0] is x
    for a, b in zip(got, program(X.copy(), i), strict=True):
        assert_same(a, b)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:],
        lambda x: x[0],
        np.flip,
        lambda x: x.ravel(),
        lambda x: x.view("f4"),
        lambda x: x[x[0, 0].argmin()],
        lambda x: np.einsum("i...->...i", x),
    ],
)
@pytest.mark.sampled
def test_a_view_and_its_base_see_each_others_changes(view):
    def program(x):
        part = view(x)
        x[0] = 1
        before = part + 1
        part[-1] = 7
        return before, part

    ours, theirs = X.copy(), X.copy()
    for got, want in zip(lf.jit(program)(ours), program(theirs), strict=True):
        assert_same(got, want)
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    "copy",
    [
        np.copy,
        np.round,
        lambda x: x.astype(x.dtype),
        lambda x: np.roll(x, 0, ()),
        lambda x: x[[0, 1]],
    ],
)
def test_a_copy_changes_alone(copy):
    def program(x):
        other = copy(x)
        other += 1
        return x, other

    for got, want in zip(lf.jit(program)(X), (X, copy(X) + 1), strict=True):
        assert_same(got, want)


def test_many_updates_of_few_rows(target, rng):
    def program(i, v):
        start = lf.zeros((7, 3), v.dtype)
        return start.at[i].add(v), start.at[i].set(v), lf.bincount(i)

    i, v = rng.integers(0, 7, 5000), rng.integers(-9, 9, (5000, 3)).astype("float32")
    totals, last = np.zeros((2, 7, 3), "float32")
    np.add.at(totals, i, v)
    last[i] = v
    for got, want in zip(lf.jit(program)(i, v), (totals, last, np.bincount(i)), strict=True):
        assert_same(got, want)


@pytest.mark.costly
def test_a_scatter_visits_one_row_for_each_step():
    """Comparing each step to every row would take 4 * 10**12 steps here."""
    i = np.arange(2_000_000)[::-1]
    added, assigned = lf.jit(lambda i: (i.at[i].add(1), i.at[i].set(i)))(i)
    assert_same(added, i + 1)
    assert_same(assigned, i[::-1])


@pytest.mark.costly
def test_a_size_that_depends_on_the_data_is_like_any_other(target):
    def program(xp, x):
        kept = x[x % 3 == 0]
        both = xp.concat([kept[::-1], xp.arange(kept.shape[0])])[1:]
        return (
            xp.sort(both),
            kept - kept.mean(),
            xp.zeros((x.max() % 5, 2)),
            xp.cumulative_sum(kept),
        )

    compiled = lf.jit(lambda x: program(lf, x))
    for x in (X, X * 2 + 1, X // 7):
        for got, want in zip(compiled(x), program(np, x), strict=True):
            assert_same(got, want)
    assert compiled.cache_info().compiles == 1


@pytest.mark.parametrize(
    ("program", "kernels"),
    [
        (lambda x, i: lf.exp(x[i] * 2), 1),
        (lambda x, i: lf.exp(x * 2)[::-2] + 1, 1),
        (lambda x, i: x.at[x < 0].set(0) * 2, 1),
        (lambda x, i: lf.concat([lf.one_hot(i, 4), lf.one_hot(i // 2, 3)], axis=1), 2),
    ],
)
def test_fusion(program, kernels):
    lowered = lf.jit(program).lower(np.ones(9), np.arange(9))
    assert len(lowered.kernels) == kernels
    assert lowered.ir("vector").count("memref.alloc(") == 1


def test_an_empty_slice_that_starts_before_the_array():
    def program(x):
        (y := x * 2)[-5:4:-2, -9::-1] += 1
        return y, y[-7:1:-3]

    for got, want in zip(lf.jit(program)(X), program(X), strict=True):
        assert_same(got, want)


def test_one_index_for_all_elements(simulator):
    """The checks of a thread's elements merge, which leaves code after its exit."""
    compiled = lf.jit(lambda x, k: x.at[lf.full(x.shape[0], k)].set(0))
    assert_same(compiled(X, 1), X * (np.arange(4) != 1)[:, None, None])
    with pytest.raises(IndexError):
        compiled(X, 4)
