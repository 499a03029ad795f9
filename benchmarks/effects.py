"""Times what it costs that `jit` updates arguments and reads outside state, in turns with NumPy.

`make bench-effects` runs it. LINFUSE_CPU=x86-64-v3 gives the figures for AVX2.
"""

import argparse
import statistics
import timeit
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from formatting import figure, table
from machine import describe

import linfuse as lf

Row = tuple[str, Callable[..., Any], Callable[[], tuple[Any, ...]]]
"""A title, a function, and what makes its arguments."""

GAIN, OFFSET, WEIGHTS = 2.0, 0.5, np.linspace(0, 1, 64)

ROUND_SECONDS = 0.02


def three_globals(x: Any) -> Any:
    return x * WEIGHTS * GAIN + OFFSET


def add_one(x: Any) -> None:
    x += 1


def fill(x: Any) -> None:
    x[np.isnan(x)] = 0


def count(totals: Any, groups: Any) -> None:
    np.add.at(totals, groups, 1)


def many_scans(u: Any) -> Any:
    return sum(np.cumsum(u * i) for i in range(30))


def rows(scale: float) -> Iterator[Row]:
    size, side = int(scale * 5_000_000), int(scale**0.5 * 2_000)
    embeddings = np.ones((int(scale * 2**21), 64))
    yield "reads three globals, 64 elements", three_globals, lambda: (np.ones(64),)
    title = f"two rows of a closed-over table of {figure(embeddings.nbytes, 4, 2**20)} MB"
    yield title, lambda ids: embeddings[ids], lambda: (np.array([7, -7]),)
    for length in (64, size // 50, size):
        yield f"`x += 1`, {length:,} elements", add_one, lambda n=length: (np.ones(n),)  # type: ignore[misc]
    yield (
        f"`x += 1`, {side:,} by {side:,}, Fortran order",
        add_one,
        lambda: (np.ones((side, side)).T,),
    )
    yield f"`x += 1`, every second of {size:,}", add_one, lambda: (np.ones(size)[::2],)
    yield f"`x[np.isnan(x)] = 0`, {size:,} elements", fill, lambda: (np.ones(size),)
    yield f"`np.add.at`, 1,000 of {size:,} totals", count, lambda: (np.ones(size), np.arange(1000))
    yield f"a sum of 30 `cumsum`s of {size:,}", many_scans, lambda: (np.linspace(0, 1, size),)


def peak_bytes(call: Callable[[], Any]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(row: Row, rounds: int) -> list[str]:
    title, function, make = row
    calls = [partial(each, *make()) for each in (function, lf.jit(function))]
    for _ in range(3):
        wanted, got = ([call(), *call.args] for call in calls)
        for a, b in zip(got, wanted, strict=True):
            np.testing.assert_allclose(np.asarray(a, float), np.asarray(b, float), rtol=1e-9)
    number = max(int(ROUND_SECONDS / timeit.timeit(calls[0], number=1)), 1)
    times = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(rounds)]
    theirs, ours = map(statistics.median, zip(*times, strict=True))
    seconds = [figure(theirs, unit=1e-6), figure(ours, unit=1e-6), figure(theirs / ours, 2)]
    return [title, *seconds, *(f"{peak_bytes(call) / 2**20:.0f}" for call in calls)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--scale", type=float, default=1, help="of the large arrays")
    options = parser.parse_args(arguments)
    heads = ["", "NumPy, µs", "linfuse, µs", "speed-up", "NumPy, MB", "linfuse, MB"]
    print(table(heads, [measure(row, options.rounds) for row in rows(options.scale)]))
    print(f"\n{describe(['linfuse', 'numpy'])}")


if __name__ == "__main__":
    main()
