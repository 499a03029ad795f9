"""Times `lf.load` of an exported encoder and its first call, each time in a fresh process.

The disk cache is off, so no process profits from an earlier one. `jit` is timed for comparison.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from formatting import figure, table
from machine import describe

SET_UP = """
import sys, time
start = time.perf_counter()
import numpy as np
import linfuse as lf
imported = time.perf_counter()

@lf.jit
def encode(x, edges):
    return lf.one_hot(lf.bucketize(x * 0.5, edges), 32)

path, edges = sys.argv[1], np.arange(31, dtype="float32")
x = np.linspace(-1, 70, 1000, dtype="float32")
"""

EXPORT = "encode.export(path, x[:8], edges)"

MEASURE = """
before = time.perf_counter()
result = {}(x, edges)
after = time.perf_counter()
assert np.array_equal(result, np.eye(32)[np.searchsorted(edges, x * 0.5)])
print(imported - start, after - before)
"""

WAYS = {"`lf.load` and the first call": "lf.load(path)", "The first call of `jit`": "encode"}


def in_fresh_process(code: str, path: Path) -> list[float]:
    environment = os.environ | {"LINFUSE_CACHE_DIR": os.devnull}
    command = [sys.executable, "-c", SET_UP + code, str(path)]
    return list(map(float, subprocess.check_output(command, env=environment).split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    times: dict[str, list[float]] = {name: [] for name in ("The import", *WAYS)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "encode.lf")
        in_fresh_process(EXPORT, path)
        in_fresh_process(MEASURE.format("lf.load(path)"), path)  # Warms the files.
        for _ in range(rounds):
            for name, function in WAYS.items():
                importing, answering = in_fresh_process(MEASURE.format(function), path)
                times["The import"].append(importing)
                times[name].append(answering)
    rows = [
        [name, *(figure(1e3 * pick(own)) for pick in (statistics.median, min, max))]
        for name, own in times.items()
    ]
    print(table(["In ms", "Median", "Least", "Most"], rows))
    print(f"\n{describe(['linfuse', 'numpy'])}")


if __name__ == "__main__":
    main()
