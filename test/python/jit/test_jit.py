"""`jit`: what it takes and returns, when it compiles, what `lower` shows, and its messages."""

import collections
import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linfuse as lf
from linfuse.dialect.core.sizes import Shape

X = np.arange(5, dtype=np.float32)
EDGES = np.float32([0.5, 1.0, 3.0])
Pair = collections.namedtuple("Pair", "low high")


def same(got, expected):
    assert type(got) is np.ndarray
    assert_array_equal(got, np.asarray(expected), strict=True)


def encode(x, edges):
    return lf.one_hot(lf.bucketize(x * 0.5 + 0.25, edges), 4)


def encoded(x, edges):
    return np.eye(4, dtype=np.float32)[np.searchsorted(edges, x * 0.5 + 0.25)]


class TestContainers:
    def test_nested_arguments_and_results(self):
        @lf.jit
        def f(table, pair):
            return {"sum": table["a"] + table["b"][0], "rest": [Pair(pair.high, -pair.low), None]}

        result = f({"a": X, "b": [2 * X]}, Pair(X, X + 1))
        assert list(result) == ["sum", "rest"]
        same(result["sum"], 3 * X)
        assert type(result["rest"]) is list
        pair, nothing = result["rest"]
        same(pair.low, X + 1)
        same(pair.high, -X)
        assert nothing is None

    def test_the_order_of_keys_and_keywords_does_not_mix_up_arrays(self):
        f = lf.jit(lambda a, b: a - b["u"] * b["v"] + b["v"])
        expected = X - (X + 1) * (X + 2) + (X + 2)
        same(f(a=X, b={"u": X + 1, "v": X + 2}), expected)
        same(f(b={"v": X + 2, "u": X + 1}, a=X), expected)

    def test_a_tuple_of_one_stays_a_tuple(self):
        result = lf.jit(lambda x: (x + 1,))(X)
        assert type(result) is tuple
        same(*result, X + 1)

    def test_none_and_defaults_reach_the_function(self):
        f = lf.jit(lambda x, bias=None: x if bias is None else x + bias)
        same(f(X, None), X)
        same(f(X, X), 2 * X)

    def test_a_list_of_numbers_serves_as_an_array(self):
        f = lf.jit(lambda x, edges: lf.bucketize(x, edges))
        same(f(X, [1, 2.5]), [0, 0, 1, 2, 2])
        same(f(X, [0, 3.5]), [0, 1, 1, 1, 2])
        assert f.cache_info().compiles == 1

    def test_every_result_is_a_new_array(self):
        def f(x):
            y = x + 1
            return x, x.reshape(1, -1), y, y, EDGES

        results = lf.jit(f)(X)
        for k, (result, expected) in enumerate(zip(results, f(X), strict=True)):
            same(result, expected)
            assert result.flags.writeable
            assert not any(np.shares_memory(result, other) for other in (X, EDGES, *results[:k]))

    def test_no_arguments_and_no_results(self):
        same(lf.jit(lambda: 3)(), 3)
        assert lf.jit(lambda x: ())(X) == ()


