"""Times under jit: as arguments, outside state and results, in Series, and with zones."""

import collections
import dataclasses
import datetime
import enum
import functools
import operator
import time
import timeit
import types
import weakref
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from moments import assert_same_times

import linfuse as lf

HOUR = np.timedelta64(1, "h")
TIMES = np.array(["2024-03-09T23:30", "NaT", "1969-12-31T23:59", "2024-03-10T12:00"], "M8[us]")
KNOWN = TIMES[[0, 2, 3]]
ZONE = "America/New_York"
CUTOFF = datetime.datetime(2024, 3, 10)
PRESENT = "now"
SETTINGS = types.SimpleNamespace(now=CUTOFF, times={"today": CUTOFF})
today = CUTOFF
STAMP, HALF = pd.Timestamp(CUTOFF), "no"
DATES = collections.namedtuple("Dates", "now today")(CUTOFF, CUTOFF)
Limit = enum.Enum("Limit", {"FIRST": CUTOFF})
WORDS, OBJECTS, COLUMN = np.array(["now"]), np.array(["Now"], object), pd.Series(["now"])
PARSE = np.datetime64
PARSERS = {"time": np.datetime64}
KINDS = (np.datetime64, pd.Timestamp)
NAMED_KINDS = collections.namedtuple("Kinds", "of_numpy of_pandas")(*KINDS)
UNITS = {np.datetime64: "us", pd.Timestamp: "ns"}
EVENTS = pd.DataFrame({"start": KNOWN, "today": CUTOFF, "type": ["a", "b", "c"]})
SPANS = pd.DataFrame({"end": ["now"]})
WINDS = pd.Series(["north", "west"])
ASK = operator.methodcaller("now")
STAMPED = np.vectorize(lambda _: np.datetime64("now"))


class Span(enum.Enum):
    OPEN = "now"
    CLOSED = "2024-03-10"

    def end(self):
        return np.datetime64(self.value)

    def age(self):
        return self.seconds()

    def seconds(self):
        return time.time()


@dataclasses.dataclass
class Window:
    today: np.datetime64
    dtype: type = np.datetime64

    def copy(self):
        return self.__class__(self.today)


def checked(value, kind):
    """Of the days up to today."""

    def same(x: np.datetime64) -> pd.Timestamp | None:
        return x

    if not isinstance(value, kind):
        raise TypeError(f"unknown {type(value)}, where today needs {kind}")
    return same(value)


class Frozen:
    def now(self):
        return CUTOFF


FROZEN = Frozen()


def imported_now():
    from numpy import datetime64

    return datetime64(HALF + "w")


def applied(parse, text):
    return parse(text)


def by_default(parse=np.datetime64):
    return parse(HALF + "w")


def passed_on():
    first, text = np.datetime64, HALF + "w"
    second, text = first, text
    return CUTOFF, KNOWN[0] < second(text)


def compared_with_a_call():
    time, text, parse = KNOWN[0], HALF + "w", np.datetime64
    return time < parse(text)


def kept_in_an_object():
    box = types.SimpleNamespace()
    box.parse = pd.Timestamp
    return box.parse(HALF + "w")


def assigned_now():
    times = np.zeros(1, "M8[s]")
    times[0] = HALF + "w"
    return times


def only_tested():
    time, kind = np.datetime64(CUTOFF), np.datetime64
    match time:
        case np.datetime64() if isinstance(time, kind) and isinstance(time, (str, kind)):
            return type(time) is kind and CUTOFF


def zoned(times, library, zone=ZONE):
    series = pd.Series(times).dt.tz_localize("UTC").dt.tz_convert(zone)
    return {"pandas": lambda x: x, "polars": pl.Series, "pyarrow": pa.array}[library](series)


