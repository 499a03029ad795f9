"""Arrays that a jitted function makes with NumPy, and Python's numbers and sizes in it."""

import collections
import collections.abc
import enum
import itertools
import math
import numbers
from typing import NamedTuple

import numpy as np
import pytest
import scipy.interpolate
from sklearn.utils import Bunch
from twice import agrees, assert_alike, twice

import linfuse as lf

X = np.array([1.5, 0.25, 3.0, 2.0])
TABLE = np.arange(10.0) ** 2


def function(text, parameters="x"):
    known = {"np": np, "lf": lf, "TABLE": TABLE, "math": math, "scipy": scipy, "numbers": numbers}
    known |= {"abc": collections.abc}
    exec(f"def f({parameters}):\n " + text.replace("\n", "\n "), known)
    return known["f"]


@pytest.mark.parametrize(
    "text",
    [
        "y = np.zeros((len(x), 2), x.dtype); y[:, 0], y[1:, 1] = x, np.diff(x); return y",
        "y = np.empty(x.shape); y[0] = 1; y[1:] = x[:-1]; return y",
        "y = np.ones(4, 'f4'); y += x; y[0] = 9; return y",
        "y = np.zeros(4); z = y[::-1]; z[:2] = x[:2]; y[0] += 1; return y, z",
        "y = np.zeros((2, 4)); z = y[0]; y[:] = x; z += 1; return y",
        "y = np.arange(4.0); z = x + y; y[0] = 7; w = x + y; y *= x; return z, w, y",
        "y = np.arange(8.0).reshape(2, 4); z = y[x.argmin()]; y[1, 0] = -1; z += 1; return y, z",
        "y = np.zeros((2, 4))\nfor row in y: row += x\nreturn y",
        "y = np.full(4, np.nan); np.exp(x, out=y, where=x > 1); return y",
        "y = np.zeros(x.astype(int).max() + 1); np.add.at(y, x.astype(int), x); return y",
        "y = np.zeros(3); y.fill(x[0]); z = np.zeros(4); np.copyto(z, x); return y, z",
        "y = np.zeros(()); y += x.sum(); return y",
        "y = [np.zeros(4), np.ones(4)]; y[0] += x; return np.stack(y), sum(y)",
        "y = np.zeros((300, 300)); y[0, :4] = x; return y",
        "y = np.zeros((2, 4), order='F'); y[:] = x; return y.ravel()",
        "return np.full((2, 4), x), np.full(2, x[0], 'f4'), np.eye(x.shape[0]) * x",
        "return np.linspace(x.min(), x.max(), 3), np.arange(x.argmax()), np.tri(x.shape[0])",
        "return np.array([[x[0], 1], [2, x.sum()]]), np.array([x, x * 2]), np.array(x, ndmin=2)",
        "return np.asarray(x, int), np.asanyarray([x.shape[0], 2]), np.array(x.shape[0] / 8)",
        "return np.sum([x[0], x[1]]), np.sqrt([x[0], 4]), np.mean([x, -x], axis=0)",
        "return TABLE[x.astype(int)], np.array([5, 6, 7, 8])[x.argsort()], np.arange(4)[x > 1]",
        "return np.linspace(0, 1, 5)[::-1][x.astype(int)], np.take(TABLE, x.astype(int))",
        "return np.lib.stride_tricks.sliding_window_view(np.arange(6), 2)[x.astype(int)]",
    ],
)
def test_arrays_are_made_and_filled(text, target):
    agrees(function(text), X, calls=1)


