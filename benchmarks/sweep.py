"""Times operations beside NumPy's at sizes from 100 to 10^8, and fails if linfuse falls behind.

The calls are in sweep_forms.py. At each size the result is checked against NumPy's, and then the
two take turns in short rounds, so that noise hits both; the medians count. Large sizes get fewer
rounds, down to one. If NumPy takes a second or more, its call for the check is the only one timed.
There are three kinds of miss:

- Wrong: the result differs from NumPy's.
- Slow: linfuse takes longer than NumPy by more than 10% plus 2 microseconds.
- Growth: from one size to the next, the time for a unit of work grows by over twice as much as
  leaving a cache explains. That is the larger of NumPy's growth and that of a plain copy of as
  many bytes, and at least 1.

The sizes of an apparent miss are measured again with more rounds, and the second figure stands,
better or worse. The table holds speed-ups over NumPy, with the misses in bold.
"""

import argparse
import itertools
import math
import statistics
import sys
import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import machine
import numpy as np
from formatting import figure, table
from sweep_forms import FORMS, Call, Data, Form
from workloads import is_within

DTYPES = ("float32", "float64", "int32", "int64")
SIZES = sorted([10**power for power in range(2, 9)] + [3 * 10**power for power in range(2, 8)])

SLOWER_BY, SLOWER_SECONDS = 1.1, 2e-6
GROWTH_SLACK = 2
"""Sizes are 3 times apart or more, so this catches a cost that is quadratic in the work."""
ROUND_SECONDS = 5e-4
ONCE_SECONDS = 1
BEYOND_CACHES = 128 << 20
"""The time of a longer copy is scaled from that of so many bytes."""
CHUNK = 1 << 16
"""Results are compared in pieces that fit in a cache, which also spares a third array."""


class Effort(NamedTuple):
    """Rounds stop at `most`, or after `seconds` if there have been the `fewest`."""

    fewest: int
    most: int
    seconds: float


FIRST, AGAIN = Effort(1, 7, 0.1), Effort(3, 31, 0.4)
"""Chosen so that a whole sweep takes minutes."""


class Point(NamedTuple):
    numpy: float
    own: float
    is_right: bool = True


class Miss(NamedTuple):
    sizes: tuple[int, ...]
    text: str


class Series(NamedTuple):
    points: dict[int, Point]
    misses: list[Miss]


def agrees(got: Any, wanted: Any, epsilons: int) -> bool:
    got, wanted = np.asarray(got), np.asarray(wanted)
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return False
    is_same: Callable[[Any, Any], bool] = np.array_equal
    if epsilons and wanted.dtype.kind == "f":
        is_same = partial(is_within, tolerance=epsilons * float(np.finfo(wanted.dtype).eps))
    got, wanted = got.ravel(), wanted.ravel()
    return all(
        is_same(got[n : n + CHUNK], wanted[n : n + CHUNK]) for n in range(0, got.size, CHUNK)
    )


def in_turns(calls: Sequence[Call], effort: Effort) -> list[float]:
    """The median seconds of each call."""
    times: list[list[float]] = [[] for _ in calls]
    deadline = perf_counter() + effort.seconds
    for done in range(effort.most):
        if done >= effort.fewest and perf_counter() > deadline:
            break
        for call, seconds in zip(calls, times, strict=True):
            count = math.ceil(ROUND_SECONDS / min(seconds)) if seconds else 1
            seconds.append(timeit.timeit(call, number=count) / count)
    return [statistics.median_low(seconds) for seconds in times]


def measure(form: Form, data: Data, size: int, effort: Effort) -> Point:
    calls = form.calls(data, size)
    start = perf_counter()
    wanted = calls.numpy()
    once = perf_counter() - start
    is_right = agrees(calls.own(), wanted, form.epsilons)
    del wanted
    if once >= ONCE_SECONDS:
        return Point(once, in_turns([calls.own], effort)[0], is_right)
    numpy, own = in_turns(calls, effort)
    return Point(numpy, own, is_right)