def test_the_dispatcher_and_the_caches_tell_units_apart():
    shifted = lf.jit(lambda t: t + HOUR)
    for _ in range(4):
        for dtype in ("M8[s]", "M8[ms]", "M8[15s]", "m8[s]"):
            x = np.arange(3).view(dtype)
            assert_same_times(shifted(x), x + HOUR)
    assert shifted.cache_info().compiles == 4
    assert shifted._dispatcher.hits == 8
    for dtype in ("M8[s]", "M8[ms]", "int64"):  # The same code, but for the dtype.
        assert lf.jit(lambda t: t[::-1])(np.arange(3).view(dtype)).dtype == dtype


def test_out_must_have_the_unit(target):
    shifted, out = lf.jit(lambda t: t + HOUR), np.empty_like(TIMES)
    for _ in range(3):
        assert shifted(TIMES, out=out) is out
    assert_same_times(out, TIMES + HOUR)
    for dtype in ("M8[ms]", "int64"):
        with pytest.raises(TypeError, match="the result's dtype"):
            shifted(TIMES, out=np.empty(4, dtype))


def test_updates_in_place(target):
    def update(t, late):
        t += HOUR
        t[np.isnat(t)] = np.datetime64("2000-01")
        t[[0, 2]] = late
        t[1:].sort()
        np.minimum(t, late, out=t)
        t.view("int64")[0] += 1

    ours, theirs, late = TIMES.copy(), TIMES.copy(), np.datetime64("2020-01-01T00:00:00.0000015")
    lf.jit(update)(ours, late)
    update(theirs, late)
    assert_same_times(ours, theirs)


def test_outside_times_are_read_on_each_call():
    state = {}
    shifted = lf.jit(lambda t: (t + state["step"], state["starts"][1:] - t[0]))
    for step in (HOUR, np.timedelta64(60, "m"), np.timedelta64(2, "h")):
        for unit in ("D", "s"):
            state.update(step=step, starts=np.arange(3).view(f"M8[{unit}]"))
            for _ in range(3):
                state["starts"] += np.timedelta64(1, "D")
                days = TIMES.astype("M8[D]")
                for got, wanted in zip(shifted(days), shifted.__wrapped__(days), strict=True):
                    assert_same_times(got, wanted)


def test_python_still_has_the_values_of_outside_times():
    def function(x):
        return x * KNOWN[0].item().year + len(np.datetime_as_string(KNOWN)[1])

    assert lf.jit(function)(np.ones(2)).tolist() == function(np.ones(2)).tolist()


def test_equal_static_times_of_two_units_are_told_apart():
    shifted = lf.jit(lambda t, step: t + step, static_argnames="step")
    days = TIMES.astype("M8[D]")
    for step, unit in ((pd.Timedelta(1, "s").as_unit(x), x) for x in ("s", "ns")):
        assert shifted(days, step).dtype == shifted(days, step.asm8).dtype == f"M8[{unit}]"


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize(
    "scalar, same",
    [
        (np.datetime64("2024-03"), np.datetime64("2024-03")),
        (np.datetime64("NaT", "s"), np.datetime64("NaT", "s")),
        (CUTOFF, np.datetime64(CUTOFF)),
        (CUTOFF.date(), np.datetime64(CUTOFF.date())),
        (pd.Timestamp(5, unit="ns"), np.datetime64(5, "ns")),
        (pd.NaT, np.datetime64("NaT", "us")),
    ],
    ids=repr,
)
def test_scalars_as_arguments_and_constants(target, scalar, same):
    def function(t, when):
        return (
            t < when,
            when <= t,
            t - when,
            when - t,
            np.maximum(t, when),
            np.where(t == t, t, when),
        )

    for results in (lf.jit(function)(TIMES, scalar), lf.jit(lambda t: function(t, scalar))(TIMES)):
        for got, wanted in zip(results, function(TIMES, same), strict=True):
            assert_same_times(got, wanted)


@pytest.mark.parametrize("step", [datetime.timedelta(minutes=90), pd.Timedelta(90, "m")], ids=repr)
def test_pythons_durations(step):
    def function(t, step):
        return step + t, (t - t[0]) / step, step * np.arange(t.shape[0]), step / (t - t[2] + HOUR)

    for results in (lf.jit(function)(KNOWN, step), lf.jit(lambda t: function(t, step))(KNOWN)):
        for got, wanted in zip(results, function(KNOWN, pd.Timedelta(step).asm8), strict=True):
            np.testing.assert_array_equal(got, wanted)


