"""`export` and `load`: what of a function survives, and at which sizes."""

import collections
import dataclasses
import enum
import functools
import itertools
import pickle
import re
import runpy
import types
import warnings
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
import reference
from catalogue import TABLE, operand
from paddle_samples import MODELS, NAMES, assert_like_paddle, sample
from paths import ROOT

import linfuse as lf
from linfuse._exporting import machines, variants, writing
from linfuse._exporting.constants import spelled
from linfuse._exporting.ir_text import module_of
from linfuse.dialect.core import sizes
from linfuse.dialect.support.scope import new_context

programs = types.SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/exported_programs.py")))

X = np.arange(6.0)
Pair = collections.namedtuple("Pair", "low high")


@pytest.fixture
def exported(tmp_path, monkeypatch):
    """With no machine code, which takes most of the time. test_exported_files.py has that."""
    monkeypatch.setattr(machines, "LEVELS", ())

    def export(function, /, *args, **kwargs):
        function = function if hasattr(function, "export") else lf.jit(function)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", category=UserWarning)
            function.export(tmp_path / "f.lf", *args, **kwargs)
        return lf.load(tmp_path / "f.lf")

    return export


@pytest.fixture
def compiled(monkeypatch):
    """The CPU level of each compilation, which is only noted."""
    levels = []

    def note(text, cpus):
        levels.extend(cpus)
        return dict.fromkeys(cpus, b"").items()

    monkeypatch.setattr(machines, "LEVELS", ("x86-64-v2", "x86-64-v3", "x86-64-v4"))
    monkeypatch.setattr(machines, "features_of", lambda cpu: "")
    monkeypatch.setattr(machines, "usable", list)
    monkeypatch.setattr(writing, "_machine_code", note)
    return levels


def same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)


def natively(loaded, *args, **kwargs):
    """The result of a call that the dispatcher serves."""
    loaded(*args, **kwargs)
    hits = loaded._dispatcher.hits
    result = loaded(*args, **kwargs)
    assert loaded._dispatcher.hits == hits + 1
    return result


def has_the_ir_of_jit(loaded, jitted, *arrays):
    variant = loaded._function.variants[loaded._variant_for(arrays)]
    with new_context():
        return str(module_of(bytes(variant.ir))) == jitted.lower(*arrays).ir()


def assert_serves(loaded, jitted, *arrays):
    """With the very IR that `jit` would compile, which is cheaper to check than its results."""
    assert has_the_ir_of_jit(loaded, jitted, *arrays)


def assert_agrees(loaded, jitted, *arrays, by=None):
    """With that IR, or with more general code that gives the results of `by` or of `jit`."""
    if not has_the_ir_of_jit(loaded, jitted, *arrays):
        np.testing.assert_equal(loaded(*arrays), (by or jitted)(*arrays))


def limit_traces(monkeypatch, count, *budgets):
    for name in budgets:
        monkeypatch.setattr(variants, name, variants.Budget(0, count, count))


@pytest.mark.parametrize("example", [1, 0, 9])
def test_an_example_of_any_batch_serves_all(exported, example):
    jitted = lf.jit(lambda x, y: lf.concat([x, y], axis=1))
    loaded = exported(jitted, np.ones((example, 3)), np.ones((example, 2)))
    for size in (0, 1, 2, 70):
        assert_serves(loaded, jitted, np.ones((size, 3)), np.ones((size, 2)))


SIZED = {
    "branches": (lambda x: x + 1 if x.shape[0] > 4 else x * 2 if x.shape[0] != 3 else -x, 9),
    "far threshold": (lambda x: x + 1 if 3 * x.shape[0] - 7 != 2993 else -x, 2),
    "parity": (lambda x: x + 1 if x.shape[0] % 2 else -x, 1),
    "slice": (lambda x: x[2:5] * 2, 1),
    "squeeze": (lambda x: lf.squeeze(x), 4),
    "long argmax": (lambda x: lf.argmax(lf.concat([x, x, lf.zeros(1)])), 3),
}


@pytest.mark.parametrize("name", SIZED)
def test_each_side_of_a_guard_is_traced(exported, name):
    function, example = SIZED[name]
    loaded = exported(jitted := lf.jit(function), np.ones(example))
    for size in (*range(7), 999, 1000, 100_000):
        assert_serves(loaded, jitted, np.ones(size))


