"""`bucketize` and `searchsorted`."""

import numpy as np
import pytest
import reference
from numpy import inf, nan
from reference import DTYPES, FLOATS, INTEGERS, LAYOUTS, LENGTHS, assert_all_same, assert_same
from running import compiled

import linfuse as lf

pytestmark = pytest.mark.usefixtures("target")

BOUNDARIES = np.float32([-3, 1, 5, 5, 20])
X = np.float32([[-7, -3, 0], [5, 20, 21]])


def both_sides(library, x, boundaries):
    return {
        "left": library.bucketize(x, boundaries),
        "right": library.bucketize(x, boundaries, out_int32=True, right=True),
    }


def test_defaults_are_left_and_int64():
    assert_same(lf.bucketize(X, BOUNDARIES), np.int64([[0, 0, 1], [2, 4, 5]]))


@pytest.mark.parametrize("out_int32", [False, True])
@pytest.mark.parametrize(
    ("right", "want"), [(False, [[0, 0, 1], [2, 4, 5]]), (True, [[0, 1, 1], [4, 5, 5]])]
)
@pytest.mark.sampled
def test_sides_and_result_dtypes(right, want, out_int32):
    want = np.array(want, "int32" if out_int32 else "int64")
    assert_same(lf.bucketize(X, BOUNDARIES, out_int32, right, "buckets"), want)
    side = "right" if right else "left"
    assert_same(lf.searchsorted(BOUNDARIES, X, side, out_int32=out_int32), want)


@pytest.mark.parametrize(
    ("x", "want"), [(2, 2), (-3.5, 0), (True, 1), (np.uint8(200), 5), (nan, 5)]
)
def test_a_number(x, want):
    assert_same(lf.bucketize(x, BOUNDARIES), np.int64(want))


def test_a_python_number_is_not_rounded_to_the_boundaries_dtype():
    boundaries = np.float32([0.7])  # Which is below 0.7.
    assert_same(lf.bucketize(0.7, boundaries), np.int64(1))
    assert_same(lf.jit(lambda b: lf.bucketize(0.7, b))(boundaries), np.int64(1))
    assert_same(lf.bucketize(1000, np.int8([-5, 100])), np.int64(2))


@pytest.mark.parametrize("shape", [(0,), (1,), (3, 0), (2, 3, 1, 4, 2, 5)], ids=str)
@pytest.mark.sampled
def test_the_result_has_the_shape_of_x(shape, rng):
    x = reference.small(rng, shape, "float32")
    assert_same(lf.bucketize(x, BOUNDARIES), np.searchsorted(BOUNDARIES, x))


COUNTS = sorted(
    {0, 2, 3, 5, 100, 700, 3000, 70_001} | {2**p + d for p in range(3, 13) for d in (-1, 0)}
)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.costly
def test_every_bucket_for_each_size_class(cpu, dtype, rng):
    search = compiled(both_sides)
    for count in COUNTS:
        boundaries = np.arange(0, 2 * count, 2).astype(dtype)
        x = rng.permutation(np.arange(-2, 2 * count + 2)).astype(dtype)
        want = {
            "left": np.searchsorted(boundaries, x),
            "right": np.searchsorted(boundaries, x, "right").astype("int32"),
        }
        assert_all_same(search(x, boundaries), want, count)


@pytest.mark.costly
def test_code_for_many_boundaries_is_right_for_few(rng):
    search = compiled(both_sides)
    for count in reversed(COUNTS):
        boundaries = np.sort(reference.mixed(rng, count, "float32"))
        x = reference.mixed(rng, 99, "float32")
        assert_all_same(search(x, boundaries), both_sides(reference, x, boundaries), count)


@pytest.mark.costly
def test_constant_boundaries(cpu, rng):
    tables = [
        np.sort(reference.small(rng, n, "float32", 50)) for n in (0, 1, 2, 8, 40, 1024, 20_000)
    ]

    def search(library, x):
        return {len(table): library.bucketize(x, table, right=True) for table in tables}

    x = np.float32([*np.arange(-52, 52, 0.5), nan, inf, -inf])
    assert_all_same(compiled(search)(x), search(reference, x))


@pytest.mark.parametrize("count", [1, 20, 1500])
@pytest.mark.sampled
def test_numbers_of_values_around_the_vector_widths(cpu, count, rng):
    search, boundaries = compiled(both_sides), np.sort(rng.standard_normal(count))
    for length in LENGTHS:
        x = rng.standard_normal(length)
        assert_all_same(search(x, boundaries), both_sides(reference, x, boundaries), length)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.sampled(one_in=13)
def test_every_pair_of_dtypes_compares_exactly(dtype):
    """On the values where a common dtype would round or wrap, with zeros, infinities and NaN."""

    def search(library, arrays, boundaries):
        return {name: library.bucketize(x, boundaries) for name, x in arrays.items()}

    arrays = {other.name: reference.edge_values(other) for other in DTYPES}
    boundaries = reference.edge_values(dtype)
    assert_all_same(compiled(search)(arrays, boundaries), search(reference, arrays, boundaries))


