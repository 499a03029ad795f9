import functools

import numpy as np
import pytest
import reference
from numpy import inf, nan
from reference import DTYPES, FLOATS, LAYOUTS, LENGTHS, assert_all_same, assert_same

import linfuse as lf
from linfuse.common import DefaultHostTarget
from linfuse.frontend import NetBuilder

pytestmark = pytest.mark.usefixtures("target")


def test_defaults_are_float32_ones_on_a_new_last_axis():
    assert_same(lf.one_hot([3, 0], 4), np.float32([[0, 0, 0, 1], [1, 0, 0, 0]]))


def test_on_and_off_values():
    assert_same(lf.one_hot([1, 2], 3, 7.5, -4), np.float32([[-4, 7.5, -4], [-4, -4, 7.5]]))


def test_axis_0():
    assert_same(lf.one_hot([1, 1, 0], 2, axis=0), np.float32([[0, 0, 1], [1, 1, 0]]))


def test_a_number_gives_a_vector():
    assert_same(lf.one_hot(2, 4, dtype=bool), np.array([False, False, True, False]))


@pytest.mark.parametrize("shape", [(), (19,), (5, 18), (3, 1, 4), (3, 2, 4, 2, 3, 5)], ids=str)
@pytest.mark.sampled
def test_every_axis(shape, rng):
    def encode(library, indices):
        axes = {-len(shape) - 1, *range(-min(len(shape) + 1, 2), len(shape) + 1)}
        return {axis: library.one_hot(indices, 6, axis=axis) for axis in axes}

    indices = rng.integers(-1, 7, shape)
    assert_all_same(lf.jit(functools.partial(encode, lf))(indices), encode(reference, indices))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.sampled
def test_depths_around_the_vector_widths(cpu, dtype, rng):
    def encode(library, indices):
        depths = 1, 2, 3, 7, 8, 10, 16, 17, 33, 64, 100
        return {depth: library.one_hot(indices, depth, dtype=dtype) for depth in depths}

    compiled = lf.jit(functools.partial(encode, lf))
    for length in LENGTHS:
        indices = rng.integers(-1, rng.choice([4, 18, 101], length))
        assert_all_same(compiled(indices), encode(reference, indices), length)


@pytest.mark.parametrize("axis", [0, 1])
def test_depth_from_a_size(cpu, axis, rng):
    encode = lf.jit(lambda indices, like: lf.one_hot(indices, like.shape[0], axis=axis))
    for depth in [*LENGTHS[1:], 1000]:
        indices = rng.integers(-1, depth + 1, 37)
        assert_same(encode(indices, np.empty(depth)), reference.one_hot(indices, depth, axis=axis))


@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0)], ids=str)
def test_no_indices(shape):
    assert_same(lf.one_hot(np.zeros(shape, "int32"), 5), np.zeros((*shape, 5), "float32"))


@pytest.mark.parametrize(("length", "depth"), [(200_003, 5), (3001, 301), (3, 400_001)])
def test_results_of_many_tasks(length, depth, rng):
    indices = rng.integers(0, depth, length)
    assert_same(lf.one_hot(indices, depth), (indices[:, None] == np.arange(depth)).astype("f4"))


@pytest.mark.costly
def test_every_result_dtype(cpu, rng):
    def encode(library, indices):
        on = {dtype: 1 if dtype == np.bool else 9 for dtype in DTYPES}
        return {dtype.name: library.one_hot(indices, 5, on[dtype], dtype=dtype) for dtype in DTYPES}

    indices = rng.integers(-1, 6, 131)
    assert_all_same(lf.jit(functools.partial(encode, lf))(indices), encode(reference, indices))


@pytest.mark.costly
def test_an_index_of_any_dtype_is_compared_as_a_number(cpu):
    """Nothing wraps, is cut to 32 bits or is rounded, and a fraction or NaN lights nothing."""

    def encode(library, arrays):
        return {name: library.one_hot(x, 2051, dtype="int8") for name, x in arrays.items()}

    arrays = {dtype.name: reference.edge_values(dtype) for dtype in DTYPES}
    assert_all_same(lf.jit(functools.partial(encode, lf))(arrays), encode(reference, arrays))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_narrow_index_does_not_wrap_against_a_large_depth(dtype):
    indices = np.array([-100, -1, 3, 127]).astype(dtype)
    assert_same(lf.one_hot(indices, 70_000), reference.one_hot(indices, 70_000))


