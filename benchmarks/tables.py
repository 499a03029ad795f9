"""Times `TableEncoder` in turns with scikit-learn and hand-written Polars, and checks its codes.

`make bench-tables` runs it. LINFUSE_CPU=x86-64-v3 gives the figures for AVX2.
"""

import argparse
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from fit import medians
from formatting import figure, table
from machine import describe
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder

from linfuse.sklearn import Bins, Categories, TableEncoder

Jobs = dict[str, Callable[[], Any]]

BINS, SMALL_BATCHES = 32, (1, 10, 100)
VOCABULARIES = {"region": 12, "town": 300, "article": 20_000}
CALLS = 50
"""A job on a few rows is timed so many times over."""


def made_up(rows: int, seed: int) -> pl.DataFrame:
    """Eight floats, two integers, a time, and three skewed columns of words of 3 to 27 bytes."""
    rng, columns = np.random.default_rng(seed), dict[str, Any]()
    for number, dtype in enumerate(["float64", "float32"] * 4):
        columns[f"amount{number}"] = rng.lognormal(size=rows).astype(dtype)
    columns["visits"], columns["customer"] = (
        rng.poisson(400, rows),
        rng.integers(1 << 40, size=rows),
    )
    columns["when"] = rng.integers(1 << 50, (1 << 50) + (1 << 45), rows).astype("M8[us]")
    for name, size in VOCABULARIES.items():
        words = [f"{k}:{name * 6}"[: len(str(k)) + rng.integers(2, 23)] for k in range(size)]
        columns[name] = pl.Series(words)[(rng.random(rows) ** 3 * size).astype(int)]
    return pl.DataFrame(columns)


def binned(frame: pl.DataFrame) -> list[str]:
    return [name for name in frame.columns if name not in VOCABULARIES]


def with_ticks(frame: pl.DataFrame) -> pl.DataFrame:
    """Neither peer searches times, so they get integers for free."""
    return frame.with_columns(pl.col("when").to_physical())


def small_jobs(transform: Callable[[Any], Any], frame: Any) -> Jobs:
    return {f"a batch of {n}": functools.partial(transform, frame[:n]) for n in SMALL_BATCHES}


def in_sklearn(frame: pl.DataFrame) -> Jobs:
    def encoder(encode: str, words: Any, **more: Any) -> Any:
        bins = KBinsDiscretizer(
            BINS, encode=encode, quantile_method="averaged_inverted_cdf", **more
        )
        return ColumnTransformer([("bins", bins, binned(frame)), ("words", words, [*VOCABULARIES])])

    given, known = (
        with_ticks(frame).to_pandas(),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    )
    ordinal, default = (
        encoder("ordinal", known, subsample=None).fit(given),
        encoder("ordinal", known),
    )
    hot, row = (
        encoder("onehot", OneHotEncoder(handle_unknown="ignore")).fit(given),
        given.iloc[0].to_dict(),
    )
    return {
        "fit": lambda: ordinal.fit(given),
        "fit, scikit-learn on its default subsample": lambda: default.fit(given),
        "ordinal": lambda: ordinal.transform(given),
        "sparse one-hot": lambda: hot.transform(given),
        "one row, from a dict": lambda: ordinal.transform(pd.DataFrame([row])),
    } | small_jobs(ordinal.transform, given)


class ByHand:
    """The fastest expressions of Polars that were found. They handle no nulls and no ties."""

    def fit(self, frame: pl.DataFrame) -> "ByHand":
        ranks = np.arange(1, BINS) * frame.height // BINS
        cuts = frame.select(pl.col(binned(frame)).sort().gather(ranks))
        words = frame.select(pl.col(*VOCABULARIES).unique().sort().implode())
        enums = {x.name: pl.Enum(x[0]) for x in words}
        codes = [pl.lit(x).search_sorted(pl.col(x.name), side="right") for x in cuts]
        codes += [
            pl.col(name).cast(enum, strict=False).to_physical() for name, enum in enums.items()
        ]
        self.codes = [code.cast(pl.Int32) for code in codes]
        self.widths = [BINS] * cuts.width + [len(enum.categories) for enum in enums.values()]
        return self

    def ordinal(self, frame: pl.DataFrame) -> Any:
        return frame.select(self.codes).to_numpy()

    def one_hot(self, frame: pl.DataFrame) -> Any:
        shifted = [code + sum(self.widths[:k]) for k, code in enumerate(self.codes)]
        columns = frame.select(shifted).to_numpy(order="c").reshape(-1)
        ends = np.arange(frame.height + 1, dtype="int32") * len(shifted)
        parts = np.ones(len(columns), "float32"), columns, ends
        return scipy.sparse.csr_matrix(parts, (frame.height, sum(self.widths)))


