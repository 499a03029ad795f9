"""The calls that a CPU replaces by routines: their operands, their places and their marks."""

import engines
import numpy as np
import pytest
from reference import assert_same

import linfuse as lf

T = "tensor<?xi32>"
SORT = '{name = "sort", inputs = 1}'


def program(mark=SORT, result=T, size="%n"):
    """Its portable form is no sort, which shows what has run."""
    return f"""
    func.func private @form(%x: {T}, %y: {result}) -> {result} {{
      return %{"x" if result == T else "y"} : {result}
    }}
    func.func @main(%x: {T}) -> {result} {{
      %zero = arith.constant 0 : index
      %n = tensor.dim %x, %zero : {T}
      %e = tensor.empty({size}) : {result}
      %y = call @form(%x, %e) {{linfuse.routine = {mark}}} : ({T}, {result}) -> {result}
      return %y : {result}
    }}"""


def test_a_cpu_runs_the_routine_and_a_gpu_the_function(target):
    x = np.int32([3, 1, 2])
    assert_same(lf.compile(program())(x), np.sort(x) if target == "cpu" else x)


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (program('"sort"'), "must be a dictionary"),
        (program('{name = "sort"}'), "must be a dictionary"),
        (program('{name = "sort", inputs = 1, descending = [1]}'), "must be a dictionary"),
        (program('{name = "tools", inputs = 1}'), "must be one of .*sort"),
        (program('{name = "sort", inputs = 1, descending = "yes"}'), "descending from 0 to 1"),
        (program(result="tensor<?xi8>"), "an output of i32"),
        (program(result="tensor<?x2xi32>"), "of the ranks"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_malformed_mark_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        lf.compile(text)(np.int32([3, 1, 2]))


@pytest.mark.costly
def test_an_output_of_the_wrong_size_is_not_written():
    with pytest.raises(ValueError, match="needs a size of 3, got 0"):
        lf.compile(program(size="%zero"))(np.int32([3, 1, 2]))


@pytest.mark.costly
def test_the_fused_module_still_runs_on_any_target(target, rng):
    x = rng.random((3, 200))
    text = lf.jit(lambda x: np.sort(x * 2), target="cpu").lower(x).ir("fused")
    assert_same(lf.compile(text)(x), np.sort(x * 2))


@pytest.mark.cheap
def test_unused_and_repeated_calls_are_dropped():
    def f(x):
        np.argsort(np.sort(-x))
        return np.sort(x), np.sort(x)

    [kernel] = lf.jit(f).lower(np.ones(9)).kernels
    assert "linfuse.routine" in kernel


@pytest.mark.costly
def test_calls_that_are_alike_share_their_code(rng):
    def f(*columns):
        return [np.sort(column) for column in columns]

    jitted, columns = lf.jit(f), [rng.random(size) for size in (5, 40_000, 300)]
    for got, wanted in zip(jitted(*columns), f(*columns), strict=True):
        assert_same(got, wanted)
    one, three = (jitted.lower(*columns[:count]).ir("vector") for count in (1, 3))
    assert three.count("scf.parallel") == one.count("scf.parallel")
    assert [kernel.calls for kernel in jitted.profile(*columns).kernels] == [1, 1, 1]


@pytest.mark.costly
def test_views_reach_a_routine_in_c_order(rng):
    def f(x):
        return [np.sort(view) for view in (x[:, :5], x[1:], x[::-1, ::2], x.T)]

    x = rng.random((6, 9), "float32")
    for got, wanted in zip(lf.jit(f)(x), f(x), strict=True):
        assert_same(got, wanted)


@pytest.mark.costly
def test_a_routine_reads_an_argument_before_that_is_updated(rng):
    def f(x):
        before = np.sort(x)
        x *= -2
        x[1:].sort()
        return before

    ours = rng.random(300)
    theirs = ours.copy()
    assert_same(lf.jit(f)(ours), f(theirs))
    assert_same(ours, theirs)


@pytest.mark.costly
def test_a_routine_in_a_compiled_loop(rng):
    text = f"""
    func.func private @form(%x: {T}, %y: {T}) -> {T} {{ return %x : {T} }}
    func.func @main(%x: {T}, %steps: index) -> {T} {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %r = scf.for %i = %zero to %steps step %one iter_args(%a = %x) -> {T} {{
        %y = func.call @form(%a, %a) {{linfuse.routine = {SORT}}} : ({T}, {T}) -> {T}
        %z = arith.muli %y, %y : {T}
        scf.yield %z : {T}
      }}
      return %r : {T}
    }}"""
    x = rng.integers(-9, 9, 40_000, "int32")
    assert_same(lf.compile(text)(x, 2), np.sort(np.sort(x) ** 2) ** 2)


@pytest.mark.costly
@pytest.mark.parametrize("inputs", [2, -1])
def test_a_call_that_does_not_fit_its_mark_runs_the_function(inputs):
    x = np.int32([3, 1, 2])
    assert_same(lf.compile(program(f'{{name = "sort", inputs = {inputs}}}'))(x), x)


@pytest.mark.costly
@pytest.mark.parametrize(
    "edit",
    [
        lambda cpu: cpu.insert_before("fused", "remove-dead-values"),
        lambda cpu: cpu.insert_after("fuse", "remove-dead-values"),
        lambda cpu: cpu.remove("drop-portable-forms"),
        lambda cpu: cpu.replace("vector", "convert-linalg-to-loops"),
    ],
)
def test_an_edited_pipeline_still_sorts(edit, rng):
    x = rng.random((3, 50))
    sort = lf.jit(lambda x: np.sort(x * 2) + 1, pipeline=edit(lf.passes.pipeline("cpu")))
    assert_same(sort(x), np.sort(x * 2) + 1)


@pytest.mark.costly
def test_an_error_in_shared_code_names_the_line_of_each_call():
    def call(name, line):
        mark = f"{{linfuse.routine = {SORT}}} : ({T}, {T}) -> {T}"
        return f'%{name}s = call @form(%{name}, %out) {mark} loc("user.py":{line}:0)'

    text = f"""
    func.func private @form(%x: {T}, %y: {T}) -> {T} {{ return %x : {T} }}
    func.func @main(%x: {T}, %y: {T}, %out: {T}) -> ({T}, {T}) {{
      {call("x", 7)}
      {call("y", 9)}
      return %xs, %ys : {T}, {T}
    }}"""
    with pytest.raises(ValueError, match="needs a size of 4") as caught:
        lf.compile(text)(*(np.ones(size, "int32") for size in (3, 4, 3)))
    assert caught.value.__notes__ == ["(at user.py:7 or user.py:9)"]


@pytest.mark.costly
def test_a_long_sort_in_mlirs_own_engine(rng):
    x = rng.integers(-9999, 9999, 70_000, "int32")
    [y], error = engines.invoke(engines.engine_for(program()), [(1, "int32")], x)
    assert error is None
    assert_same(y, np.sort(x))
