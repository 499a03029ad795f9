"""Checks and times one system, in the process that run.py starts for it.

It appends a line of JSON to a file for each row, so that a crash loses only the rows still to come,
and a library that prints disturbs nothing.
"""

import importlib
import json
import statistics
import sys
import timeit
import tracemalloc
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

from systems import LIMIT, OWN, Case, Way, Ways
from workloads import NUMPY, Array, is_within, workloads

ROUNDS, FEWEST_ROUNDS = 15, 3
ROUND_SECONDS = 0.005
"""A round has as many calls as make it at least this long."""
WAY_SECONDS = 0.3
"""A slow way stops after so long, given its fewest rounds. This holds a whole run to minutes."""
PEERS_LEEWAY = 100
"""Peers get so many times linfuse's tolerance: none is to be dropped for a rougher `exp`."""


class Job(NamedTuple):
    system: str
    names: list[str]
    seed: int
    shrink: int
    first_call_only: bool = False


def median_seconds(way: Way) -> float:
    calls = 1
    while (elapsed := timeit.timeit(way, number=calls)) < ROUND_SECONDS:
        calls *= 2
    rounds = min(max(int(WAY_SECONDS / elapsed), FEWEST_ROUNDS), ROUNDS)
    others = timeit.repeat(way, number=calls, repeat=rounds - 1)
    return statistics.median([elapsed, *others]) / calls


def _extra_bytes(way: Way) -> int:
    tracemalloc.start()
    result = way()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(peak - result.nbytes, 0)


def is_right(system: str, got: Array, wanted: Array, tolerance: float) -> bool:
    if system == OWN:
        return is_within(got, wanted, tolerance)
    if got.dtype.kind == wanted.dtype.kind == "i":  # JAX's positions are int32.
        got = got.astype(wanted.dtype, copy=False)
    return system == LIMIT or is_within(got, wanted, PEERS_LEEWAY * tolerance)


def measure(job: Job, name: str, ways: Callable[[Case], Ways]) -> dict[str, Any]:
    """The `seconds` of the best way that is right, and the `error` of a way that is not."""
    # A new generator for each row gives it the same inputs, whichever rows ran before.
    workload = workloads(job.seed, job.shrink)[name]
    inputs = workload.inputs()
    case = Case(name, workload.program, inputs, workload.program(NUMPY, *inputs))
    found: dict[str, Any] = {}
    try:
        for way in ways(case):
            start = perf_counter()
            got = way()
            first_seconds = perf_counter() - start
            if not is_right(job.system, got, case.wanted, workload.tolerance):
                found["error"] = "the result differs from NumPy's"
                continue
            del got
            seconds = first_seconds if job.first_call_only else median_seconds(way)
            found["seconds"] = min(seconds, found.get("seconds", seconds))
            if job.system == OWN and not job.first_call_only:
                found["extra_bytes"] = _extra_bytes(way)
    except Exception as error:
        if job.system == OWN:
            raise
        found["error"] = " ".join(f"{type(error).__name__}: {error}".split())[:200]
    return found


def main(job: Job, path: str) -> None:
    ways = importlib.import_module(f"systems.{job.system}").ways
    with open(path, "a", encoding="utf-8") as file:
        for name in job.names:
            found = measure(job, name, ways)
            print(json.dumps(found), file=file, flush=True)
            if job.system == OWN and "error" in found:
                return


if __name__ == "__main__":
    main(Job(*json.loads(sys.argv[1])), sys.argv[2])
