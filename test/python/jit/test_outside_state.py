"""What a jitted function reads from outside is read on each call."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import gc
import json
import logging
import math
import os
import random
import re
import sys
import threading
import tracemalloc
import types
import typing
import weakref

import numpy as np
import pytest
import scipy.special
import scipy.stats
from mlir import ir
from mlir.dialects import func
from twice import agrees, before_and_after, twice

import linfuse as lf

X = np.array([1.0, 2.0, 4.0])

PRELUDE = """
class Scaler:
    OFFSET = 0.0
    def __init__(self, gain):
        self.gain, self.centre = gain, np.array([1.0, 2.0, 3.0])
    def __call__(self, x):
        return self.centred(x) * self.gain + self.OFFSET
    def centred(self, x):
        return x - self.centre * K
    @property
    def double(self):
        return 2 * self.gain
    @classmethod
    def offset(cls):
        return cls.OFFSET
    @staticmethod
    def unit():
        return K

class Child(Scaler):
    def centred(self, x):
        return super().centred(x) + type(self).OFFSET + self.__class__.OFFSET

@dataclasses.dataclass(frozen=True)
class Frozen:
    w: object
    k: float = 1.0
    def apply(self, x):
        return x * self.w * self.k * K

class Slotted:
    __slots__ = ("w",)

class Pair(typing.NamedTuple):
    low: object
    high: object
    def width(self):
        return (self.high - self.low) * K

class Attributes(dict):
    __getattr__ = dict.__getitem__

class Layers:
    def __init__(self, *items):
        self._items = list(items)
    def __iter__(self):
        yield from self._items
    def __getitem__(self, k):
        return self._items[k]

class Mode(enum.Enum):
    A, B = 1, 2

def helper(x, w=np.ones(3), *, k=1.0):
    return x * w * k * K

@contextlib.contextmanager
def scaled():
    yield K

@functools.singledispatch
def by_type(x):
    return -1.0
by_type.register(float, lambda x: K)

