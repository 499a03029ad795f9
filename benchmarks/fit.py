"""Times `Bucketizer` in turns with scikit-learn's KBinsDiscretizer, and checks its results.

`make bench-fit` runs it. LINFUSE_CPU=x86-64-v3 gives the figures for AVX2.
"""

import argparse
import resource
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from formatting import figure, table
from machine import describe
from sklearn.preprocessing import KBinsDiscretizer

import linfuse as lf
from linfuse.sklearn import Bucketizer

Row = tuple[str, Callable[[], Any], Callable[[], Any]]

FEW_ROWS, IS_MAC = 200, sys.platform == "darwin"


def medians(functions: Sequence[Callable[[], Any]], rounds: int) -> list[float]:
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds):
        for function, own in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def check(fitted: Bucketizer, x: Any, weights: Any) -> None:
    """The weights are whole numbers, so NumPy's sums of them are exact."""
    bins, count = fitted.transform(x), int(fitted.n_bins_[0])
    for column, edges, found in zip(x.T, fitted.bin_edges_, bins.T, strict=True):
        values, places = np.unique(column, return_inverse=True)
        own = np.bincount(places, weights).astype(float)
        if own[0] > own.sum() / 2:  # It has a bucket to itself, and each cut is at the nearest gap.
            ranks = np.arange(count - 1) * own[1:].sum() / (count - 1)
            wanted = values[1 + np.searchsorted(np.cumsum(own[1:]) - own[1:] / 2, ranks)]
        else:
            ranks = np.arange(1, count) * own.sum() / count
            wanted = values[np.searchsorted(np.cumsum(own), ranks, "right")]
        np.testing.assert_array_equal(edges[1:-1], wanted, strict=True)
        np.testing.assert_array_equal(found, np.searchsorted(wanted, column, "right"))


def peer(bins: int, **options: Any) -> Any:
    method = "averaged_inverted_cdf"  # The default in 1.9. That in 1.7 takes no weights.
    return KBinsDiscretizer(bins, encode="ordinal", quantile_method=method, **options)


def rows_for(title: str, x: Any, bins: int, weights: Any = None) -> list[Row]:
    ours, theirs = Bucketizer(bins), peer(bins, subsample=None)
    fits = [lambda each=each: each.fit(x, sample_weight=weights) for each in (ours, theirs)]
    check(fits[0](), x, weights)
    return [
        (f"fit{title}", fits[0], fits[1]),
        (f"transform{title}", lambda: ours.transform(x), lambda: theirs.transform(x)),
    ]


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if IS_MAC else 1e6 / 1024)


def wide_fit(columns: int, bins: int) -> str:
    """It must run first, so that the process's peak is this fit's."""
    x = np.random.default_rng(0).standard_normal((FEW_ROWS, columns))
    before, start = peak_megabytes(), time.perf_counter()
    Bucketizer(bins).fit(x)
    return (
        f"A fit of {FEW_ROWS} by {columns:,} float64 ({x.nbytes / 1e6:.0f} MB) takes "
        f"{time.perf_counter() - start:.1f} s, and raises the process's peak memory from "
        f"{before:.0f} to {peak_megabytes():.0f} MB."
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"rows": 2_000_000, "columns": 20, "bins": 32, "rounds": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options, rng = parser.parse_args(arguments), np.random.default_rng(0)
    wide = wide_fit(options.rows // 20, options.bins)
    x, bins = rng.standard_normal((options.rows, options.columns), "float32"), options.bins
    weights, chunks = rng.integers(1, 100, len(x)).astype("float64"), np.array_split(x, 20)

    def streamed() -> Any:
        return lf.quantiles(iter(chunks), bins, elementwise=True)

    streamed()
    rows = rows_for("", x, bins)
    default = peer(bins)
    rows.append(("fit, against its default of a subsample", rows[0][1], lambda: default.fit(x)))
    for case in (
        (", Fortran order", np.asfortranarray(x), bins),
        (", float64", rng.standard_normal(x.shape), bins),
        (", heavy tails", rng.standard_cauchy(x.shape).astype("float32"), bins),
        (", 70% zeros", np.where(x > 0.5, x, 0), bins),
        (", 255 bins", x, 255),
    ):
        rows.append(rows_for(*case)[0])
    rows.append(rows_for(", weighted", x, bins, weights)[0])
    rows.append(("`quantiles` of a stream of 20 chunks", streamed, rows[0][2]))
    for shape in (
        (FEW_ROWS, 5),
        (10 * FEW_ROWS, 20),
        (10 * FEW_ROWS, max(options.rows // 1000, 1)),
    ):
        title = f", {shape[0]:,} by {shape[1]:,}"
        rows.append(rows_for(title, rng.standard_normal(shape), bins)[0])

    lines = []
    for title, *both in rows:
        with warnings.catch_warnings(action="ignore"):  # Of equal boundaries.
            ours, theirs = medians(both, options.rounds)
        times = (figure(seconds, unit=1e-3) for seconds in (theirs, ours))
        lines.append([title, *times, figure(theirs / ours, 2)])
    print(describe(["numpy", "scikit-learn"]), end="\n\n")
    heads = [f"{x.shape[0]:,} by {x.shape[1]}", "scikit-learn, ms", "linfuse, ms", "speed-up"]
    print(table(heads, lines), wide, sep="\n\n")


if __name__ == "__main__":
    main()
