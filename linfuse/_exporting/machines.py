"""Which CPUs a file has code for, and which of those suit this process."""

import os
import sys

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support.scope import new_context
from linfuse.passes.targets.select_cpu import CPU, FEATURES, cpu_of
from linfuse.runtime.cpu.program import instruction_sets
from linfuse.runtime.llvm.api import missing_host_features

_ARCHITECTURE = {"arm64": "aarch64"}.get(os.uname().machine, os.uname().machine)

PLATFORM = f"{sys.platform}-{_ARCHITECTURE}"
"""Object code links only where this is the same."""

LEVELS = {
    "x86_64": ("x86-64-v2", "x86-64-v3", "x86-64-v4"),
    # The passes use NEON alone, and LLVM cannot tell on every system what else a CPU lacks.
    "aarch64": ("apple-m1",) if sys.platform == "darwin" else ("generic",),
}.get(_ARCHITECTURE, ())


def features_of(cpu: str) -> str:
    with recovering(), new_context(), ir.Location.unknown():
        module = ir.Module.create().operation
        module.attributes[CPU] = attribute(cpu)
        cpu_of(module)
        return str(module.attributes[FEATURES].value)


def usable(cpus: dict[str, str]) -> list[str]:
    """Those whose code this CPU can run and LINFUSE_CPU allows, the best first."""
    needs = {cpu: instruction_sets(features) for cpu, features in reversed(cpus.items())}
    fitting = [cpu for cpu in needs if not needs[cpu] & missing_host_features()]
    if (named := os.environ.get("LINFUSE_CPU", "")) in ("", "native"):
        return fitting
    allowed = needs[named] if named in needs else instruction_sets(features_of(named))
    return [cpu for cpu in fitting if needs[cpu] <= allowed]
