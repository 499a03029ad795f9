"""`ufunc.at` and assignments by position, in each of the ways that a CPU has for them."""

import numpy as np
import pytest
from engines import engine_for, invoke
from reference import assert_same

import linfuse as lf


def at(ufunc):
    def program(x, key, *values):
        x = x.copy()
        ufunc.at(x, key, *values)
        return x

    return program


def assign(x, key, values):
    x = x.copy()
    x[key] = values
    return x


def agrees(program, *arrays):
    assert_same(lf.jit(program)(*arrays), program(*arrays))


@pytest.mark.sampled(one_in=3)
@pytest.mark.parametrize(
    ("name", "dtype", "of_values"),
    [
        ("add", "int8", "int64"),
        ("add", "bool", "bool"),
        ("subtract", "uint16", "uint8"),
        ("subtract", "float32", "float32"),
        ("subtract", "float32", "float64"),
        ("maximum", "float32", "float64"),
        ("multiply", "float64", "int32"),
        ("maximum", "float16", "float16"),
        ("maximum", "bool", "bool"),
        ("minimum", "float64", "float64"),
        ("minimum", "int8", "int8"),
        ("minimum", "uint64", "uint64"),
        ("bitwise_and", "int16", "int16"),
        ("bitwise_xor", "int64", "int64"),
        ("logical_or", "bool", "float32"),
        ("logical_and", "int32", "int32"),
        ("fmax", "float32", "float64"),
        ("divide", "float32", "float32"),
        ("floor_divide", "int32", "int32"),
        ("power", "int64", "uint8"),
        ("negative", "float32", None),
        ("sqrt", "float64", None),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_kind_of_ufunc(name, dtype, of_values, target, rng):
    def drawn(shape, dtype):
        x = rng.integers(-3 * (np.dtype(dtype).kind != "u"), 5, shape).astype(dtype)
        if x.dtype.kind == "f":
            x.flat[3] = np.nan
        return x

    values = [drawn((12, 2), of_values)] if of_values else []
    agrees(at(getattr(np, name)), drawn((9, 2), dtype), rng.integers(-9, 9, 12), *values)


@pytest.mark.parametrize(
    ("ufunc", "dtype"), [(np.divide, "int32"), (np.bitwise_or, "float32"), (np.subtract, "bool")]
)
def test_a_ufunc_that_does_not_keep_the_dtype(ufunc, dtype):
    with pytest.raises(TypeError, match=ufunc.__name__):
        lf.jit(at(ufunc))(np.ones(3, dtype), np.array([0, 1]), np.ones(2, dtype))


def test_a_maximum_of_wider_integers_wraps_at_each_step(target):
    agrees(at(np.maximum), np.ones(2, np.int8), np.array([0, 0, 1]), np.array([300, 100, 5]))


@pytest.mark.parametrize("wrong", [3, -4, 2**63 - 1, -(2**63)])
def test_a_wrong_position_changes_nothing(wrong):
    x = np.zeros(3)
    with pytest.raises(IndexError, match=f"index {wrong} is out of range"):
        lf.jit(lambda x, i: np.add.at(x, i, 1))(x, np.array([0, wrong, -3]))
    assert not x.any()


def keys(rng, rows, count):
    drawn = rng.integers(-rows, rows, count)
    skewed = (rng.random(count) ** 8 * rows).astype("int64")
    return [drawn, np.sort(drawn), np.sort(drawn)[::-1].copy(), skewed, np.full(count, rows - 1)]


@pytest.mark.parametrize("program", [at(np.add), assign], ids=["add", "assign"])
@pytest.mark.parametrize(("rows", "row"), [(50_001, ()), (9_001, (3,))])
def test_a_large_scatter_has_numpys_bits_on_any_threads(program, rows, row, cpu, rng):
    x, values = (rng.standard_normal((n, *row), "float32") for n in (rows, 70_001))
    compiled, before = lf.jit(program, target="cpu"), lf.get_num_threads()
    try:
        for threads, key in zip((2, 3, 1, 5, 2), keys(rng, rows, len(values)), strict=True):
            lf.set_num_threads(threads)
            assert_same(compiled(x, key, values), program(x, key, values))
    finally:
        lf.set_num_threads(before)


def test_counts_in_any_number_of_rows(cpu, rng):
    count = lf.jit(lambda x, key: at(np.add)(x, key, 3), target="cpu")
    for rows in (2, 5, 16, 17, 32, 33, 63, 64, 65, 300, 20_000):
        x = rng.integers(0, 9, rows, "int32")
        for key in keys(rng, rows, 40_003) + keys(rng, rows, 129)[:1]:
            assert_same(count(x, key), at(np.add)(x, key, 3))


@pytest.mark.parametrize("dtype", ["bool", "float16", "datetime64[s]"])
def test_positions_in_a_matrix(dtype, target, rng):
    x, key = np.zeros(20_000, dtype), rng.integers(0, 20_000, (3, 6_000))
    agrees(assign, x, key, rng.integers(0, 2, 6_000).astype(dtype))


def test_an_argument_in_fortran_order(target, rng):
    def program(x, i, j):
        x[i, j] = i + 0.5
        np.add.at(x, (j, 2), 1)
        return np.histogram(x, 4, weights=x + 1.0)[0]

    x, i, j = np.zeros((7, 5), order="F"), rng.integers(0, 7, 20), rng.integers(0, 5, 20)
    other = x.copy()
    assert_same(lf.jit(program)(x, i, j), program(other, i, j))
    assert_same(x, other)


def columns(x, i, j):
    x[1:, j] = x[1:, :1] + j[:, None]


def apart(x, i, j):
    x[i, :, j] = j[:, None]


def crossed(x, i, j):
    np.add.at(x, (slice(None, None, -1), i[:3, None], j), 1)


@pytest.mark.sampled(one_in=3)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("program", [columns, apart, crossed])
def test_any_axes_are_updated_as_they_lie(program, order, target, rng):
    side, count = (40, 20_000) if target == "cpu" else (5, 12)
    x = np.asarray(rng.integers(0, 9, (side,) * 3), "float32", order)
    (i, j), other = rng.integers(-side, side, (2, count)), x.copy()
    if program is columns:
        j = j[:200]
    lf.jit(program)(x, i, j)
    program(other, i, j)
    assert_same(x, other)


def a_few(x, i, j):
    x[i, j] = 1
    x[:, j] = 2
    np.add.at(x, (i, j), 1)


@pytest.mark.parametrize("order", "CF")
def test_a_few_updates_copy_nothing(order):
    x, i = np.zeros((9, 8), "float16", order), np.arange(3)
    assert "memref.alloc(" not in lf.jit(a_few, target="cpu").lower(x, i, i).ir("scheduled")


@pytest.mark.parametrize(("dtype", "large"), [("float32", 2**24), ("float16", 2**11)])
def test_at_add_rounds_once_and_the_ufunc_each_time(dtype, large):
    x, key, ones = np.full(3, large, dtype), np.zeros(8, "int64"), np.ones(8, dtype)
    total = lf.jit(lambda x, key, ones: x.at[key].add(ones), target="cpu")(x, key, ones)
    assert_same(total, x + np.array([8, 0, 0], dtype))
    assert_same(lf.jit(at(np.add), target="cpu")(x, key, ones), x)


def test_a_target_that_is_also_the_positions_and_the_values(rng):
    def program(x):
        np.add.at(x, x, x)
        x[x % len(x)] = x

    x = rng.integers(0, 40_000, 40_000)
    program(other := x.copy())
    lf.jit(program, target="cpu")(x)
    assert_same(x, other)


def test_a_large_scatter_without_linfuses_runtime(rng):
    x, key = np.zeros(50_000, "int64"), rng.integers(0, 50_000, 50_000)
    text = lf.jit(at(np.add), target="cpu").lower(x, key, key).ir()
    [got], error = invoke(engine_for(text), [(1, "int64")], x, key, key)
    assert error is None
    assert_same(got, at(np.add)(x, key, key))


def test_a_mark_that_lists_no_axes():
    text = lf.jit(apart, target="cpu").lower(np.zeros((2, 2, 2)), *np.eye(2, dtype=int)).ir()
    with pytest.raises(ValueError, match="a list of axes"):
        lf.compile(text.replace("linfuse.scatter = [0, 2]", "linfuse.scatter = false"))