@pytest.mark.parametrize(
    "text",
    [
        "return x * sum(np.linspace(0, 1, 3).tolist()) + float(np.ones(4).sum())",
        "y = np.zeros(3); y[1] = 4; return x + (1 if y[1] > 3 else 2) + len(np.arange(3))",
        "y = np.zeros(x.shape); y[1:] = 2; return x * int(y.sum()) + {2.0: 1}[y[2]]",
        "y = np.zeros(x.shape); z = y[1:]; y += 1; z[0] = 5; return x * float(y[1] + z[1])",
        "y = np.zeros(3000)\nfor i in range(3000): y[i] = y[i - 1] + 1\nreturn x * y[-1]",
        "y = np.zeros(x.shape)\nfor i in range(300): y[i % 4] += i\nreturn x * y",
        "return x * np.prod(x.shape) * range(9)[np.int64(x.size)] * int(np.ceil(x.shape[0] / 3))",
        "return x * np.linalg.det(np.eye(2) * 2) + np.median(np.arange(x.shape[0]))",
        "return np.pad(x, np.array([1, 2])), x.reshape(np.full(2, 2)), np.split(x, np.arange(2))",
        "return x * len(np.array(['a', 'b'])) + np.zeros(2, complex).real[0]",
        "return x * scipy.interpolate.interp1d(np.arange(3), np.ones(3))(np.array(0.5))",
        "y = np.arange(6); y.shape = 2, 3; y.flags.writeable = False; return x * y[1, 0]",
        "return x * np.r_[np.ones(2), 3, 4] + np.fromfunction(lambda i: i * np.ones(1), (4,))",
        "return x * len(f'{np.arange(2)} {np.ones(x.shape).sum():.2f}') * (2 in np.arange(3))",
    ],
)
def test_what_is_made_of_plain_numbers_serves_python(text):
    agrees(function(text), X, calls=1)


def test_new_arrays_do_not_specialize_on_sizes():
    f = function(
        "y = np.zeros(x.shape); y[0] = 1; return y + np.arange(x.shape[0]) + TABLE[: x.size]"
    )
    twice(lambda jit: list(map(jit(f), (X, X[:3], X[:2]))), compiles=1)


def test_an_array_with_traced_values_no_longer_serves_python():
    with pytest.raises(TypeError, match=r"A condition needs the value .* \(at <string>:3\)"):
        lf.jit(function("y = np.zeros(4); z = y[1:]; y[:] = x\nif z[0] > 0: return x"))(X)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x * 2 if k is True else x", [True, False, 1, np.True_]),
        ("x.astype('i1') * 10**k", [2, -2, 0, -1]),
        ("x.astype('i1') * 2 ** (1 - k) * (-k) ** 2", [1, 2, 0]),
        ("x if k > 1 else -x", [0, 2, 1, 1.5, np.nan]),
        ("x if (k <= x.shape[0] / 2) is True else -x", [1.0, 3.0, np.nan]),
        ("x * max(k, 0.5) if k else x", [0.0, 0.25, 3.0]),
        ("x * (k // 2 + k % 3 - -k / 4)", [-7, 2.5]),
        (
            "x * np.isscalar(k) + isinstance(k, float) + 2 * (type(k) is int)",
            [1, 1.0, np.float32(1), X],
        ),
        ("x * isinstance(k, abc.Iterable) + isinstance(k, numbers.Integral)", [1, 1.0, X, [1]]),
        (
            "x * hasattr(k, 'shape') + getattr(k, 'ndim', 7) + isinstance(k, np.generic)",
            [1, np.int8(1)],
        ),
        ("x * isinstance(k, np.ndarray) + np.isscalar(x.sum()) + np.isscalar(k)", [np.array(1), 1]),
        ("x * isinstance(x.shape[0], int) * (type(x.size) is int) * np.isscalar(x.size)", [0]),
        ("x * len([0] * x.shape[0] + x.size * [1]) + (k == 'auto') + (k != None)", [1]),
        ("x * 2 if k is np.nan else x + k", [1.0, 2.0, 3.0, np.nan, float("nan"), np.inf]),
        ("x * 2 if math.inf is k else x + k", [1.0, 2.0, 3.0, math.inf, np.float64("inf")]),
        ("x * 2 if k in (None, np.nan) else x + k", [1.0, 2.0, 3.0, np.nan, float("nan")]),
        ("x * 2 if any(k is m for m in [None, np.inf]) else x + k", [1.0, 2.0, 3.0, np.inf]),
        ("x * [k, 2.0].count(math.nan)", [1.0, 2.0, 3.0, math.nan, np.nan]),
        ("x if k is np.nan else 1 / 0", [np.nan]),
        ("x * 10**30 / k + (x < 10**30)", [1]),
        ("np.clip(x.astype(int), -1, 2**63), x.astype(int) / 2**64 * k", [1]),
    ],
)
@pytest.mark.sampled
def test_numbers_keep_their_meaning(text, values):
    f = function(f"return {text}", "x, k")
    twice(lambda jit: [g(X, k) for g in [jit(f)] for k in values * 3])