@pytest.mark.parametrize(
    "dtypes",
    [
        ("int64", "float64"),
        ("float32", "uint64"),
        ("uint64", "int64"),
        ("int8", "uint8"),
        FLOATS[:2],
    ],
    ids=lambda pair: "-".join(map(str, pair)),
)
@pytest.mark.sampled
def test_hard_pairs_of_dtypes_on_both_sides(cpu, dtypes):
    x, boundaries = map(reference.edge_values, dtypes)
    assert_all_same(compiled(both_sides)(x, boundaries), both_sides(reference, x, boundaries))


@pytest.mark.parametrize(
    ("x", "boundaries", "left", "right"),
    [
        ([-inf, inf, nan], [-1, 1], [0, 2, 2], [0, 2, 2]),
        ([-inf, inf, nan], [-inf, 3, inf], [0, 2, 3], [1, 3, 3]),
        ([2, inf, nan], [1, nan, nan], [1, 1, 1], [1, 1, 3]),
        ([2, nan, -nan], [-nan, nan], [0, 0, 0], [0, 2, 2]),
        ([-0.0, 0.0], [0.0, -0.0, 0.0], [0, 0], [3, 3]),
        ([-3e-45, 0, 3e-45], [0, 1e-45], [0, 0, 2], [0, 1, 2]),
        ([3, 4, 5], [4, 4, 4, 4], [0, 0, 4], [0, 4, 4]),
        ([-inf, nan], [], [0, 0], [0, 0]),
    ],
    ids=str,
)
def test_special_values(x, boundaries, left, right):
    x, boundaries = np.float32(x), np.float32(boundaries)
    assert_same(lf.bucketize(x, boundaries), np.int64(left))
    assert_same(lf.bucketize(x, boundaries, right=True), np.int64(right))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.sampled
def test_layouts(layout, rng):
    search, x = compiled(both_sides), LAYOUTS[layout](reference.small(rng, (9, 70), "int32", 99))
    for count in (2000, 12):
        boundaries = LAYOUTS[layout](np.sort(reference.small(rng, count, "int32", 99)))
        assert_all_same(search(x, boundaries), both_sides(reference, x, boundaries))


def test_other_byte_order():
    x, boundaries = (a.astype(a.dtype.newbyteorder()) for a in (X, BOUNDARIES))
    assert_same(lf.bucketize(x.T, boundaries), np.searchsorted(BOUNDARIES, X.T))


def test_boundaries_as_a_list():
    assert_same(lf.bucketize(X, [0, 10]), np.int64([[0, 0, 0], [1, 2, 2]]))


@pytest.mark.costly
def test_a_search_under_a_broadcast(cpu, rng):
    """It is computed once for a strip of values, and not for each element of the result."""

    def encode(library, x, boundaries):
        buckets = library.bucketize(x * 0.5, boundaries)
        return {axis: library.one_hot(buckets, 12, axis=axis) for axis in (-1, 0)}

    function, boundaries = compiled(encode), np.linspace(-1, 1, 11, dtype="float32")
    for shape in [(2, 0), (3, 5), (2, 1023), (2, 1025), (1025, 2), (33, 31), (5, 9001)]:
        x = rng.standard_normal(shape, "float32")
        assert_all_same(function(x, boundaries), encode(reference, x, boundaries), shape)


def test_a_search_of_the_result_of_a_search(rng):
    def search(library, x, fine, coarse):
        return library.bucketize(library.bucketize(x, fine), coarse)

    arguments = rng.random(100), np.sort(rng.random(40)), np.array([5, 10, 30])
    assert_same(compiled(search)(*arguments), search(reference, *arguments))


def test_boundaries_computed_in_the_same_function():
    search = lf.jit(lambda x, b, scale: lf.bucketize(x, b * scale))
    assert_same(search(X, BOUNDARIES, 2), np.searchsorted(2 * BOUNDARIES, X))
    with pytest.raises(ValueError, match="sorted_sequence"):
        search(X, BOUNDARIES, -2)