def test_guards_pick_the_variant_in_the_dispatcher_too(exported):
    loaded = exported(lambda x: x + 1 if (x.shape[0] - 1) // 2 > 1 else -x, X)
    for size in (5, 4, 5, 2, 9):
        same(natively(loaded, np.ones(size)), np.full(size, 2.0 if size > 4 else -1.0))


def test_boundaries_may_have_any_length_though_the_examples_is_the_batchs(exported):
    jitted = lf.jit(lambda edges, x: lf.searchsorted(edges, x))
    loaded = exported(jitted, X, X)
    for length in (0, 7, 8, 300, 5000):
        assert_serves(loaded, jitted, np.arange(length * 1.0), np.ones(3))
        assert_agrees(loaded, jitted, np.arange(length * 1.0), X[-1:], by=np.searchsorted)
    for size in (1, 3):
        assert_agrees(loaded, jitted, X[4:5], X[-size:], by=np.searchsorted)
    same(loaded(np.arange(300.0), X * 50), np.arange(6) * 50)


@pytest.mark.costly
def test_several_sets_of_boundaries_fall_back_on_a_general_search(exported, monkeypatch):
    limit_traces(monkeypatch, 0, "CLASSES_BUDGET")

    def total(x, sets):
        buckets = sum(lf.bucketize(x, edges) for edges in sets)
        return buckets if sets[0].shape[0] > 15 else -buckets  # A search only prefers this guard.

    loaded, x = exported(total, X, [np.arange(20.0), X[:2], X[:3]]), X**4
    for lengths in [(16, 0, 2), (40, 1, 700), (3000, 100, 3), (15, 1, 1)]:
        sets = [np.arange(length * 1.0) for length in lengths]
        wanted = sum(np.searchsorted(edges, x) for edges in sets)
        same(loaded(x, sets), wanted if lengths[0] > 15 else -wanted)


def test_lengths_that_are_tied_move_together(exported):
    def join(x, y):
        return np.concatenate([x[1:, None], y[:, None]], axis=1)

    jitted = lf.jit(join)
    loaded = exported(jitted, np.ones(9), np.ones(8))
    for size in (1, 2, 3, 50):
        assert_agrees(loaded, jitted, np.arange(size * 1.0), -np.arange(size - 1.0), by=join)


def test_sizes_that_the_function_refuses_do_not_hide_others(exported):
    jitted = lf.jit(lambda x: x.reshape(-1, 7) * (2 if x.shape[0] > 100 else 3))
    loaded = exported(jitted, np.ones(14))
    for size in (0, 7, 14, 700):
        assert_serves(loaded, jitted, np.ones(size))


@pytest.mark.costly
def test_many_columns_leave_room_for_the_batch_and_the_boundaries(exported, monkeypatch):
    limit_traces(monkeypatch, 4, "BROADCAST_BUDGET")

    def total(*arrays):
        return sum(arrays[:-1]) * (2 if arrays[-1].shape[0] > 20 else 3)

    loaded = exported(jitted := lf.jit(total), *[X] * 12, np.ones(3))
    for size, length in itertools.product((1, 4), (1, 3, 30)):
        assert_agrees(loaded, jitted, *[X[-size:]] * 12, np.ones(length), by=total)
    same(loaded(*[X, X[:1] + 1] * 6, X), total(*[X, X[:1] + 1] * 6, X))


@pytest.mark.costly
def test_one_variant_serves_the_mixes_of_broadcasts_that_were_not_traced(exported, monkeypatch):
    limit_traces(monkeypatch, 0, "BROADCAST_BUDGET")

    def blend(a, b, c, d):
        mixed = np.where(a > b, c, d) * np.array([1.0, 2.0, 3.0])[:, None, None] + b
        return mixed, mixed.sum(axis=1) + mixed.shape[2], a.sum()

    loaded = exported(blend, *[np.ones((5, 4))] * 4)
    for rows, columns in [(2, 3), (0, 3)]:
        for shapes in itertools.product([(rows, columns), (1, columns), (rows, 1)], repeat=4):
            arrays = [
                np.arange(m * n).reshape(m, n) * 0.5**k + k for k, (m, n) in enumerate(shapes)
            ]
            for got, wanted in zip(loaded(*arrays), blend(*arrays), strict=True):
                same(got, wanted)
    assert loaded.cache_info().compiles == 3  # The others are for no mix, and for one row.
    with pytest.raises(ValueError, match="axis -1 must be equal or 1, got 3 and 2"):
        loaded(np.ones((2, 3)), np.ones((1, 1)), np.ones((2, 2)), np.ones((2, 1)))


def test_a_branch_on_a_broadcast_size_is_never_taken_wrongly(exported, monkeypatch):
    limit_traces(monkeypatch, 0, "BROADCAST_BUDGET")

    def signed(*arrays):
        return sum(arrays) * (1 if sum(arrays).shape[0] > 1 else -1)

    loaded = exported(signed, *[X] * 5)
    same(loaded(*[X[-1:]] * 5), np.array([-25.0]))
    with pytest.raises(ValueError, match=r"needs arrays\[\d\].shape\[0\] [!=]= 1.* the shape"):
        loaded(X[-1:], X, X[-1:], X, X)


@pytest.mark.parametrize(
    "function", [lambda x: x / float(len(x)), lambda x: sum(x[k] for k in range(x.size))]
)
def test_a_pinned_size_is_a_warning_and_then_an_error(tmp_path, monkeypatch, function):
    monkeypatch.setattr(machines, "LEVELS", ())
    with pytest.warns(UserWarning, match=r"range\(n\).* such as x.shape\[0\] == 6") as caught:
        lf.jit(function).export(tmp_path / "f", X)
    assert caught[0].filename == __file__
    loaded = lf.load(tmp_path / "f")
    same(loaded(X), function(X))
    with pytest.raises(ValueError, match=r"needs x.shape\[0\] == 6, but x has the shape \(5,\)"):
        loaded(X[:5])


def test_a_batch_with_endless_cases_is_a_warning(exported, monkeypatch):
    limit_traces(monkeypatch, 4, "BATCH_BUDGET", "GUARDS_BUDGET", "BROADCAST_BUDGET")
    with pytest.raises(UserWarning, match="too many ways"):
        exported(lambda x: x * next(k for k in itertools.count() if x.shape[0] <= k), X)


class TooShortError(Exception):
    pass


def test_the_functions_own_errors_leave_sizes_out_and_a_fault_in_linfuse_does_not(
    exported, monkeypatch
):
    def function(x):
        if x.shape[0] < 3:
            raise TooShortError
        return x if x.shape[0] % 1000 != 7 else -x

    loaded = exported(jitted := lf.jit(function), X)
    for size in (3, 7, 5007):
        assert_serves(loaded, jitted, np.ones(size))
    with pytest.raises(ValueError, match=r"needs x.shape\[0\] >= 3, but"):
        loaded(X[:2])
    texts = [writing.text_of, lambda _: sizes.Size({}).guard(("==", 0, 0))]  # That asserts.
    monkeypatch.setattr(writing, "text_of", lambda module: texts.pop(0)(module))
    with pytest.raises(AssertionError, match="traced the function for another call"):
        exported(function, X)


def test_inputs_are_broadcast_or_all_have_the_size_1(exported):
    jitted = lf.jit(lambda x, weights: (x * weights).sum(axis=1))
    loaded = exported(jitted, np.ones((5, 3)), np.ones(3))
    for rows, columns, count in [(4, 1, 1), (1, 1, 1), (4, 2, 1), (4, 1, 2), (1, 2, 1)]:
        x, weights = np.arange(2.0, 2 + rows * columns).reshape(rows, columns), X[-count:]
        same(natively(loaded, x, weights), (x * weights).sum(axis=1))


def test_an_example_with_sizes_of_1_serves_longer_ones(exported):
    def affine(x, matrix, shift):
        return x @ matrix + shift

    jitted = lf.jit(affine)
    loaded = exported(jitted, np.ones((5, 1)), np.ones((1, 4)), np.ones(1))
    for rows, inner, count in [(5, 3, 1), (2, 1, 4), (5, 3, 4)]:
        x, matrix = np.tri(rows, inner), np.tri(inner, 4) + 1
        assert_agrees(loaded, jitted, x, matrix, X[-count:], by=affine)


def test_two_sizes_change_where_one_cannot_flip_a_guard(exported):
    jitted = lf.jit(lambda x, y: -x if x.shape[0] + y.shape[0] < 6 else x)
    assert_serves(exported(jitted, np.ones(9), np.ones(20)), jitted, np.ones(2), np.ones(3))


def test_a_row_of_any_length_has_its_argmax_from_one_variant(exported):
    loaded = exported(lambda x: lf.argmax(x, axis=1), np.ones((3, 5)))
    for x in np.cos(np.arange(20_000.0)).reshape(2, -1), X.reshape(3, 2), X[:, None]:
        same(loaded(x), x.argmax(axis=1))
    assert loaded.cache_info().compiles == 1


@pytest.mark.parametrize(
    ("program", "shapes", "traces", "compilations"),
    [
        (lambda x, y: x * y, [8, 8], 5, 6),
        (programs.encode, programs.ENCODE_SHAPES, 11, 6),
        (programs.features, programs.FEATURES_SHAPES, 20, 9),
        (lambda x: x[2:5] * 2, [8], 4, 10),
    ],
    ids=["product", "encode", "features", "slice"],
)
def test_the_work_of_an_export(
    tmp_path, monkeypatch, compiled, program, shapes, traces, compilations
):
    """A compilation takes about two thirds of a first call, and a trace a thirtieth of that."""
    monkeypatch.setattr(writing, "_trace", trace := mock.Mock(wraps=writing._trace))
    lf.jit(program).export(tmp_path / "f", *(np.ones(shape, "float32") for shape in shapes))
    assert (trace.call_count, len(compiled)) == (traces, compilations)


def test_bools_share_the_compilations_and_the_examples_values_come_first(tmp_path, compiled):
    def scale(x, doubles, shifts, negates):
        return (x * (2 if doubles else 3) + (5 if shifts else 7)) * (-1 if negates else 4)

    lf.jit(scale).export(tmp_path / "f", X, True, False, True)
    loaded = lf.load(tmp_path / "f")

    def levels(x, *flags):
        number = loaded._variant_for([x, *map(np.array, flags)])
        return len(loaded._function.variants[number].code)

    assert len(compiled) == 11
    assert levels(X, True, False, True) == levels(X[:1], True, False, True) == 3
    assert all([levels(X, False, False, True), levels(X, True, True, True)])
    same(loaded(X, False, True, False), scale(X, False, True, False))


def test_layouts_do_not_matter(exported):
    x = np.arange(24.0).reshape(4, 6)
    loaded = exported(lambda x: x + 1, x.T[::2])
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(4, 6)
    for given in (x, x.T, x[::-1, ::2], x.astype(">f8"), unaligned, x.tolist()) * 3:
        same(loaded(given), np.array(given, "float64") + 1)


def test_every_dtype_survives(exported):
    arrays = [np.arange(3).astype(dtype) for dtype in reference.DTYPES]
    table = np.arange(40_000).astype(ml_dtypes.bfloat16)
    loaded = exported(lambda xs: ([x > 0 for x in xs], xs[-1], lf.flip(table)), arrays)
    signs, last, flipped = loaded(arrays)
    same(signs, [[False, True, True]] * len(arrays))
    same(last, arrays[-1])
    same(flipped, table[::-1])
    with pytest.raises(TypeError, match=r"xs\[0\] must be bool\[\?\], got dtype"):
        loaded(arrays[::-1])


def test_python_numbers_stay_run_time_values_of_no_dtype(exported):
    x = np.arange(3, dtype="int8")
    loaded = exported(lambda x, a, b, c: (x + a, x.astype("float16") * b, c), x, 1, 1.0, True)
    for got, wanted in zip(
        natively(loaded, x, 5, 0.5, False), (x + 5, x.astype("float16") / 2, False), strict=True
    ):
        same(got, wanted)
    for _ in range(3):
        same(loaded(x, 5, 3, True)[1], x.astype("float16") * 3)
    with pytest.raises(OverflowError, match=r"must lie in \[-128, 127\], got 300"):
        loaded(x, 300, 1.0, True)
    for a, b, c in [(1.0, 1.0, True), (1, np.float64(1), True), (1, 1.0, 1), (True, 1.0, True)]:
        with pytest.raises(TypeError, match=r"[abc] must be a Python \w+, as when it was exported"):
            loaded(x, a, b, c)


def test_no_number_is_rounded_on_its_way_in(exported):
    def find(x, edges=(0.1, 0.2), shift=1):
        return lf.bucketize(x + shift, edges)

    x = np.float32([0.1, 0.2])
    loaded = exported(find, x, x, 0.5)
    same(loaded(x, [0, 0.125], 0), np.int64([1, 2]))
    with pytest.raises(ValueError, match=r"edges must be float32\[\?\], which cannot hold 0.1 "):
        loaded(x, [0.1, np.nan], 0.0)
    with pytest.raises(ValueError, match=f"cannot hold {2**53 + 1}"):
        loaded(x, x, 2**53 + 1)
    for lacking, given in {"edges": {"shift": 0.0}, "shift": {"edges": x}}.items():
        with pytest.raises(TypeError, match=f"lacks the argument '{lacking}'"):
            loaded(x, **given)


def test_a_nameless_value_cannot_replace_a_default(tmp_path):
    apply = lf.jit(lambda x, act=lf.exp: act(x), static_argnames="act")
    with pytest.raises(TypeError, match="act has a default"):
        apply.export(tmp_path / "f", X, act=lambda x: -x)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "function",
    [
        lambda d: d["a"] - d["b"] if type(d) is dict else d["a"],
        lambda d: sum(type(d)({"c": d["a"] - d["b"]}).values()),
    ],
)
def test_a_function_gets_plain_dicts(exported, function):
    given = {"a": X, "b": 3 * X}
    same(exported(function, given)(given), -2 * X)


