"""The dispatcher: calls like earlier ones run without Python, and all others fall back."""

import collections
import ctypes
import gc
import inspect
import os
import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from processes import releases_the_gil

import linfuse as lf
from linfuse._compiling import cache
from linfuse.runtime.dispatch import dispatcher

X, Y = np.linspace(0, 3, 100), np.linspace(2, 1, 100)
IDS, EDGES, GRID = np.arange(100) % 16, np.array([0.5, 1, 2]), X.reshape(10, 10)
Pair = collections.namedtuple("Pair", "low high")


@pytest.fixture(autouse=True)
def learn_from_every_call(monkeypatch):
    """Eager operators are shared with other tests, which may have made the first calls."""
    monkeypatch.setattr(dispatcher, "DESCRIBE_EVERY", 1)
    monkeypatch.delenv("LINFUSE_TARGET", raising=False)


def frames(function, *args, **kwargs):
    """A call's result, and the Python functions that it ran."""
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_name))
    try:
        result = function(*args, **kwargs)
    finally:
        sys.setprofile(None)
    return result, entered


def fast(function, *args, **kwargs):
    result, entered = frames(function, *args, **kwargs)
    assert "launch" not in entered
    return result


def slow(function, *args, **kwargs):
    result, entered = frames(function, *args, **kwargs)
    assert "launch" in entered
    return result


def learned(function, *args, **kwargs):
    """The first call compiles, and the second leaves a record."""
    function(*args, **kwargs)
    function(*args, **kwargs)
    return fast(function, *args, **kwargs)


def same(got, expected):
    assert type(got) is np.ndarray
    assert_array_equal(got, np.asarray(expected), strict=True)


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        ("add", (X, Y), {}),
        ("add", (X[::2], Y[::-2]), {}),
        ("add", (GRID.T, GRID[:1]), {}),
        ("add", (X, 1.5), {}),
        ("add", (IDS, 1), {}),
        ("add", (X, np.float32(2)), {}),
        ("add", (X, np.array(2.0)), {"out": None}),
        ("exp", (X.astype(ml_dtypes.bfloat16),), {}),
        ("where", (X > 1, X, 0), {}),
        ("where", (True, X, Y), {}),
        ("sum", (GRID,), {"axis": (0,), "keepdims": True, "dtype": np.float32}),
        ("max", (GRID, 1), {}),
        ("argmax", (X,), {}),
        ("one_hot", (IDS, 1000), {"dtype": "int8"}),
        ("repeat", (X, 3), {}),
        ("repeat", (X, 40), {"axis": 0}),
        ("repeat", (X, np.int64(40)), {}),
        ("tile", (X, (2, 30)), {}),
        ("searchsorted", (EDGES, X), {"side": "right"}),
        ("bucketize", (X, EDGES), {}),
        ("concat", ([X, Y],), {}),
        ("broadcast_arrays", (GRID, X[:10]), {}),
        ("top_k", (X, 3), {}),
    ],
)
def test_eager_calls(name, args, kwargs):
    function = getattr(lf, name)
    expected = function(*args, **kwargs)
    got = learned(function, *args, **kwargs)
    assert type(got) is type(expected)
    for pair in [(got, expected)] if type(got) is np.ndarray else zip(got, expected, strict=True):
        same(*pair)


def test_one_thin_frame_is_all_the_python():
    for function in (lf.negative, lf.jit(lambda x: -x)):
        learned(function, X)
        assert len(frames(function, X)[1]) <= 1


