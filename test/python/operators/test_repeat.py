"""`repeat` and `tile`."""

import functools

import numpy as np
import pytest
import reference
from reference import DTYPES, INTEGERS, LAYOUTS, LENGTHS, assert_all_same, assert_same, numbered

import linfuse as lf

pytestmark = pytest.mark.usefixtures("target")

GRID = np.int16([[5, 6, 7], [8, 9, 0]])


def test_no_axis_flattens():
    assert_same(lf.repeat(GRID, 2), np.int16([5, 5, 6, 6, 7, 7, 8, 8, 9, 9, 0, 0]))


def test_along_an_axis():
    assert_same(lf.repeat(GRID, 2, axis=-2), np.int16([[5, 6, 7], [5, 6, 7], [8, 9, 0], [8, 9, 0]]))


def test_a_count_for_each_element():
    assert_same(lf.repeat(GRID, [0, 3, 1], axis=1), np.int16([[6, 6, 6, 7], [9, 9, 9, 0]]))


@pytest.mark.parametrize("shape", [(), (19,), (3, 18), (2, 1, 0), (2, 3, 2, 4, 3, 2)], ids=str)
@pytest.mark.sampled
def test_every_axis(shape):
    def spread(library, x):
        axes = [None, *(range(-len(shape), len(shape)) or (0, -1))]
        return {str(axis): library.repeat(x, 3, axis) for axis in axes}

    x = numbered(*shape)
    assert_all_same(lf.jit(functools.partial(spread, lf))(x), spread(np, x))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
@pytest.mark.costly
def test_constant_counts_around_the_vector_widths(cpu, dtype, rng):
    def spread(library, x):
        return {count: library.repeat(x, count) for count in (0, 1, 2, 3, 5, 8, 15, 16, 17, 65)}

    compiled = lf.jit(functools.partial(spread, lf))
    for length in [*LENGTHS, 20_011]:
        x = reference.random_bits(rng, length, dtype)
        assert_all_same(compiled(x), spread(np, x), length)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_count_known_at_run_time(cpu, axis):
    spread, x = lf.jit(lambda x, count: lf.repeat(x, count, axis) + 1), numbered(5, 19)
    for count in [1, *LENGTHS]:
        assert_same(spread(x, count), np.repeat(x, count, axis) + 1, count)


@pytest.mark.parametrize(
    "count", [True, 40, np.uint8(3), np.array(3), [3], np.uint64([3])], ids=repr
)
def test_forms_of_one_count(count):
    assert_same(lf.repeat(GRID, count, 1), np.repeat(GRID, np.asarray(count, "int64"), 1))


def test_a_count_from_a_size():
    x = numbered(3, 4)
    assert_same(lf.jit(lambda x: lf.repeat(x, x.shape[1] - 2, 0))(x), np.repeat(x, 2, 0))


@pytest.mark.costly
def test_every_dtype(cpu, rng):
    def spread(library, arrays, counts):
        same = {f"{name} by 3": library.repeat(x, 3) for name, x in arrays.items()}
        return same | {name: library.repeat(x, counts) for name, x in arrays.items()}

    arrays = {dtype.name: reference.mixed(rng, 77, dtype) for dtype in DTYPES}
    counts = rng.integers(0, 4, 77)
    assert_all_same(
        lf.jit(functools.partial(spread, lf))(arrays, counts), spread(np, arrays, counts)
    )


def test_counts_known_at_run_time(cpu, rng):
    spread = lf.jit(lambda x, counts: lf.repeat(x, counts) * 2)
    for length in [*LENGTHS, 1023, 1024, 1025, 70_001]:
        x = numbered(length)
        patterns = {
            "zeros": np.zeros(length, "int64"),
            "ones": np.ones(length, "int64"),
            "short": rng.integers(0, 4, length),
            "sparse": rng.integers(0, 200, length) * (rng.random(length) < 0.05),
            "only the ends": np.isin(x, (0, length - 1)) * 1500,
        }
        for name, counts in patterns.items():
            assert_same(spread(x, counts), np.repeat(x, counts) * 2, f"{length}, {name}")


@pytest.mark.parametrize("axis", [0, 1, -1, None])
@pytest.mark.sampled
def test_counts_along_every_axis(axis, rng):
    for x in numbered(5, 4, 19), numbered(3, 0, 2):
        counts = rng.integers(0, 4, x.size if axis is None else x.shape[axis])
        assert_same(lf.repeat(x, counts, axis), np.repeat(x, counts, axis))


@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS], ids=str)
@pytest.mark.sampled
def test_the_total_does_not_wrap_in_the_counts_dtype(dtype, rng):
    counts = rng.integers(0, 256 if dtype.kind == "u" else 128, 1200).astype(dtype)
    assert_same(
        lf.repeat(numbered(1200), counts), np.repeat(numbered(1200), counts.astype("int64"))
    )


@pytest.mark.costly
def test_counts_that_are_constant_or_computed():
    def spread(library, x):
        return {
            "constant": library.repeat(x, [2, 0, 5], 1),
            "computed": library.repeat(x, library.sum(x, axis=0) % 4, 1),
            "twice": library.repeat(library.repeat(x, [1, 2], 0), [3, 0, 1], 1),
        }

    assert_all_same(lf.jit(functools.partial(spread, lf))(GRID), spread(np, GRID))