K, W, MODE, NOTHING = 2.0, np.array([3.0, 1.0, 2.0]), Mode.A, None
D, L = {"w": W * 2, "k": 1, "inner": {"k": 2}}, [W * 3, W * 4]
model, slotted, space = Scaler(2.0), Slotted(), types.SimpleNamespace(w=W * 5)
child, slotted.w, pair = Child(1.0), W * 6, Pair(W * 0, W * 7)
module = types.ModuleType("settings")
module.K = 1.0
"""

MODULES = [collections, contextlib, copy, dataclasses, enum, functools, json, logging, math, os]
MODULES += [random, scipy, threading, types, typing]


def world(more=""):
    """The globals of a small program."""
    known = {module.__name__: module for module in MODULES} | {"np": np, "lf": lf}
    exec(PRELUDE + more, known := known | {"__name__": "__main__"})
    return known


def changing(expression, change, more=""):
    def scenario(jit):
        known = world(more)
        function = jit(
            eval(expression if more.endswith("\n#") else f"lambda x: {expression}", known)
        )
        return before_and_after(function, lambda: exec(change, known), X)

    return scenario


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("x * W", "W[1] = 9"),
        ("x * W", "W = W + 1"),
        ("x / np.sqrt(W + 1) + W[::-1].sum() * W.T", "W += 1"),
        ("np.searchsorted(np.sort(W)[1:], x)", "W = np.arange(6.0)"),
        ("lf.bucketize(x, lf.sort(W))", "W = np.arange(6.0)"),
        ("W[x.argmin()] + W[np.int64([2, 0, 1])]", "W *= 2"),
        ("sum(x * w for w in W)", "W *= 2"),
        ("(lambda w: w.__setitem__(0, 1) or x * w)(W.copy())", "W *= 2"),
        ("x * D['w']", "D['w'] = W"),
        ("x * D.get('w')", "D = {'w': W}"),
        ("x * np.stack(L).sum(axis=0) + sum(L)", "L[1] = W; L[0] += 1"),
        ("[x * w for _, w in enumerate(L)]", "L.reverse()"),
        ("model(x)", "model.centre = W"),
        ("model(x)", "model = Scaler(2.0); model.centre += 1"),
        ("x * slotted.w * space.w", "slotted.w = W; space.w[0] = 0"),
        ("x * pair.high + pair[0] + pair.width()", "pair = Pair(W, -W)"),
        ("helper(x)", "helper.__defaults__[0][0] = 5"),
        ("Frozen(W).apply(x)", "W += 1"),
        ("functools.reduce(np.add, L, x)", "L[0][0] = 0"),
        ("x * vars(space)['w']", "space.w = W"),
        ("lf.compute(3, lambda i: x[i] * model.centre[2 - i])", "model.centre = W"),
        ("x * W + 0 * len(str(D['k']))", "D['k'] = 7"),
    ],
)
def test_new_arrays_compile_nothing(expression, change, target):
    twice(changing(expression, change), compiles=1)


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("x * K", "K = 3.0"),
        ("x * K", "K = W"),
        ("x * W", "W = 2"),
        ("x * W", "W = W.astype('f4')[:1]"),
        ("1 / (x * 0 * K)", "K = -0.0"),
        ("x if NOTHING is None else x * NOTHING", "NOTHING = W"),
        ("x if W is None else -x", "W = None"),
        ("x if MODE is Mode.A else -x", "MODE = Mode.B"),
        ("x * (W is L[0])", "L[0] = W"),
        ("abs(-x)", "abs = np.square"),
        ("x * globals()['K']", "K = 1"),
        ("x * module.K", "module.K = 5"),
        ("helper(x)", "K = 3.0"),
        ("helper(x)", "helper.__kwdefaults__['k'] = 3"),
        ("helper(x)", "helper = np.sqrt"),
        ("helper(x)", "helper.__code__ = (lambda x, w, *, k: -x).__code__"),
        ("list(map(helper, [x]))", "K = 3.0"),
        ("x * D['inner']['k']", "D['inner']['k'] = 5"),
        ("x * D.get('new', 1) * ('other' in D)", "D.update(new=2, other=None)"),
        ("x * len(D) * sum(map(len, D))", "D['more'] = 1"),
        ("helper(x, **D['inner'])", "D['inner']['k'] = 5"),
        ("[x * w for w in L]", "L.append(W)"),
        ("x * L[-1]", "L.append(W)"),
        ("x * model.double", "model.gain = 5"),
        ("model(x) + Scaler.offset() + model.unit()", "Scaler.OFFSET = 1.0"),
        ("model(x)", "model.OFFSET = 1.0"),
        ("model(x)", "Scaler.centred = lambda self, x: x"),
        ("model(x)", "model.__dict__ = {'gain': 1.0, 'centre': 0.0}"),
        ("x * getattr(model, 'extra', 1)", "model.extra = 4"),
        ("child(x)", "K = 3.0"),
        ("child(x)", "Child.OFFSET = 3.0"),
        ("Child(3.0)(x)", "K = 3.0"),
        ("Pair(x, W).width()", "K = 3.0"),
        ("x * scaled().__enter__()", "K = 3.0"),
        ("x * by_type(x.shape[0] / 2)", "K = 3.0"),
        ("x * (1 if W[0] > 2 else -1)", "W[0] = 0"),
        ("x * int(W.sum()) + math.sqrt(W[1])", "W[1] = 9"),
        ("x * len(W)", "W = np.ones(5)"),
        ("x * len(np.unique(W)) + W[W > 2]", "W[1] = 2"),
        ("x * np.median(W) + np.linalg.inv(np.diag(W))[0, 0]", "W *= 2"),
        ("np.roll(x, W.astype(int)[1]) + x.reshape(W[:1].astype(int))", "W[1] = 2"),
        ("x * scipy.special.softmax(W)", "W[0] = 0"),
        ("x * np.float32(W)", "W[0] = 0"),
        ("x * len(json.dumps(D['inner']))", "D['inner']['k'] = 500"),
        ("dataclasses.replace(Frozen(W), k=K).apply(x)", "K = 3.0"),
        ("copy.deepcopy(model)(x)", "model.centre[0] = 9"),
        ("x * np.vectorize(helper)(1.0, 1.0)", "K = 3.0"),
    ],
)
def test_a_change_is_seen(expression, change):
    twice(changing(expression, change))


@pytest.mark.parametrize(
    ("more", "expression", "change"),
    [
        ("A = Attributes(w=W)", "x * A.w", "A['w'] = -W"),
        ("A = Layers(model, child)", "[f(x) for f in A] + [A[0](x)]", "child.gain = 4"),
        ("A = collections.OrderedDict(a=1, b=2)", "x * [*A.values()][0]", "A.move_to_end('a')"),
        ("A = collections.defaultdict(lambda: K)", "x * A['k']", "A['k'] = 5"),
        ("A = collections.deque([1, 2])", "x * sum(A)", "A.append(3)"),
        ("A = {1, 2}", "x * (3 in A)", "A.add(3)"),
        ("A = {Mode.A: 1}", "x * A[MODE]", "A[MODE] = 3"),
        ("A = [0.5, 1.5]", "lf.bucketize(x, A) + x[[1, 0]].sum() * A[0]", "A[1] = 3.0"),
        ("A = np.zeros(2, 'f8,i4')", "x + A['f0'][0]", "A['f0'] = 3"),
        ("A = D.get", "x * A('k')", "D['k'] = 3"),
        ("A = threading.local(); A.k = 1", "x * A.k", "A.k = 3"),
        ("A = np.poly1d([1, 2])", "x * A(1.0)", "A[0] = 3"),
        ("A = functools.cache(lambda: K)", "x * A()", "K = 3; A.cache_clear()"),
        ("A = np.errstate(all='ignore')(helper)", "A(x)", "K = 3"),
        ("A = iter(range(99))", "x * next(A)", "pass"),
        ("A = Frozen(W)", "dataclasses.replace(A, k=3).apply(x)", "W += 1"),
        ("A = logging.getLogger('a')", "A.debug('%s', K) or x", "pass"),
        ("A = W[:]; A.flags.writeable = False", "x * A", "W += 1"),
        ("W.flags.writeable = False", "x * W", "W.flags.writeable = True; W += 1"),
        ("W.flags.writeable = False", "x * W", "W = -W; W.flags.writeable = False"),
        ("#\n#", "model", "model.gain = 3"),
        ("#\n#", "model.centred", "model.centre = W"),
        ("A = functools.partial(helper, w=W)\n#", "A", "A.keywords['w'] = -W"),
        ("#\n#", "functools.partial(np.multiply, W)", "W += 1"),
        ("#\n#", "lambda x, w=L: x * w[0]", "L[0] = W"),
    ],
)
def test_through_other_objects(more, expression, change):
    twice(changing(expression, change, more))


def test_a_cell_an_import_and_the_environment(monkeypatch):
    def scenario(jit):
        k = 1
        monkeypatch.setitem(sys.modules, "settings", settings := types.ModuleType("settings"))
        monkeypatch.setenv("GAIN", "1")
        settings.K = 1

        def f(x):
            from settings import K

            return x * k * K * int(os.getenv("GAIN")) * int(os.environ["GAIN"])

        f, results = jit(f), []
        for k, settings.K, os.environ["GAIN"] in [
            (1, 1, "1"),
            (2, 1, "1"),
            (2, 3, "1"),
            (2, 3, "5"),
        ]:
            results += [f(X) * k for _ in range(3)]
        return results

    twice(scenario)


def test_python_sees_the_objects_for_what_they_are():
    more = """
