"""Tells Linux's `perf` the names of compiled functions, if LINFUSE_PERF_MAP asks for that.

`perf` reads them from /tmp/perf-PID.map, which has a line for each: its address, size and name.
"""

import os
import stat
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .symbols import functions_beside

FOLDER = "/tmp"
"""`perf` looks nowhere else, whatever TMPDIR says."""

_title = ContextVar("title", default="compiled")

_listed: list[tuple[object, bytes]] = []
"""Each piece of code, with its lines. It is never freed: the map cannot take a line back, so other
code at the same address would get its name."""


def is_wanted() -> bool:
    return (
        os.environ.get("LINFUSE_PERF_MAP", "").strip() not in ("", "0") and sys.platform == "linux"
    )


@contextmanager
def titled(title: str) -> Iterator[None]:
    """Code that is loaded inside belongs to the function of this name."""
    outer = _title.set(title)
    try:
        yield
    finally:
        _title.reset(outer)


def add(code: object, object_file: bytes, name: str, address: int, title: str = "") -> None:
    """Lists the functions of `code`, of which the one called `name` is at `address`."""
    lines = []
    for function in functions_beside(object_file, name):
        if not function.name.startswith("_mlir_"):  # The ExecutionEngine's wrappers never run.
            own = function.name.removeprefix("main.").removeprefix("linfuse_")
            label = _printable(f"linfuse:{title or _title.get()}:{own}")
            lines.append(f"{address + function.offset:x} {function.size:x} {label}\n")
    _listed.append((code, text := "".join(lines).encode()))
    _append(text)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _append(text: bytes) -> None:
    """In one write, as Python and other compilers may append too. Anybody can make files in /tmp,
    so a link or another user's file is left alone."""
    path = f"{FOLDER}/perf-{os.getpid()}.map"
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        with open(os.open(path, flags, 0o600), "ab", buffering=0) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_uid != os.geteuid():
                raise OSError("it is not a plain file of this user's")
            file.write(text)
    except OSError as error:
        give_up(f"{path} cannot be written: {error.strerror or error}")


def _list_again() -> None:
    """The child of a fork runs the same code, and has a map of its own."""
    if _listed:
        _append(b"".join(text for _, text in _listed))


os.register_at_fork(after_in_child=_list_again)


def give_up(reason: str) -> None:
    warnings.warn(f"LINFUSE_PERF_MAP is set, but {reason}", RuntimeWarning, stacklevel=2)
