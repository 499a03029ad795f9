"""Writes a folder that checks and times the kernels on a GPU machine that has no MLIR.

Copy the folder there, and run `python check.py` in it.
"""

import argparse
import functools
import json
import shutil
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from workloads import Array, Workload, workloads

import linfuse as lf

KIT_VERSION = 1

SHRINK = 61
"""The stored inputs are the timed ones at about this part of their size. It leaves odd sizes."""

UNSORTED = "fails-unsorted"
"""The program that must end in its only failure, at position 2."""


def checks() -> Iterator[tuple[str, Workload]]:
    """The kinds of kernel, and the arithmetic, that the timed programs leave out."""
    rng = np.random.default_rng(0)

    def floats(*shape: int, dtype: str = "float32") -> Array:
        return rng.standard_normal(shape).astype(dtype)

    def integers(low: int, high: int, *shape: int) -> Array:
        return rng.integers(low, high, shape)

    def case(name: str, program: Any, *inputs: Array, tolerance: float = 0) -> tuple[str, Workload]:
        return name, Workload(program, lambda: inputs, tolerance)

    def rounding(xp: Any, a: Any, b: Any) -> Any:
        return xp.maximum(xp.sqrt(xp.abs(a * b + a)) / b, a % b) + a // b

    for dtype in ("float16", "float32", "float64"):
        kind = np.finfo(dtype)
        special = np.array([0, -0.0, np.inf, np.nan, kind.smallest_subnormal, kind.max, 3], dtype)
        pairs = [np.append(x, floats(999, dtype=dtype)) for x in np.meshgrid(special, special)]
        yield case(f"rounding-{dtype}", rounding, *pairs)
    x = floats(3001)
    yield case("exp-log", lambda xp, x: xp.exp(x * 30) + xp.log(x), x)
    yield case("pow", lambda xp, x: xp.abs(x) ** x, x[np.abs(x) > 0.1], tolerance=1e-6)
    yield case(
        "bytes", lambda xp, n: (n * n > 9) ^ (n // 3 < 1), integers(-9, 9, 3001).astype("i1")
    )
    yield case("transpose", lambda xp, x: x.T * 2, floats(70, 101))
    yield case(
        "one_hot-axis0",
        lambda xp, x, b: xp.one_hot(xp.bucketize(x, b), 5, axis=0),
        x,
        np.sort(x[:4]),
    )
    yield case(
        "searchsorted-rows",
        lambda xp, b, x: xp.searchsorted(b, x),
        np.sort(floats(9, 50)),
        floats(9, 77),
    )
    yield case("repeat-counts", lambda xp, n: xp.repeat(n, n), integers(0, 4, 9001))
    yield case("sum-all", lambda xp, x: xp.sum(x), floats(30_001, dtype="float64"), tolerance=1e-15)
    yield case("sum-columns", lambda xp, n: xp.sum(n, axis=0), integers(-99, 99, 999, 37))
    yield case("max-rows", lambda xp, x: xp.max(x, axis=1), floats(3, 20_001))
    yield case("matmul-deep", lambda xp, a: a.T @ a, floats(2501, 9), tolerance=1e-6)
    yield case("matmul-bool", lambda xp, a: (a > 2) @ (a.T > 1), floats(33, 21))
    yield case("sort", lambda xp, x: xp.sort(x), floats(3, 1001))
    yield case("running-sums", lambda xp, n: xp.cumulative_sum(n, 1), integers(-9, 9, 301, 7))
    bins, weights = integers(0, 9, 30_001), floats(30_001)
    yield case("scatter", lambda xp, n, x: xp.bincount(n, x), bins, weights, tolerance=1e-12)
    yield case(UNSORTED, lambda xp, x, b: xp.bucketize(x, b), x, np.array([1, 5, 3], "float32"))


def write_program(folder: Path, name: str, workload: Workload, timed: Workload | None) -> None:
    inputs, function = workload.inputs(), functools.partial(workload.program, lf)
    on_gpu = lf.jit(function, target="cuda")
    lowered = on_gpu.lower(*inputs)
    if timed and on_gpu.lower(*timed.inputs()).ir() != lowered.ir():
        raise AssertionError(f"{name} compiles differently for the sizes that are timed")
    wanted = np.empty(0, "int64") if name == UNSORTED else lf.jit(function, target="cpu")(*inputs)
    described = {
        "version": KIT_VERSION,
        "tolerance": workload.tolerance,
        "failure": [1, 2, 0] if name == UNSORTED else None,
        "plan": json.loads(lowered.ir("plan")),
    }
    (folder / f"{name}.json").write_text(json.dumps(described), "utf-8")
    (folder / f"{name}.ptx").write_text(lowered.ir("ptx"), "utf-8")
    np.savez_compressed(folder / f"{name}.npz", *inputs, wanted=wanted)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder that is new or empty")
    folder, here = parser.parse_args(arguments).folder, Path(__file__).parent
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        parser.error(f"folder must be new or empty, got {folder}")
    for part in ("programs", "launching"):
        (folder / part).mkdir(parents=True)
    shutil.copy(here / "gpu_check.py", folder / "check.py")
    shutil.copy(here / "workloads.py", folder)
    for name in ("arithmetic", "cuda", "driver", "executor"):
        source = resources.files("linfuse.runtime.gpu") / f"{name}.py"
        (folder / "launching" / f"{name}.py").write_bytes(source.read_bytes())
    timed = workloads(0)
    for name, workload in (*workloads(0, SHRINK).items(), *checks()):
        write_program(folder / "programs", name, workload, timed.get(name))
    print(f"On a GPU machine with NumPy and cuda-bindings, run: python {folder / 'check.py'}")


if __name__ == "__main__":
    main()