def test_a_batch_of_one_among_many_ones_is_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(machines, "LEVELS", ())
    with pytest.warns(UserWarning, match="a batch size that no other axis has"):
        lf.jit(lambda *arrays: sum(arrays)).export(tmp_path / "f", *[X[:1]] * 4)


def test_a_loaded_operator_takes_out(exported):
    out = np.empty_like(X)
    assert exported(lf.negative, X)(X, out=out) is out
    same(out, -X)


def test_arguments_go_by_position_or_name_and_keep_their_defaults(exported):
    def scaled(x, y, scale=10.0, *rest, shift=-np.inf, power=2):
        return lf.maximum((x - y) * scale, shift) * power

    loaded = exported(scaled, X, y=X, shift=0.0, scale=1.0)
    assert repr(loaded) == (
        "<loaded scaled(x: float64[?], y: float64[?], scale: float = ..., *, "
        "shift: float = ..., power=2), IR for cpu>"
    )
    y = X[::-1].copy()
    for args, kwargs in [
        ((X, y), {}),
        ((X, y, 3.0), {"power": 2}),
        ((), {"shift": 1.0, "y": y, "x": X}),
        ((y,), {"shift": -7.0, "scale": 2.0, "y": X}),
    ]:
        same(natively(loaded, *args, **kwargs), scaled(*args, **kwargs))
    for args, kwargs, error, message in [
        ((X,), {}, TypeError, "lacks the argument 'y'"),
        ((X, y, 1.0, 0.0), {}, TypeError, "at most 3 arguments by position, got 4"),
        ((X, y), {"x": X}, TypeError, "two values for 'x'"),
        ((X, y), {"z": X}, TypeError, "has no parameter 'z'"),
        ((X, y), {"power": 3}, ValueError, "power must be 2, got 3"),
        ((X, y), {"power": 2.0}, ValueError, "power must be 2, got 2.0"),
        ((X, y[None]), {}, ValueError, r"y must be float64\[\?\], got shape \(1, 6\)"),
        ((X, y[:4]), {}, ValueError, "cannot be broadcast together.* got 6 and 4"),
    ]:
        with pytest.raises(error, match=message):
            loaded(*args, **kwargs)