SENTINEL = object()
def f(x):
    class Local(Scaler):
        BY = K
        def __init__(self):
            super().__init__(self.BY)
    match Frozen(x, 2.0), D, L, x, x.shape[0]:
        case Frozen(k=k), {"k": 1}, [_, _], np.ndarray(), int():
            x = x * k
    try:
        D["absent"]
    except KeyError:
        x = Local()(x)
    facts = [isinstance(child, Scaler), type(child) is Child, type(D) is dict]
    facts += [type(W) is np.ndarray]
    facts += [isinstance(L, list), issubclass(Child, Scaler), callable(model), callable(D)]
    facts += [D.get("no", SENTINEL) is SENTINEL, {model: 1}.get(model), model in [child, model]]
    facts += [np.add is np.add, isinstance(W[0], float), hasattr(W, "no"), D["inner"] == {"k": 2}]
    facts += [Frozen(1) == Frozen(1), helper.__name__ == "helper", f"{W[0]:.1f}" == "3.0"]
    return x, [1 if fact else 0 for fact in facts], Pair(x, W), L, D["inner"]
#"""
    twice(changing("f", "pass", more))


def test_a_static_self_and_equal_static_objects():
    @dataclasses.dataclass(frozen=True)
    class Options:
        name: str
        w: np.ndarray = dataclasses.field(compare=False)

    def scenario(jit):
        f, first = jit(lambda x, self: x * self.w, static_argnames="self"), types.new_class("A")()
        first.w = X.copy()
        results = before_and_after(f, lambda: first.w.fill(3), X, first)
        return results + [f(X, Options("same", X * k)) for k in (1, 1, 1, 2)]

    twice(scenario, compiles=2)