def test_a_float32_index_does_not_match_the_positions_that_round_to_it():
    result = lf.one_hot(np.float32(2**24), 2**24 + 3, dtype=bool)
    assert np.flatnonzero(result).tolist() == [2**24]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values_are_selected_and_never_blended(dtype):
    for on, off in [(0.0, -inf), (inf, -0.0), (nan, 2.0), (-0.0, nan), (0.1, 1e4)]:
        want = np.array([[off, off, on], [off, off, off]], dtype)
        assert_same(lf.one_hot([2, 3], 3, on, off, dtype=dtype), want)


def test_constant_values_are_selected_and_never_blended():
    encode = lf.jit(lambda i: (lf.one_hot(i, 2, -0.0, -inf), lf.one_hot(i, 2, nan, -0.0)))
    mask, holes = encode(np.array([0, 1]))
    assert_same(mask, np.float32([[-0.0, -inf], [-inf, -0.0]]))
    assert_same(holes, np.float32([[nan, -0.0], [-0.0, nan]]))


@pytest.mark.parametrize(
    ("on", "off", "dtype"),
    [
        (2**63 - 1, -(2**63), "int64"),
        (2**64 - 1, 2**53 + 1, "uint64"),
        (32767.0, -32768.0, "int16"),
        (2.0**64 - 2048, -0.0, "uint64"),
        (np.uint64(127), np.float16(-128), "int8"),
        (1.0, 0, "bool"),
        (True, False, "float64"),
        (np.float64(1 + 2**-11 + 2**-40), np.uint8(200), "float16"),
    ],
)
@pytest.mark.sampled
def test_values_are_cast_to_dtype(on, off, dtype):
    indices = np.array([1, 0, 5])
    want = reference.one_hot(indices, 2, on, off, dtype=dtype)
    assert_same(lf.one_hot(indices, 2, on, off, dtype=dtype), want, "at run time")
    assert_same(lf.jit(lambda i: lf.one_hot(i, 2, on, off, dtype=dtype))(indices), want, "constant")


@pytest.mark.parametrize(
    ("value", "dtype", "got"),
    [
        (128, "int8", "128"),
        (-1, "uint64", "-1"),
        (2, "bool", "2"),
        (np.uint64(2**63), "int64", "(9223372036854775808|a uint64 outside)"),
        (2.0**63, "int64", "(9.2|a float64 outside)"),
        (-inf, "int32", "(-inf|a float64 outside)"),
        (np.float16(0.5), "int32", "(0.5|a fraction)"),
        (nan, "uint8", "(nan|a fraction or NaN)"),
    ],
)
def test_values_that_dtype_cannot_hold(value, dtype, got):
    indices, out = np.array([1, 0]), np.ones((2, 2), dtype)
    for _ in range(3):  # Code that has served a good value must not take a bad one.
        lf.one_hot(indices, 2, type(value)(1), dtype=dtype, out=out.copy())
    for given in (value, np.asarray(value)):
        with pytest.raises(ValueError, match=f"on_value must.*{dtype}, got {got}"):
            lf.one_hot(indices, 2, given, dtype=dtype, out=out)
    assert out.all()
    with pytest.raises(ValueError, match=f"off_value must.*{dtype}, got {got}"):
        lf.jit(lambda i: lf.one_hot(i, 2, 1, value, dtype=dtype))(indices)


def test_netbuilder_checks_the_values_and_keeps_its_axes():
    builder, feed = NetBuilder("program"), [np.int32([0]), np.int32([300])]
    x, on = (builder.create_input("int32", [1], name) for name in ("x", "on"))
    with pytest.raises(ValueError, match=r"axis must lie in \[-1, 1\]"):
        builder.one_hot(x, on, on, 2, axis=-2)
    y = builder.one_hot(x, on, on, 2, dtype="int8")
    with pytest.raises(ValueError, match=r"on_value.*got 300"):
        builder.build().build_and_get_output(DefaultHostTarget(), [x, on], feed, [y])


def test_netbuilders_constant_values_need_no_check():
    builder = NetBuilder("program")
    on, off = (builder.fill_constant([1], value, "", "float32") for value in (1.0, 0.0))
    builder.one_hot(builder.create_input("int32", [5], "x"), on, off, 3, dtype="int32")
    assert builder.build().apply_pass([], DefaultHostTarget()) == 1


def test_the_check_of_the_values_adds_no_kernel():
    encode = lf.jit(lambda i, on: lf.one_hot(i + 1, 4, on, dtype="int8"))
    lowered = encode.lower(np.arange(9), 5)
    assert len(lowered.kernels) == 1
    assert "on_value" not in lowered.ir()