@pytest.mark.costly
def test_a_number_as_a_sentinel(tmp_path):
    missing = -1.5

    def f(x, k=missing):
        return x * 2 if k is missing else x + k

    values = [1.0, 2.0, 3.0, missing, float("-1.5")]
    twice(lambda jit: [g(X, k) for g in [jit(f)] for k in values * 2], compiles=2)
    with pytest.raises(TypeError, match=r"tests k by `is` or `in`, .* use =="):
        lf.jit(f).export(tmp_path / "f", X, 1.0)
    other = lf.jit(lambda x, k, fill=np.nan: x * k if fill is np.nan else x)
    other.export(tmp_path / "f", X, 1.0)
    assert_alike(lf.load(tmp_path / "f")(X, 2.0), X * 2)
    with pytest.raises(TypeError, match=r"`is np.True_` needs the value .* \(at <string>:2\)"):
        lf.jit(function("return x * ((x > 0).all() is np.True_)"))(X)


def test_a_sentinel_that_only_a_default_holds():
    missing = -1.5

    def f(x, k, missing=missing):
        return x * 2 if k is missing else x + k

    twice(lambda jit: [g(X, k) for g in [jit(f)] for k in (1.0, missing, float("-1.5"))])


@pytest.mark.costly
def test_two_numbers_that_are_one_object(tmp_path):
    f = function("return x if a is b else x * a - b", "x, a, b")
    pairs = [
        (1.0, 2.0),
        (3.0, 4.0),
        (5.0, 6.0),
        (np.pi, np.pi),
        (1.5, float("1.5")),
        (1, 2),
        (7, 7),
    ]
    twice(lambda jit: [g(X, a, b) for g in [jit(f)] for a, b in pairs * 2])
    with pytest.raises(TypeError, match="tests a or b by `is`"):
        lf.jit(f).export(tmp_path / "f", X, 1.0, 2.0)


@pytest.mark.filterwarnings('ignore:"is')
@pytest.mark.parametrize("test", ["x.shape[0] is 4", "x.size % 2 is not 4"])
def test_a_size_has_no_identity(test):
    with pytest.raises(TypeError, match=r"`is 4` fails .*; use == \(at <string>:2\)"):
        lf.jit(function(f"return x * ({test})"))(X)


@pytest.mark.parametrize(
    "text",
    [
        "return x * (x.shape[0] is y.shape[0])",
        "return x * (len(y) is not x.size)",
        "return x * (2 * x.shape[x.ndim - 1] is k)",
        "n, m = x.size, y.size; return x * (n is m)",
        "(n,) = x.shape; m = 4; return x * (m is n)",
        "return x * (x.shape[0] is np.little_endian + 3)",
    ],
)
def test_a_size_is_not_tested_against_a_number_by_identity(text):
    with pytest.raises(TypeError, match=r"`is` fails .*; use == \(at <string>:2\)"):
        lf.jit(function(text, "x, y, k"))(X, X + 1, 4)


def test_a_size_is_tested_against_what_is_outside():
    rows, unset = len(X), object()
    with pytest.raises(TypeError, match="`is` fails"):
        lf.jit(lambda x: x * (x.shape[0] is rows))(X)

    def f(x):
        n, y = x.size, np.zeros(x.shape)
        z = y
        return x * (n is unset) + (n is not None) + (y is z) + (x[n - 1] is x)

    twice(lambda jit: [g(x) for g in [jit(f)] for x in (X, X[1:])], compiles=1)


@pytest.mark.parametrize("test", ["v is not np.nan", "np.nan is not v", "v is not missing"])
def test_the_numbers_of_a_long_list_have_no_identity(test):
    f = function(f"return np.array([v for v in x if {test}])", "x, missing=np.nan")
    numbers, jitted = [float(k) for k in range(100)], lf.jit(f)
    assert_alike(jitted(numbers), f(numbers))
    with pytest.raises(ValueError, match="may look for nan by `is`, which fails in x, a list"):
        jitted([*numbers[1:], np.nan])