@pytest.mark.parametrize("static", [(), "self"])
def test_a_jitted_method(static):
    def scenario(jit):
        @dataclasses.dataclass
        class Model:
            w: np.ndarray

            @functools.partial(jit, static_argnames=static)
            def apply(self, x):
                return x * self.w

        first, second = Model(X + 1), Model(X + 1)
        return before_and_after(lambda: [first.apply(X), second.apply(X)], lambda: first.w.fill(3))

    twice(scenario, compiles=2)


def test_a_formula_on_mlir_values_subscripts_an_array():
    @lf.operator
    def backwards(x):
        return lf.compute(3, lambda i: x[i] * X[2 - i])

    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            func.func(ir.Type.parse("tensor<3xf64>"), name="main")(
                lambda x: lf.dialect.backwards(x)
            )
    assert lf.compile(module)(X).tolist() == [4, 4, 4]


@pytest.mark.costly
def test_an_operator_and_a_formula():
    known = world()
    define = "@lf.operator\ndef gained(x):\n return model(x)"
    exec(define, known)
    outer, inner = lf.jit(lambda x: lf.gained(x) + lf.gained(np.ones(3))), lf.jit(known["model"])
    formula = eval("lambda i: helper(model.centre[i], D['w'][i])", known)
    for change in ("pass", "model.centre += 1", "K = 5.0"):
        exec(change, known)
        model = known["model"]
        for _ in range(3):
            assert lf.gained(X).tolist() == model(X).tolist()
            assert outer(X).tolist() == (model(X) + model(1)).tolist()
            assert lf.jit(lambda x: inner(x))(X).tolist() == model(X).tolist()
        assert lf.compute(3, formula).tolist() == list(map(formula, range(3)))


def test_a_refit_compiles_nothing():
    from linfuse.sklearn import Bucketizer

    def scenario(jit):
        fitted = Bucketizer(4).fit(np.arange(8.0)[:, None])
        f = jit(lambda x: np.digitize(x, fitted.bin_edges_[0][1:-1]))
        return before_and_after(f, lambda: fitted.fit(np.arange(4.0)[:, None]), X)

    twice(scenario, compiles=1)


def test_an_installed_package(monkeypatch, tmp_path):
    from linfuse._tracing.outside import kinds

    (tmp_path / "installed.py").write_text("K = 1\ndef scale(x):\n return x * K")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(kinds, "_library_folders", lambda: (str(tmp_path),))

    def scenario(jit):
        import installed

        del sys.modules["installed"]
        monkeypatch.setitem(sys.modules, "installed", installed)
        own, other = jit(installed.scale), jit(lambda x: installed.scale(x))
        installed.K = 1
        return before_and_after(lambda: [own(X), other(X)], lambda: setattr(installed, "K", 2))

    twice(scenario)


