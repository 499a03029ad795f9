"""What machine code depends on besides its IR, for the keys of the disk cache."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from linfuse.runtime.signature import ABI_VERSION
from linfuse.runtime.store import FORMAT_VERSION, digest

from .api import ENGINE_LIBRARY, host, version


def _files(folder: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in listing:
            if entry.name.endswith(suffixes) and entry.is_file():
                status = entry.stat()
                yield f"{entry.name} {status.st_size} {status.st_mtime_ns}"
            elif entry.name not in ("__pycache__", "include") and entry.is_dir():
                yield from (f"{entry.name}/{file}" for file in _files(entry.path, suffixes))


def sources(*folders: str) -> bytes:
    """Changes with any source file in the folders. Sizes and times are cheaper than contents."""
    return digest(*(ascii(sorted(_files(path, (".py", ".mlir")))).encode() for path in folders))


# Taken on import, so that they describe what this process runs, whatever is installed later.
# MLIR cannot be asked for its version, so its libraries stand for it.
_INSTALLED = (
    sources(os.path.dirname(os.path.dirname(__file__))),
    sorted(_files(os.path.dirname(ENGINE_LIBRARY), (".so", ".dylib"))),
)


@functools.cache
def toolchain() -> bytes:
    """The runtime, MLIR, LLVM, NumPy, Python, and the host's system and CPU."""
    versions = FORMAT_VERSION, ABI_VERSION, version(), np.__version__, sys.version
    machine = map(host, ("DefaultTargetTriple", "HostCPUName", "HostCPUFeatures"))
    return digest(ascii((_INSTALLED, versions)).encode(), *machine)
