"""Times and durations in the operators: against NumPy, and in Python's ints where NumPy wraps."""

import bisect
import datetime
import inspect
import itertools
import operator
import warnings

import numpy as np
import pytest
from catalogue import NUMPY_ONLY, TABLE, operand
from hypothesis import given, settings
from hypothesis import strategies as st
from moments import LATEST, NAT, assert_same_times, count_at, moment, moments, straining, times

import linfuse as lf
from linfuse.dialect.core.tensor import OPERATORS
from linfuse.dialect.ir import dtypes, units
from linfuse.runtime.inputs import attoseconds
from linfuse.runtime.inputs.times import ZONE

UNITS = "Y 10Y M 3M W 2W D 3D 36h h 15m m 7s s ms 25us us ns ps fs as".split()
PAIRS = [
    *[("M8[s]", "M8[s]"), ("M8[ns]", "M8[D]"), ("M8[D]", "M8[as]"), ("M8[15m]", "M8[7s]")],
    *[("M8[M]", "M8[ns]"), ("M8[Y]", "M8[W]"), ("M8[3M]", "M8[36h]"), ("M8[Y]", "M8[M]")],
    *[("m8[m]", "m8[s]"), ("m8[ps]", "m8[W]"), ("m8[3M]", "m8[Y]")],
]
BOTH_WAYS = list(dict.fromkeys([*PAIRS, *(pair[::-1] for pair in PAIRS)]))
RELATIONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt]
WEEK = np.arange("2024-03-01", "2024-03-08", dtype="M8[D]")
HOUR = np.timedelta64(1, "h")


@pytest.mark.cheap
@settings(max_examples=300)
@given(
    st.sampled_from("Mm"),
    st.sampled_from(UNITS),
    st.sampled_from(UNITS),
    st.integers(-LATEST, LATEST),
)
def test_the_arithmetic_of_units_is_the_calendars(kind, old, new, count):
    source, target = np.dtype(f"{kind}8[{old}]"), np.dtype(f"{kind}8[{new}]")
    floor, lost = units.floored(count, source, target)
    if floor != NAT and floor + 1 != NAT:
        assert moment(floor, target) <= moment(count, source) < moment(floor + 1, target)
        assert bool(lost) == (moment(floor, target) != moment(count, source))
    first, last = units.range_for(source, target)
    assert (first <= count <= last) == (abs(floor) <= LATEST)


@pytest.mark.sampled
@pytest.mark.parametrize("first, second", PAIRS)
def test_comparisons_are_exact(target, rng, first, second):
    a, b = straining(first, second, rng), straining(second, first, rng)
    results = lf.jit(lambda a, b: [relation(a[:, None], b) for relation in RELATIONS])(a, b)
    left, right = ([np.nan if x == np.inf else x for x in moments(each)] for each in (a, b))
    for relation, got in zip(RELATIONS, results, strict=True):
        assert got.tolist() == [[relation(x, y) for y in right] for x in left], relation


@pytest.mark.sampled
@pytest.mark.parametrize("of_values, of_boundaries", BOTH_WAYS)
def test_searches_are_exact(target, rng, of_values, of_boundaries):
    x, edges = straining(of_values, of_boundaries, rng), straining(of_boundaries, of_values, rng)
    edges = np.sort(np.r_[edges, edges[:3]])
    left, right = lf.jit(lambda x, e: (lf.bucketize(x, e), np.searchsorted(e, x, "right")))(
        x, edges
    )
    assert left.tolist() == [bisect.bisect_left(moments(edges), each) for each in moments(x)]
    assert right.tolist() == [bisect.bisect_right(moments(edges), each) for each in moments(x)]


@pytest.mark.sampled
@pytest.mark.parametrize("source, wanted", [*BOTH_WAYS, ("m8[M]", "m8[D]"), ("m8[s]", "m8[Y]")])
def test_a_change_of_unit_floors_or_raises(target, rng, source, wanted):
    x = straining(source, wanted, rng)
    counts = [NAT if each == np.inf else count_at(each, wanted) for each in moments(x)]
    fits = np.isnat(x) | [abs(count) <= LATEST for count in counts]
    assert_same_times(
        lf.astype(x[fits], wanted), times([*itertools.compress(counts, fits)], wanted)
    )
    for beyond in x[~fits]:
        with pytest.raises(OverflowError, match="cannot hold"):
            lf.astype(np.array([x[0], beyond]), wanted)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "source, wanted", list(itertools.permutations(["Y", "M", "W", "D", "15m"], 2))
)
def test_a_change_of_unit_is_numpys(target, source, wanted):
    x = np.arange(-150_000, 150_000, 1 if target == "cpu" else 997).view(f"M8[{source}]")
    assert_same_times(lf.astype(x, f"M8[{wanted}]"), x.astype(f"M8[{wanted}]"))


