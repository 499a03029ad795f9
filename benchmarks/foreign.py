"""Times PyTorch's and JAX's linalg for three operators, in turns with linfuse's own operators, and
the compilation of a model with 25 million parameters.

`make bench-foreign` runs it. LINFUSE_CPU=x86-64-v3 gives the figures for AVX2.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from foreign_inputs import COPIES, DEPTH, inputs
from formatting import figure, table
from machine import describe

import linfuse as lf

ROUND_SECONDS = 0.02


def own_operator(name: str, dtype: Any) -> Callable[..., Any]:
    """With the dtype of result that the producer chose."""
    bucketize = partial(lf.bucketize, out_int32=dtype == np.int32)
    operators: dict[str, Callable[..., Any]] = {
        "bucketize": bucketize,
        "digitize": bucketize,
        "one_hot": lambda ids: lf.one_hot(ids, DEPTH, dtype=dtype),
        "repeat-rows": lambda x: lf.repeat(x, COPIES, 0),
        "repeat-columns": lambda x: lf.repeat(x, COPIES, 1),
    }
    return operators[name.split()[0]]


def measure(path: Path, rounds: int) -> list[str]:
    name, producer = path.stem.split("; ")
    arrays = inputs("int32" if producer == "JAX" else "int64")[name]
    foreign = partial(lf.compile(path), *arrays)
    calls = [partial(own_operator(name, foreign().dtype), *arrays), foreign]
    for _ in range(3):
        np.testing.assert_array_equal(foreign(), calls[0](), strict=True)
    number = max(int(ROUND_SECONDS / timeit.timeit(foreign, number=1)), 1)
    times = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(rounds)]
    own, theirs = map(statistics.median, zip(*times, strict=True))
    seconds = [figure(own, unit=1e-3), figure(theirs, unit=1e-3)]
    return [name, producer, *seconds, figure(theirs / own, 2)]


def compile_model(path: Path) -> str:
    start = time.perf_counter()
    model = lf.compile(path)
    seconds, saved = time.perf_counter() - start, np.load(path.with_suffix(".npz"))
    np.testing.assert_allclose(model(saved["x"]), saved["y"], rtol=1e-3, atol=1e-5)
    size = f"{int(saved['parameters']):,} parameters, as {path.stat().st_size / 1e6:.0f} MB of text"
    return f"A model of {size}, compiles in {seconds:.2f} s."


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--python", default=sys.executable, help="one with PyTorch, JAX and IREE")
    parser.add_argument(
        "--folder", type=Path, default=Path("build/foreign"), help="keeps the programs"
    )
    options = parser.parse_args(arguments)
    if not (options.folder / "model.npz").exists():
        options.folder.mkdir(parents=True, exist_ok=True)
        writer = Path(__file__).with_name("foreign_programs.py")
        subprocess.run([options.python, writer, options.folder], check=True)
    os.environ["LINFUSE_CACHE_DIR"] = os.devnull
    rows = [measure(path, options.rounds) for path in sorted(options.folder.glob("*; *.mlir"))]
    print(table(["", "Producer", "linfuse's own, ms", "The producer's, ms", "Ratio"], rows))
    print(f"\n{compile_model(options.folder / 'model.mlir')}\n\n{describe(['linfuse', 'numpy'])}")


if __name__ == "__main__":
    main()
