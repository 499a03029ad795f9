"""Times `export`, and `lf.load` with its first call, against the first call of `jit`.

Each time is taken in a fresh process with the disk cache off, so none profits from an earlier one.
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

MEASURE_PROGRAM = """
sys.path.insert(0, {folder!r})
import exported_programs as programs
jitted = lf.jit(programs.{name})
shapes = getattr(programs, "{name}_SHAPES".upper())
example = [np.sort(np.random.default_rng(0).random(shape, "float32")) for shape in shapes]
before = time.perf_counter()
{action}
print(time.perf_counter() - before)
"""

PROGRAMS = {"An encoder of one line": "encode", "A feature pipeline of 21 lines": "features"}
ACTIONS = "jitted(*example)", "jitted.export(path, *example)"


def in_fresh_process(code: str, path: Path) -> list[float]:
    environment = os.environ | {"LINFUSE_CACHE_DIR": os.devnull}
    command = [sys.executable, "-c", SET_UP + code, str(path)]
    return list(map(float, subprocess.check_output(command, env=environment).split()))


def export_row(name: str, path: Path, rounds: int) -> list[str]:
    folder = str(Path(__file__).parent)
    codes = [MEASURE_PROGRAM.format(folder=folder, name=name, action=each) for each in ACTIONS]
    times = [[in_fresh_process(code, path)[0] for code in codes] for _ in range(rounds)]
    first, export = map(statistics.median, zip(*times, strict=True))
    return list(map(figure, (first, export, export / first, path.stat().st_size / 1e6)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--export-rounds", type=int, default=3)
    options = parser.parse_args()
    times: dict[str, list[float]] = {name: [] for name in ("The import", *WAYS)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "encode.lf")
        in_fresh_process(EXPORT, path)
        in_fresh_process(MEASURE.format("lf.load(path)"), path)  # Warms the files.
        for _ in range(options.rounds):
            for name, function in WAYS.items():
                importing, answering = in_fresh_process(MEASURE.format(function), path)
                times["The import"].append(importing)
                times[name].append(answering)
        exports = [
            [title, *export_row(name, path, options.export_rounds)]
            for title, name in PROGRAMS.items()
        ]
    rows = [
        [name, *(figure(1e3 * pick(own)) for pick in (statistics.median, min, max))]
        for name, own in times.items()
    ]
    print(table(["In ms", "Median", "Least", "Most"], rows))
    heads = ["Medians", "First call, s", "`export`, s", "Ratio", "File, MB"]
    print(f"\n{table(heads, exports)}")
    print(f"\n{describe(['linfuse', 'numpy'])}")


if __name__ == "__main__":
    main()