def test_an_is_about_other_things_costs_nothing():
    f = function("return x * (out is x) + h * w", "x, h, w, out")
    twice(lambda jit: [g(X, k, k, X + 1) for g in [jit(f)] for k in range(9)], compiles=1)
    g = function("return np.asarray(x) + (0 if fill is np.nan else fill)", "x, fill")
    agrees(g, [np.nan, *map(float, range(99))], 2.0)
    agrees(function("return np.where(x > 2, np.True_, x.dtype.type is np.float64)"), X)


@pytest.mark.costly
def test_a_file_cannot_tell_a_sentinel_from_an_equal_number(tmp_path):
    f = function("return x * (lo is np.nan and hi is not np.nan)", "x, lo, hi")
    with pytest.raises(TypeError, match="tests lo or hi by `is`"):
        lf.jit(f).export(tmp_path / "f", X, 1.0, 2.0)
    none = -1
    with pytest.raises(TypeError, match="tests k by `is`"):
        lf.jit(lambda x, k: x if k is none else x * k).export(tmp_path / "f", X, 2)


class Scaled(dict):
    scale = 1.0


def test_a_subclass_of_dict_keeps_its_attributes():
    def scenario(jit):
        f, given, found = jit(lambda d: Scaled(a=d["a"] * d.scale)), Scaled(a=X), []
        for given.scale in (5.0, 7.0):
            found += [f(given)["a"], type(f(given)) is Scaled, jit(lambda d: d)(given).scale]
        return found

    twice(scenario)
    given = Scaled(a=X)
    given.__dict__ = given
    assert_alike(lf.jit(lambda d: d.a + d["a"])(given), X * 2)
    assert_alike(lf.jit(lambda d: Bunch(b=d.a + 1))(Bunch(a=X)).b, X + 1)
    given = Scaled()
    given.scale = X
    with pytest.raises(TypeError, match="its attribute 'scale' must be a plain number"):
        lf.jit(lambda d: d.scale)(given)


def test_a_returned_dict_from_outside_keeps_its_class():
    outside = Scaled(a=X)

    def scenario(jit):
        f = jit(lambda x: (x, outside))
        return [f(X)[1].scale for outside.scale in (2.0, 3.0)]

    twice(scenario)


@pytest.mark.costly
def test_a_returned_dict_keeps_its_class(tmp_path):
    @lf.jit
    def f(x):
        filled = collections.defaultdict(lambda: np.zeros(2), a=x + 1)
        return collections.OrderedDict(inner=filled, b=x * 2)

    for _ in range(3):
        result = f(X)
        assert type(result) is collections.OrderedDict
        assert type(result["inner"]["new"]) is np.ndarray
        assert_alike(result["inner"]["a"], X + 1)
    out = {"b": np.empty_like(X), "inner": {"a": np.empty_like(X)}}
    assert f(X, out=out)["b"] is out["b"]
    f.export(tmp_path / "f", X)
    assert_alike(lf.load(tmp_path / "f")(X), {"inner": {"a": X + 1}, "b": X * 2})


@pytest.mark.parametrize(
    "kept",
    [
        "np.asmatrix(y)",
        "np.ma.array(y[1:])",
        "np.nditer(y)",
        "y.data",
        "scipy.interpolate.interp1d(y, y, copy=False, assume_sorted=True)",
    ],
)
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_an_array_that_a_library_keeps_is_not_updated_behind_its_back(kept):
    with pytest.raises(TypeError, match=r"a library's object has kept.* \(at <string>:3\)"):
        lf.jit(function(f"y = np.arange(4.0); kept = {kept}\ny[:] = x; return y"))(X)
    agrees(function(f"y = np.arange(4.0); kept = {kept}; y[0] = -1; return y + x"), X)


