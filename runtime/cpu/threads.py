"""How many threads the pool may use."""

import ctypes
import math
import numbers
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_THREADS = 1024

size = ctypes.c_int64()
"""Of the pool, which each job reads. It is 0 until it is set, or the runtime starts."""

_libc = ctypes.PyDLL(None)
_libc.pthread_getspecific.restype = ctypes.c_void_p
_key = ctypes.c_size_t()
if _failure := _libc.pthread_key_create(ctypes.byref(_key), None):
    raise OSError(_failure, os.strerror(_failure))
SINGLE_THREADED_KEY = _key.value
"""The pthread key by which threads.mlir knows a thread that is `single_threaded`."""


def get_num_threads() -> int:
    """The most threads that work on one kernel, the calling one included."""
    return size.value or thread_count()


def set_num_threads(n: int) -> None:
    """Sets the most threads that work on one kernel, for the whole process. No result changes.

    >>> before = lf.get_num_threads()
    >>> lf.set_num_threads(1)
    >>> lf.get_num_threads()
    1
    >>> lf.set_num_threads(before)
    """
    allowed = f"n must be a whole number from 1 to {MAX_THREADS}"
    if isinstance(n, bool) or not isinstance(n, numbers.Integral):
        raise TypeError(f"{allowed}, got {type(n).__name__}")
    if not 1 <= n <= MAX_THREADS:
        raise ValueError(f"{allowed}, got {n}")
    size.value = int(n)


def is_single_threaded() -> bool:
    return bool(_libc.pthread_getspecific(_key))


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keeps this thread's kernels out of the pool, for a caller that has threads of its own."""
    was_single_threaded = is_single_threaded()
    try:
        _libc.pthread_setspecific(_key, ctypes.c_void_p(1))
        yield
    finally:
        _libc.pthread_setspecific(_key, ctypes.c_void_p(was_single_threaded))


def thread_count() -> int:
    """LINFUSE_NUM_THREADS, or else the CPUs that this process may run on and is given time for.

    OMP_NUM_THREADS bounds those too: it is how Dask and joblib tell their workers' libraries.
    """
    if text := os.environ.get("LINFUSE_NUM_THREADS", "").strip():
        if not 1 <= _whole_number(text) <= MAX_THREADS:
            raise ValueError(
                f"LINFUSE_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, "
                f"got {text!r:.60}"
            )
        return int(text)
    allowed = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    allowed = min(allowed, _whole_number(shared) or allowed)
    return min([allowed, *(math.ceil(quota) for quota in cpu_quotas(Path("/")))])


def _whole_number(text: str) -> int:
    """0 if it is none."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 20 else 0


def _words(*paths: Path) -> list[str]:
    try:
        return [word for path in paths for word in path.read_text().split()]
    except (OSError, ValueError):
        return []


def _hierarchy(mounts: Path, controllers: str) -> Path:
    """Under v1, whoever mounts it names the folder, and need not keep the kernel's order."""
    names = (controllers, "cpu,cpuacct", "cpuacct,cpu", "cpu") if controllers else ()
    return next((mounts / name for name in names if os.path.isdir(mounts / name)), mounts)


def cpu_quotas(root: Path) -> Iterator[float]:
    """The quota, in CPUs, of each control group (v1 or v2) that holds this process and has one."""
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container may see its own group as the root, so look at every level.
        own = Path(group.lstrip("/"))
        top = _hierarchy(root / "sys/fs/cgroup", controllers)
        for level in (own, *own.parents):
            folder = top / level
            words = _words(folder / "cpu.max") or _words(
                folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
            )
            if len(words) == 2 and all(map(_whole_number, words)):
                yield int(words[0]) / int(words[1])