@pytest.mark.costly
def test_unsorted_boundaries_name_the_first_offending_position(cpu):
    search = lf.jit(lambda x, b: lf.bucketize(x, b))
    for count in (2000, 65, 17, 2):
        for position in {1, count // 2, count - 1}:
            boundaries = np.arange(count, dtype="float32")
            boundaries[position], boundaries[-1] = -1, -2
            with pytest.raises(ValueError, match=rf"sorted_sequence.*position {position}\b"):
                search(X, boundaries)


def test_boundaries_are_checked_without_values():
    with pytest.raises(ValueError, match="sorted_sequence"):
        lf.bucketize(np.float32([]), BOUNDARIES[::-1])


@pytest.mark.parametrize(
    ("arguments", "error", "name"),
    [
        ({"x": [0.5, 3]}, TypeError, r"\bx\b"),
        ({"x": (0.5, 3)}, TypeError, r"\bx\b"),
        ({"x": None}, TypeError, r"\bx\b"),
        ({"x": "3"}, TypeError, r"\bx\b"),
        ({"x": np.array([1j])}, TypeError, r"\bx\b"),
        ({"sorted_sequence": np.zeros((2, 3))}, ValueError, "sorted_sequence"),
        ({"sorted_sequence": np.zeros((1, 3))}, ValueError, "sorted_sequence"),
        ({"sorted_sequence": 4.0}, ValueError, "sorted_sequence"),
        ({"sorted_sequence": None}, TypeError, "sorted_sequence"),
        ({"sorted_sequence": [0, nan, 1]}, ValueError, "sorted_sequence.*position 2"),
        ({"sorted_sequence": [2**60 + 1, 2**60]}, ValueError, "sorted_sequence.*position 1"),
        ({"sorted_sequence": np.uint8([200, 100])}, ValueError, "sorted_sequence.*position 1"),
        ({"right": "right"}, TypeError, "right"),
        ({"out_int32": None}, TypeError, "out_int32"),
        ({"name": 3}, TypeError, "name"),
    ],
    ids=lambda value: " ".join(str(value).split()),
)
def test_bad_arguments_of_bucketize(arguments, error, name):
    with pytest.raises(error, match=name):
        lf.bucketize(**{"x": X, "sorted_sequence": BOUNDARIES} | arguments)


@pytest.mark.costly
def test_searchsorted_takes_lists_and_defaults_to_left():
    assert_same(
        lf.searchsorted([[0, 4, 8], [1, 2, 3]], [[4, 9], [4, 1]]), np.int64([[1, 3], [3, 0]])
    )


@pytest.mark.parametrize("batch", [(3,), (2, 3)], ids=str)
@pytest.mark.costly
def test_batches(cpu, batch, rng):
    def search(library, sequences, values):
        return {side: library.searchsorted(sequences, values, side) for side in ("left", "right")}

    function = compiled(search)
    for count, length in [(1500, 70), (64, 17), (33, 0), (8, 130), (2, 3), (0, 5)]:
        sequences = np.sort(reference.mixed(rng, (*batch, count), "float32"))
        values = reference.mixed(rng, (*batch, length), "float32")
        assert_all_same(function(sequences, values), search(reference, sequences, values), count)


@pytest.mark.parametrize(
    "shapes", [((40, 9), (40, 1)), ((40, 1), (40, 5)), ((1, 9), (1, 5)), ((0, 9), (0, 5))], ids=str
)
def test_batches_with_sizes_of_0_and_1(shapes, rng):
    sequences, values = (np.sort(reference.small(rng, shape, "int16")) for shape in shapes)
    assert_same(lf.searchsorted(sequences, values), reference.searchsorted(sequences, values))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.sampled
def test_sorter(dtype, rng):
    count = min(np.iinfo(dtype).max + 1, 300)
    sequence, values = rng.random(count), rng.random(50)
    sorter = np.argsort(sequence).astype(dtype)
    assert_same(
        lf.searchsorted(sequence, values, sorter=sorter), np.searchsorted(np.sort(sequence), values)
    )


@pytest.mark.costly
def test_sorter_in_batches(rng):
    for count in (21, 0):
        sequences, values = (
            reference.mixed(rng, (3, count), "f8"),
            reference.mixed(rng, (3, 40), "f8"),
        )
        arguments = sequences, values, "right", np.argsort(sequences)
        assert_same(lf.searchsorted(*arguments), reference.searchsorted(*arguments))


@pytest.mark.costly
def test_an_unsorted_sequence_gives_some_position(cpu, rng):
    search = lf.jit(lambda sequence, values: lf.searchsorted(sequence, values))
    for count in (5, 100, 1024, 5000):
        found = search(reference.mixed(rng, count, "float32"), reference.mixed(rng, 500, "float32"))
        assert 0 <= found.min() <= found.max() <= count


@pytest.mark.parametrize(
    ("arguments", "error", "name"),
    [
        ({"side": "middle"}, ValueError, "side"),
        ({"side": True}, ValueError, "side"),
        ({"sorted_sequence": 3}, ValueError, "sorted_sequence"),
        ({"sorted_sequence": [[1, 2], [3, 4]]}, ValueError, "values"),
        ({"sorted_sequence": [[1, 2], [3, 4]], "values": [[1, 2]] * 3}, ValueError, "values"),
        ({"values": ["a"]}, TypeError, "values"),
        ({"sorter": [0, 1, 3]}, ValueError, "sorter"),
        ({"sorter": [0, -1, 2]}, ValueError, "sorter"),
        ({"sorter": [0, 1, 2**32 + 2]}, ValueError, "sorter"),
        ({"sorter": np.int8([0, 1, -1])}, ValueError, "sorter"),
        ({"sorter": [0, 1]}, ValueError, "sorter"),
        ({"sorter": [[0, 1, 2]]}, ValueError, "sorter"),
        ({"sorter": [0.0, 1.0, 2.0]}, TypeError, "sorter"),
        ({"out_int32": "yes"}, TypeError, "out_int32"),
    ],
    ids=str,
)
def test_bad_arguments_of_searchsorted(arguments, error, name):
    with pytest.raises(error, match=name):
        lf.searchsorted(**{"sorted_sequence": [2, 4, 6], "values": [3, 5]} | arguments)