def test_an_exported_function_checks_the_values(tmp_path):
    encode, indices = lf.jit(lambda i, on: lf.one_hot(i, 2, on, dtype="int8")), np.arange(2)
    encode.export(tmp_path / "encode.lf", indices, 5)
    with pytest.raises(ValueError, match=r"on_value.*got 300"):
        lf.load(tmp_path / "encode.lf")(indices, 300)


def test_values_computed_in_the_same_function():
    encode = lf.jit(lambda i, w: lf.one_hot(i, 3, lf.max(w), lf.min(w)))
    assert_same(
        encode(np.array([2, 0]), np.float32([4, -6, 1])), np.float32([[-6, -6, 4], [4, -6, -6]])
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, rng):
    indices = LAYOUTS[layout](rng.integers(-1, 4, (7, 37), "int16"))
    assert_same(lf.one_hot(indices, 3), reference.one_hot(indices, 3))


@pytest.mark.parametrize(
    ("arguments", "error", "name"),
    [
        ({"depth": 0}, ValueError, "depth"),
        ({"depth": -5}, ValueError, "depth"),
        ({"depth": 3.0}, TypeError, "depth"),
        ({"depth": True}, TypeError, "depth"),
        ({"depth": None}, TypeError, "depth"),
        ({"depth": [3]}, TypeError, "depth"),
        ({"depth": [30]}, TypeError, "depth"),
        ({"axis": 2}, ValueError, "axis"),
        ({"axis": -3}, ValueError, "axis"),
        ({"axis": 0.0}, TypeError, "axis"),
        ({"axis": None}, TypeError, "axis"),
        ({"dtype": "complex64"}, TypeError, "dtype"),
        ({"dtype": "float33"}, TypeError, "dtype"),
        ({"on_value": [4, 5]}, ValueError, "on_value"),
        ({"off_value": np.zeros(1)}, ValueError, "off_value"),
        ({"on_value": "yes"}, TypeError, "on_value"),
        ({"off_value": None}, TypeError, "off_value"),
        ({"indices": ["a", "b"]}, TypeError, "indices"),
        ({"indices": np.array([1j])}, TypeError, "indices"),
        ({"indices": [[1], [1, 2]]}, ValueError, "indices"),
    ],
    ids=str,
)
@pytest.mark.cheap
def test_bad_arguments(arguments, error, name):
    with pytest.raises(error, match=name):
        lf.one_hot(**{"indices": [0, 1], "depth": 3} | arguments)


def test_a_depth_of_0_is_refused_by_code_compiled_for_another():
    encode = lf.jit(lambda indices, like: lf.one_hot(indices, like.shape[0]))
    encode(np.arange(3), np.empty(4))
    with pytest.raises(ValueError, match="depth"):
        encode(np.arange(3), np.empty(0))


@pytest.mark.parametrize("depth", [1 << 45, 1 << 52, 1 << 62])
def test_a_result_that_cannot_fit(depth):
    """With the larger depths, the size in bytes wraps around to 0."""
    with pytest.raises(MemoryError):
        lf.one_hot(np.zeros(1 << 12, "uint8"), depth)


def test_histogram(cpu, rng):
    count = lf.jit(lambda x, b: lf.sum(lf.one_hot(lf.bucketize(x, b), 10), axis=0))
    boundaries = np.linspace(-2, 2, 9, dtype="float32")
    for length in (0, 7, 1023, 1025, 50_001):
        x = rng.standard_normal(length, "float32")
        want = np.bincount(np.searchsorted(boundaries, x), minlength=10)
        assert_same(count(x, boundaries), want.astype("float32"), length)


def test_a_product_with_a_table_looks_up_rows_and_gives_zeros_for_none(cpu, rng):
    look_up = lf.jit(lambda indices, table: lf.one_hot(indices, 9) @ table)
    for length, width in [(2, 3), (13, 70), (100, 16)]:
        indices, table = rng.integers(-2, 11, length), rng.standard_normal((9, width), "float32")
        assert_same(look_up(indices, table), reference.one_hot(indices, 9) @ table + 0)


def test_a_fused_product_keeps_zero_times_infinity():
    def pick(indices, table):
        hot = lf.one_hot(indices, 3)
        return lf.sum(hot * table, axis=1), hot @ table

    table = np.float32([[5, 6, 7], [-inf, 8, 9], [1, 2, inf]])
    picked, rows = lf.jit(pick)(np.array([1, 2, 2]), table)
    assert_same(picked, np.float32([6, nan, inf]))
    assert_same(rows, np.float32([[-inf, 8, nan], [nan, 2, inf], [nan, 2, inf]]))