def durations(rng, unit, count=60):
    counts = rng.integers(-(10**6), 10**6, count) >> rng.integers(0, 20, count)
    return times(rng.permutation([NAT, NAT, 0, 0, 1, -1, *counts]), f"m8[{unit}]")


ARITHMETIC = {
    "differences": lambda t, u, d, e, n, x: (t - u, u - t, d - e, np.diff(t), np.ptp(d[:3])),
    "sums": lambda t, u, d, e, n, x: (t + e, e + t, u - d, d + e, t + HOUR, d[:5].sum()),
    "signs": lambda t, u, d, e, n, x: (-d, +d, abs(e), np.isnat(t), np.isnan(d), np.isfinite(u)),
    "products": lambda t, u, d, e, n, x: (d * n, x * e, 3 * d, d * 0.37, d * (n > 0), n * HOUR),
    "by numbers": lambda t, u, d, e, n, x: (d / n, d // n, e / x, e // x, d / 2, d // -7),
    "by durations": lambda t, u, d, e, n, x: (d / e, d // e, d % e, *divmod(e, HOUR), d / HOUR),
    "extrema": lambda t, u, d, e, n, x: (
        *(np.maximum(t, u), np.minimum(d, e), np.fmax(d, e), np.fmin(t, u)),
        *(np.clip(t, u[5], u), d.clip(None, HOUR), np.where(n > 0, t, u)),
    ),
    "reductions": lambda t, u, d, e, n, x: (
        *(t.reshape(-1, 3).max(1), d.reshape(-1, 3).min(1), t.argmax(), d.argmin()),
        *(np.nanmax(t), np.nanmin(d), d.reshape(-1, 3).sum(1), np.nanmin(t.reshape(-1, 1), 1)),
    ),
    "counts": lambda t, u, d, e, n, x: (
        *(t.astype("int64"), d.view("int64"), n.astype("M8[h]"), n.astype("int64").view("m8[D]")),
        *(t.astype("M8"), d + np.timedelta64("NaT", "s"), t.shape[0] * HOUR),
    ),
    "sets": lambda t, u, d, e, n, x: (
        *(np.sort(t), np.argsort(d, kind="stable"), np.isin(t, u), np.isin(d, d[::2])),
        *np.unique(d, return_inverse=True, return_counts=True),
    ),
}


@pytest.mark.sampled(one_in=2)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ARITHMETIC)
@pytest.mark.parametrize("first, second", [("s", "s"), ("D", "15m")])
def test_arithmetic_is_numpys(target, rng, name, first, second):
    d, e = durations(rng, first), durations(rng, second)
    t, u = (durations(rng, unit).view(f"M8[{unit}]") for unit in (first, second))
    n, x = rng.integers(-5, 6, len(d), np.int8), rng.normal(size=len(d)).astype(np.float32)
    x[:4] = 0, np.nan, np.inf, -np.inf
    given = t, u, d, e, n, x
    for got, wanted in zip(lf.jit(ARITHMETIC[name])(*given), ARITHMETIC[name](*given), strict=True):
        assert_same_times(got, wanted)


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("function", [operator.add, operator.sub, operator.mul, "sum"], ids=str)
def test_arithmetic_is_exact_or_raises(target, function):
    edges = [0, 1, -1, 2, -2, 3, 2**31, 2**32 + 1, 2**62, -(2**62), LATEST // 3, LATEST, -LATEST]
    compiled = lf.jit(lambda a, b: np.stack([a, b]).sum(0) if function == "sum" else function(a, b))
    for a, b in itertools.product(edges, repeat=2):
        exact = a + b if function == "sum" else function(a, b)
        given = times([a, 0], "m8[s]"), times([b, 0], "i8" if function is operator.mul else "m8[s]")
        if abs(exact) <= LATEST:
            assert_same_times(compiled(*given), times([exact, 0], "m8[s]"))
        else:
            with pytest.raises(OverflowError, match="outside the range of timedelta64"):
                compiled(*given)


@pytest.mark.parametrize(
    "call",
    [
        lambda: lf.subtract(np.array(["9999"], "M8[D]"), np.array([0], "M8[ns]")),
        lambda: lf.concat([np.array(["9999"], "M8[D]"), np.array([0], "M8[ns]")]),
        lambda: lf.multiply(np.array([HOUR]), 1e30),
        lambda: lf.multiply(np.array([HOUR]), np.uint64(2**64 - 1)),
        lambda: lf.astype(np.uint64([2**63]), "m8[s]"),
        lambda: lf.asarray(["9999-01-01"], "M8[ns]"),
    ],
)
def test_nothing_wraps_around(call):
    with pytest.raises(OverflowError):
        call()


def catalogue_cases():
    """NumPy has no searches to compare with, but for `searchsorted`."""
    for library, entries in ((lf, TABLE), (np, NUMPY_ONLY)):
        for entry, dtype in itertools.product(entries, ("M8[15m]", "m8[ms]")):
            if entry.operator not in ("bucketize", "digitize"):
                yield pytest.param(library, entry, dtype, id=f"{entry.name}-{dtype}")


def leaves(result):
    return [x for y in result for x in leaves(y)] if isinstance(result, tuple | list) else [result]


@pytest.mark.sampled(one_in=8)
@pytest.mark.parametrize("library, entry, dtype", list(catalogue_cases()))
def test_each_call_gives_numpys_result_or_a_type_error(library, entry, dtype):
    rng, rank = np.random.default_rng(0), 2 if 2 in entry.ranks else entry.ranks[-1]
    shape, arrays = (4, 5, 6)[:rank], []
    for letter in entry.operands:
        x = np.array(operand(letter, rng, shape, np.dtype("int16"), np.dtype("int8")))
        if letter in "xyste":
            x = x.astype(np.int64).view(dtype)
            x.flat[-1:] = "NaT"
        arrays.append(x)
    try:
        got = lf.jit(lambda *arrays: entry.call(library, *arrays))(*(x.copy() for x in arrays))
    except TypeError:
        return
    except ValueError as error:  # The catalogue's own `x.dtype.type(1)` fails for times.
        assert "requires a specified unit" in str(error)
        return
    with warnings.catch_warnings(action="ignore"):
        wanted = (entry.wanted or (lambda *arrays: entry.call(np, *arrays)))(*arrays)
    for each, theirs in zip(leaves(got), leaves(wanted), strict=True):
        assert_same_times(each, theirs)


TAKE_TIMES = """
abs add argmax argmin argsort asarray astype bitcast broadcast_arrays broadcast_to bucketize clip
concat diff digitize divide empty_like equal expand_dims flip floor_divide from_dlpack full
full_like greater greater_equal histogram isfinite isnan isnat less less_equal matrix_transpose max
maximum meshgrid min minimum moveaxis multiply negative not_equal ones_like pad permute_dims
positive remainder repeat reshape roll searchsorted sort squeeze stack subtract sum take
take_along_axis tile top_k tril triu unique_all unique_counts unique_inverse unique_values unstack
where zeros_like
""".split()


@pytest.mark.cheap
@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - TAKE_TIMES))
def test_an_operator_refuses_times_unless_it_is_known_to_take_them(name):
    parameters = inspect.signature(OPERATORS[name]).parameters.values()
    needed = [x for x in parameters if x.default is x.empty]
    for time in (WEEK[0], np.array(HOUR), np.timedelta64(20, "ns")):
        with pytest.raises(TypeError, match=f"{name} does not take times or durations"):
            getattr(lf, name)(*[time] * len(needed))