@pytest.mark.parametrize(
    "text",
    [
        "y = np.ones(4); ok = y.flags.writeable, y.tolist(), np.linalg.norm(y); y += x; return y",
        "y = np.ones(4); ok = y.ctypes.data, np.ma.array(y).sum(); y += x; return y",
        "y = np.arange(4.0); z = scipy.interpolate.interp1d(y, y)(2); y += x * z; return y",
        "y = np.ones((2, 2))\nfor at, v in np.ndenumerate(y): y[at] = v + x[at[0]]\nreturn y",
    ],
)
def test_an_array_that_a_library_has_only_read_is_updated(text):
    agrees(function(text), X)


def test_a_tensor_is_still_one():
    f = lf.jit(lambda x: x * isinstance(x, lf.Tensor) * isinstance(x, (list, lf.Tensor)))
    assert f(X).tolist() == X.tolist()


@pytest.mark.parametrize(
    ("text", "right", "wrong", "error"),
    [
        ("1 / k", 2, 0, ZeroDivisionError),
        ("1.5 % k", 2.0, 0.0, ZeroDivisionError),
        ("k**-1", 2.0, 0.0, ZeroDivisionError),
        ("1 // (x.shape[0] - k)", 2, 4, ZeroDivisionError),
        ("k**0.5", 4.0, -4.0, ValueError),
        ("10.0**k", 2, 999, OverflowError),
        ("k * k", 2, 2**40, OverflowError),
        ("1 << k", 2, -1, ValueError),
    ],
)
def test_what_python_refuses_or_no_dtype_holds(text, right, wrong, error):
    f = lf.jit(function(f"return x * ({text})", "x, k"))
    for _ in range(3):
        f(X, right)
    with pytest.raises(error, match=r"\(at <string>:2\)"):
        f(X, wrong)


@pytest.mark.parametrize("text", ["1e20 / t", "(t // 6 % 1000)", "t", "(t / n**3)", "(t > 2**63)"])
def test_sizes_outgrow_64_bits(text):
    f = function(f"n = x.shape[0]; t = n * (n - 1) * (n - 2); return x[:1] * {text}")
    sizes = [5, 1000, 1000, 1_400_000, 5_000_000, 1000]
    twice(lambda jit: [g(np.broadcast_to(1.0, n)) for g in [jit(f)] for n in sizes])


def test_a_quotient_of_ints_is_rounded_once(target):
    rng, divide = np.random.default_rng(0), lf.jit(lambda a, b: a / b)
    numbers = (rng.integers(-(2**63), 2**63, 60) >> rng.integers(0, 12, 60) ** 2 % 63).tolist()
    edges = [1, -1, 3, 10**9, 2**53 + 1, 2**54 + 2, 2**54 + 6, 3 * 2**53 + 3, 2**63 - 1, -(2**63)]
    pairs = [*itertools.pairwise(numbers), *itertools.product([0, *edges], edges)]
    assert sum(a / b != float(a) / float(b) for a, b in pairs if b) > 10
    for a, b in pairs:
        assert not b or float(divide(a, b)).hex() == (a / b).hex()


def test_the_sign_of_an_exponent_in_an_exported_file(tmp_path):
    lf.jit(lambda k: 10**k).export(tmp_path / "f", -1)
    assert lf.load(tmp_path / "f")(-2) == 0.01
    with pytest.raises(ValueError, match="must be negative, as in the example, got 2"):
        lf.load(tmp_path / "f")(2)


class TestLongLists:
    @pytest.mark.parametrize(
        "numbers",
        [
            [k / 4 for k in range(10_000)],
            tuple(range(100)),
            [0, *[0.5] * 99],
            [(k, -k) for k in range(100)],
            list(np.float32(range(100))),
        ],
        ids=["floats", "ints", "mixed", "rows", "scalars"],
    )
    @pytest.mark.sampled
    def test_they_stay_lists(self, numbers):
        text = "return np.asarray(x), np.array(x[1:9]), np.array(x[:2] * 2), x[-1], len(x + x)"
        agrees(function(f"{text}, isinstance(x, list), isinstance(x[0], int)"), numbers, calls=1)

    @pytest.mark.costly
    def test_their_length_compiles_nothing(self):
        f = function("return np.searchsorted(np.sort(x), 70.5)")
        twice(lambda jit: [g(list(range(n))) for g in [jit(f)] for n in (70, 80, 90)], compiles=1)


