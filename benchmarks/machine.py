"""Describes the machine and what is installed on it."""

import os
import platform
import re
from importlib import metadata, util
from pathlib import Path


def _cpu_info(key: str) -> str:
    """What Linux says of the first CPU; elsewhere, nothing."""
    info = Path("/proc/cpuinfo")
    found = re.search(rf"(?m)^{key}\s*: (.+)", info.read_text()) if info.exists() else None
    return found[1] if found else ""


def has_avx2() -> bool:
    return {"avx2", "fma", "f16c"} <= set(_cpu_info("flags").split())


def is_installed(module: str) -> bool:
    try:
        return util.find_spec(module) is not None
    except ModuleNotFoundError:  # Of the package that it is in.
        return False


def _processor() -> str:
    has_avx512 = "avx512f" in _cpu_info("flags").split()
    vectors = " with AVX-512" if has_avx512 else " with AVX2" * has_avx2()
    return (_cpu_info("model name") or platform.machine()) + vectors


def _version(distribution: str) -> str:
    try:
        return f"{distribution} {metadata.version(distribution)}"
    except metadata.PackageNotFoundError:
        return f"{distribution} of unknown version"


def describe(distributions: list[str]) -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = ", ".join(map(_version, dict.fromkeys(distributions)))
    python = f"Python {platform.python_version()}"
    return f"{cores} logical cores of {_processor()}, {platform.system()}; {python}, {versions}."