def misses(form: Form, points: dict[int, Point], copies: dict[int, float]) -> Iterator[Miss]:
    """`copies` has the seconds of a plain copy at each size."""
    for size, (numpy, own, is_right) in points.items():
        if not is_right:
            yield Miss((size,), f"wrong at {size:,}")
        elif own > SLOWER_BY * numpy + SLOWER_SECONDS:
            times = " against ".join(figure(seconds, unit=1e-6) for seconds in (own, numpy))
            yield Miss((size,), f"slow at {size:,}: {times} µs")
    for small, large in itertools.pairwise(points):
        work = math.log(large, small) if form.is_logarithmic else large / small
        growth = points[large].own / points[small].own / work
        explained = max(1, points[large].numpy / points[small].numpy / work)
        if not form.is_logarithmic:
            explained = max(explained, copies[large] / copies[small] / work)
        if growth > GROWTH_SLACK * explained:
            factors = f"{growth:.1f} times for a unit of work, where caches explain {explained:.1f}"
            yield Miss((small, large), f"growth from {small:,} to {large:,}: {factors}")


def series(form: Form, at: Callable[[int, Effort], Point], copies: dict[int, float]) -> Series:
    points = {size: at(size, FIRST) for size in copies if form.smallest <= size <= form.largest}
    # A wrong result is no noise, so it gets no second try.
    final = {size for size, point in points.items() if not point.is_right}
    while True:
        found = list(misses(form, points, copies))
        # A new figure can put a neighbouring step in doubt, hence the loop.
        doubtful = {size for miss in found for size in miss.sizes} - final
        if not doubtful:
            return Series(points, found)
        points |= {size: at(size, AGAIN) for size in sorted(doubtful)}
        final |= doubtful


def copy_seconds(form: Form, data: Data, sizes: list[int]) -> dict[int, float]:
    """Of a copy that touches as many bytes as the call does at each size."""
    probe = min(sizes[-1], 10**4)
    call = form.calls(data, max(probe, form.smallest)).numpy
    assert isinstance(call, partial)
    arrays = [x for x in (*call.args, call()) if isinstance(x, np.ndarray)]
    each = sum(x.nbytes for x in arrays) / max(probe, form.smallest) / 2
    source, target = np.ones((2, min(math.ceil(each * sizes[-1]), BEYOND_CACHES)), np.uint8)
    lengths = {size: min(math.ceil(each * size), len(source)) for size in sizes}
    return {
        size: in_turns([partial(np.copyto, target[:n], source[:n])], FIRST)[0] * each * size / n
        for size, n in lengths.items()
    }


def sweep(forms: list[Form], dtype: str, sizes: list[int]) -> list[Series]:
    print(f"Sweeping {dtype}", file=sys.stderr)
    data = Data(dtype, sizes[-1])
    return [
        series(form, partial(measure, form, data), copy_seconds(form, data, sizes))
        for form in forms
    ]


def _cell(group: Sequence[Series], size: int) -> str:
    """The worst speed-up in a group."""
    points = [one.points[size] for one in group if size in one.points]
    text = figure(min((point.numpy / point.own for point in points), default=None), 2)
    is_missed = any(miss.sizes[-1] == size for one in group for miss in one.misses)
    return f"**{text}**" if is_missed else text


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("operators", nargs="*", help="sweep only these")
    add("--dtype", action="append", choices=DTYPES, help="only this one; may be repeated")
    add("--largest", type=float, default=SIZES[-1], help="stop at this size, such as 1e6")
    add("--each-dtype", action="store_true", help="print a row for each dtype, not for the worst")
    options = parser.parse_args(arguments)
    known = list(dict.fromkeys(form.operator for form in FORMS))
    if not set(options.operators) <= set(known):
        parser.error(f"no such operator; there are {', '.join(known)}")
    sizes = [size for size in SIZES if size <= options.largest]
    if not sizes:
        parser.error(f"--largest must be at least {SIZES[0]}")
    forms = [form for form in FORMS if form.operator in (options.operators or known)]
    swept = {dtype: sweep(forms, dtype, sizes) for dtype in options.dtype or DTYPES}

    rows, missed = [], []
    for place, form in enumerate(forms):
        name = f"{form.operator} {form.variant}".strip()
        each = {f"{name}, {dtype}": [found[place]] for dtype, found in swept.items()}
        worst = {name: [found[place] for found in swept.values()]}
        for label, group in (each if options.each_dtype else worst).items():
            rows.append([label, *(_cell(group, size) for size in sizes)])
        for label, [one] in each.items():
            if one.misses:
                missed.append(f"- {label}: {'; '.join(miss.text for miss in one.misses)}")
    corner = "speed-up" if options.each_dtype else "speed-up, worst dtype"
    print(table([corner, *(f"{size:.0e}".replace("+0", "") for size in sizes)], rows))
    print(f"\n{machine.describe(['numpy', 'linfuse'])}\n")
    print("\n".join(["Misses:", "", *missed]) if missed else "No misses.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