@pytest.mark.cheap
@pytest.mark.parametrize(
    "call, message",
    [
        (lambda t, d: t + 1, "times and numbers do not mix"),
        (lambda t, d: d > 0, "times and numbers do not mix"),
        (lambda t, d: np.where(t > t[0], t, 0), "times and numbers do not mix"),
        (lambda t, d: lf.bucketize(t, [1, 2]), "times and numbers do not mix"),
        (lambda t, d: np.searchsorted([0.5, 2**60 + 1], d), "times and numbers do not mix"),
        (lambda t, d: t.at[0].set(5), "times and numbers do not mix"),
        (lambda t, d: np.zeros(7).at[:].set(d), "times and numbers do not mix"),
        (lambda t, d: np.array([t[0], 1]), "times and numbers do not mix"),
        (lambda t, d: t < d, "a time is not a duration"),
        (lambda t, d: d - t, "a time is not a duration"),
        (lambda t, d: t.astype("m8[D]"), "a time is not a duration"),
        (lambda t, d: t + t, "add is not defined"),
        (lambda t, d: d * d, "multiply is not defined"),
        (lambda t, d: 1 / d, "divide is not defined"),
        (lambda t, d: t.sum(), "sum is not defined"),
        (lambda t, d: d < np.timedelta64(1, "M"), "no fixed length"),
        (lambda t, d: t + np.timedelta64(1, "M"), "no common unit"),
        (lambda t, d: t.astype("M8[M]") - t.astype("M8[W]"), "no common unit"),
        (lambda t, d: t.astype("float64"), "another unit or int64"),
        (lambda t, d: lf.repeat(t, d), "repeats must not be a time"),
        (lambda t, d: lf.repeat(t, np.timedelta64(2, "ns")), "repeats must not be a time"),
        (lambda t, d: lf.where(d, t, t), "condition must not be a time"),
        (lambda t, d: lf.one_hot([0], 2, dtype="M8[s]"), "dtype must be one of"),
        (lambda t, d: d.at[0].add(HOUR), "does not take times"),
        (lambda t, d: lf.isnat(t > t[0]), "must hold times or durations"),
    ],
)
def test_what_has_no_meaning_is_refused(call, message):
    with pytest.raises(TypeError, match=message):
        lf.jit(call)(WEEK, WEEK - WEEK[0])


