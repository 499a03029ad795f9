"""Guards are data that computes, and prints, as the Python that it stands for."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linfuse as lf
from linfuse.dialect.support import guards

N, K = ("size", 0, 0), ("number", 1)
NUMBERS = st.sampled_from([0, 1, -3, 2**70, True, 0.0, -0.0, 1.0, -2.5, math.inf, math.nan])
SIGNS = st.sampled_from("+ - * / // % & | ^ max == != < <= > >=".split())
EXPRESSIONS = st.recursive(
    st.sampled_from([N, K]) | NUMBERS.map(guards.constant),
    lambda inner: (
        st.tuples(st.sampled_from("+ - ~ abs".split()), inner)
        | st.tuples(st.sampled_from(["**", "<<", ">>"]), inner, st.integers(-2, 3))
        | st.tuples(st.sampled_from("+*"), inner, inner, inner)
        | st.tuples(SIGNS.filter(lambda sign: sign not in guards.RELATIONS), inner, inner)
    ),
    max_leaves=6,
)


def outcome(function):
    try:
        return repr(function())
    except (ArithmeticError, TypeError, ValueError):
        return "an error"


@settings(max_examples=150)
@given(st.tuples(SIGNS, EXPRESSIONS, EXPRESSIONS), st.booleans(), NUMBERS)
def test_an_expression_computes_what_python_makes_of_its_text(expression, is_negated, k):
    expression = ("not", expression) if is_negated else expression
    names = {"x": np.zeros(5), "k": k, "inf": math.inf, "nan": math.nan}
    got = outcome(lambda: guards.evaluator(expression)([names["x"], np.array(k)]))
    assert got == outcome(lambda: eval(guards.text(expression, ["x", "k"]), names))


def test_constants_that_python_takes_as_equal_stay_apart():
    assert len(set(map(guards.constant, [1, 1.0, True, 0, 0.0, -0.0, False]))) == 7
    assert guards.constant(float("nan")) == guards.constant(float("nan"))


@pytest.mark.parametrize(
    ("guard", "wanted"),
    [
        (("<=", N, 15), "x.shape[0] <= 15"),
        (("!=", ("+", ("*", 2, N), -1), ("max", K, 0)), "(2 * x.shape[0]) + -1 != max(k, 0)"),
        (("not", ("<", K, guards.constant(0.5))), "not k < 0.5"),
        (("<", N, 1 << 20_000), f"x.shape[0] < 0x1{'0' * 5000}"),
    ],
    ids=range(4),
)
def test_text(guard, wanted):
    assert guards.text(guard, ["x", "k"]) == wanted


def test_a_guard_that_raises_does_not_hold():
    conditions = list(map(guards.evaluator, [(">", N, 1), (">", ("//", N, K), 0), ("<", N, 0)]))
    assert guards.first_broken(conditions, [np.zeros(5), np.array(0)]) is conditions[1]
    assert guards.first_broken(conditions[:2], [np.zeros(5), np.array(2)]) is None


def test_an_error_of_sizes_that_the_function_catches_is_guarded():
    @lf.jit
    def add_if_possible(x, y):
        try:
            return x + y
        except ValueError:
            return x

    assert add_if_possible(np.ones(2), np.ones(3)).tolist() == [1, 1]
    assert add_if_possible(np.ones(2), np.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize("step", [lambda k: k * k, lambda k: -k], ids=["shared", "deep"])
def test_a_formula_that_grows_without_bound_is_refused(step):
    def branch(x, k, steps):
        for _ in range(steps):
            k = step(k)
        return x if k > 0.5 else -x

    jitted = lf.jit(branch, static_argnames="steps")
    jitted.lower(np.ones(2), 1.0, 6)
    with pytest.raises(TypeError, match="needs the value of a traced Python number"):
        jitted.lower(np.ones(2), 1.0, 100)
