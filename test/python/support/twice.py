"""Runs a scenario without `jit` and with it. Whatever it returns must be the same."""

import copy

import numpy as np
from numpy.testing import assert_allclose

import linfuse as lf


def assert_alike(got, wanted):
    if isinstance(wanted, dict):
        assert list(got) == list(wanted)
        got, wanted = list(got.values()), list(wanted.values())
    if isinstance(wanted, list | tuple):
        assert len(got) == len(wanted)
        for pair in zip(got, wanted, strict=True):
            assert_alike(*pair)
    elif wanted is None or isinstance(wanted, str):
        assert got == wanted
    else:
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        rounding = 8 * np.finfo(got.dtype).eps if got.dtype.kind == "f" else 0
        assert_allclose(got.astype(float), wanted.astype(float), rounding, rounding)


def twice(scenario, compiles=None):
    """`scenario` takes what is to stand for `jit`. With `compiles`, so often may it compile."""
    made = []

    def jit(function, **options):
        made.append(lf.jit(function, **options))
        return made[-1]

    with np.errstate(all="ignore"):
        wanted = scenario(lambda function, **_: function)
    assert_alike(scenario(jit), wanted)
    if compiles is not None:
        assert sum(each.cache_info().compiles for each in made) == compiles


def agrees(function, *arguments, calls=3):
    """The results, and the arguments afterwards. The third call is the dispatcher's."""

    def scenario(jit):
        given = [x() if callable(x) else copy.deepcopy(x) for x in arguments]
        jitted = jit(function)
        return [copy.deepcopy((jitted(*given), given)) for _ in range(calls)]

    twice(scenario)


def before_and_after(function, change, *arguments):
    """Results from before `change()` and from after, the dispatcher's among each."""
    results = [copy.deepcopy(function(*arguments)) for _ in range(3)]
    change()
    return results + [copy.deepcopy(function(*arguments)) for _ in range(3)]
