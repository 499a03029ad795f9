"""Times everyday NumPy functions under `jit`, beside NumPy, and Polars and PyTorch if installed.

The functions are in everyday_programs.py. Each library has a process of its own, and linfuse's
results are first checked against NumPy's. Its first call is timed with the disk cache off. The
AVX2 column compares linfuse and NumPy with AVX-512 turned off in both.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from statistics import geometric_mean
from time import perf_counter
from typing import Any

import machine
import numpy as np
from everyday_programs import PROGRAMS, Inputs, Program
from formatting import figure, table
from run import environment
from worker import median_seconds

PEERS = {"numpy": "NumPy", "polars": "Polars", "torch": "PyTorch"}
OWN = "linfuse"
AVX2 = {"LINFUSE_CPU": "x86-64-v3", "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}
TOLERANCE = 1e-5
"""For floats, as a part of the result's largest magnitude: sums may be reordered."""


def agrees(got: Any, wanted: Any) -> bool:
    if isinstance(wanted, tuple):
        return len(got) == len(wanted) and all(map(agrees, got, wanted))
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return False
    if wanted.dtype.kind != "f":
        return np.array_equal(got, wanted)
    return np.allclose(got, wanted, 0, TOLERANCE * np.nanmax(abs(wanted)), equal_nan=True)


def measure(system: str, name: str, program: Program, size: int) -> dict[str, float]:
    library, inputs = importlib.import_module(system), program.inputs(Inputs(size))
    if system != OWN:
        if (function := getattr(program, system)) is None:
            return {}
        convert = getattr(library, {"polars": "Series"}.get(system, "asarray"))
        return {"seconds": median_seconds(partial(function, *map(convert, inputs)))}
    call, start = partial(library.jit(lambda *x: program.numpy(*x)), *inputs), perf_counter()
    got, first = call(), perf_counter() - start
    if not agrees(got, program.numpy(*inputs)):
        sys.exit(f"linfuse's result for {name!r} differs from NumPy's")
    return {"first": first, "seconds": median_seconds(call)}


def in_new_process(system: str, arguments: Sequence[str], **settings: str) -> Any:
    command = [sys.executable, __file__, "--system", system, *arguments]
    variables = environment(LINFUSE_CACHE_DIR=os.devnull, **settings)
    return json.loads(subprocess.check_output(command, env=variables))


def compare(names: Sequence[str], arguments: Sequence[str]) -> str:
    peers = list(filter(machine.is_installed, PEERS))
    found = {system: in_new_process(system, arguments) for system in (OWN, *peers)}
    pair = (OWN, "numpy") if machine.has_avx2() else ()
    narrow = [in_new_process(system, arguments, **AVX2) for system in pair]
    rows, speed_ups = [], []
    for name in names:
        own, *theirs = (each[name].get("seconds") for each in found.values())
        speed_ups.append(min(filter(None, theirs)) / own)
        avx2 = narrow[1][name]["seconds"] / narrow[0][name]["seconds"] if narrow else None
        times = [figure(seconds, unit=1e-3) for seconds in (*theirs, own)]
        ratios = [figure(ratio, 2) for ratio in (speed_ups[-1], avx2)]
        rows.append([name, *times, *ratios, figure(found[OWN][name]["first"], 2)])
    heads = ["speed-up over the best", "AVX2 speed-up over NumPy", "first call, s"]
    return "\n\n".join(
        [
            table(["function, ms", *map(PEERS.__getitem__, peers), OWN, *heads], rows),
            f"Geometric mean of the speed-ups: {figure(geometric_mean(speed_ups), 2)}.",
            machine.describe([*peers, OWN]),
        ]
    )


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the functions whose names hold one of these")
    parser.add_argument("--size", type=int, default=2_000_000, help="elements in each input")
    parser.add_argument("--system", choices=[*PEERS, OWN], help="time just this one, as JSON")
    options = parser.parse_args(arguments)
    names = [name for name in PROGRAMS if any(part in name for part in options.only or [""])]
    if not names:
        parser.error(f"no such function; there are: {'; '.join(PROGRAMS)}")
    if options.size < 1000:
        parser.error(f"--size must be at least 1000, got {options.size}")
    if options.system:
        time = partial(measure, options.system, size=options.size)
        print(json.dumps({name: time(name, PROGRAMS[name]) for name in names}))
    else:
        print(compare(names, arguments))


if __name__ == "__main__":
    main(sys.argv[1:])