def test_no_elements_and_an_empty_list_of_counts():
    assert_same(lf.repeat(np.int8([]), []), np.int8([]))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.sampled
def test_layouts(layout, rng):
    def spread(library, x, counts):
        return {
            "flat": library.repeat(x, 2),
            "rows": library.repeat(x, 3, 0),
            "counts": library.repeat(x, counts, 1),
            "tile": library.tile(x, (2, 3)),
        }

    x, counts = map(LAYOUTS[layout], (numbered(6, 21), rng.integers(1, 4, 21)))
    assert_all_same(lf.jit(functools.partial(spread, lf))(x, counts), spread(np, x, counts))


@pytest.mark.parametrize(
    ("arguments", "error", "name"),
    [
        ({"repeats": -1}, ValueError, "repeats"),
        ({"repeats": np.array(-2)}, ValueError, "repeats"),
        ({"repeats": [2, -1, 2]}, ValueError, "repeats"),
        ({"repeats": [1, 2]}, ValueError, "repeats"),
        ({"repeats": []}, ValueError, "repeats"),
        ({"repeats": [[1, 2, 3]]}, ValueError, "repeats"),
        ({"repeats": 1.5}, TypeError, "repeats"),
        ({"repeats": [1.0, 2.0, 3.0]}, TypeError, "repeats"),
        ({"repeats": None}, TypeError, "repeats"),
        ({"repeats": "2"}, TypeError, "repeats"),
        ({"axis": 2}, ValueError, "axis"),
        ({"axis": -3}, ValueError, "axis"),
        ({"axis": 1.0}, TypeError, "axis"),
        ({"axis": (0, 1)}, TypeError, "axis"),
        ({"x": np.array([["a"]])}, TypeError, r"\bx\b"),
    ],
    ids=str,
)
@pytest.mark.cheap
def test_bad_arguments(arguments, error, name):
    with pytest.raises(error, match=name):
        lf.repeat(**{"x": GRID, "repeats": 2, "axis": 1} | arguments)


def test_counts_are_checked_on_each_call():
    spread, x = lf.jit(lambda x, counts: lf.repeat(x, counts)), numbered(70)
    assert_same(spread(x, np.ones(70, "int64")), x)
    for position in (0, 33, 69):
        with pytest.raises(ValueError, match="repeats"):
            spread(x, np.where(x == position, -1, 1))
    with pytest.raises(ValueError, match="repeats"):
        spread(x, np.ones(69, "int64"))


@pytest.mark.parametrize(
    "repeats",
    [1 << 58, 1 << 62, np.array(1 << 62), np.array(1 << 63, "u8"), [1 << 62] * 4, [1 << 50] * 4],
    ids=repr,
)
def test_a_result_that_cannot_fit(repeats):
    """4 * 2**62 wraps around to 0."""
    with pytest.raises(MemoryError):
        lf.repeat(numbered(4), repeats)


def test_tile_lays_whole_copies_side_by_side():
    assert_same(lf.tile([4, 5, 6], (2, 2)), np.array([[4, 5, 6, 4, 5, 6], [4, 5, 6, 4, 5, 6]]))


@pytest.mark.parametrize("shape", [(), (5,), (3, 17), (2, 1, 3), (0, 2)], ids=str)
@pytest.mark.sampled
def test_tile_pads_the_shorter_of_shape_and_reps(shape):
    def tiles(library, x):
        all_reps = [(), 0, 1, 3, (2, 1), (1, 2), (0, 2), (2, 3, 2), (1, 1, 1, 1), (2, 1, 3, 2)]
        return {str(reps): library.tile(x, reps) for reps in all_reps}

    x = numbered(*shape)
    assert_all_same(lf.jit(functools.partial(tiles, lf))(x), tiles(np, x))


def test_tile_around_the_vector_widths(cpu, rng):
    tile = lf.jit(lambda x, like: lf.tile(x, like.shape[0]))
    for length in LENGTHS:
        for count in (0, 2, 1001):
            x = reference.random_bits(rng, length, "uint16")
            assert_same(tile(x, np.empty(count)), np.tile(x, count), (length, count))


@pytest.mark.parametrize("reps", [50, [20, 2], np.array([2, 30])], ids=repr)
@pytest.mark.sampled
def test_forms_of_reps(reps):
    assert_same(lf.tile(GRID, reps), np.tile(GRID, reps))


@pytest.mark.parametrize(
    ("reps", "error"),
    [
        (-1, ValueError),
        ((2, -3), ValueError),
        (2.0, TypeError),
        ([[2]], TypeError),
        (None, TypeError),
    ],
    ids=str,
)
def test_bad_reps(reps, error):
    with pytest.raises(error, match="reps"):
        lf.tile(GRID, reps)


@pytest.mark.costly
def test_a_tiling_that_cannot_fit():
    with pytest.raises(MemoryError):
        lf.tile(GRID, (1 << 32, 1 << 32))
