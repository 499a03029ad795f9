"""Times linfuse beside whichever peers are installed, and prints Markdown tables.

`pip install '.[peers]'`, or `make peers`, installs them all. The programs are in workloads.py, and
each system's ways of running them in systems/. Every way takes and returns NumPy arrays, and
allocates its result. It is called once and checked against NumPy; its time is then the median of
15 rounds, or of as few as 3 if it is slow. A system's fastest way counts. A peer that is missing,
fails or is wrong is reported and skipped. A wrong result from linfuse ends the run.

Each system has a process of its own, so that no thread pool or spare memory carries over.

- The memory limit is the time that all cores take to read the inputs once and write the output
  once, into warm memory. It needs Numba.
- AVX2 is linfuse with LINFUSE_CPU=x86-64-v3. NumPy still uses all that the CPU has.
- The first call is timed in a new process for each row, with an empty disk cache. It includes
  tracing, compiling and starting the runtime, but not `import linfuse`. The cached first call is
  the same in a second process, which finds what the first has left in the cache. Both have a
  64th of the batch, and are the median of three.
- Temporaries are the peak that `tracemalloc` sees in one call, less the result.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import chart
import machine
import report
from results import Results, Row
from systems import OWN, OWN_AVX2, SYSTEMS
from worker import Job
from workloads import workloads

WORKER = Path(__file__).with_name("worker.py")
PATIENCE_SECONDS = 900
"""A process that takes longer has hung."""
FIRST_SHRINK, FIRST_ROUNDS = 64, 3
"""A first call gets a smaller batch, which needs the same code, to show the start alone."""
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
"""Containers set these for repeatable results, which keeps NumPy's BLAS from its best kernel."""


def environment(**settings: str) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in BLAS_OVERRIDES}
    return kept | {"LINFUSE_TARGET": "cpu", "JAX_PLATFORMS": "cpu"} | settings


def in_new_process(job: Job, **settings: str) -> list[dict[str, Any]]:
    """What the worker found for each row. The rows that it never reached have an error."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "found")
        path.touch()
        try:
            ended = subprocess.run(
                [sys.executable, WORKER, json.dumps(job), path],
                env=environment(**settings),
                capture_output=True,
                text=True,
                errors="replace",
                timeout=PATIENCE_SECONDS,
            )
            # A peer's last line goes into the report, but a fault of ours is shown whole.
            said = ended.stderr.strip()
            said = said if job.system == OWN else said.rpartition("\n")[2]
            why = f"the process ended with status {ended.returncode}. {said}".strip()
        except subprocess.TimeoutExpired:
            why = f"the process was stopped after {PATIENCE_SECONDS} s"
        rows = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    rows += [{"error": why}] * (len(job.names) - len(rows))
    for name, found in zip(job.names, rows, strict=True):
        if job.system == OWN and "error" in found:
            sys.exit(f"linfuse failed on {name} with {settings}: {found['error']}")
    return rows


def _time_calls(job: Job, rows: dict[str, Row]) -> None:
    system, settings = job.system, {}
    if system == OWN_AVX2:
        job, settings = job._replace(system=OWN), {"LINFUSE_CPU": "x86-64-v3"}
    with TemporaryDirectory() as cache:
        findings = in_new_process(job, LINFUSE_CACHE_DIR=cache, **settings)
    for row, found in zip(rows.values(), findings, strict=True):
        if "seconds" in found:
            row.seconds[system] = found["seconds"]
        if "error" in found:
            row.errors[system] = found["error"]
        if system == OWN:
            row.extra_bytes = found["extra_bytes"]


def _time_first_calls(job: Job, rows: dict[str, Row]) -> None:
    for name, row in rows.items():
        single = job._replace(names=[name], shrink=job.shrink * FIRST_SHRINK, first_call_only=True)
        pairs = []
        for _ in range(FIRST_ROUNDS if job.shrink == 1 else 1):
            with TemporaryDirectory() as cache:
                calls = [in_new_process(single, LINFUSE_CACHE_DIR=cache) for _ in range(2)]
            pairs.append([found["seconds"] for [found] in calls])
        row.first_seconds, row.cached_seconds = map(median, zip(*pairs, strict=True))


def _is_available(system: str) -> bool:
    if system == OWN_AVX2:
        return machine.has_avx2()
    return all(map(machine.is_installed, SYSTEMS[system].needs))


def compare(systems: list[str], names: list[str], seed: int, shrink: int) -> Results:
    present = list(filter(_is_available, systems))
    rows = {name: Row() for name in names}
    # linfuse is last in the tables but runs first, so that a wrong result wastes no minutes.
    for system in reversed(present):
        print(f"Timing {SYSTEMS[system].title}", file=sys.stderr)
        job = Job(system, names, seed, shrink)
        _time_calls(job, rows)
        if system == OWN:
            _time_first_calls(job, rows)
    setting = machine.describe([SYSTEMS[system].distribution for system in present])
    setting += f" Seed {seed}." + f" Sizes are divided by {shrink}." * (shrink > 1)
    return Results(setting, present, [s for s in systems if s not in present], rows)


def _systems(text: str) -> list[str]:
    asked = text.split(",")
    if unknown := [system for system in asked if system not in SYSTEMS]:
        raise argparse.ArgumentTypeError(f"no system is called {unknown[0]!r}")
    return [system for system in SYSTEMS if system in asked]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("only", nargs="*", help="run the programs whose names hold one of these")
    add("--seed", type=int, default=0, help="0 gives the documented sizes, and others move them")
    add("--systems", type=_systems, default=[*SYSTEMS], help=f"some of {','.join(SYSTEMS)}")
    add("--shrink", type=int, default=1, help="divide the sizes by this, to try the tool out")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--load", type=Path, metavar="FILE", help="measure nothing, and show saved results")
    add("--chart", type=Path, metavar="FILE", help="draw the results as SVG")
    options = parser.parse_args(arguments)
    names = [name for name in workloads(0) if any(part in name for part in options.only or [""])]
    if not names:
        parser.error(f"no such program; there are {', '.join(workloads(0))}")
    if options.shrink < 1 or options.seed < 0:
        parser.error("--shrink must be at least 1, and --seed at least 0")
    for path in filter(None, (options.json, options.chart)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")

    if options.load:
        try:
            results = Results.load(options.load)
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"cannot read results from {options.load}: {error}")
        results.rows = {name: row for name, row in results.rows.items() if name in names}
    else:
        results = compare(options.systems, names, options.seed, options.shrink)
    print(report.markdown(results))
    if options.json:
        results.save(options.json)
    if options.chart:
        if not any(row.ratio(row.best_peer()) for row in results.rows.values()):
            parser.error("a chart needs the times of linfuse and of a peer")
        options.chart.write_text(chart.svg(results), "utf-8")


if __name__ == "__main__":
    main()