@pytest.mark.cheap
@pytest.mark.parametrize("key", [np.timedelta64(1, "ns"), WEEK - WEEK[0]], ids=["one", "array"])
def test_a_duration_is_no_subscript(key):
    with pytest.raises(IndexError, match="a subscript must be made of"):
        lf.jit(lambda t: t[key])(WEEK)


def test_other_forms_of_search(target):
    x = np.array(["2024-03-02T00", "2024-03-02T01", "NaT", "1000-01-01"], "M8[h]")
    assert lf.digitize(x, WEEK).tolist() == [2, 2, 7, 0]
    assert lf.digitize(x, WEEK[::-1], right=True).tolist() == [6, 5, 0, 7]
    assert lf.bucketize(x, []).tolist() == [0] * 4
    rows = np.array([["NaT", "2024-03-02"], ["2024-03-03", "2024-03-01"]], "M8[D]")
    found = lf.searchsorted(rows, np.stack([x, x]), sorter=[[1, 0], [1, 0]], out_int32=True)
    assert_same_times(found, np.int32([[0, 1, 1, 0], [1, 1, 2, 0]]))
    with pytest.raises(ValueError, match="ascending order"):
        lf.bucketize(x, rows[0])


def test_nat_is_the_largest(target):
    x = times([5, NAT, -LATEST, LATEST], "m8[s]")
    assert lf.top_k(x, 3).indices.tolist() == [1, 3, 0]
    assert_same_times(lf.sort(x, descending=True), x[[1, 3, 0, 2]])
    assert_same_times(lf.unique_values(np.r_[x, x]), x[[2, 0, 3, 1, 1]])


def test_lists_are_read_exactly():
    edges = [datetime.date(2024, 3, 2), np.datetime64("2024-03-03T00:00:01"), None]
    assert lf.bucketize(WEEK[:4], edges).tolist() == [0, 0, 1, 2]
    assert_same_times(lf.asarray([WEEK[:2], WEEK[2:4]]), WEEK[:4].reshape(2, 2))
    assert_same_times(lf.asarray(["2024-03-01", "2024-03-02T05"], "M8[D]"), WEEK[:2])
    with pytest.raises(ValueError, match="no unit holds"):
        lf.sort([np.datetime64("9999-01-01"), np.datetime64(1, "ns")])
    with pytest.raises(TypeError, match="one kind"):
        lf.sort([HOUR, 5])