def test_pythons_round_takes_a_scalar():
    agrees(function("return round(x.mean() / 7, 2), round(x.argmax() * 17, -1)"), X, calls=1)


def test_a_masked_argument_is_named_plainly():
    with pytest.raises(TypeError, match=r"^x is a masked array.*; pass x\.filled\(value\)$"):
        lf.jit(lambda x: x)(np.ma.masked_less(X, 1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x.byteswap()", "no attribute 'byteswap'; use linfuse's operators"),
        ("x.strides", "use sliding_window_view"),
        ("np.apply_along_axis(np.ptp, 0, x)", "work on all slices at once"),
        ("np.linspace(x.min(), 9, retstep=True)", "linspace is not supported.*retstep"),
        ("np.trim_zeros([x[0], k])", "in a list or tuple"),
        ("np.piecewise(x, [x > 0], [1, 2, 3])", "funclist must have the 1 items"),
        ("max(x.sum(), 0)", "np.maximum"),
        ("np.split(x, np.flatnonzero(x))", "use np.add.reduceat"),
        ("[0] * k", "static_argnames"),
        ("{k: 1}", "unhashable type: a traced value.*static_argnames"),
        ("'%d' % k", "not a traced value.*outside the jitted function"),
        ("f'{x.sum():.2f}'", "Format the result"),
        ("x.sum(axis=3)", "axis must lie in"),
    ],
)
def test_an_error_names_the_remedy_and_the_line(text, message):
    with pytest.raises((TypeError, ValueError), match=f"{message}.*\\s\\(at <string>:3\\)"):
        lf.jit(function(f"x = x + 1\nreturn {text}", "x, k"))(X, 2)


@pytest.mark.parametrize(
    "attempt", ["np.linalg.eigvals(x)", "float(x[0])", "x.tobytes()", "np.random.rand()"]
)
def test_a_refusal_cannot_be_caught(attempt):
    f = function(f"try: return x * {attempt}\nexcept Exception: return x")
    with pytest.raises(TypeError) as caught:
        lf.jit(f)(np.ones(2))
    assert "The function caught this error" in caught.value.__notes__[0]


@pytest.mark.parametrize("attempt", ["float(x)", "x.values", "x + np.ones(5)"])
def test_what_numpy_raises_too_can_be_caught(attempt):
    agrees(function(f"try: return {attempt}\nexcept Exception: return -x"), np.ones(2))


def test_errstate_cannot_raise():
    with pytest.raises(TypeError, match="raises no floating-point errors"):
        lf.jit(function("with np.errstate(all='raise'): return np.log(x)"))(X)
    agrees(function("with np.errstate(all='ignore'): return np.log(x)"), X)


def test_the_text_of_a_number():
    f = function("return x * {'w1': 2, 'w0.5': 3}.get(f'w{k}', 5) * len(str(k))", "x, k")
    twice(lambda jit: [g(X, k) for g in [jit(f)] for k in [1, 1, 1, 20, 0.5, 0.25, 1]])


def test_enums_and_subclasses_of_containers_keep_their_class():
    mode, gains = enum.IntEnum("Mode", "PLAIN DOUBLE"), [2]

    class Pair(NamedTuple):
        left: object

        def scaled(self):
            return self.left * gains[0]

    def f(pair, which, counts, defaults):
        counts["a"] += 1 + counts["absent"] + defaults["new"]
        return Pair(pair.scaled() * (2 if which is mode.DOUBLE else 1))

    def scenario(jit):
        g, counts, results = jit(f), collections.Counter(a=1, b=10), []
        for gains[0], which in [(2, mode.PLAIN), (2, mode.DOUBLE), (3, mode.DOUBLE)]:
            defaults = collections.defaultdict(int)
            results += [g(Pair(X), which, counts, defaults).left, dict(counts), dict(defaults)]
        return results

    twice(scenario)


def test_an_edited_container_has_one_name():
    row = {"a": X}
    edit = lf.jit(lambda first, second: first.update(a=second["a"] + row["a"]))
    for given in [(row, {"a": X}), [{"a": X}] * 2]:
        with pytest.raises(ValueError, match="under another name too"):
            edit(*given)