def in_polars(frame: pl.DataFrame) -> Jobs:
    given = with_ticks(frame)
    by_hand, row = ByHand().fit(given), given.row(0, named=True)
    return {
        "fit": lambda: by_hand.fit(given),
        "ordinal": lambda: by_hand.ordinal(given),
        "sparse one-hot": lambda: by_hand.one_hot(given),
        "one row, from a dict": lambda: by_hand.ordinal(pl.DataFrame([row])),
    } | small_jobs(by_hand.ordinal, given)


def check(encoder: TableEncoder, given: Any, frame: pl.DataFrame) -> None:
    """Against the codes of Polars, wherever ties leave the plain quantiles as they are."""
    wanted = ByHand().fit(with_ticks(frame)).ordinal(with_ticks(frame))
    is_plain = [k for k, codes in enumerate(wanted.T) if len(np.unique(codes)) == codes.max() + 1]
    assert len(is_plain) >= frame.width - 1
    np.testing.assert_array_equal(encoder.transform(given)[:, is_plain], wanted[:, is_plain])
    np.testing.assert_array_equal(
        encoder.transform_row(frame.row(0, named=True))[is_plain], wanted[0, is_plain]
    )


def in_linfuse(frame: pl.DataFrame, given: Any) -> Jobs:
    entries = {name: Categories() if name in VOCABULARIES else Bins(BINS) for name in frame.columns}
    ordinal, hot = (TableEncoder(entries, encode).fit(given) for encode in ("ordinal", "onehot"))
    check(ordinal, given, frame)
    row, fitted_again = frame.row(0, named=True), TableEncoder(entries)
    return {
        "fit": lambda: fitted_again.fit(given),
        "fit, scikit-learn on its default subsample": lambda: fitted_again.fit(given),
        "ordinal": lambda: ordinal.transform(given),
        "sparse one-hot": lambda: hot.transform(given),
        "one row, from a dict": lambda: ordinal.transform_row(row),
    } | small_jobs(ordinal.transform, given)


def text_jobs(frame: pl.DataFrame) -> list[tuple[str, Callable[[], Any], Callable[[], Any]]]:
    """For the largest vocabulary: pyarrow's own functions, and linfuse's kernels."""
    column = pa.table(frame["article"].to_frame()).column(0).cast(pa.large_string())
    given, encoder = pa.table({"article": column}), TableEncoder({"article": Categories()})
    known, counter = (
        pa.array(encoder.fit(given).categories_["article"], column.type),
        TableEncoder(encoder.columns),
    )
    return [
        (
            "counting and sorting",
            lambda: pc.sort_indices(pc.value_counts(column).field(0)),
            lambda: counter.fit(given),
        ),
        ("looking up", lambda: pc.index_in(column, known), lambda: encoder.transform(given)),
    ]


def timed(functions: Sequence[Callable[[], Any]], calls: int, rounds: int) -> list[float]:
    def repeated(function: Callable[[], Any]) -> None:
        for _ in range(calls):
            function()

    for function in functions:
        function()
    return [x / calls for x in medians([functools.partial(repeated, f) for f in functions], rounds)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"rows": 1_000_000, "seed": 0, "rounds": 5, "calls": CALLS}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args(arguments)
    frame, lines = made_up(options.rows, options.seed), []
    with warnings.catch_warnings(action="ignore"):  # Of equal boundaries.
        systems = [in_sklearn(frame), in_polars(frame)]
        systems += [in_linfuse(frame, given) for given in (frame, frame.to_pandas())]
        for job in systems[0]:
            present = [jobs for jobs in systems if job in jobs]
            calls = options.calls if job.startswith(("one row", "a batch")) else 1
            found = timed([jobs[job] for jobs in present], calls, options.rounds)
            times = [found.pop(0) if job in jobs else None for jobs in systems]
            peers, ours = [x for x in times[:2] if x], [x for x in times[2:] if x]
            lines.append(
                [job, *(figure(x, unit=1e-3) for x in times), figure(min(peers) / max(ours), 2)]
            )
    print(describe(["scikit-learn", "polars", "pandas", "pyarrow"]), end="\n\n")
    heads = ["scikit-learn", "Polars", "linfuse on Polars", "linfuse on pandas", "speed-up"]
    print(table([f"{frame.height:,} by {frame.width}, ms", *heads], lines), end="\n\n")
    lines = []
    for job, *both in text_jobs(frame):
        theirs, own = timed(both, 1, options.rounds)
        lines.append(
            [job, figure(theirs, unit=1e-3), figure(own, unit=1e-3), figure(theirs / own, 2)]
        )
    print(table(["One column of text, ms", "pyarrow", "linfuse", "speed-up"], lines))


if __name__ == "__main__":
    main()
