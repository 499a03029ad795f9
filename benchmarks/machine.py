"""Describes the machine and what is installed on it."""

import os
import platform
import re
from importlib import metadata, util
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]


def has_avx2() -> bool:
    return all(map(__cpu_features__.get, ("AVX2", "FMA3", "F16C")))


def is_installed(module: str) -> bool:
    try:
        return util.find_spec(module) is not None
    except ModuleNotFoundError:  # Of the package that it is in.
        return False


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    vectors = " with AVX-512" if __cpu_features__.get("AVX512F") else " with AVX2" * has_avx2()
    return (named[1] if named else platform.machine()) + vectors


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