class TestPythonNumbers:
    def test_they_are_run_time_values(self):
        f = lf.jit(lambda x, scale: x * scale)
        for scale in (0.1, -3.0, np.inf):
            same(f(X + 1, scale), (X + 1) * scale)
        assert f.cache_info().compiles == 1

    @pytest.mark.parametrize(
        ("dtype", "number"),
        [("int8", 3), ("int8", 0.5), ("float16", 0.1), ("uint64", 2**63), ("bool", 2)],
    )
    def test_they_take_the_other_dtype(self, dtype, number):
        x = X.astype(dtype)
        same(lf.jit(lambda x, n: x + n)(x, number), x + number)

    def test_a_numpy_scalar_keeps_its_dtype(self):
        f = lf.jit(lambda x, n: x * n)
        same(f(X, 0.1), X * 0.1)
        same(f(X, np.float64(0.1)), X * np.float64(0.1))

    def test_arithmetic_among_them_gives_a_python_number(self):
        def f(x, a, b):
            return x * (a / 3 - b)

        same(lf.jit(f)(X, 1.0, 2), f(X, 1.0, 2))

    def test_a_bool_plus_an_int_is_a_python_number(self):
        same(lf.jit(lambda x, flag: x * (flag + 1))(X, True), X * 2)

    def test_an_int_is_checked_against_the_dtype_on_each_call(self):
        f, x = lf.jit(lambda x, n: x + n), np.int8([1, 2])
        same(f(x, 100), x + 100)
        with pytest.raises(ValueError, match=r"\[-128, 127\], got 300"):
            f(x, 300)
        assert f.cache_info().compiles == 1

    def test_a_count_and_an_on_value(self):
        f = lf.jit(lambda x, count, on: lf.one_hot(lf.repeat(x, count), 5, on_value=on))
        for count in (2, 0, 3):
            same(f(X, count, count / 2), np.eye(5, dtype="f4").repeat(count, 0) * (count / 2))
        assert f.cache_info().compiles == 1


class TestClosedOverArrays:
    @pytest.mark.parametrize("size", [5, 100_000])
    @pytest.mark.parametrize("dtype", ["float32", "bool", "uint8"])
    def test_they_are_read_on_each_call(self, size, dtype):
        table = (np.arange(2 * size) % 251).astype(dtype)[::-2]
        x, f = np.ones(size, np.float32), lf.jit(lambda x: table * x)
        same(f(x), table * x)
        table[:] = 0
        same(f(x), table * x)
        assert f.cache_info().compiles == 1

    def test_a_large_one_stays_out_of_the_text(self):
        table = np.arange(100_000.0)
        assert len(lf.jit(lambda x: lf.bucketize(x, table)).lower(X).ir()) < 20_000

    def test_returning_a_large_one_does_not_expose_it(self):
        table = np.arange(100_000.0)
        f = lf.jit(lambda: table)
        f()[:] = 0
        same(f(), table)

    def test_their_size_is_checked_on_each_call(self):
        f = lf.jit(lambda x: x + EDGES)
        f(EDGES)
        with pytest.raises(ValueError, match="broadcast"):
            f(X)