def test_any_layout_and_byte_order(target):
    x = np.arange(24).view("M8[s]").reshape(4, 6)
    for y in (x.T, x[::-1, ::2], x.astype(">M8[s]"), x[:0]):
        assert_same_times(lf.repeat(y, 2, 0), np.repeat(y, 2, 0).astype("M8[s]"))


def test_formulas_and_users_operators_take_times():
    @lf.operator
    def gaps(t):
        return lf.compute((t.shape[0] - 1,), lambda i: (t[i + 1] - t[i]) // HOUR)

    assert gaps(WEEK).tolist() == [24] * 6
    assert_same_times(
        lf.compute((7,), lambda i: WEEK[6 - i] + i * HOUR), WEEK[::-1] + np.arange(7) * HOUR
    )
    with pytest.raises(IndexError, match="got timedelta64"):
        lf.compute((2,), lambda i: WEEK[WEEK[i] - WEEK[0]])


def test_dask_arrays_stay_lazy():
    da = pytest.importorskip("dask.array")
    x = np.arange("2024-02-29", "2024-03-09", 7, dtype="M8[h]")
    lazy, edges = da.from_array(x, chunks=9), WEEK.astype("M8[h]")
    assert_same_times(lf.bucketize(lazy, WEEK).compute(), np.searchsorted(edges, x))
    assert_same_times(
        lf.searchsorted(WEEK, lazy, "right").compute(), np.searchsorted(edges, x, "right")
    )
    assert lf.repeat(lazy, 2).dtype == x.dtype
    assert_same_times(lf.repeat(lazy, 2).compute(), np.repeat(x, 2))
    with pytest.raises(TypeError, match="times and numbers"):
        lf.bucketize(lazy, [1, 2])


@pytest.mark.costly
def test_long_arrays_on_each_cpu(cpu, rng):
    edges = np.sort(rng.integers(-(10**6), 10**6, 20_000)).view("M8[h]")  # Too large for the IR.
    edges.flags.writeable = edges.base.flags.writeable = False

    def function(t):
        return np.searchsorted(edges, t), t.astype("M8[M]"), t - t.astype("M8[D]"), t.max()

    t = rng.integers(-(2**32), 2**32, 300_001).view("M8[s]")
    for got, wanted in zip(lf.jit(function)(t), function(t), strict=True):
        assert_same_times(got, wanted)
    t[-1] = np.datetime64(LATEST, "s")
    with pytest.raises(OverflowError, match=f"whose count is {LATEST}"):
        lf.jit(lambda t: t.astype("M8[ms]"))(t)


@pytest.mark.cheap
def test_text_never_wraps_around():
    texts = ["3000-01-01", "3000-01-01T00:00:00.000000001", "1969-12-31T23:59:59.5", "NaT"]
    for unit in ("Y", "W", "15m", "s", "us"):
        assert_same_times(lf.asarray(texts, f"M8[{unit}]"), np.array(texts, f"M8[{unit}]"))
    for dtype in ("M8[ns]", "M8"):
        with pytest.raises(OverflowError, match=r"3000-01-01, which datetime64\[ns\] cannot hold"):
            lf.asarray(texts, dtype)


@pytest.mark.cheap
def test_the_compiler_and_the_runtime_have_one_calendar():
    """Neither may import the other, so each has its own arithmetic."""
    assert (units.NAT, units.LATEST) == (attoseconds.NAT, attoseconds.MAX_TICKS)
    assert dtypes.ZONE == ZONE
    counts = [0, 1, -1, 59, -14, 789, -4801, 10**9 + 7, -(10**15), units.LATEST, -units.LATEST]
    names = [*attoseconds.LENGTHS, "3M", "15m"]
    for kind, old, new in itertools.product("Mm", names, names):
        source, target = np.dtype(f"{kind}8[{old}]"), np.dtype(f"{kind}8[{new}]")
        assert units.unit_of(source).length == attoseconds.tick_length(source)
        instants = attoseconds.attoseconds_of(np.array(counts).view(source))
        for count, instant in zip(counts, instants, strict=True):
            try:
                floor, lost = units.floored(count, source, target)
            except TypeError:  # The ratio of the units needs more than 64 bits.
                continue
            assert floor + bool(lost) == attoseconds.ticks_up(instant, target)
