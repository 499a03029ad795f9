"""Times linfuse beside NumPy, and prints a Markdown table. A wrong result ends the run.

Each measurement has a process of its own, so that no thread pool or spare memory carries over.
"""

import argparse
import functools
import multiprocessing
import os
import statistics
import timeit
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]
from workloads import NUMPY, workloads

import linfuse as lf

ROUNDS = 15
ROUND_SECONDS = 0.02


class Measurement(NamedTuple):
    seconds: float
    first_seconds: float
    extra_bytes: int
    """The most that a call has allocated at once, beyond its result."""


def median_seconds(call: Callable[[], Any]) -> float:
    calls = max(1, round(ROUND_SECONDS / timeit.timeit(call, number=1)))
    return statistics.median(timeit.repeat(call, number=calls, repeat=ROUNDS)) / calls


def measure(name: str, seed: int, cpu: str | None) -> Measurement:
    """Of linfuse on a CPU as LLVM names it, or of NumPy for None."""
    workload = workloads(seed)[name]
    inputs = workload.inputs()
    function: Callable[..., Any] = functools.partial(workload.program, NUMPY)
    if cpu is not None:
        os.environ["LINFUSE_CPU"] = cpu
        function = lf.jit(functools.partial(workload.program, lf))
    first_seconds = timeit.timeit(lambda: function(*inputs), number=1)
    tracemalloc.start()
    result = function(*inputs)
    extra_bytes = tracemalloc.get_traced_memory()[1] - result.nbytes
    tracemalloc.stop()
    if cpu is not None and not workload.agrees(result, workload.program(NUMPY, *inputs)):
        raise AssertionError(f"{name} gives a wrong result on the CPU {cpu}")
    del result
    return Measurement(median_seconds(lambda: function(*inputs)), first_seconds, extra_bytes)


def row(name: str, numpy: Measurement, own: Measurement, *others: Measurement) -> list[str]:
    return [
        name,
        *(f"{1e3 * measured.seconds:.3g}" for measured in (numpy, own)),
        *(f"{numpy.seconds / measured.seconds:.1f}" for measured in (own, *others)),
        f"{own.first_seconds:.2f}",
        f"{own.extra_bytes / 1e6:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the programs whose names hold one of these")
    parser.add_argument("--seed", type=int, default=0, help="0 gives the documented sizes")
    options = parser.parse_args()
    cpus = {"speed-up": os.environ.get("LINFUSE_CPU") or "native"}
    if __cpu_features__.get("AVX512F"):
        cpus["with AVX2"] = "x86-64-v3"
    heads = ["program", "NumPy, ms", "linfuse, ms", *cpus, "first call, s", "temporaries, MB"]
    print("|", " | ".join(heads), "|\n|---" + "|--:" * (len(heads) - 1) + "|")
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        for name in workloads(options.seed):
            if any(part in name for part in options.only or [""]):
                run = functools.partial(measure, name, options.seed)
                cells = row(name, *pool.map(run, [None, *cpus.values()]))
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