def test_containers_survive_and_a_dicts_order_matters_only_if_it_is_looked_at(exported):

    def function(named, stacked, pair, nothing, **extra):
        low = named["a"] - named[1, 2] * pair.low[0]
        return [Pair(low, None), {(1, "k"): lf.stack([*{**stacked}.values(), *extra.values()])}]

    named, stacked, pair = {"a": X, (1, 2): X * 2}, {"p": X, "q": -X}, Pair([3.0], ())
    loaded = exported(function, named, stacked, pair, None, path=X, self_=X)
    extra = {"path": X + 1, "self_": X + 2}
    for given in ({(1, 2): X, "a": X}, named, dict(reversed(named.items()))):
        got = natively(loaded, given, stacked, ((3.0,), []), None, **extra)
        first, second = pickle.loads(pickle.dumps(got))
        assert type(got) is list and first.high is None
        same(first.low, given["a"] - 3 * given[1, 2])
        same(second[1, "k"], [X, -X, X + 1, X + 2])
    swapped = collections.namedtuple("Pair", "high low")([3.0], ())
    for place, value, message in [
        (0, {"a": X, (True, 2): X}, r"named must be a dict with the keys \['a', \(1, 2\)\],"),
        (1, {"q": X, "p": X}, r"stacked must be a dict with the keys \['p', 'q'\] in this order"),
        (2, swapped, "pair must be a tuple of the fields low, high"),
        (2, ([], ()), r"pair\[0\] must be a list of 1"),
        (3, X, "nothing must be None"),
    ]:
        args = [named, stacked, pair, None]
        with pytest.raises(TypeError, match=message):
            loaded(*args[:place], value, *args[place + 1 :], **extra)
    with pytest.raises(TypeError, match=r"in the order \['path', 'self_'\]"):
        loaded(named, stacked, pair, None, self_=X, path=X)


