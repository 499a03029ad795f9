"""Keeps a daemon thread that is inside MLIR from aborting the process as the interpreter exits.

Before 3.14, Python ends such a thread with `pthread_exit` when it next wants the GIL. That runs the
C++ destructors of its frames, and of its stack of MLIR contexts, which drop Python objects without
the GIL. So the thread is made to sleep instead, as later Pythons do it.
"""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_libc = ctypes.PyDLL(None)
_IS_NEEDED = sys.version_info < (3, 14) and hasattr(_libc, "_pthread_cleanup_push")
_BUFFER_BYTES = 64  # More than a `struct _pthread_cleanup_buffer`.

if _IS_NEEDED:
    _libc.malloc.restype = ctypes.c_void_p


@contextmanager
def parked_at_exit() -> Iterator[None]:
    if not _IS_NEEDED or threading.get_ident() == threading.main_thread().ident:
        yield
        return
    # libc runs a handler whose buffer is not on the stack before it unwinds any frame. The buffer
    # is not Python's, which may free this thread's objects first.
    if not (buffer := ctypes.c_void_p(_libc.malloc(ctypes.c_size_t(_BUFFER_BYTES)))):
        raise MemoryError
    _libc._pthread_cleanup_push(buffer, _libc.pause, None)
    try:
        yield
    finally:
        _libc._pthread_cleanup_pop(buffer, 0)
        _libc.free(buffer)
