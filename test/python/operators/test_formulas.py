"""Operators that users write: `compute`, `reduce_axis`, `generic` and `operator`."""

import runpy

import numpy as np
import pytest
from mlir import ir
from mlir.dialects import func
from paths import ROOT
from reference import assert_same, numbered

import linfuse as lf
from linfuse import common, dialect, frontend

A, B = numbered(3, 20), np.arange(40, dtype="float32")


def by_python(shape, formula):
    return np.array([formula(*at) for at in np.ndindex(*shape)]).reshape(shape)


@pytest.mark.usefixtures("quiet_numpy")
def test_subscripts_and_promotion(target):
    formulas = [
        lambda a, b: lambda i, j: a[i, j // 2] + b[j],
        lambda a, b: lambda i, j: a[2 - i, (3 * j + i) % 20] * 0.5,
        lambda a, b: lambda i, j: b[b.shape[0] - 1 - j] - b[i] * j + a[-1, -2].astype("int8"),
        lambda a, b: lambda i, j: b[a[i, j % 7] // 2] + np.maximum(i, j // 9).astype("int8"),
        lambda a, b: lambda i, j: np.where(i * j > 7, np.sqrt(b[j]), -1),
        lambda a, b: lambda i, j: i / 2 + (i == j),
        lambda a, b: lambda i, j: b[(i > 0) + (j > 1)] * -(i > 1),
        lambda a, b: lambda i, j: b[j * np.int8(7) // 100 + 2],
        lambda a, b: lambda i, j: 7,
    ]
    results = lf.jit(lambda a, b: [lf.compute((3, 39), f(a, b)) for f in formulas])(A, B)
    for got, formula in zip(results, formulas, strict=True):
        assert_same(got, by_python((3, 39), formula(A, B)))


def test_an_affine_subscript_is_a_map_and_any_other_a_checked_read():
    def text(formula):
        return lf.jit(lambda a: lf.compute((2, 6), lambda i, j: formula(a, i, j))).lower(A).ir()

    affine = text(lambda a, i, j: a[i + 1, j // 2] + a[i, j % 4])
    assert "(d0 + 1, d1 floordiv 2)" in affine and "(d0, d1 mod 4)" in affine
    assert "linfuse.check" not in affine and affine.count("linalg.generic") == 1
    other = text(lambda a, i, j: a[i, i * j])
    assert "tensor.extract " in other and "IndexError" in other


@pytest.mark.parametrize(
    "formula",
    [
        lambda b, i: b[i + 1],
        lambda b, i: b[i - 1],
        lambda b, i: b[i * i],
        lambda b, i: b[i] + b[40],
    ],
)
def test_a_subscript_out_of_range(target, formula):
    with pytest.raises(IndexError, match=r"(40|-1|49|[0-9]{2,4}).* 40"):
        lf.jit(lambda b: lf.compute(b.shape, lambda i: formula(b, i)))(B)


def test_a_later_call_is_checked_too():
    first_ten = lf.jit(lambda b: lf.compute(10, lambda i: b[i] + b[i // 2]))
    assert_same(first_ten(B), B[:10] + B[np.arange(10) // 2])
    with pytest.raises(IndexError):
        first_ten(B[:9])


def test_sizes_stay_symbolic(target):
    steps = lf.jit(lambda b: lf.compute(b.shape[0] - 1, lambda i: b[i + 1] * 2 - b[i]))
    for length in (40, 17, 3):
        assert_same(steps(B[:length]), B[1:length] * 2 - B[: length - 1])
    assert steps.cache_info().compiles == 1
    assert_same(steps(B[:1]), B[:0])


def test_reductions(target):
    def program(a, b):
        k, late = lf.reduce_axis(a.shape[1]), lf.reduce_axis((5, 9))

        def normalized(i, j):
            return (a[i, j] - lf.min(a[i, k], axis=k)) / np.sum(a[i, k], axis=k)

        return [
            lf.compute((3, 3), lambda i, j: lf.sum(a[i, k] * a[j, k], axis=k), dtype="int32"),
            lf.compute(a.shape, normalized),
            lf.compute(3, lambda i: lf.argmax(a[i, k] % 7, axis=k) + b[late].mean(axis=late)),
            lf.compute((), lambda: lf.sum(lf.max(a[1, k] * late, axis=k), axis=late)),
        ]

    wanted = [
        A @ A.T,
        (A - A.min(1, keepdims=True)) / A.sum(1, keepdims=True),
        np.argmax(A % 7, 1) + B[5:9].mean(),
        np.int64(39 * (5 + 6 + 7 + 8)),
    ]
    for got, want in zip(lf.jit(program)(A, B), wanted, strict=True):
        assert_same(got, want)


def test_it_fuses_and_vectorizes():
    def program(b):
        return lf.compute(b.shape, lambda i: lf.exp(b[i]) + i) * 2

    lowered = lf.jit(lambda b: program(b + 1)).lower(B)
    assert len(lowered.kernels) == 1 and "vector.store" in lowered.ir("vector")


@pytest.mark.costly
def test_a_long_formula():
    total = lf.compute(3, lambda i: sum((i + k for k in range(1200)), start=B[i]))
    assert_same(total, by_python((3,), lambda i: B[i] + np.float32(1200 * i + sum(range(1200)))))


def test_outside_jit_it_reads_the_arrays_of_the_moment(target):
    a = A.copy()
    for scale in (1, 2):
        a += 1
        got = lf.compute((3, 40), lambda i, j: a[i, j // 2] * scale + B[j])  # noqa: B023
        assert_same(got, np.repeat(a, 2, 1) * scale + B)


@pytest.mark.costly
def test_generic(target):
    def program(a, b):
        maps = [lambda i, k: (i, k), lambda i, k: 2 * k + 1, lambda i, k: i]
        loops = ["parallel", "reduction"]
        return [
            lf.generic(lambda x, y, sum: sum + x * y, [a, b], maps, loops, init=a[:, 0]),
            lf.generic(lambda x, y, h: (h * 31 + x) % 1009, [a, b], maps, loops, dtype="int32"),
            lf.generic(
                np.negative, [a], [lambda i, j: (i, j), lambda i, j: (j, i)], ["parallel"] * 2
            ),
        ]

    hashes = np.zeros(3, "int32")
    for column in A.T:
        hashes = (hashes * 31 + column) % 1009
    wanted = [A[:, 0] + A @ B[1::2], hashes, -A.T]
    for got, want in zip(lf.jit(program)(A, B), wanted, strict=True):
        assert_same(got, want)


def test_the_convolution_and_the_pooling(target, rng):
    example = runpy.run_path(str(ROOT / "examples/convolution.py"))
    images, filters = (rng.integers(-3, 4, s).astype("f4") for s in [(2, 3, 7, 21), (4, 3, 3, 2)])
    got = example["layer"](images, filters)
    np.testing.assert_array_equal(got, example["in_numpy"](images, filters))


def test_an_operator_of_ones_own_reaches_every_front_door():
    @lf.operator
    def lagged(x, lag: int = 1):
        return lf.compute(x.shape, lambda i: x[lf.maximum(i - lag, 0)]), lf.zeros(2)

    wanted = B[np.maximum(np.arange(40) - 2, 0)]
    assert lf.lagged is lagged
    assert_same(lagged(B, 2)[0], wanted)
    assert_same(lf.jit(lambda x: lagged(x + 1, lag=2)[0])(B), wanted + 1)
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            func.func(ir.Type.parse("tensor<?xf32>"), name="main")(
                lambda x: dialect.lagged(x, 2)[0]
            )
    assert_same(lf.compile(module)(B), wanted)
    builder, host = frontend.NetBuilder(), common.DefaultHostTarget()
    x = builder.create_input(common.Float(32), B.shape)
    y = builder.lagged(x, 2)[0]
    [result] = builder.build().build_and_get_output(host, [x], [B], [y])
    assert_same(result.numpy(host), wanted)


def test_an_operator_can_be_defined_again_but_not_replace_a_built_in_one():
    for step in (1, 2):

        @lf.operator
        def bumped(x, step=step):
            return x + step

        assert_same(lf.bumped(A), A + step)

    def exp(x):
        return x

    with pytest.raises(ValueError, match="'exp'"):
        lf.operator(exp)
    with pytest.raises(TypeError, match="def"):
        lf.operator(lambda x: x)


def test_an_operator_that_changes_its_argument_leaves_its_callers_alone():
    @lf.operator
    def increased(x):
        x += 1
        return x

    assert_same(lf.jit(lambda a: increased(a) + a)(A), 2 * A + 1)


def test_the_dtype_of_a_generics_result_follows_its_body():
    maps = [lambda i, k: (i, k), lambda i, k: i]
    assert_same(lf.generic(lambda x, sum: sum + x / 2, [A], maps, ROWS), A.sum(1) / 2)


def test_argmax_gives_a_value_of_the_counter():
    k = lf.reduce_axis((2, 5))
    assert_same(lf.compute((), lambda: lf.argmax(B[k], axis=k)), np.int64(4))


K = lf.reduce_axis(3)
ROWS = ["parallel", "reduction"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: lf.compute((2, 2), lambda i: i), TypeError, "must take 2 arguments"),
        (lambda a: lf.compute(2, 5), TypeError, "must be a function"),
        (lambda a: lf.compute(-1, lambda i: i), ValueError, "negative"),
        (lambda a: lf.compute(2, lambda i: a), TypeError, "one element"),
        (lambda a: lf.compute(2, lambda i: a + i), TypeError, "one element"),
        (lambda a: lf.compute(2, lambda i: a[i]), IndexError, "2 integer subscripts"),
        (lambda a: lf.compute(2, lambda i: a[i, :]), IndexError, "2 integer subscripts"),
        (lambda a: lf.compute(2, lambda i: a[i, i / 2]), IndexError, "float64"),
        (lambda a: lf.compute(2, lambda i: a[i, K]), ValueError, "not reduced"),
        (lambda a: lf.compute(2, lambda i: lf.sum(a[i, 0], axis=i)), TypeError, "reduce_axis"),
        (lambda a: lf.compute(2, lambda i: lf.sort(a[i, K], axis=K)), TypeError, "reduce_axis"),
        (lambda a: lf.compute(2, lambda i: lf.one_hot(i, 2)), TypeError, "elementwise"),
        (lambda a: lf.compute(2, lambda i: 1 if i else 0), TypeError, "lf.where"),
        (lambda a: lf.compute(300, lambda i: a[0, 0].astype("i1") + i), OverflowError, "128"),
        (
            lambda a: lf.generic(
                lambda x, sum: lf.sum(sum * K, axis=K),
                [a],
                [lambda i, j: (i, j), lambda i, j: i],
                ROWS,
            ),
            TypeError,
            "so far",
        ),
        (lambda a: K, TypeError, "cannot leave"),
        (lambda a: lf.generic(abs, [a], [lambda i, j: (i, j)], ROWS), ValueError, "2 maps"),
        (lambda a: lf.generic(abs, [a], [lambda i, j: (i, j)] * 2, ROWS), ValueError, "parallel"),
        (lambda a: lf.generic(abs, [a], [lambda i, j: (i, i)] * 2, ROWS), ValueError, "size 3"),
        (lambda a: lf.generic(abs, [a], [lambda i, j: (i, 0)] * 2, ROWS), ValueError, "loop 1"),
        (lambda a: lf.generic(abs, [a], [abs] * 2, ["window"]), ValueError, "'reduction'"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        lf.jit(call)(A)