class Mode(enum.Enum):
    UP, DOWN = 1, -1


@dataclasses.dataclass(frozen=True)
class Options:
    mode: Mode
    dtype: object


def test_static_arguments_are_fixed(exported):
    @lf.jit(static_argnames=("options", "then", "times"))
    def function(x, options, then, times=1):
        return then(x * options.mode.value * times).astype(options.dtype)

    options = Options(Mode.DOWN, np.int8)
    loaded = exported(function, X, options, lambda x: x + 1, 2)
    for given in ([], [Options(Mode.DOWN, np.int8)]):
        same(loaded(X, *given, times=2), (1 - 2 * X).astype("int8"))
    with pytest.raises(ValueError, match=r"options must be Options\(Mode.DOWN\(-1\), numpy.int8\)"):
        loaded(X, Options(Mode.UP, np.int8), times=2)
    with pytest.raises(ValueError, match=r"then was fixed by export.* leave it out"):
        loaded(X, options, abs, 2)
    with pytest.raises(TypeError, match="lacks the argument 'times'"):
        loaded(X)


def test_the_spelling_of_constants_is_part_of_the_format():
    values = None, True, -0.0, "é", (1, [2]), Pair(1, 2), frozenset("ba"), np.dtype("f2"), np.exp
    assert spelled([*values, np.float32(0.5), float, Path]) == (
        "[None, True, -0.0, '\\xe9', (1, [2]), Pair(1, 2), {'a', 'b'}, dtype(float16), numpy.exp, "
        "float32(0.5), builtins.float, pathlib.Path]"
    )
    assert spelled(X) == spelled(X.copy()) != spelled(-X)
    assert [spelled(x) for x in (lambda: 0, Path("/home"), object(), 10**5000)] == [None] * 4