def test_a_new_value_of_a_scalar_does_not_compile():
    recent = lf.jit(lambda t, now, age: isinstance(now, datetime.datetime) and t > now - 2 * age)
    found = [recent(TIMES, CUTOFF, datetime.timedelta(minutes=k)).sum() for k in (1, 20, 10**8)]
    assert (found, recent.cache_info().compiles) == ([1, 2, 3], 1)


@pytest.mark.cheap
@pytest.mark.parametrize(
    "function, scalar",
    [
        (lambda x: x.year, CUTOFF),
        (lambda x: f"{x}", CUTOFF),
        (lambda x: x in {CUTOFF}, CUTOFF),
        (lambda x: x + datetime.timedelta(hours=5), CUTOFF.date()),
        (lambda x: x == CUTOFF, CUTOFF.date()),
        (lambda x: x + datetime.timedelta(1), CUTOFF.replace(tzinfo=zoneinfo.ZoneInfo(ZONE))),
        (lambda x: x * 0.3, datetime.timedelta(microseconds=2)),
    ],
)
def test_what_python_computes_in_its_own_way_is_refused(function, scalar):
    with pytest.raises(TypeError, match="is not supported on a traced datetime"):
        lf.jit(function)(scalar)


@pytest.mark.parametrize("kind", [datetime.timedelta, pd.Timedelta])
def test_scalar_durations_divide_as_their_classes_do(kind):
    def function(a, b, n):
        return a / b, a // b, a % b, a // n, a // np.int64(2), np.int64(2) * a

    jitted = lf.jit(function)
    for a, b, n in ((-7, 2, 2), (7, -2, -2), (-7, -2, -2), (6, 3, 3), (-6, 4, 3)):
        given = kind(microseconds=a), kind(microseconds=b), n
        assert [x[()] for x in jitted(*given)] == list(function(*given))
    for b, n in ((0, 1), (1, 0)):
        with pytest.raises(ValueError, match="divided by zero"):
            jitted(kind(microseconds=1), kind(microseconds=b), n)