@pytest.mark.shares_code
class TestArrays:
    def test_other_sizes_and_equal_dtypes_match(self):
        f = lf.jit(lambda x: x * 2)
        learned(f, X)
        for x in (X[:7], X[:0], np.ones(300_000), pickle.loads(pickle.dumps(X))):
            same(fast(f, x), x * 2)
        assert f.cache_info() == (1, 6)

    @pytest.mark.costly
    def test_each_difference_falls_back(self):
        f = lf.jit(lambda x: x + x)
        unaligned = np.zeros(801, np.uint8)[1:].view(float).reshape(10, 10)
        unaligned[...] = GRID
        others = [GRID.astype("f4"), GRID.astype("i8"), X, GRID[:1], GRID.T, GRID[::2]]
        others += [GRID[:, ::2], GRID.astype(">f8"), unaligned, GRID.view(np.recarray)]
        for x in (GRID, *others):
            expected = np.asarray(x + x)
            same(slow(f, x), expected)
            for _ in range(2):
                same(f(x), expected)
        same(fast(f, GRID), 2 * GRID)
        with pytest.raises(TypeError, match="masked"):
            f(np.ma.masked_less(GRID, 1))

    def test_captured_arrays(self):
        f = lf.jit(lambda ids: lf.take(np.arange(10_000.0), ids))
        learned(f, IDS)
        same(fast(f, IDS[::-1].copy()), IDS[::-1].astype(float))

    def test_containers(self):
        f = lf.jit(lambda d, p: {"sum": d["a"] + p.low, "rest": [d["b"][0] - p.high, None]})
        got = learned(f, {"a": X, "b": [Y, None]}, p=Pair(1.0, 2.0))
        same(got["sum"], X + 1)
        same(got["rest"][0], Y - 2)
        same(slow(f, {"b": [X, None], "a": Y}, p=Pair(1.0, 2.0))["sum"], Y + 1)
        same(slow(f, {"a": X, "b": [Y]}, p=Pair(1.0, 2.0))["sum"], X + 1)
        with pytest.raises(AttributeError):
            f({"a": X, "b": [Y, None]}, p=(1.0, 2.0))

    def test_keywords_go_by_name(self):
        f = lf.jit(lambda x, y: x - y)
        learned(f, x=X, y=Y)
        same(f(y=X, x=Y), Y - X)

    @pytest.mark.parametrize("body", [lambda x: None, lambda x: (), lambda x: (x,)])
    def test_few_results(self, body):
        assert repr(learned(lf.jit(body), X)) == repr(body(X))


@pytest.mark.shares_code
class TestNumbers:
    def test_each_call_reads_its_own(self):
        f = lf.jit(lambda n: lf.asarray(n))
        pairs = [(1.5, -0.25), (3, -(2**63)), (np.True_, np.False_)]
        pairs += [(kind(1), kind(7)) for kind in (np.int8, np.uint64, np.float16, np.float64)]
        for first, second in pairs:
            same(slow(f, first), first)
            f(first)
            same(fast(f, second), second)
        for _ in range(3):
            same(slow(f, 2**63), 2**63)
        with pytest.raises(OverflowError):
            f(2**64)

    def test_symbolic_sizes(self):
        learned(lf.repeat, EDGES, 40)
        same(fast(lf.repeat, EDGES, 17), np.repeat(EDGES, 17))
        same(lf.repeat(EDGES, 16), np.repeat(EDGES, 16))
        with pytest.raises(ValueError, match="negative"):
            lf.repeat(EDGES, -40)
        with pytest.raises(OverflowError):
            lf.repeat(EDGES, 2**64 + 40)


@pytest.mark.shares_code
class TestStaticArguments:
    @pytest.mark.costly
    def test_equal_is_not_enough(self):
        values = [1, 1.0, True, np.int64(1), 0.0, -0.0, (1,), (True,), [1], "1", None, 1000]
        f = lf.jit(lambda x, k: x + list(map(repr, values)).index(repr(k)), static_argnames="k")
        for number, value in enumerate(values):
            same(learned(f, X, value), X + number)
        for number, value in enumerate(pickle.loads(pickle.dumps(values))):
            same(fast(f, X, value), X + number)

    @pytest.mark.parametrize("value", [[1, 2], np.array([1, 2])])
    def test_a_change_in_place_is_seen(self, value):
        f, value = lf.jit(lambda x, k: x + int(k[0]), static_argnames="k"), value.copy()
        for _ in range(3):
            f(X, value)
        value[0] = 5
        same(f(X, value), X + 5)

    def test_a_list_that_tracing_changes(self):
        f = lf.jit(lambda x, k: x + k.pop(), static_argnames="k")
        f(X, [1, 2])
        same(f(X, [1]), X + 1)

    def test_no_repr_runs_without_a_report(self, monkeypatch):
        class Shown:
            def __repr__(self):
                return shown.append(self) or "shown"

        monkeypatch.delenv("LINFUSE_DEBUG", raising=False)
        f, shown = lf.jit(lambda x, k: x + 1, static_argnames="k"), []
        same(learned(f, X, Shown()), X + 1)
        assert not shown

    def test_methods(self):
        class Scale:
            def __init__(self, factor):
                self.factor = factor

            @lf.jit(static_argnames="self")
            def apply(self, x):
                return x * self.factor

        same(learned(Scale(2).apply, X), X * 2)
        same(learned(Scale(3).apply, X), X * 3)


