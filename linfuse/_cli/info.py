"""`linfuse info` and `linfuse cache clear`."""

import os
import platform
from collections.abc import Iterator
from importlib import metadata

import numpy as np

from linfuse import __version__, get_num_threads
from linfuse._exporting import container, machines
from linfuse._support.settings import target_named
from linfuse.runtime.gpu import cuda
from linfuse.runtime.gpu.driver import DeviceError
from linfuse.runtime.llvm import api
from linfuse.runtime.store import Store, directory

from .messages import one_line


def _mlir() -> str:
    try:
        return f"{metadata.version('xtc-mlir-python-bindings')} (xtc-mlir-python-bindings)"
    except metadata.PackageNotFoundError:
        return "another build than xtc-mlir-python-bindings"


def _cpu() -> str:
    named = os.environ.get("LINFUSE_CPU")
    host = api.host("HostCPUName").decode()
    return f"{host}; compiling for {named}, as LINFUSE_CPU says" if named else host


def _exported() -> str:
    usable = machines.usable({cpu: machines.features_of(cpu) for cpu in machines.LEVELS})
    code = f"the code for {usable[0]}" if usable else "the IR"
    return f"format {container.VERSION}; runs {code}"


def _gpus() -> Iterator[str]:
    """Opens no device, which would take a second and some of its memory."""
    try:
        count = cuda.call("cuDeviceGetCount")
        for ordinal in range(count):
            name = cuda.call("cuDeviceGetName", 256, cuda.call("cuDeviceGet", ordinal))
            yield name.partition(b"\0")[0].decode()
    except DeviceError as error:
        yield f"none: {' '.join(str(error).split())}"


def _entries(sizes: list[int]) -> str:
    return f"{len(sizes)} {'entry' if len(sizes) == 1 else 'entries'}, {sum(sizes) / 1e6:.1f} MB"


def _cache() -> str:
    if (path := directory()) is None:
        return "off"
    try:
        return f"{path}: {_entries(Store(path).sizes())}"
    except OSError as error:
        return f"{path}: not used: {error.strerror or error}"


def show_info() -> None:
    facts = {
        "linfuse": __version__,
        "Python": platform.python_version(),
        "NumPy": np.__version__,
        "MLIR": _mlir(),
        "LLVM": ".".join(map(str, api.version())),
        "system": machines.PLATFORM,
        "target": target_named(None),
        "CPU": _cpu(),
        "threads": get_num_threads(),
        "GPU": ", ".join(_gpus()) or "none",
        "cache": _cache(),
        "export": _exported(),
    }
    for name, fact in facts.items():
        print(f"{name:9}{one_line(fact)}")


def clear_cache() -> None:
    if (path := directory()) is None:
        print("the disk cache is off")
        return
    try:
        sizes = Store(path).sizes()
        Store(path).clear()
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), path) from None
    print(one_line(f"deleted {_entries(sizes)} from {path}"))