class TestEffects:
    @pytest.mark.parametrize(
        "body",
        [
            "global W; W += x; return W * 1",
            "model.centre *= x; model.centre[0] = 1; return model(x)",
            "np.add.at(D['w'], [0, 0], x[0]); L[0][:] = D['w']; return L[0]",
            "W[1:] += 1; return x * float(W[2])",
            "W.partition(1); W[0] += 5; return x * W",
            "model.gain += 1; return model(x)",
            "old, model.gain = model.gain, 7; x = model(x); model.gain = old; return x",
            "L.append(1.0); return x * len(L)",
            "L[0], L[1] = L[1], L[0]; L[0] += x; return L[0] + 0",
            "space.w = np.zeros(3); space.w += x; return space.w * 2",
            "made = np.zeros(3); space.w = made; made += x; return space.w * 2",
            "return x * D.setdefault('made', np.arange(3.0))",
        ],
    )
    @pytest.mark.sampled
    def test_what_it_changes_the_next_call_sees(self, body):
        def scenario(jit):
            known = world(f"def f(x):\n {body}")
            results = before_and_after(jit(known["f"]), lambda: known["W"].fill(2), X)
            return (
                results,
                known["W"],
                known["L"],
                known["D"],
                known["model"].centre,
                known["space"].w,
            )

        twice(scenario)

    def test_others_happen_while_tracing(self):
        log, settings = [], types.SimpleNamespace()
        f = lf.jit(lambda x: log.append(x.ndim) or setattr(settings, "rank", x.ndim) or x)
        for _ in range(3):
            f(X)
        assert (log, settings.rank) == ([1], 1)

    @pytest.mark.parametrize(
        ("body", "message"),
        [
            ("global K; K += 1", "assigns to the global K"),
            ("global NEW; NEW = x", "assigns to the global NEW"),
            ("module.K = 2", "assigns to the global module.K"),
            ("count()", "assigns to the nonlocal variable n"),
            ("model.centre = x * 2", r"cannot be stored in model\.centre"),
            ("D['w'] = [x]", r"cannot be stored in D\['w'\]"),
            ("D.update(w=x)", "cannot be stored in D"),
            ("np.random.normal(size=3)", "np.random.normal draws"),
            ("np.random.default_rng().random()", "default_rng draws"),
            ("np.random.RandomState().rand()", "RandomState draws"),
            ("rng.integers(3)", "rng.integers draws"),
            ("rng.shuffle(x)", "rng.shuffle draws"),
            ("random.random()", "random.random draws"),
            ("random.Random().random()", "random.Random draws"),
            ("gauss(0, 1)", "gauss draws"),
            ("os.urandom(2)", "os.urandom draws"),
            ("scipy.stats.norm(0, 1).rvs()", "scipy draws"),
            ("scipy.stats.norm.rvs(random_state=rng)", "rng draws"),
        ],
    )
    def test_what_would_happen_only_once_is_refused(self, body, message):
        more = "rng, gauss = np.random.default_rng(0), random.Random(1).gauss\n"
        more += "def counter(n=0):\n def count():\n  nonlocal n; n += 1\n return count\n"
        known = world(f"{more}count = counter()\ndef f(x):\n {body}")
        with pytest.raises(TypeError, match=message) as raised:
            lf.jit(known["f"])(X)
        assert "<string>:" in str(raised.value) or "scipy" in body
        assert (known["K"], known["module"].K, type(known["model"].centre)) == (2, 1, np.ndarray)

    def test_a_generator_with_a_seed_of_its_own_is_plain_data(self):
        expression = "x + np.random.default_rng(int(K)).random(3) + random.Random(1).random()"
        twice(changing(expression + " + scipy.stats.norm.pdf(0)", "K = 3.0"))


def test_the_dispatcher_checks_all_of_these_without_python():
    known = world("C = np.ones(3); C.flags.writeable = False")
    text = "lambda x: helper(child(x)) * D['k'] * sum(L) * slotted.w * C * int(W[0]) * len([*D])"
    f, entered = lf.jit(eval(text, known)), []
    f(X), f(X)
    known["L"][0] = X.copy()
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_name))
    try:
        got = f(X)
    finally:
        sys.setprofile(None)
    assert entered == ["_call"] and got.tolist() == eval(text, known)(X).tolist()


@pytest.mark.costly
def test_what_was_replaced_is_not_kept_alive():
    known = world()
    f, old = lf.jit(eval("lambda x: model(x) * W", known)), weakref.ref(known["model"])
    before_and_after(f, lambda: exec("model = Scaler(2.0)", known), X)
    table, known["W"] = weakref.ref(known["W"]), X
    gc.collect()
    assert old() is None and table() is None