@pytest.mark.parametrize(
    "condition",
    [
        lambda m, n: m <= 5,
        lambda m, n: 5 - m > 0,
        lambda m, n: m == n,
        lambda m, n: m * n < 20,
        lambda m, n: m % 3 != 0,
        lambda m, n: (m - 7) // 2 >= -1,
        lambda m, n: -3 * m * m + n < -40,
    ],
)
def test_guards_admit_exactly_their_sizes(condition):
    f = lf.jit(lambda x: x + (1 if condition(*x.shape) else 2))
    shapes = [(m, n) for m in range(2, 10) for n in range(2, 10)]
    for outcome in (True, False):
        learned(f, np.zeros(next(shape for shape in shapes if condition(*shape) == outcome)))
    for shape in shapes:
        same(fast(f, np.zeros(shape)), np.full(shape, 1.0 if condition(*shape) else 2.0))


def test_a_guard_that_overflows_is_left_to_python():
    f = lf.jit(lambda x: lf.asarray(1 if x.shape[0] ** 4 < 100 else 2))
    learned(f, np.empty(2))
    assert slow(f, np.empty(1 << 16)) == 2


@pytest.mark.shares_code
class TestOut:
    def test_it_is_written_and_returned(self):
        learned(lf.add, X, Y, out=np.empty(100))
        out = np.empty(50)
        assert fast(lf.add, X[:50], Y[:50], out=out) is out
        same(out, (X + Y)[:50])

    @pytest.mark.parametrize("size", [100, 100_000])
    @pytest.mark.parametrize("shift", [0, 1, 99])
    def test_it_may_overlap_an_argument(self, size, shift):
        f, memory = lf.jit(lambda x: x[::-1] * 2), np.arange(2.0 * size)
        for x in (memory[:size], memory[:size][::-1]):
            learned(f, x, out=np.empty(size))
            expected, out = x[::-1] * 2, memory[shift:][:size]
            assert fast(f, x, out=out) is out
            same(out, expected)

    def test_mistakes(self):
        learned(lf.negative, X, out=np.empty(100))
        frozen, strided = np.empty(100), np.empty(200)[::2]
        frozen.flags.writeable = False
        for out, message in [
            (np.empty(99), "shape"),
            (np.empty((100, 1)), "shape"),
            (np.empty(100, "f4"), "dtype"),
            (frozen, "writable"),
        ]:
            with pytest.raises((TypeError, ValueError), match=message):
                lf.negative(X, out=out)
        for _ in range(3):
            assert lf.negative(X, out=strided) is strided
            same(strided, -X)

    def test_several(self):
        f, a, b = lf.jit(lambda x: {"up": x + 1, "down": x - 1}), np.empty(100), np.empty(100)
        got = learned(f, X, out={"down": b, "up": a})
        assert got["up"] is a
        same(a, X + 1)
        same(b, X - 1)
        with pytest.raises(ValueError, match="overlap"):
            f(X, out={"down": a, "up": a[:]})

    def test_a_parameter_of_that_name(self):
        same(learned(lf.jit(lambda x, out: x + out), X, out=Y), X + Y)