def test_out_takes_the_results_and_a_parameter_may_have_its_name(exported):
    loaded, out = exported(lambda x: {"a": x + 1, "b": (x * 2,)}, X), np.zeros((2, 6))
    a, b = out
    assert natively(loaded, X, out={"b": (b,), "a": a})["b"][0] is b
    same(out, [X + 1, X * 2])
    with pytest.raises(ValueError, match="must have the result's shape"):
        loaded(X[:3], out={"b": (b,), "a": a})
    same(natively(exported(lambda x, out: x - out, X, X), X, out=X * 3), X * -2)


def test_checks_keep_their_messages(exported):
    jitted = lf.jit(lambda x, ids: x[ids])
    loaded = exported(jitted, X, np.arange(2))
    with pytest.raises(IndexError) as wanted:
        jitted(X, np.array([0, 6]))
    for _ in range(2):
        with pytest.raises(IndexError, match=f"^{re.escape(str(wanted.value))}$"):
            loaded(X, np.array([0, 6]))
        loaded(X, np.array([0, 5]))


def test_a_loaded_function_pickles_without_its_file_and_refuses_jit(exported, tmp_path):
    loaded = exported(lambda x: -x, X)
    (tmp_path / "f.lf").unlink()
    same(pickle.loads(pickle.dumps(loaded))(X), -X)
    natively(loaded, X)
    with pytest.raises(TypeError, match="cannot be called inside jit"):
        lf.jit(lambda x: x + loaded(X))(X)