def test_a_constant_is_neither_copied_nor_compared():
    table = np.arange(100_000.0)
    table.flags.writeable = False
    f = lf.jit(lambda i: table[i] * int(table[2]))
    assert f(np.array([3])).tolist() == [6]
    [[found]] = f._cache._by_key.values()
    assert np.shares_memory(found.code.captured[0], table) and not found.state.inputs


@pytest.mark.costly
def test_export_stores_the_values_of_its_moment(tmp_path):
    known = world()
    f = lf.jit(eval("lambda x: model(x) + W[x.argmin()]", known))
    f.export(tmp_path / "f", X)
    wanted = f(X).tolist()
    exec("W += 1; model.gain = 9", known)
    assert lf.load(tmp_path / "f")(X).tolist() == wanted != f(X).tolist()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("K = 3.0", "compiled .* because K is 3.0, and was 2.0"),
        ("model.gain = 1", "because model.gain is 1, and was 2.0"),
        ("model = Scaler(2.0)", "traced .* because model is another Scaler"),
        ("W[0] = 1", "because W has other values, which Python uses"),
        ("D['w'] = W.astype('f4')", r"because D\['w'\] is float32\[3\]"),
    ],
)
def test_the_debug_output_names_what_changed(change, reason, monkeypatch, capfd):
    known = world()
    f = lf.jit(eval("lambda x: model(x) * int(W[0]) * D['w']", known))
    f(X)
    monkeypatch.setenv("LINFUSE_DEBUG", "1")
    exec(change, known)
    f(X)
    assert re.search(reason, capfd.readouterr().err)


def test_a_short_row_is_compiled_for_and_may_still_change():
    state = {}

    def scenario(jit):
        f, results = jit(lambda x, ids: (x - state["means"], state["table"][ids])), []
        for rows, columns in [(4, 3), (9, 3), (4, 5), (4, 20), (4, 30)]:
            state["means"] = np.arange(columns) / 2
            state["table"] = np.arange(rows * columns).reshape(rows, columns)
            results += [f(np.ones((2, columns)), np.array([3, 0])) for _ in range(3)]
        return results

    twice(scenario, compiles=3)


HELD_INDIRECTLY = {
    "a cached getter": ("get = functools.cache(Settings)", "get().gain", "get().gain = 5"),
    "a cleared cache": ("get = functools.cache(lambda: K)", "get()", "K = 5; get.cache_clear()"),
    "a cached array": ("get = functools.cache(lambda: np.ones(2))", "get()", "get()[0] = 5"),
    "a singleton": (
        "class Once(type):\n def __call__(cls): return s\nclass One(metaclass=Once): pass",
        "One().gain",
        "s.gain = 5",
    ),
    "an Enum's method": ("class E(enum.Enum):\n A = 1\n def k(_): return K", "E.A.k()", "K = 5"),
    "an exception's attribute": ("class E(Exception): k = 2", "E.k", "E.k = 5"),
    "a mapping proxy": ("d = {0: 2}; m = types.MappingProxyType(d)", "m[0]", "d[0] = 5"),
    "a view of a dict": ("d = {0: 2}; m = d.values()", "sum(m)", "d[0] = 5"),
    "a weak reference": ("r = weakref.ref(s)", "r().gain", "s.gain = 5"),
    "a weak proxy": ("r = weakref.proxy(s)", "r.gain", "s.gain = 5"),
    "a context variable": ("v = contextvars.ContextVar('v')", "v.get(2)", "v.set(5)"),
    "a generator": ("g = (k % 2 for k in range(99))", "g.send(None)", ""),
    "a vectorized function": ("u = np.frompyfunc(lambda a: a * K, 1, 1)", "u(3)", "K = 5"),
    "a frozenset": ("all = frozenset([s])", "sum(each.gain for each in all)", "s.gain = 5"),
    "a module's new name": ("m = types.ModuleType('m')", "getattr(m, 'k', 2)", "m.k = 5"),
    "a new global": ("", "globals().get('NEW', 2)", "NEW = 5"),
    "another class": ("class Other: gain = 5", "s.gain", "s.__class__ = Other"),
    "a new overload": (
        "h = functools.singledispatch(lambda a: 2)",
        "h(1.0)",
        "h.register(float)(lambda a: 5)",
    ),
    "a jitted function's attribute": ("g = jit(lambda a: a); g.k = 2", "g(g.k)", "g.k = 5"),
    "another NaN": ("F = np.nan", "(2 if F is np.nan else 5)", "F = float('nan')"),
    "a wrapped jitted function": (
        "g = jit(lambda: K)",
        "functools.wraps(g)(lambda: g())()",
        "K = 5",
    ),
    "a jitted function's name": ("g = jit(lambda: 1)", "len(g.__name__)", "g.__name__ = 'g'"),
    "a jitted function's counter": (
        "@jit\ndef g():\n g.calls += 1\n return g.calls\ng.calls = 0",
        "g()",
        "",
    ),
    "an argument's twin": ("T = np.ones(2)", "(2 if x is T else 5)", "T = X"),
    "a list on the right": ("L = [1]", "x[[0] + L]", "L[0] = 0"),
    "a list on the left": ("L = [1, 2]", "(L + x + L * X)", "L[0] = 5"),
}