class TestSurroundings:
    def test_a_call_inside_a_trace_joins_it(self):
        inner, seen = lf.jit(lambda x: x + 1), []
        learned(inner, X)
        learned(lf.zeros, 3)
        lf.jit(lambda x: seen.extend([inner(X) + x, lf.zeros(3)]))(X)
        assert list(map(type, seen)) == [lf.Tensor, lf.Tensor] and inner.cache_info() == (1, 2)

    def test_another_threads_trace_does_not_count(self):
        inner = lf.jit(lambda x: x + 1)
        learned(inner, X)
        with ThreadPoolExecutor(1) as pool:
            same(lf.jit(lambda x: x * pool.submit(fast, inner, X).result())(X), X * (X + 1))

    def test_the_target(self, monkeypatch):
        f, pinned = lf.jit(lambda x: -x), lf.jit(lambda x: -x, target="cpu")
        learned(f, X)
        learned(pinned, X)
        monkeypatch.setenv("LINFUSE_TARGET", "cuda-sim")
        for _ in range(3):
            same(slow(f, X), -X)
        assert f.cache_info().compiles == 2
        same(fast(pinned, X), -X)
        monkeypatch.setenv("LINFUSE_TARGET", "cpu")
        same(learned(f, X), -X)
        monkeypatch.setenv("LINFUSE_TARGET", "")
        same(fast(f, X), -X)
        monkeypatch.setenv("LINFUSE_TARGET", "cpus")
        with pytest.raises(ValueError, match="cpus"):
            f(X)
        monkeypatch.delenv("LINFUSE_TARGET")
        monkeypatch.setattr(os, "environ", {})
        for _ in range(3):
            same(slow(f, X), -X)
        os.environ["LINFUSE_TARGET"] = "tpu"
        with pytest.raises(ValueError, match="tpu"):
            f(X)

    def test_failures_are_the_same(self):
        f, messages = lf.jit(lambda x, edges: lf.bucketize(x, edges)), []
        for _ in range(2):
            with pytest.raises(ValueError, match="sorted") as raised:
                f(X, EDGES[::-1].copy())
            messages.append(str(raised.value))
            learned(f, X, EDGES)
        assert messages[0] == messages[1]
        assert "launch" not in [entry.name for entry in raised.traceback]
        learned(lf.tile, X, 40)
        with pytest.raises(MemoryError):
            lf.tile(X, 2**45)

    def test_operators_are_still_functions(self):
        learned(lf.add, X, Y)
        assert inspect.isfunction(lf.add)
        assert pickle.loads(pickle.dumps(lf.add)) is lf.add
        assert "out" in inspect.signature(lf.add).parameters


@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")
class TestChangesByAnotherThread:
    """Each is made at the worst moment, from a hook."""

    @staticmethod
    def before_the_lesson(monkeypatch, change):
        def is_due(callee):
            monkeypatch.undo()
            change()
            return True

        monkeypatch.setattr(dispatcher.Callee, "is_worth_describing", is_due)

    def test_a_shape_that_is_set_after_the_code_was_chosen(self, monkeypatch):
        f, x = lf.jit(lambda x: x + 1), GRID.copy()
        f(x)
        self.before_the_lesson(monkeypatch, lambda: setattr(x, "shape", (100,)))
        same(f(x), GRID + 1)
        same(f(X), X + 1)

    @pytest.mark.parametrize(
        "change",
        [
            lambda given: given.update(b=IDS),
            lambda given: given.update(a=given.pop("a")),
            lambda given: given.pop("b"),
            lambda given: given.update(c=Y),
        ],
    )
    def test_a_container_that_changes_after_the_code_was_chosen(self, monkeypatch, change):
        def body(given):
            return given["a"] - given.get("b", 1) + given.get("c", 0)

        f, given = lf.jit(body), {"a": X, "b": Y}
        f(given)
        self.before_the_lesson(monkeypatch, lambda: change(given))
        same(f(given), X - Y)
        same(f(given), body(given))

    def test_a_shape_that_is_set_once_the_gil_is_released(self, monkeypatch):
        f, x, word = lf.jit(lambda x: x + 1), np.zeros((64, 128)), ctypes.c_void_p
        f(x)
        [[specialization]] = f._cache._by_key.values()
        program = specialization.callee.program
        code = ctypes.CFUNCTYPE(ctypes.c_int32, word)(program._entry)
        entry = ctypes.CFUNCTYPE(ctypes.c_int32, word)(
            lambda call: setattr(x, "shape", (2, 4096)) or code(call)
        )
        monkeypatch.setattr(program, "_entry", ctypes.cast(entry, word).value)
        for _ in range(2):
            x.shape = 64, 128
            same(f(x), np.ones((64, 128)))
        assert f._dispatcher.hits == 1