class TestSizes:
    def test_a_thousand_batch_sizes_cost_at_most_three_compiles(self, rng):
        f, x = lf.jit(encode), rng.uniform(-1, 8, 1000).astype(np.float32)
        expected = encoded(x, EDGES)
        for size in range(1000):
            same(f(x[:size], EDGES), expected[:size])
        compiles, hits = f.cache_info()
        assert compiles <= 3
        assert compiles + hits == 1000

    def test_arithmetic_stays_symbolic(self):
        def f(x):
            n, m = x.shape
            return x.reshape(n * m) / n, 2 * n - m, (n - 9) // m, (n - 9) % m, x.size**2

        jitted = lf.jit(f)
        for shape in [(2, 3), (7, 4), (30, 11)]:
            x = np.ones(shape, np.float32)
            for got, expected in zip(jitted(x), f(x), strict=True):
                same(got, expected)
        assert jitted.cache_info().compiles == 1

    def test_a_size_as_depth_and_count(self):
        f = lf.jit(lambda x: lf.one_hot(lf.repeat(x, x.shape[0] - 1), x.shape[0]))
        for n in (2, 5, 21):
            same(f(np.arange(n)), np.eye(n, dtype="f4").repeat(n - 1, 0))
        assert f.cache_info().compiles == 1

    @pytest.mark.parametrize(
        "f",
        [
            lambda x: x * len(x).bit_length(),
            lambda x: sum(x * k for k in range(x.shape[0])),
            lambda x: x + sum(np.arange(x.shape[0]).tolist()),
            lambda x: x * (1 << x.shape[0]),
        ],
        ids=["len", "range", "tolist", "shift"],
    )
    def test_a_real_number_specializes(self, f):
        jitted = lf.jit(f)
        for size in (3, 4, 3):
            same(jitted(X[:size]), f(X[:size]))
        assert jitted.cache_info() == (2, 1)

    def test_a_branch_on_a_size(self):
        def f(x):
            return x + 1 if x.shape[0] > 3 else -x

        jitted = lf.jit(f)
        for size in (5, 3, 4, 2):
            same(jitted(X[:size]), f(X[:size]))
        assert jitted.cache_info().compiles == 2

    def test_a_size_of_one_is_specialized_for_broadcasting(self):
        f = lf.jit(lambda a, b: a - b)
        for a, b in [(X, X + 1), (X, X[2:3]), (X[2:3], X), (X[:3], X[2:])]:
            same(f(a, b), a - b)
        assert f.cache_info() == (3, 1)

    def test_a_computed_size_of_one_broadcasts(self):
        def f(x):
            return x.reshape(x.shape[0] // 2, 2) + np.ones((3, 2))

        jitted = lf.jit(f)
        for x in (np.arange(6.0), np.arange(2.0)):
            same(jitted(x), f(x))

    @pytest.mark.parametrize(
        ("f", "size", "message"),
        [
            (lambda x: x + np.ones(4), 3, "broadcast"),
            (lambda x: x.reshape(-1, 2), 5, "5 elements"),
            (lambda x: x @ np.ones((4, 2)), 5, "5"),
            (lambda x: lf.max(x), 0, "at least one element"),
            (lambda x: lf.repeat(x, x.shape[0] - 4), 3, "not be negative, got -1"),
            (lambda x: x * (8 // (x.shape[0] - 2)), 2, "divided by zero"),
        ],
    )
    def test_sizes_are_checked_on_each_call(self, f, size, message):
        jitted = lf.jit(f)
        first = jitted(np.ones(4))
        with pytest.raises(ValueError, match=message):
            jitted(np.ones(size))
        same(jitted(np.ones(4)), first)

    def test_a_size_does_not_wrap_around(self):
        with pytest.raises(MemoryError):
            lf.jit(lambda x: lf.one_hot(x, x.shape[0] * 2**62 + 2))(np.ones(4))

    def test_a_size_that_depends_on_data(self):
        def f(x, counts):
            y = lf.repeat(x, counts)
            return y * y.shape[0]

        jitted = lf.jit(f)
        for counts in ([1, 0, 2, 0, 4], [0, 0, 1, 0, 0], [0] * 5):
            same(jitted(X, np.array(counts)), X.repeat(counts) * sum(counts))
        assert jitted.cache_info().compiles == 1

    def test_dtype_and_rank_specialize(self):
        f = lf.jit(lambda x: x // 2)
        for x in (np.int8([-3, 3]), np.uint8([253, 3]), np.int8([[5, 6], [7, 8]])):
            same(f(x), x // 2)
        assert f.cache_info() == (3, 0)


class TestStaticArguments:
    def test_each_value_compiles_once(self):
        f = lf.jit(lambda x, depth: lf.one_hot(x, depth), static_argnames=("depth",))
        for depth in (2, 3, 2):
            same(f(X, depth), np.eye(5, depth, dtype="f4"))
        assert f.cache_info() == (2, 1)
        same(f(X, depth=3), np.eye(5, 3, dtype="f4"))

    def test_as_a_decorator_with_strings_and_functions(self):
        @lf.jit(static_argnames=["side", "then"])
        def f(x, *, side, then):
            return then(lf.searchsorted(EDGES, x, side=side))

        same(f(X, side="left", then=lf.negative), -np.searchsorted(EDGES, X))
        same(f(X, side="right", then=lf.positive), np.searchsorted(EDGES, X, "right"))

    def test_values_that_python_calls_equal_are_told_apart(self):
        f, x = lf.jit(lambda x, k: x * k, static_argnames="k"), np.array([True])
        for k in (1, 1.0, True, 0.0, -0.0):
            assert f(x, k).tobytes() == (x * k).tobytes()

    def test_nan_compiles_once(self):
        f = lf.jit(lambda x, k: x * k, static_argnames="k")
        f(X, float("nan"))
        f(X, float("nan"))
        assert f.cache_info() == (1, 1)

    def test_a_list_that_changes_compiles_again(self):
        f, reps = lf.jit(lambda x, reps: lf.tile(x, reps), static_argnames="reps"), [2]
        f(X, reps)
        reps.append(3)
        same(f(X, reps), np.tile(X, reps))

    def test_a_method_with_a_static_self(self):
        class Scaler:
            def __init__(self, scale):
                self.scale = scale

            @lf.jit(static_argnames="self")
            def apply(self, x):
                return x * self.scale

        same(Scaler(2).apply(X), X * 2)
        same(Scaler(3).apply(X), X * 3)

    def test_mistakes(self):
        with pytest.raises(ValueError, match=r"static_argnames.*'dept'"):
            lf.jit(lambda x, depth: x, static_argnames="dept")
        with pytest.raises(TypeError, match=r"options .*hashable"):
            lf.jit(lambda x, options: x, static_argnames="options")(X, {})
        with pytest.raises(TypeError, match=r"side.*static_argnames"):
            lf.jit(lambda x, side: x)(X, "left")
        with pytest.raises(TypeError, match=r"depth.*static_argnames"):
            lf.jit(lambda x, depth: lf.one_hot(x, depth))(X, 3)


class TestCache:
    def test_the_function_is_traced_once(self):
        traces = []
        f = lf.jit(lambda x: traces.append(x.dtype) or x + 1)
        assert f.cache_info() == (0, 0)
        f(X)
        f(X[:3])
        assert traces == [np.float32]
        assert (f.cache_info().compiles, f.cache_info().hits) == (1, 1)

    def test_an_exception_while_tracing_passes_through_and_is_not_kept(self):
        scales = {}
        f = lf.jit(lambda x: (x + 1) * scales["x"])
        with pytest.raises(KeyError):
            f(X)
        scales["x"] = 2
        same(f(X), (X + 1) * 2)
        assert f.cache_info().compiles == 1

    def test_it_looks_like_the_function(self):
        f = lf.jit(encode)
        assert f.__name__ == "encode"
        assert list(inspect.signature(f).parameters) == ["x", "edges"]


@pytest.fixture(scope="module")
def lowered():
    return lf.jit(encode).lower(X, EDGES)


class TestLower:
    @pytest.mark.parametrize(
        ("stage", "present", "absent"),
        [
            ("linalg", "linalg.generic", "vector<"),
            ("fused", "linalg.generic", "vector<"),
            ("vector", "vector<", "linalg.generic"),
            ("llvm", "llvm.func", "scf."),
            ("asm", "linfuse_main:", "llvm.func"),
        ],
    )
    def test_each_stage_has_its_own_form(self, lowered, stage, present, absent):
        text = lowered.ir(stage)
        assert present in text
        assert absent not in text

    @pytest.mark.parametrize("stage", ["linalg", "fused", "scheduled", "vector", "llvm"])
    @pytest.mark.sampled
    def test_each_stage_parses_back_and_continues(self, lowered, stage):
        f, x = lf.compile(lowered.ir(stage)), np.linspace(-1, 8, 101, dtype=np.float32)
        same(f(x, EDGES), encoded(x, EDGES))
        with pytest.raises(ValueError, match="position 1"):
            f(x, EDGES[::-1])

    @pytest.mark.parametrize("stage", ["linalg", "fused", "scheduled", "vector", "llvm"])
    @pytest.mark.sampled
    def test_the_text_keeps_signs_layouts_and_several_kernels(self, stage):
        x, counts = np.uint8([200, 0, 3, 0, 255, 0])[::2], np.array([2, 0, 3])
        f = lf.jit(lambda x, counts: (lf.repeat(x, counts) // 2, lf.max(x)))
        halves, largest = lf.compile(f.lower(x, counts).ir(stage))(x, counts)
        same(halves, x.repeat(counts) // 2)
        same(largest, np.uint8(255))

    def test_it_compiles_and_runs_nothing(self):
        f = lf.jit(encode)
        f.lower(X, EDGES[::-1]).ir("fused")
        assert f.cache_info() == (0, 0)

    def test_an_unknown_stage_lists_the_known_ones(self, lowered):
        with pytest.raises(ValueError, match=r"'linalg', 'fused', 'scheduled', .*'optimized'"):
            lowered.ir("optimized")

    @pytest.mark.parametrize(
        ("f", "count"),
        [
            pytest.param(lambda x, b: encode(x, b), 1, id="encode"),
            pytest.param(lambda x, b: lf.where(x > 0, lf.exp(x), x * x), 1, id="elementwise"),
            pytest.param(lambda x, b: lf.sum(x * x, axis=1), 1, id="into a sum"),
            pytest.param(lambda x, b: lf.repeat(x + 1, 3, axis=1) * 2, 1, id="through repeat"),
            pytest.param(lambda x, b: lf.tile(x + 1, 2) * 2, 1, id="through tile"),
            pytest.param(lambda x, b: (x.T + 1).reshape(-1) * 2, 1, id="through reshape"),
            pytest.param(lambda x, b: (lf.exp(b), x + 1)[1], 1, id="unused"),
            pytest.param(lambda x, b: (x + 1, b + 1), 2, id="unrelated"),
            pytest.param(lambda x, b: x - lf.max(x), 2, id="after a full reduction"),
        ],
    )
    def test_kernels_after_fusion(self, f, count):
        assert len(lf.jit(f).lower(np.ones((4, 6), np.float32), EDGES).kernels) == count


class TestWhyItCompiles:
    @pytest.fixture
    def why(self, monkeypatch, capfd):
        def why(function, *args, **kwargs):
            function(*args, **kwargs)
            [line] = capfd.readouterr().err.splitlines()
            return line.partition(", because ")[2]

        monkeypatch.setenv("LINFUSE_DEBUG", "1")
        return why

    def test_arrays(self, why):
        f = lf.jit(lambda x: -x)
        assert why(f, np.ones(3)) == ""
        assert why(f, X) == "x is float32, and was float64"
        assert why(f, X[::2]) == "x is strided by (8,) bytes, and was C-contiguous"
        assert why(f, np.ones((1, 3))) == "x is of shape (1, 3), and was of shape (3,)"
        why(f, np.float64(1))
        assert why(f, 1.0) == "x is a Python float, and was float64"

    def test_static_arguments_and_containers(self, why):
        f = lf.jit(lambda x, depth=2: x[0] + depth, static_argnames="depth")
        why(f, [X], 3)
        assert why(f, [X], 4) == "depth is 4, and was 3"
        assert why(f, [X]) == "depth is not given, and was 4"
        assert why(f, (X, X)) == "x is tuple(array, array), and was list(array)"
        assert why(f, [X], depth=3) == "the arguments are passed in another way"

    def test_guards(self, why):
        f = lf.jit(lambda x, edges: x + (1 if edges.shape[0] <= 15 else int(x.shape[0])))
        why(f, X, EDGES)
        why(f, X.astype(int), EDGES)
        assert why(f, X, np.ones(16, "f4")) == "edges.shape[0] <= 15 no longer holds"
        assert why(f, X[1:], np.ones(16, "f4")) == "x.shape[0] == 5 no longer holds"

    def test_eager_calls(self, why):
        @lf.operator
        def stretched(x, shape: Shape, *, by=1):
            return x * by if shape[0] < 50 else x

        why(stretched, X, [3])
        assert why(stretched, X, [20]) == "shape is [20], and was [3]"
        assert why(stretched, X, [60]) == "shape < 50 no longer holds"
        assert why(stretched, X, [70], by=2) == "by is 2, and was not given"


class TestNesting:
    def test_an_inner_function_joins_the_outer_trace(self):
        inner = lf.jit(lambda x, depth: lf.one_hot(x, depth), static_argnames="depth")
        outer = lf.jit(lambda x: inner(x + 1, 5) * 2)
        same(outer(X), 2 * np.eye(5, k=1, dtype="f4"))
        assert len(outer.lower(X).kernels) == 1
        assert inner.cache_info().compiles == 0

    def test_an_inner_function_may_close_over_a_traced_value(self):
        same(lf.jit(lambda x: lf.jit(lambda y: x * y)(X + 1))(X), X * (X + 1))

    def test_an_operator_on_plain_arrays_runs_at_once(self):
        same(lf.jit(lambda x: x * lf.sum(EDGES).item())(X), X * 4.5)

    def test_an_operator_can_be_jitted(self):
        same(lf.jit(lf.one_hot, static_argnames="depth")(X, 5), np.eye(5, dtype="f4"))

    def test_numpy_ufuncs_trace(self):
        def f(x):
            return np.exp(X - x * 2) + np.maximum(x, 2)

        assert_allclose(lf.jit(f)(X), f(X), rtol=1e-6, strict=True)


def accumulate(x):
    total = np.float32([0] * 5)
    total += x


class TestMistakes:
    @pytest.mark.parametrize(
        ("f", "advice"),
        [
            (lambda x: x if x > 0 else -x, r"lf\.where"),
            (lambda x: (x > 0) and (x < 3), "&"),
            (lambda x: max(x, 0), r"lf\.where"),
            (lambda x: float(lf.sum(x)), "astype"),
            (lambda x: int(lf.sum(x)), "astype"),
            (lambda x: lf.sum(x).item(), "Return the array"),
            (lambda x: range(lf.sum(x > 0)), "whole arrays"),
            (lambda x: list(lf.repeat(x, 300)), "whole array"),
            (lambda x: np.float32(x), r"x\.astype"),
            (lambda x: np.linalg.inv(x), "outside the jitted function"),
            (lambda x: range(len(lf.repeat(x, x.astype("int64")))), "depends on the data"),
            (lambda x: lf.exp(x, out=np.zeros(5)), "the result's dtype float32"),
            (lambda x: {"name": "x"}, r"the result\['name'\]"),
            (accumulate, r"a = a \+ x"),
        ],
    )
    def test_the_message_says_what_to_do(self, f, advice):
        with pytest.raises(TypeError, match=advice):
            lf.jit(f)(X)

    def test_a_bad_leaf_is_named(self):
        with pytest.raises(TypeError, match=r"table\['b'\]\[1\]"):
            lf.jit(lambda table: 0)({"a": X, "b": (X, "text")})

    @pytest.mark.parametrize(
        "use",
        [
            lambda leaked: leaked + 1,
            lambda leaked: lf.exp(leaked),
            lambda leaked: leaked[:, None],
            lambda leaked: len(leaked),
            lambda leaked: lf.tile(X, leaked.shape),
            lambda leaked: lf.jit(lambda x: x)(leaked),
            lambda leaked: lf.jit(lambda x: x + leaked)(X),
            lambda leaked: lf.jit(lambda x: leaked)(X),
            lambda leaked: lf.jit(lambda x: x.reshape(leaked.shape))(X),
        ],
    )
    def test_a_leaked_value_cannot_be_used(self, use):
        kept = []
        lf.jit(lambda x: kept.append(x + 1)).lower(X)
        with pytest.raises(TypeError, match="outside the jit call that made it"):
            use(kept[0])
