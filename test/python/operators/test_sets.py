"""`unique` and `isin` at the sizes and on the data for which a CPU changes its method."""

import numpy as np
import pytest
from catalogue.sets import exact_isin
from reference import DTYPES, assert_same, mixed

import linfuse as lf

LENGTHS = [0, 1, 63, 64, 65, 1023, 1024, 16384, 16385, 40_001]
ASKED = [(False, False, False), (False, False, True), (False, True, False), (True, True, True)]


def distributions(rng, length, dtype):
    """Few and many distinct values, dense and scattered, and in any order."""
    pool = mixed(rng, length // 20 + 1, dtype)
    few = rng.choice(pool, length)
    yield from (few, np.sort(few), np.sort(few)[::-1], mixed(rng, length, dtype))
    yield pool[np.minimum(rng.zipf(1.3, length), len(pool)) - 1]
    yield np.repeat(pool[:1], length)
    yield np.concatenate([few[: length // 2], mixed(rng, length - length // 2, dtype)])
    with np.errstate(over="ignore"):
        yield rng.integers(-50, 50, length).astype(dtype)
    # They look dense to a sample, and then collide in the low bits.
    steps = rng.integers(0, 100, length) * (rng.random(length) < 0.01)
    yield (steps << 8 * pool.itemsize - 8).astype(f"i{pool.itemsize}").astype(dtype)


def stable_unique(x, asked, equal_nan=True):
    """Of zeros and NaNs the first is kept, where NumPy keeps any."""
    _, *others = np.unique(x, True, True, True, equal_nan=equal_nan)
    return [x[others[0]], *(part for part, is_so in zip(others, asked, strict=True) if is_so)]


def assert_all_same(got, want):
    for one, right in zip(got if isinstance(got, tuple) else [got], want, strict=True):
        assert one.dtype == right.dtype
        assert_same(*(y.view("int64") if y.dtype.kind == "m" else y for y in (one, right)))


@pytest.mark.parametrize("asked", ASKED, ids=str)
@pytest.mark.parametrize("dtype", "bool int8 uint16 float16 int32 float32 uint64 float64".split())
@pytest.mark.sampled(one_in=16)
@pytest.mark.usefixtures("quiet_numpy")
def test_unique_on_any_data(cpu, rng, dtype, asked):
    unique = lf.jit(lambda x: np.unique(x, *asked))
    for length in LENGTHS:
        for x in distributions(rng, length, dtype):
            assert_all_same(unique(x := x.copy()), stable_unique(x, asked))


@pytest.mark.parametrize("asked", ASKED[1::2], ids=str)
@pytest.mark.sampled(one_in=2)
def test_unique_joins_the_parts_of_a_long_vector(rng, asked):
    unique = lf.jit(lambda x: np.unique(x, *asked))
    few, many = rng.integers(0, 1000, 140_001) << 44, rng.integers(1 << 40, size=70_000)
    for x in (few, np.sort(few), few >> 44, np.r_[few[:70_000], many], few[:0]):
        assert_all_same(unique(x), stable_unique(x, asked))


@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("asked", ASKED[1::2], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "m8[s]"])
@pytest.mark.sampled(one_in=8)
def test_unique_among_missing_values(target, rng, dtype, asked, equal_nan):
    unique = lf.jit(lambda x: np.unique(x, *asked, equal_nan=equal_nan))
    pool = np.array([np.nan, -np.nan, -0.0, 0.0, -3, 5]).astype(dtype)
    for missing, first in ((0.02, 0), (0.02, 2), (0.02, 3), (0.45, 4)):
        x = rng.choice(pool, 3000, p=[missing] * 2 + [0.25 - missing / 2] * 4)
        x[0] = pool[first]
        assert_all_same(unique(x), stable_unique(x, asked, equal_nan))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("dtype", "bool int8 uint16 float16 int32 float32 uint64 float64".split())
@pytest.mark.sampled
@pytest.mark.usefixtures("quiet_numpy")
def test_isin_on_any_data(cpu, rng, dtype, invert):
    isin = lf.jit(lambda x, tests: np.isin(x, tests, invert=invert))
    for length, count in [(5, 3000), (130, 9), (2049, 0), (2049, 8), (3001, 500), (33_001, 5000)]:
        for whole in distributions(rng, length + count, dtype):
            x, tests = whole[:length].copy(), whole[length:].copy()
            assert_same(isin(x, tests), np.isin(x, tests, invert=invert))


@pytest.mark.parametrize("partner", DTYPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.sampled(one_in=40)
@pytest.mark.usefixtures("quiet_numpy")
def test_isin_compares_any_dtypes_exactly(target, rng, dtype, partner):
    x, tests = mixed(rng, 300, dtype), mixed(rng, 40, partner)
    x, tests = np.r_[x, tests.astype(dtype)], np.r_[tests, x[:30].astype(partner)]
    listed = tests[::9].copy()
    listed.flags.writeable = False

    got = lf.jit(lambda x, tests: (np.isin(x, tests), np.isin(x, listed)))(x, tests)
    assert_all_same(got, [exact_isin(x, tests), exact_isin(x, listed)])


def test_isin_takes_lists_and_scalars(target):
    def program(x, given):
        lists = [], [3], [[1, 2.5], [np.nan, -0.0]], list(range(0, 90, 3)), 4, given
        return [*(np.isin(x, tests) for tests in lists), np.isin(3, x, invert=True)]

    x = np.arange(12).reshape(3, 4)
    assert_all_same(tuple(lf.jit(program)(x, [7, 5])), program(x, [7, 5]))


def test_isin_of_times_in_other_units(target):
    """A day that nanoseconds cannot hold is no member."""
    days = np.array(["2024-03-01", "9999-01-01", "NaT", "1969-12-31"] * 50, "M8[D]")
    instants = np.array(["2024-03-01", "1969-12-31T12", "NaT", "2001-01-01"] * 50, "M8[ns]")
    got = lf.jit(lambda a, b: (np.isin(a, b), np.isin(b, a), np.isin(a, [])))(days, instants)
    first = np.arange(200) % 4 == 0
    assert_all_same(got, [first, first, np.zeros(200, bool)])


@pytest.mark.cheap
@pytest.mark.parametrize(("kind", "message"), [("hash", "kind must be"), ("table", "integers")])
def test_isin_refuses_a_kind_as_numpy_does(kind, message):
    with pytest.raises(ValueError, match=message):
        lf.jit(lambda x: np.isin(x, x, kind=kind))(np.ones(3))


@pytest.mark.costly
def test_unique_rows_of_any_shape(target, rng):
    """Rows may differ in their last element only, or have none."""
    unique = lf.jit(lambda x: np.unique(x, True, True, True, axis=0))
    for length, width in [(3000, 2), (700, 40), (5, 0), (0, 3)]:
        x = rng.choice([-0.5, 1, np.nan], (length, width), p=[0.6, 0.39, 0.01])
        x[:, :-2] = 1
        assert_all_same(unique(x), np.unique(x, True, True, True, axis=0))


@pytest.mark.costly
def test_unique_of_a_view_leaves_its_argument_alone(target, rng):
    """Where nothing is hashed away, the sort reads the argument's own memory."""

    def program(x):
        values = np.unique(x[::-2])
        values += 1
        x[0] = -7
        return values, np.unique(x), x.copy()

    function = lf.jit(program)
    for high in (9, 1 << 30):
        x = rng.integers(high, size=3000)
        assert_all_same(function(x.copy()), program(x))


@pytest.mark.parametrize("name", ["union1d", "intersect1d", "setdiff1d", "setxor1d"])
@pytest.mark.sampled
def test_sets_with_nan_in_one_array_or_both(target, name):
    function = getattr(np, name)
    compiled = lf.jit(lambda a, b: function(a, b))
    a, b = np.array([np.nan, 3, 1, 3, np.nan, 7]), np.array([np.nan, np.nan, 2, 1, 2])
    for pair in ((a, b), (a, b[2:]), (a[1:4], a[1:4]), (a[:0], b)):
        assert_same(compiled(*pair), function(*pair))


def test_isin_tells_an_integer_from_the_float_that_it_rounds_to(target):
    x, tests = np.array([2**53, 2**53 + 1, 2**63 - 1]), np.array([2.0**53, 2.0**63] * 10)
    got = lf.jit(lambda x, tests: (np.isin(x, tests), np.isin(x, [2.0**53, 2.0**63])))(x, tests)
    assert_all_same(got, [np.array([True, False, False])] * 2)


def test_a_python_number_joins_a_union_in_the_dtype_of_the_array():
    x = np.array([0.1, 0.5], "float32")
    assert_same(lf.jit(lambda x: np.unique(np.union1d(x, 0.1), sorted=False))(x), x)
    with pytest.raises(OverflowError, match="300"):
        lf.jit(lambda x: np.union1d(x, 300))(np.ones(2, "uint8"))


def recoded(x):
    """Each step leaves fewer distinct values, so that the routines change their methods."""
    values, inverse, counts = np.unique(x, return_inverse=True, return_counts=True)
    return inverse // 2 + counts[inverse] % 3 + np.isin(x, values[::2])


@pytest.mark.costly
def test_the_routines_in_an_exported_file(rng, tmp_path):
    lf.jit(recoded).export(tmp_path / "recoded.lf", np.arange(9))
    loaded = lf.load(tmp_path / "recoded.lf")
    for length, high in [(0, 1), (1, 1), (3000, 1 << 40), (140_000, 50)]:
        x = rng.integers(high, size=length)
        assert_same(loaded(x), recoded(x))


@pytest.mark.costly
def test_the_routines_in_a_compiled_loop(target, rng):
    x = want = rng.integers(1 << 40, size=3000)
    step = lf.jit(recoded).lower(x).ir("linalg").replace("@main", "private @step").rstrip()
    text = f"""{step.removesuffix("}")}
      func.func @main(%x: tensor<?xi64>, %steps: index) -> tensor<?xi64> {{
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %last = scf.for %i = %zero to %steps step %one iter_args(%a = %x) -> tensor<?xi64> {{
          %b = func.call @step(%a) : (tensor<?xi64>) -> tensor<?xi64>
          scf.yield %b : tensor<?xi64>
        }}
        return %last : tensor<?xi64>
      }}
    }}"""
    for _ in range(8):
        want = recoded(want)
    assert_same(lf.compile(text)(x, 8), want)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "m8[s]"])
@pytest.mark.sampled(one_in=3)
def test_the_extremes_are_keys_like_any_other(rng, dtype):
    """Their distances wrap around, and the least test also marks an empty slot."""
    function = lf.jit(lambda x, tests: (np.isin(x, tests), *np.unique(x, return_counts=True)))
    ends = np.array([-(2**63), 1 - 2**63, -1, 0, 1, 2**63 - 2, 2**63 - 1]).view(dtype)
    for pool in (ends[:2], ends[-2:], ends[::2], ends[1:-1]):
        x, tests = rng.choice(ends, 3000), rng.choice(pool, 50)
        assert_all_same(function(x, tests), function.__wrapped__(x, tests))