@pytest.mark.parametrize("case", HELD_INDIRECTLY)
def test_state_that_is_held_indirectly(case):
    setup, expression, change = HELD_INDIRECTLY[case]

    def scenario(jit):
        known = {"__name__": "__main__", "np": np, "K": 2, "X": np.array([1.0, 2.0]), "jit": jit}
        exec("import contextvars, enum, functools, types, weakref", known)
        exec(f"class Settings: gain = 2\ns = Settings()\n{setup}", known)
        f = jit(eval(f"lambda x: x * {expression}", known))
        return before_and_after(f, lambda: exec(change, known), known["X"])

    twice(scenario)


def test_a_write_that_the_function_does_not_read_happens_in_each_call():
    class Model:
        def step(self, x):
            self.energy, self.rows = None, len(x)
            self.flags["dirty"] = True
            return x * 2

    def scenario(jit):
        model, seen = Model(), []
        step, model.flags = jit(model.step), {}
        for rows in (2, 2, 2, 3, 2, 2, 2):
            model.energy, model.flags["dirty"] = 1, False
            step(np.ones(rows))
            seen += [model.energy, model.rows, model.flags["dirty"]]
        return seen

    twice(scenario)


def test_a_list_that_is_extended_by_one_from_outside_stays_the_same_list():
    more = [1]

    def f(x):
        own = alias = [0]
        own += more
        return x[alias]

    agrees(f, np.arange(3.0))


def test_a_trace_that_another_thread_retires_is_not_learned():
    settings = [types.SimpleNamespace(gain=2)]
    f, x = lf.jit(lambda x: x * settings[0].gain), np.ones(2)
    f(x)

    def meanwhile(frame, event, _):
        if event == "call" and frame.f_code.co_name == "identities":
            sys.setprofile(None)
            settings[0] = types.SimpleNamespace(gain=3)
            f(x)

    sys.setprofile(meanwhile)
    assert f(x)[0] == 2
    assert f(x)[0] == 3


def test_code_does_not_go_on_reading_a_constant_that_was_replaced():
    first, second = np.linspace(0, 1, 50_000) + 0, np.linspace(0, 1, 50_000) + 0
    first.flags.writeable = second.flags.writeable = False
    tables = [first]
    f = lf.jit(lambda ids: tables[0][ids])
    f(np.array([-1]))
    tables[0] = second
    f(np.array([-1]))
    first.flags.writeable = True
    first[:] = 7
    assert f(np.array([-1])) == 1


def test_copies_of_values_that_have_changed_are_let_go():
    weights = np.zeros(100_000)
    f = lf.jit(lambda x: x * 2 if weights[0] >= 0 else x)
    f(np.ones(2))
    tracemalloc.start()
    for weights[1] in range(20):
        f(np.ones(2))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 4 * weights.nbytes
