"""The ways in which a program is compiled. Each changes this process for good, so fork first."""

import os
import platform

import linfuse as lf
from linfuse.dialect.builder import index_type, packed, unpacked
from linfuse.dialect.forms import segments
from linfuse.passes.analysis import chains
from linfuse.passes.cpu import split_scans, tile
from linfuse.passes.cpu.tiling import streaming, tasks
from linfuse.passes.cpu.vector import lookup
from linfuse.passes.cpu.vector.vectors import join, spill
from linfuse.passes.fusion import fuse
from linfuse.passes.pipelines import PIPELINES
from linfuse.passes.registry import PASSES, upstream
from linfuse.passes.targets import select_cpu
from linfuse.runtime.llvm.api import missing_host_features


def _host():
    os.environ.pop("LINFUSE_CPU", None)


def _plain():
    """One scalar loop nest for each generic: no fusion, search, tile, vector or thread."""

    def to_loops(module):
        upstream(module, "convert-linalg-to-loops", "scf-forall-to-for")

    def named(names):
        return [PASSES[name] for name in names.split()]

    PIPELINES["cpu"] = {
        "checked": named("drop-routines check-input insert-checks widen-sums"),
        "llvm": [
            *named("bufferize legalize-types expand-math"),
            to_loops,
            *named("bind-runtime lower-to-llvm"),
        ],
    }


def _low_thresholds():
    """Small arrays get the tasks and streaming stores of large ones, and short programs are cut."""
    tasks.TASK_COST = tile.TASK_COST = 1 << 11
    tasks.PANEL_ROWS = 48
    streaming.LEAST_TRAFFIC = 1 << 10
    split_scans.LEAST_CHUNK, split_scans.COLUMNS, segments.LEAST_PIECE = 64, 32, 16
    chains.MAX_LINKS, fuse.MAX_COST = 2, 8


def _level(name):
    return lambda: os.environ.update(LINFUSE_CPU=name)


def _emulated_v4():
    """The passes work as for AVX-512, and LLVM makes this CPU's instructions of their vectors."""

    def permute(registers, positions):
        table = join(registers, sum(register.lanes for register in registers))
        read = spill(table)
        return packed(
            [read(at.resize(index_type()) & table.lanes - 1) for at in unpacked(positions)]
        )

    def retarget(module):
        del module.attributes[select_cpu.CPU]
        _host()
        select_cpu.cpu_of(module)
        _level("x86-64-v4")()

    _level("x86-64-v4")()
    lookup._permute = permute
    PIPELINES["cpu"]["llvm"].insert(0, retarget)


def _simulator():
    os.environ["LINFUSE_TARGET"] = "cuda-sim"


BACKENDS = {
    "host": _host,
    "plain": _plain,
    "low-thresholds": _low_thresholds,
    "cuda-sim": _simulator,
}
if platform.machine() == "x86_64":
    for level, feature in {"v2": "sse4.2", "v3": "avx2", "v4": "avx512vl"}.items():
        if feature not in missing_host_features():
            BACKENDS[f"x86-64-{level}"] = _level(f"x86-64-{level}")
    if "x86-64-v4" not in BACKENDS:
        BACKENDS["emulated-v4"] = _emulated_v4

USUAL_BACKENDS = list(BACKENDS)
BACKENDS["large"] = _host  # Each trial takes long, so it runs only when it is asked for.

MAX_ELEMENTS = dict.fromkeys(BACKENDS, 400_000)
MAX_ELEMENTS |= {"cuda-sim": 30_000, "plain": 60_000, "large": 3_000_000}
"""Of any array in a trial. The slow backends get smaller ones."""


def vary(backend, threads):
    """Sets the number of threads, or the order of the simulator's. No result may depend on it."""
    if backend == "cuda-sim":
        os.environ["LINFUSE_SIM_ORDER"] = "forward" if threads == 1 else "backward"
    else:
        lf.set_num_threads(threads)
