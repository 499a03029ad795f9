"""`len(x)` under jit: symbolic in everyday code, and a plain int wherever that would show."""

import collections
import decimal
import fractions
import json
import math
import types

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import linfuse as lf

TABLE = np.arange(20.0)


def variance(x):
    n = len(x)
    mean = x.sum() / n
    return ((x - mean) ** 2).sum() / (n - 1)


def halves(x):
    half = len(x) // 2
    half -= 1
    if not len(x) or half < 0:
        return x
    out = np.zeros((len(x), 2), x.dtype)
    out[:half, 0] = x[len(x) - half :]
    out /= max(len(x), 1)
    return out.reshape(len(out) * 2)


class Model:
    rate = 0.5

    def step(self, x):
        return self.rate * variance(x) / len(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.sum() / len(x), np.arange(len(x)), x[len(x) - 1], TABLE[: len(x)] * x),
        lambda x: (len(x[x > 1]), x[x > 1].sum() / len(np.unique(x))),
        halves,
        Model().step,
    ],
    ids=["everyday", "data", "halves", "method"],
)
def test_one_program_serves_each_length(function):
    jitted = lf.jit(function)
    for length in (8, 9, 12):
        x = np.arange(length, dtype="float32")
        got, wanted = jitted(x), function(x)
        for a, b in zip(*((y if type(y) is tuple else [y]) for y in (got, wanted)), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-6, strict=True)
    assert jitted.cache_info().compiles == 1


def in_place(x):
    items = same = [0]
    items *= len(x)
    array = alias = np.float32(2).repeat(2)
    array /= len(x)
    return same, alias.tolist()


def as_key(x):
    counts = collections.defaultdict(int)
    counts[len(x)], counts[len(x) + 1, 2]
    return [type(key) for key in counts], json.dumps(list(counts))


def kept_for_a_library(x):
    n = len(x)
    return (scipy.sparse.eye(2, format="csr") * n).sum()


def imported_later(x):
    n = len(x)
    import polars

    return (polars.Series([9], dtype=polars.Int8) // n).dtype


def one_use_of_two(x):
    n = len(x)
    n += 1
    return (x / n).dtype, n.bit_length()


def found_by_name(x):
    n = len(x)
    return (x / n).dtype, decimal.Decimal(locals()["n"])


def divided_by_zero(x):
    try:
        return 3 // (len(x) - len(x.T)) + 1
    except ZeroDivisionError as error:
        return type(error), str(error)


class Money:
    def __mul__(self, count):
        return decimal.Decimal(count)


def zeros(count):
    return decimal.Decimal(count)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (isinstance(len(x), int), len(x).bit_length(), f"{len(x):03}", "%s" % len(x)),  # noqa: UP031
        lambda x: ({len(x): 1}, {len(x) + 1}, range(len(x)), [0] * len(x), "abcdefg"[: len(x)]),
        lambda x: (math.sqrt(len(x)), divmod(len(x), 3), round(len(x), -1), max(len(x), 2)),
        lambda x: (len(x) ** 0.5, 1 / len(x), len(x) * 0.5, -len(x), len(x) * 10**30 // 7),
        lambda x: (len(x) == 4.0, len(x) > 2, len(x) or 1, len(x) in (4,), len(x) + True),
        lambda x: (np.float32(len(x)), np.sqrt(len(x)), np.int8(2) * len(x), len(x) - np.uint8(1)),
        lambda x: (decimal.Decimal(len(x) + 1), fractions.Fraction(1, 3) * len(x)),
        lambda x: (np.eye(len(x)).tolist(), np.linspace(0, 1, len(x)).tolist()),
        lambda x: np.random.default_rng(0).permutation(len(x)).tolist(),
        lambda x: pd.Series(range(9)).iloc[: len(x)].tolist(),
        lambda x: (pl.Series([9], dtype=pl.Int8) // len(x)).dtype,
        lambda x: (list(map(len, [x, "ab"])), len.__name__, types.SimpleNamespace(n=len(x))),
        lambda x: (Money() * len(x), 1),
        lambda x: zeros(len(x)),
        *(in_place, as_key, kept_for_a_library, imported_later, one_use_of_two, found_by_name),
        divided_by_zero,
    ],
)
def test_a_length_serves_as_an_int(function, capsys):
    def noting(x):
        print(repr(function(x)))
        return x

    jitted = lf.jit(noting)
    for x in (np.ones(4), np.ones(5)):
        noting(x)
        wanted = capsys.readouterr().out
        jitted.lower(x)
        assert capsys.readouterr().out == wanted


def test_a_global_named_len_is_the_users():
    def counted(x):
        return x * len(x)

    function = types.FunctionType(counted.__code__, {"__name__": __name__, "len": lambda _: 7})
    assert lf.jit(function)(np.ones(2)).tolist() == [7, 7]


def test_a_scalar_has_no_length():
    with pytest.raises(TypeError, match="len"):
        lf.jit(lambda x: x / len(x.sum()))(np.ones(2))


@pytest.mark.parametrize(
    "text",
    [
        lambda y: str(len(y)),
        lambda y: f"{y.shape[0] + 1} rows",
        lambda y: f"{y.shape}",
        lambda y: "{} rows".format(y.size),  # noqa: UP032
    ],
)
def test_a_length_that_depends_on_the_data_is_no_text(text):
    with pytest.raises(TypeError, match=r"depends on the data.* as text"):
        lf.jit(lambda x: x if "2" in text(x[x > 0]) else -x)(np.ones(2))


def test_a_comparison_of_such_a_length_is_inverted_as_pythons_bool():
    assert lf.jit(lambda x: ~(len(x[x > 0]) > 1))(np.ones(2)) == -2


def test_a_length_that_depends_on_the_data_can_be_shown(capsys):
    def described(y):
        return f"{len(y)} rows"

    def show(x):
        y = x[x > 0]
        print(y.shape, f"{len(y)}", described(y))
        raise ValueError(f"got {y.shape}")

    with pytest.raises(ValueError, match=r"got \(\?,\)"):
        lf.jit(show)(np.ones(2))
    assert "(?,) ? ? rows\n" in capsys.readouterr().out