def test_a_failed_export_leaves_the_old_file(exported, tmp_path):
    exported(lambda x: -x, X)
    before = (tmp_path / "f.lf").read_bytes()
    for function, args, error, message in [
        (lambda x: x, (), TypeError, "missing 1 required"),
        (lambda x: x, ("text",), TypeError, "x must hold numbers.*static_argnames"),
        (lambda x: x @ np.ones(5), (X,), ValueError, "has 6 columns"),
        (lambda x: {Mode.UP: x}, (X,), TypeError, "the keys in the result must be strings"),
    ]:
        with pytest.raises(error, match=message):
            exported(function, *args)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    for path, error in [(tmp_path, IsADirectoryError), (tmp_path / "a/b", FileNotFoundError)]:
        with pytest.raises(error, match=re.escape(f"'{path}'")):
            lf.jit(abs).export(path, X)
    with pytest.raises(TypeError, match="path must be a string or a path"):
        lf.jit(abs).export(X)


def test_a_long_sum_of_sizes_is_not_nested(tmp_path, monkeypatch):
    monkeypatch.setattr(machines, "LEVELS", ())
    limit_traces(monkeypatch, 0, "BATCH_BUDGET", "GUARDS_BUDGET", "BROADCAST_BUDGET")
    arrays = [np.ones(2 + k) for k in range(120)]  # A file's guards nest at most 100 deep.
    jitted = lf.jit(lambda *xs: -xs[0] if sum(-2 * x.shape[0] for x in xs) > -15_000 else xs[0])
    with pytest.warns(UserWarning, match="too many ways"):
        jitted.export(tmp_path / "f", *arrays)
    assert_serves(lf.load(tmp_path / "f"), jitted, *arrays)


@pytest.mark.parametrize("model", NAMES)
@pytest.mark.sampled(one_in=len(NAMES))
def test_a_paddle_model_is_exported(exported, tmp_path, model):
    with np.load(MODELS / f"{model}.npz") as records:
        batches = [sample(model, rows) for rows in records]
    # With many inputs, an example of one row does not show which are the batch, and export warns.
    example = batches[0 if len(batches[0][0]) <= variants.FEW else 2][0]
    loaded = exported(lf.load_paddle(MODELS / model), **example)
    assert str(MODELS).encode() not in (tmp_path / "f.lf").read_bytes()
    for inputs, outputs in batches:
        assert_like_paddle(loaded(**inputs), outputs)


@pytest.mark.parametrize(
    "entry",
    [entry for entry in TABLE if entry.name != "unstack"],  # That pins a size.
    ids=lambda entry: entry.name,
)
@pytest.mark.sampled(one_in=80)
def test_an_operator_is_exported_for_the_sizes_that_jit_takes(exported, entry, rng):
    rank = max(min(entry.ranks), min(2, max(entry.ranks)))
    is_for_integers = entry.name.startswith(("bitwise", "gcd", "lcm"))
    kinds = entry.kinds.replace("f", "") if is_for_integers else entry.kinds
    dtype = np.dtype("float32" if "f" in kinds else "int32" if "i" in kinds else "bool")
    jitted = lf.jit(functools.partial(entry.call, lf))

    def arrays(size):
        shape = (size, 4, 17)[:rank]
        return [np.array(operand(x, rng, shape, dtype, "int8"), order="C") for x in entry.operands]

    loaded = exported(jitted, *arrays(5))
    for given in map(arrays, (0, 1, 2, 3, 4, 300)):
        try:
            jitted.lower(*given)
        except (IndexError, TypeError, ValueError):
            continue
        assert_agrees(loaded, jitted, *given)
