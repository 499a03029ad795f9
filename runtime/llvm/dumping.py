"""Gets the object file out of an ExecutionEngine, which can only write it to a path."""

import ctypes
import errno
import os
import resource
import shutil
import signal
import tempfile
import threading
from typing import IO

from mlir.execution_engine import ExecutionEngine

ROOM = 1 << 30
"""More than any object file takes. LLVM ends the process if a write fails, so none may."""

_STANDARD_SIGNALS = range(1, 32)
_SIGACTION_WORDS = 32  # More than any system's `struct sigaction`, which starts with the handler.
_sigaction = ctypes.PyDLL(None).sigaction

_lock = threading.RLock()
# A fork must not wait for this one too: it would hold it while it waits for a compilation.
os.register_at_fork(after_in_child=lambda: globals().update(_lock=threading.RLock()))


def object_file_of(engine: ExecutionEngine) -> bytes:
    """For an engine in which a symbol has been looked up. A failure is an OSError."""
    with _scratch_file() as file:
        path = f"/dev/fd/{file.fileno()}"
        os.close(os.open(path, os.O_WRONLY))  # LLVM would only print why it cannot.
        with _lock:
            _dump(engine, path)
        file.seek(0)
        if content := file.read():
            return content
    raise OSError(errno.EIO, "the ExecutionEngine wrote no object file")


def _scratch_file() -> IO[bytes]:
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    if limit != resource.RLIM_INFINITY and limit < ROOM:
        raise OSError(errno.EFBIG, "the size of files is limited, as by ulimit -f")
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("linfuse"), "rb")
    if shutil.disk_usage(tempfile.gettempdir()).free < ROOM:
        raise OSError(errno.ENOSPC, "the disk for temporary files is nearly full")
    return tempfile.TemporaryFile()


def _action(number: int) -> "ctypes.Array[ctypes.c_size_t]":
    action = (ctypes.c_size_t * _SIGACTION_WORDS)()
    _sigaction(number, None, action)
    return action


def _dump(engine: ExecutionEngine, path: str) -> None:
    """LLVM takes over a dozen signals when it first opens a file, and would swallow SIGUSR1."""
    before = {number: _action(number) for number in _STANDARD_SIGNALS}
    try:
        engine.dump_to_object_file(path)
    finally:
        # Only then, as restoring could undo what another thread has just set.
        if _action(signal.SIGTRAP)[0] != before[signal.SIGTRAP][0]:
            for number, action in before.items():
                _sigaction(number, action, None)