def test_the_extrema_of_a_pandas_series_are_its_scalars():
    def function(d):
        assert isinstance(d.min(), pd.Timedelta)
        return d.min() // 2, d.min() / 2, d.min() * 0.5, d.max() / d.min()

    series = pd.Series(np.array([-7, "NaT", 5], "m8[s]"))
    assert [x[()] for x in lf.jit(function)(series)] == list(function(series))
    assert np.isnat(lf.jit(lambda d: d.min() // 2)(series[1:2]))


def test_pandas_nat_is_a_duration_where_pandas_takes_it_for_one():
    def function(s, d):
        return d + pd.NaT, d - pd.NaT, s + pd.NaT, s - pd.NaT

    given = pd.Series(KNOWN), pd.Series(KNOWN - KNOWN[0])
    for got, wanted in zip(lf.jit(function)(*given), function(*given), strict=True):
        assert_same_times(got, wanted.to_numpy())


def test_a_polars_series_of_milliseconds_takes_pythons_scalars():
    def function(s):
        return s - s.min(), s + DAY, CUTOFF - s

    series = pl.Series(KNOWN.astype("M8[ms]"))
    for got, wanted in zip(lf.jit(function)(series), function(series), strict=True):
        assert_same_times(got, wanted.to_numpy())
    with pytest.raises(ValueError, match="whole number of that unit"):
        lf.jit(lambda s: s + datetime.timedelta(microseconds=1))(series)


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_polars_series_divides_by_a_duration(unit):
    def function(d):
        return d / datetime.timedelta(hours=1), d / d

    series = pl.Series((TIMES - TIMES[0]).astype(f"m8[{unit}]"))
    for got, wanted in zip(lf.jit(function)(series), function(series), strict=True):
        np.testing.assert_allclose(got, wanted.to_numpy(), rtol=1e-15)


def test_a_refusal_cannot_be_caught():
    def function(t):
        try:
            return t + 1
        except TypeError:
            return t

    with pytest.raises(TypeError, match="times and numbers"):
        lf.jit(function)(TIMES)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_zoned_columns_are_instants_and_keep_their_zone(library):
    column, edges = zoned(TIMES, library), zoned(np.sort(KNOWN), "pandas", "Asia/Tokyo")
    for _ in range(3):
        assert lf.bucketize(TIMES, np.sort(KNOWN)).tolist() == [1, 3, 0, 2]
        assert lf.bucketize(column, edges).tolist() == [1, 3, 0, 2]
    assert lf.bucketize(column, list(edges)).tolist() == [1, 3, 0, 2]
    assert lf.bucketize(column, lf.quantiles(edges, 2)).tolist() == [0, 1, 0, 1]
    assert lf.jit(lf.bucketize)(column, edges).tolist() == [1, 3, 0, 2]
    for got, wanted in ((lf.sort(column), np.sort(TIMES)), (lf.repeat(column, 2), TIMES.repeat(2))):
        assert type(got).__module__.startswith(library)
        assert pa.array(got).equals(pa.array(zoned(wanted, library)))
    assert lf.argsort(lf.sort(column)).tolist() == [0, 1, 2, 3]
    assert str(pa.array(lf.sort(zoned(TIMES, library, "Asia/Tokyo"))).type.tz) == "Asia/Tokyo"
    for naive, other in ((TIMES, edges), (TIMES, lf.quantiles(edges, 2)), (column, np.sort(KNOWN))):
        with pytest.raises(TypeError, match="a naive time is no instant"):
            lf.bucketize(naive, other)


@pytest.mark.cheap
@pytest.mark.parametrize(
    "function",
    [
        lambda s: s.astype("M8[D]"),
        lambda s: np.asarray(s).astype("M8[us]"),
        lambda s: np.asarray(s, "M8[us]"),
        lambda s: np.asarray(s).view("M8[us]"),
        lambda s: s.dt.hour,
        lambda s: s.dtype == KNOWN.dtype,
        lambda s: s > CUTOFF,
        lambda s: s - KNOWN,
        lambda s: np.concatenate([s, KNOWN]),
        lambda s: np.stack([s, s]),
        lambda s: np.zeros(3, "M8[us]").at[:].set(s),
        lambda s: np.where(np.isnat(s), *[CUTOFF.replace(tzinfo=datetime.UTC)] * 2),
    ],
)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_zone_is_never_lost(library, function):
    with pytest.raises(TypeError):
        lf.jit(function)(zoned(KNOWN, library))


def test_out_cannot_take_a_zone():
    with pytest.raises(TypeError, match="have a zone"):
        lf.sort(zoned(KNOWN, "pandas"), out=np.empty_like(KNOWN))


DAY = datetime.timedelta(1)
ON_SERIES = {
    "compare": lambda s, when: (s > when, when >= s, s != s, s == when),
    "shift": lambda s, when: (s + DAY, DAY + s, s - DAY),
    "differences": lambda s, when: (s - when, when - s, abs(s - s.min())),
    "ratios": lambda s, when: ((s - when) / DAY, (s - when) % DAY, (s - when) * 2.5),
    "floors": lambda s, when: ((s - when) // DAY, (s - when) // 7),
    "extrema": lambda s, when: (s.max(), s - (s.max() - DAY)),
    "missing": lambda s, when: (s.isna(), s.fillna(when)),
    "select": lambda s, when: (s[1:], s[1:] > when),
    "units": lambda s, when: ((s - when).astype("m8[s]"), s.astype("int64"), (s - when) + HOUR),
    "days": lambda s, when: (s.astype("M8[D]"),),
    "dates": lambda s, when: (s == CUTOFF.date(),),
    "values": lambda s, when: (s.values,),
    "others": lambda s, when: ((s - when).sum(), s.clip(when), s.mean()),
}
REFUSED_BY_PANDAS = ("days", "dates", "others")


def as_arrow(x):
    if isinstance(x, pl.Series):
        return x.to_arrow()
    is_scalar = not hasattr(x, "__len__") or getattr(x, "ndim", 1) == 0
    return pa.array(
        [x[()] if isinstance(x, np.ndarray) else x] if is_scalar else x, from_pandas=True
    )


@pytest.mark.sampled
@pytest.mark.parametrize("name", ON_SERIES)
@pytest.mark.parametrize("times", [TIMES, KNOWN, KNOWN.astype("M8[ms]")], ids=["NaT", "us", "ms"])
@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("zone", [None, ZONE])
def test_a_series_gives_what_its_library_gives_or_is_refused(library, times, zone, name):
    series = zoned(times, library) if zone else {"pandas": pd, "polars": pl}[library].Series(times)
    if library == "polars" and name in ("days", "units"):
        pytest.skip("a Series of Polars has no astype")
    when = CUTOFF.replace(tzinfo=zone and zoneinfo.ZoneInfo(zone))
    try:
        results = lf.jit(ON_SERIES[name])(series, when)
    except (TypeError, ValueError):
        is_expected = name in REFUSED_BY_PANDAS or (name == "floors" and times is TIMES)
        is_needed = name in ("compare", "shift") and times is KNOWN
        assert is_expected if library == "pandas" else not is_needed
        return
    for got, wanted in zip(results, ON_SERIES[name](series, when), strict=True):
        got, wanted = as_arrow(got), as_arrow(wanted)
        assert got.to_pylist() == wanted.to_pylist()
        assert len(got) == 1 or got.type == wanted.type


@pytest.mark.cheap
def test_polars_units_are_not_mixed():
    fine, coarse = pl.Series(KNOWN), pl.Series(KNOWN.astype("M8[ms]"))
    for function in (operator.lt, operator.sub):
        with pytest.raises(TypeError, match=r"datetime64\[us\] and datetime64\[ms\]"):
            lf.jit(function)(fine, coarse)


def test_frames_of_times():
    frame = pd.DataFrame({"start": KNOWN, "end": KNOWN + HOUR})
    assert_same_times(lf.jit(lambda f: f - CUTOFF)(frame), (frame - CUTOFF).to_numpy())
    for other in (KNOWN.astype("M8[s]"), [1, 2, 3], zoned(KNOWN, "pandas")):
        with pytest.raises(TypeError, match="which no one dtype holds"):
            lf.sort(frame.assign(end=other))


def test_export_takes_times_only_as_counts(tmp_path):
    path = tmp_path / "hour.lf"
    with pytest.raises(TypeError, match=r"t is datetime64\[us\]; pass and return their counts"):
        lf.jit(lambda t: t > t[0]).export(path, KNOWN)
    with pytest.raises(TypeError, match="a result is datetime64"):
        lf.jit(lambda n: n.astype("M8[s]")).export(path, np.arange(3))


@pytest.mark.costly
def test_an_exported_function_may_use_times_inside(tmp_path):
    edges = np.sort(KNOWN).astype("M8[D]")
    function = lf.jit(lambda n: lf.bucketize(n.astype("M8[us]"), edges))
    function.export(tmp_path / "bins.lf", KNOWN.view("int64"))
    loaded = lf.load(tmp_path / "bins.lf")
    assert loaded(TIMES.view("int64")).tolist() == [2, 3, 1, 3]
    for given in (TIMES, list(TIMES)):
        with pytest.raises(TypeError):
            loaded(given)


def test_ir_names_its_times():
    text = lf.jit(lambda t: t - t[0]).lower(KNOWN).ir()
    assert_same_times(lf.compile(text)(KNOWN), KNOWN - KNOWN[0])
    for given in (KNOWN.astype("M8[s]"), zoned(KNOWN, "pandas"), [1, 2]):
        with pytest.raises(TypeError, match=r"must be datetime64\[us\]"):
            lf.compile(text)(given)
    for name in ("float64", "datetime64[0s]", "datetime64[days]", "datetime64[9999999999s]"):
        with pytest.raises(ValueError, match="time must be on i64, and name a dtype"):
            lf.compile(text.replace("datetime64[us]", name))


@pytest.mark.parametrize(
    "now",
    [
        lambda: datetime.datetime.now(),
        lambda: datetime.datetime.now(datetime.UTC),
        lambda: datetime.date.today(),
        lambda: pd.Timestamp.now(),
        lambda: pd.Timestamp("now"),
        lambda: pd.to_datetime("today"),
        lambda: np.datetime64("now"),
        lambda: np.datetime64("Now"),
        lambda: np.datetime64(PRESENT),
        lambda: np.array(["today"], "M8[D]"),
        lambda: pd.Period.now("D"),
        lambda: pd.date_range(end="today", periods=1)[0],
        lambda: datetime.datetime.now() - SETTINGS.now,
        lambda: time.time(),
        lambda: time.strftime("%H"),
        lambda: time.clock_gettime(time.CLOCK_REALTIME),
        datetime.datetime.now,
        pd.Timestamp.now,
        lambda: CUTOFF.now(),
        lambda: CUTOFF.date().today(),
        lambda: STAMP.now("UTC"),
        lambda: DATES.now.now(),
        lambda: Limit.FIRST.value.today(),
        lambda: KNOWN[0].item().now(),
        lambda: [clock() for clock in [CUTOFF.now]],
        lambda: getattr(CUTOFF, HALF + "w")(),
        lambda: time.perf_counter(),
        lambda: time.monotonic_ns(),
        lambda: time.process_time(),
        lambda: time.thread_time(),
        timeit.default_timer,
        lambda: np.datetime64(HALF + "w"),
        lambda: np.datetime64(f"{HALF}w".encode(), "s"),
        lambda: np.datetime64(*[HALF + "w"]),
        lambda: PARSE(HALF + "w"),
        lambda: pd.Timestamp(ts_input=HALF + "w"),
        lambda: list(map(np.datetime64, [HALF + "w"])),
        (lambda parse: lambda: parse(HALF + "w"))(pd.Timestamp),
        imported_now,
        lambda: applied(np.datetime64, HALF + "w"),
        lambda: applied(text=HALF + "w", parse=pd.Timestamp),
        lambda: PARSERS["time"](HALF + "w"),
        lambda: PARSERS.get("time")(HALF + "w"),
        lambda: isinstance(STAMP, KINDS) and KINDS[0](HALF + "w"),
        lambda: NAMED_KINDS.of_pandas(HALF + "w"),
        lambda: [parse(HALF + "w") for parse in (np.datetime64, str)],
        lambda: {"time": pd.Timestamp}["time"](HALF + "w"),
        lambda: (np.datetime64 if HALF else str)(HALF + "w"),
        lambda: functools.partial(np.datetime64, HALF + "w")(),
        lambda: max([HALF + "w", "2000"], key=np.datetime64),
        lambda: getattr(np, "datetime" + "64")(HALF + "w"),
        lambda: pd.Series([HALF]).add("w").map(pd.Timestamp)[0],
        (lambda parse: lambda: list(map(parse, [HALF + "w"])))(pd.Timestamp),
        by_default,
        passed_on,
        compared_with_a_call,
        kept_in_an_object,
        assigned_now,
        lambda: type(STAMP)(HALF + "w"),
        lambda: STAMP.__class__(HALF + "w"),
        lambda: KNOWN.dtype.type(HALF + "w"),
        lambda: applied(KNOWN.dtype.type, HALF + "w"),
        lambda: np.array("2020,NOW".split(","), "M8[s]"),
        lambda: pd.to_datetime(COLUMN)[0],
        lambda: pd.to_datetime(COLUMN.str[:2] + "w")[0],
        lambda: OBJECTS.astype("M8[s]"),
        lambda: pd.to_datetime([HALF + "w"]),
        lambda: np.array([HALF + "w"]).astype("M8[s]"),
        lambda: np.array(HALF + "w", KNOWN.dtype),
        lambda: WORDS.astype("M8[s]"),
        lambda: applied(np.datetime64, "now-7d".partition("-")[0]),
        lambda: applied(np.datetime64, "".join(map(chr, b"\x6e" + bytes([111, 119])))),
        lambda: applied(np.datetime64, "".join(reversed("yadot"))),
        lambda: np.busday_count("2024-01-01", "today"),
        lambda: (EVENTS.start < PRESENT).sum(),
        lambda: len(EVENTS[EVENTS["start"] < "today"]),
        lambda: len(EVENTS.query("start < 'now'")),
        lambda: SPANS.astype("M8[s]").size,
        lambda: Span.OPEN.end(),
        lambda: Span.CLOSED.age(),
        lambda: STAMPED([1]),
        lambda: (EVENTS.start.dropna() < "now-7d".partition("-")[0]).sum(),
        lambda: (EVENTS.start.dropna() < f"{HALF}w").sum(),
        lambda: applied(np.datetime64, "now_utc"[:3]),
        lambda: applied(np.datetime64, "north"[:2] + "west"[0]),
        lambda: applied(np.datetime64, bytes([110, 111, 119])),
        lambda: ASK(CUTOFF),
        lambda: (EVENTS.start.dropna() < "north"[:2] + "west"[0]).sum(),
        lambda: pd.Series(["north"]).str[:2].add("west"[0]).astype("M8[s]").size,
        lambda: np.array(["north"]).astype("U2").__add__("west"[0]).astype("M8[s]"),
        lambda: np.str_("north"[:2] + "west"[0]).astype("M8[s]"),
        lambda: (WINDS.str[:2].iloc[0] + WINDS.str[:1].iloc[1:]).astype("M8[s]").size,
    ],
)
def test_the_clock_is_read_in_each_call(now, capsys):
    def noting(x):
        print(now())
        return x + 1

    jitted = lf.jit(noting)
    assert [jitted(np.zeros(2)).tolist() for _ in range(4)] == [[1, 1]] * 4
    assert len(capsys.readouterr().out.splitlines()) == 4


@pytest.mark.parametrize(
    "stored",
    [
        lambda: today,
        lambda: SETTINGS.now,
        lambda: SETTINGS.times["today"],
        lambda: DATES.today,
        lambda: FROZEN.now(),
        (lambda parse: lambda: parse("2024-03-10"))(pd.Timestamp),
        lambda: np.datetime64(f"{CUTOFF.year}-03-10"),
        lambda: isinstance(STAMP, pd.Timestamp) and pd.Timestamp(f"{CUTOFF.year}-03-10"),
        lambda: isinstance(STAMP, np.datetime64 | pd.Timestamp) and CUTOFF,
        lambda: isinstance(STAMP, KINDS) and CUTOFF,
        lambda: np.issubdtype(KNOWN.dtype, np.datetime64) and CUTOFF,
        lambda: KNOWN.dtype.type in (np.datetime64, np.timedelta64) and CUTOFF,
        lambda: np.array(["2024-03-10"], dtype=np.datetime64)[0],
        lambda: np.array(["2024-03-10"]).astype(np.datetime64)[0],
        lambda: min(pd.Timestamp.max, STAMP).to_pydatetime(),
        lambda: type(STAMP).__name__ and KNOWN.dtype.type("2024-03-10"),
        only_tested,
        lambda: checked(STAMP, pd.Timestamp),
        lambda: UNITS[type(STAMP)] and UNITS[KNOWN.dtype.type] and CUTOFF,
        lambda: np.array([CUTOFF], Window(CUTOFF).copy().dtype)[0],
        lambda: pd.Series(["2024-03-10"]).map(pd.Timestamp)[0],
        lambda: EVENTS.select_dtypes(np.datetime64).today.max(),
        lambda: EVENTS[["today", "type"]].iloc[0, 0] and EVENTS["today"].max(),
        lambda: EVENTS.sort_values("today").shape and EVENTS.today.max(),
        lambda: Span.CLOSED.value,
        lambda: (
            np.iinfo("i8").min and STAMP + pd.DateOffset(**dict.fromkeys(("months", "days"), 0))
        ),
        lambda: pd.date_range("2024-03-01", periods=10, freq="D").max(),
        lambda: isinstance(KNOWN, np.ndarray) and dict.fromkeys(("month", "day"), CUTOFF)["day"],
        lambda: {"unknown": 0, "price_now": 1, "to a day": CUTOFF}["to a day"],
    ],
)
def test_a_variable_that_is_named_like_a_clock_is_none(stored, capsys):
    def is_late(t):
        print("tracing")
        return t > np.datetime64(stored())

    jitted = lf.jit(is_late)
    assert [jitted(KNOWN).tolist() for _ in range(3)] == [[False, False, True]] * 3
    assert capsys.readouterr().out == "tracing\n"


@pytest.mark.parametrize("kinds", [np.datetime64, KINDS], ids=["class", "tuple"])
def test_a_class_that_is_an_argument_may_read_the_clock(kinds, capsys):
    def noting(x, kinds):
        print(kinds[0](HALF + "w") if isinstance(kinds, tuple) else kinds(HALF + "w"))
        return x + 1

    jitted = lf.jit(noting, static_argnames="kinds")
    assert [jitted(np.zeros(2), kinds).tolist() for _ in range(4)] == [[1, 1]] * 4
    assert len(capsys.readouterr().out.splitlines()) == 4


@pytest.mark.parametrize(
    "now", [lambda t: t.dtype.type("now"), lambda t: np.array(["now"]).astype(t.dtype)]
)
def test_an_arguments_dtype_may_read_the_clock(now, capsys):
    def ages(t):
        print("tracing")
        return now(t) - t

    jitted = lf.jit(ages)
    assert all((jitted(KNOWN) > HOUR).all() for _ in range(4))
    assert capsys.readouterr().out == "tracing\n" * 4


def test_the_search_for_the_word_keeps_no_array():
    left = types.SimpleNamespace()

    def function(x):
        left.sort = np.sort
        return x + 1

    lf.jit(function)(np.zeros(2))
    words = np.array(["b", "a"])
    assert left.sort(words).tolist() == ["a", "b"]
    reference = weakref.ref(words)
    del words
    assert reference() is None


def test_an_age_goes_by_the_present_time():
    age = lf.jit(lambda born: datetime.datetime.now() - born)
    born = np.array(["2000-01-01"], "M8[us]")
    assert age(born) < age(born) < age(born)


def test_the_classes_of_times_serve_as_they_do_outside():
    def shifted(t, day):
        assert isinstance(day, datetime.date) and not isinstance(day, datetime.datetime)
        assert np.issubdtype(t.dtype, np.datetime64) and t.dtype.type is np.datetime64
        start = datetime.datetime.fromisoformat("2024-01-01") + datetime.timedelta(1)
        assert type(pd.Timestamp(start)) is pd.Timestamp and pd.Timestamp.max.year > start.year
        assert type(start) is datetime.datetime and start > datetime.datetime.min
        return t - np.datetime64(start), t > np.datetime64("2024-03"), t > pd.Timestamp(2024, 2, 1)

    given = np.array(["2024-02-15", "2024-03-15"], "M8[us]"), datetime.date(2024, 1, 1)
    for got, wanted in zip(lf.jit(shifted)(*given), shifted(*given), strict=True):
        np.testing.assert_array_equal(got, wanted.astype(got.dtype))


def test_a_refused_conversion_names_the_way_out():
    zoned = pd.Series(pd.to_datetime(["2024-01-01"], utc=True))
    with pytest.raises(TypeError, match="tz_localize"):
        lf.jit(lambda t: np.asarray(t).astype("M8[D]"))(zoned)
    with pytest.raises(TypeError, match="got float64; convert that to int64"):
        lf.astype(np.ones(2), "m8[m]")