class TestExecutables:
    @staticmethod
    def doubling(type):
        return lf.compile(f"""
            func.func @main(%x: {type}) -> {type} {{
              %y = arith.addf %x, %x : {type}
              return %y : {type}
            }}""")

    def test_arrays(self):
        f, out = self.doubling("tensor<?x10xf64>"), np.empty((10, 10))
        learned(f, GRID)
        same(fast(f, GRID[:1]), 2 * GRID[:1])
        for _ in range(2):
            same(slow(f, GRID.T), 2 * GRID.T)
        assert learned(f, GRID, out=out) is out
        same(out, 2 * GRID)
        for wrong in (X, X.reshape(5, 20), GRID.astype("f4")):
            with pytest.raises((TypeError, ValueError), match="must be float64"):
                f(wrong)

    def test_numbers_are_converted(self):
        f = self.doubling("tensor<f32>")
        for _ in range(3):
            same(slow(f, 1.5), np.float32(3))
        same(learned(f, np.float32(2)), np.float32(4))


class TestLifetimes:
    @pytest.mark.costly
    def test_nothing_leaks(self, monkeypatch):
        monkeypatch.setattr(
            dispatcher, "DESCRIBE_EVERY", 10**9
        )  # Descriptions fill Python's caches.
        f = lf.jit(lambda x, edges, n: Pair(lf.bucketize(x, edges), lf.cumulative_sum(x) + n))
        x, wrong, number = X.copy(), EDGES[::-1].copy(), float("1.5")
        outs = np.empty(100, int), np.empty(100)

        def calls():
            f(x, EDGES, number)
            f(x, EDGES, number, out=outs)
            f(x, EDGES, number, out=(outs[0], x))
            for edges, out in [(wrong, None), (EDGES, (outs[0], x[1:]))]:
                with pytest.raises(ValueError, match=r"sorted|shape"):
                    f(x, edges, number, out=out)

        def counts():
            gc.collect()
            return list(map(sys.getrefcount, [x, wrong, number, *outs, x.dtype, NotImplemented]))

        for _ in range(3):
            calls()
        before = counts()
        tracemalloc.start()
        try:
            for _ in range(300):
                calls()
            assert counts() == before
            assert tracemalloc.get_traced_memory()[0] < 8_000
        finally:
            tracemalloc.stop()

    def test_a_dropped_function_frees_its_code(self):
        f = lf.jit(lambda x: -x)
        learned(f, X)
        references = weakref.ref(f), weakref.ref(f._dispatcher._records[0][1].program)
        del f
        gc.collect()
        assert [reference() for reference in references] == [None, None]

    def test_records_are_bounded(self, monkeypatch):
        monkeypatch.setattr(dispatcher, "MAX_RECORDS", 2)
        f = lf.jit(lambda x, k: x + k, static_argnames="k")
        for k in range(3):
            learned(f, X, k)
        same(fast(f, X, 1), X + 1)
        same(slow(f, X, 0), X)

    @pytest.mark.costly
    def test_eviction_while_other_threads_run_the_code(self, monkeypatch):
        monkeypatch.setattr(cache, "MAX_SPECIALIZATIONS", 1)
        f, x = lf.jit(lambda x, k: x + k, static_argnames="k"), np.zeros(300_000)
        learned(f, x, 0)
        learned(f, x, 1)
        assert f.cache_info().compiles == 2
        slow(f, x, 0)
        assert f.cache_info().compiles == 3
        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(lambda k: (f(x, k // 50) == k // 50).all(), range(300)))

    def test_threads_count_every_hit(self):
        f = lf.jit(lambda x, k: x + k)
        learned(f, X, 0)

        def calls(k):
            x = np.zeros(10 if k % 2 else 10_000)
            return all((f(x, k) == k).all() for _ in range(500))

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(calls, range(4)))
        assert f.cache_info() == (1, 2002)


@pytest.mark.parametrize(
    ("body", "small", "large"),
    [
        (lambda x: lf.sum(x), X, np.zeros(1_000_000)),
        (lambda x: x[:, None] * x, X[:2], np.zeros(1000)),
        (lambda x: x + lf.sum(lf.sin(lf.arange(2_000_000.0))), X, X),
    ],
    ids=["argument", "result", "work"],
)
def test_a_long_call_releases_the_gil(body, small, large):
    f = lf.jit(body)
    learned(f, small)
    assert releases_the_gil(lambda: f(large))
