"""Rows share a vector where they are short, with one compiled code for every length."""

import numpy as np
import pytest
from fuzz.guards import guarded
from linalg_text import parsed, whole
from reference import assert_same

import linfuse as lf

WIDTHS = (2, 3, 4, 5, 7, 8, 9, 10, 11, 15, 16, 17, 33)
HEIGHTS = (2, 3, 17, 130)


def scaled_in_place(x):
    x *= x[0].copy()
    x[:, 1:] += 1
    return x.copy()


def incremented(x):
    x += 1
    return x.copy()


PROGRAMS = {
    "broadcasts": lambda x: x * x[0] + x[:, :1],
    "repeat": lambda x: np.repeat(x, 3, 0),
    "repeat by a size": lambda x: np.repeat(x, x.shape[0] % 4, 1),
    "tile": lambda x: np.tile(x, (2, 3)),
    "concatenate": lambda x: np.concatenate([x, x[:, :1], x * 2], 1),
    "stack": lambda x: np.stack([x[:, 0], x[:, 1] * 2, x[:, -1]], 1),
    "neighbours": lambda x: x[1:, 1:] - x[:-1, :-1],
    "reversed": lambda x: x[::-1, ::-1] + x[:, ::-1],
    "counters": lambda x: np.tril(x) + np.arange(x.shape[1]).astype(x.dtype),
    "division": lambda x: x // (x[0] * x[0] % 5 + 1),
    "three axes": lambda x: x[:, None, :] - x[None, :2, :],
    "along": lambda x: (x.sum(1), x.max(1), (x > 3).any(1), (x * x[0]).min(1)),
    "across": lambda x: (x.sum(0), x.min(0), (x > -9).all(0), (x * x[:, :1]).max(0)),
    "positions": lambda x: (x.argmax(1), x.argmin(0)),
    "product": lambda x: x @ (x[0, :, None] - x[1, :3]),
    "centred": lambda x: x - x.max(1, keepdims=True),
    "scaled in place": scaled_in_place,
    "incremented": incremented,
}

LAYOUTS = {
    "dense": lambda x: x,
    "with gaps": lambda x: np.pad(x, ((0, 0), (0, 2)))[:, :-2],
    "rows backwards": lambda x: x[::-1],
    "every other": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "fortran": np.asfortranarray,
    "short columns": lambda x: x.T,
}


def assert_as_numpy(function, dtype, layout):
    jitted = lf.jit(function, target="cpu")
    for width in WIDTHS:
        for height in HEIGHTS:
            x = LAYOUTS[layout](whole(height, width, dtype="int8").astype(dtype))
            got = jitted(guarded(x, at_end=(width + height) % 2, writable=True))
            wanted = function(x)
            for pair in zip(got, wanted, strict=True) if type(got) is tuple else [(got, wanted)]:
                assert_same(pair[0] + 0, pair[1] + 0, f"{height} by {width}")
    return jitted


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.sampled(one_in=4)
def test_one_code_serves_every_length_of_row(name):
    jitted = assert_as_numpy(PROGRAMS[name], "float32", "dense")
    assert jitted.cache_info().compiles == 1 or name in (
        "neighbours",
        "repeat by a size",
        "product",
    )


DTYPES = ["uint8", "int16", "float16", "int32", "int64", "float64"]
TRIPLES = [
    (name, layout, DTYPES[(j + k) % len(DTYPES)])
    for j, name in enumerate(PROGRAMS)
    for k, layout in enumerate(LAYOUTS)
]
"""Each program meets each layout and each dtype, and each layout each dtype."""


@pytest.mark.parametrize(("name", "layout", "dtype"), TRIPLES)
@pytest.mark.sampled(one_in=20)
def test_short_rows_of_any_dtype_and_layout(name, layout, dtype, cpu):
    assert_as_numpy(PROGRAMS[name], dtype, layout)


@pytest.mark.parametrize("name", ["broadcasts", "repeat", "concatenate", "across", "positions"])
@pytest.mark.sampled(one_in=4)
def test_many_short_rows_in_several_tasks(name):
    function = PROGRAMS[name]
    for width in (3, 4):
        x = whole(100_003, width)
        x[50_000, 1] = np.nan
        np.testing.assert_equal(lf.jit(function, target="cpu")(x), function(x))


def test_long_runs_at_computed_places_are_not_gathered():
    lowered = lf.jit(lambda x: x.argmax(), target="cpu").lower(whole(10_000))
    assert "vector.gather" not in lowered.ir("vector")


def test_a_product_of_few_long_rows_runs_along_them():
    jitted, x = lf.jit(lambda x: x.reshape(2, -1) @ x.reshape(2, -1).T, target="cpu"), whole(2, 99)
    module = parsed(jitted.lower(x).ir("scheduled"))
    lf.passes.run(module, "tile")
    assert "reduce_along" in str(module) and "contraction" not in str(module)
    assert_same(jitted(x), x @ x.T)


def test_a_rows_sum_has_the_same_bits_in_a_block_and_alone():
    jitted, rng = lf.jit(lambda x: x.sum(1), target="cpu"), np.random.default_rng(0)
    for width in (3, 8, 10):
        x = (rng.standard_normal((64, width)) * 10.0 ** rng.integers(-3, 4, width)).astype("f4")
        assert_same(jitted(x), np.concatenate([jitted(pair) for pair in np.split(x, 32)]))


def test_no_rows_and_empty_rows():
    jitted = lf.jit(lambda x, w: (x * w, x.sum(0), x.sum(1)), target="cpu")
    for shape in ((0, 3), (3, 0), (0, 0)):
        x, w = whole(*shape), whole(shape[1])
        np.testing.assert_equal(jitted(x, w), (x * w, x.sum(0), x.sum(1)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint32", "int64", "uint64"])
@pytest.mark.sampled(one_in=3)
def test_argmax_and_argmin_of_rows_take_one_pass(dtype, cpu):
    def positions(x):
        return x.argmax(1), (x * 1).argmin(1)

    is_float, rng = dtype.startswith("float"), np.random.default_rng(0)
    ends = [-np.inf, np.inf] if is_float else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    rare = np.array(ends + [np.nan, -np.nan, -0.0] * is_float, dtype)
    jitted = lf.jit(positions, target="cpu")
    for width in (*WIDTHS, 63, 64, 65, 130, 1001):
        x = whole(60, width).astype("int64").astype(dtype)
        x[:10], x[10:15] = 0, rare[np.arange(5) % len(rare), None]
        for _ in range(2):
            x[np.arange(0, 60, 2), rng.integers(0, width, 30)] = rng.choice(rare, 30)
        np.testing.assert_equal(jitted(guarded(x, at_end=True)), positions(x))
    module = parsed(jitted.lower(x).ir("scheduled"))
    lf.passes.run(module, "merge-argmax")
    assert str(module).count("linalg.generic") == 2
