"""All that linfuse uses of other packages' private names, each with the reason why it must.

test/python/project/test_private_names.py keeps such names out of every other module.
"""

import ctypes
import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

NUMPY_C_API: object = _multiarray_umath._ARRAY_API
"""The capsule with NumPy's table of C functions, of which Python has none that sets a memory
handler. `import_array()` in NumPy's public header finds it by these names in every extension."""

# If mypy saw this import, it would report `from mlir import ir` in our users' files.
MLIR_GLOBALS = importlib.import_module("mlir._mlir_libs._mlir").globals
"""Its `dialect_search_modules` is the only way to keep the bindings from importing their classes
for linalg, which takes several times as long as a first call that the disk cache serves."""

_libc = ctypes.PyDLL(None)
_MUST_PARK = sys.version_info < (3, 14) and hasattr(_libc, "_pthread_cleanup_push")
_BUFFER_BYTES = 64  # More than a `struct _pthread_cleanup_buffer`.

if _MUST_PARK:
    _libc.malloc.restype = ctypes.c_void_p


@contextmanager
def parked_at_exit() -> Iterator[None]:
    """Keeps a daemon thread that is inside MLIR from aborting the process as the interpreter exits.

    Before 3.14, Python ends such a thread with `pthread_exit` when it next wants the GIL. That runs
    the C++ destructors of its frames, and of its stack of MLIR contexts, which drop Python objects
    without the GIL. So the thread is made to sleep instead, as later Pythons do it. POSIX's
    `pthread_cleanup_push` is a macro of C, and libc has it as a function only by this name.
    """
    if not _MUST_PARK or threading.get_ident() == threading.main_thread().ident:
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
