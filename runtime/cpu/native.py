"""Compiles the runtime's own machine code, the files in mlir/, once for each process."""

import ctypes
import mmap
import os
import sys
import threading
import time
from collections.abc import Callable
from ctypes import c_char_p, c_int32, c_int64, c_uint64, c_void_p, py_object
from typing import Any

from linfuse.runtime.cpython import python_api
from linfuse.runtime.layouts import PYTHON
from linfuse.runtime.llvm import perf_map
from linfuse.runtime.llvm.compiling import address_of, compile_files, portable_code
from linfuse.runtime.private_apis import NUMPY_C_API

from .threads import SINGLE_THREADED_KEY, is_single_threaded, size, thread_count

SERVICES = tuple(
    f"linfuse_{name}"
    for name in "argument result permuted_result allocate free fail parallel poll threads".split()
)
"""What compiled code may call."""

POOLED_BYTES = 128 << 10
"""Arrays from this size come from the pool. It is where glibc's malloc turns to fresh pages."""

SPARE_BYTES = 256 << 20
"""The most that the pool keeps of freed arrays: a few outputs of a large batch."""

LENT_BYTES = 1 << 30
"""One larger array, up to this, is kept on terms that let the system take it back. Fresh pages
would make each call on a batch of that size three times as slow."""

LONG_ELEMENTS = 4096
"""A call with an argument of this many elements releases the GIL. A smaller one is over in
microseconds, and would wait milliseconds to get the GIL back from a busy thread."""

PATIENCE_NS = 75_000
"""How long a worker polls before it sleeps: enough to catch a program's next kernel, and about
what waking it would take."""

SIGNAL_INTERVAL_NS = 50_000_000
"""How long a call on the main thread runs between two looks for signals. Each takes the GIL, for
which a busy thread makes it wait a tenth of that."""

_RELAX = "relax_x86" if os.uname().machine == "x86_64" else "relax_other"
_FILES = tuple(
    f"mlir/{name}"
    for name in f"call temporaries memory {_RELAX} threads signals patterns dispatch".split()
)
# A Python that was built with old headers, as conda's is, lacks a name that the kernel knows.
_ADVICE = {
    "MADV_HUGEPAGE": -1,
    "MADV_DONTNEED": -1,
    "MADV_FREE": 8 if sys.platform == "linux" else -1,
}
_METH_FASTCALL = 0x80

# Positions in NumPy's table of C functions, which are part of its stable ABI.
_ARRAY_TYPE, _NEW_FROM_DESCR, _SET_HANDLER = 2, 94, 304


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")),
    )


class _Method(ctypes.Structure):
    """Python's PyMethodDef."""

    _fields_ = (("name", c_char_p), ("function", c_void_p), ("flags", c_int32), ("doc", c_char_p))


class Native:
    def __init__(self) -> None:
        threads = size.value or thread_count()
        # It runs once for each kernel, not element, so it is not worth optimizing.
        self._code = compile_files(__package__, _FILES, opt_level=0)
        self.services = {name: address_of(self._code, name) for name in SERVICES}
        if perf_map.is_wanted():
            name = SERVICES[0]
            perf_map.add(self._code, self._code.object_file, name, self.services[name], "runtime")
        self._methods = {
            name: _Method(name.encode(), address_of(self._code, name), _METH_FASTCALL, None)
            for name in ("run", "dispatch")
        }
        self._new_builtin = python_api(
            "PyCFunction_NewEx", py_object, c_void_p, py_object, c_void_p
        )
        self.run = self._builtin("run", None)
        self.empty_pool: Callable[[], int] = self._function("empty_pool", c_int64)

        advice = (getattr(mmap, name, number) for name, number in _ADVICE.items())
        self._function("set_up_memory", None, *[c_int64] * 3, *[c_int32] * 3)(
            SPARE_BYTES, LENT_BYTES, mmap.PAGESIZE, *advice
        )
        self._connect_to_numpy()
        size.value = size.value or threads
        self._reset_threads = self._function(
            "reset_threads", None, c_void_p, c_int64, c_int32, c_int64
        )
        self._set_up_signals = self._function("set_up_signals", None, c_uint64, c_int64)
        self._start_over(threading.main_thread().ident)
        os.register_at_fork(after_in_child=lambda: self._start_over(threading.get_ident()))
        # Workers and live arrays use this code until the process ends, so it is never freed.
        python_api("Py_IncRef", None, py_object)((self, size))

    def _start_over(self, main_thread: int | None) -> None:
        self._reset_threads(
            ctypes.addressof(size), PATIENCE_NS, time.CLOCK_MONOTONIC, SINGLE_THREADED_KEY
        )
        self._set_up_signals(main_thread, SIGNAL_INTERVAL_NS)

    @property
    def threads(self) -> int:
        """How many may work on a job of the calling thread."""
        return 1 if is_single_threaded() else size.value

    def dispatcher(self, table: tuple[Any, ...]) -> Callable[..., Any]:
        """The function that serves calls from a table of dispatcher.py."""
        return self._builtin("dispatch", table)

    def _builtin(self, name: str, own: Any) -> Callable[..., Any]:
        """Unlike a function of ctypes, it converts no argument."""
        builtin: Callable[..., Any] = self._new_builtin(
            ctypes.addressof(self._methods[name]), py_object(own), None
        )
        return builtin

    def _function(self, name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
        return ctypes.PYFUNCTYPE(result, *arguments)(address_of(self._code, name))

    def _connect_to_numpy(self) -> None:
        allocator = (
            address_of(self._code, f"pool_{name}")
            for name in ("malloc", "calloc", "realloc", "free")
        )
        self._handler, self._handler_name = (
            _Handler(b"linfuse", 1, None, *allocator),
            b"mem_handler",
        )
        new_capsule = python_api("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
        self._capsule = new_capsule(ctypes.addressof(self._handler), self._handler_name, None)
        open_capsule = python_api(
            "PyCapsule_GetPointer", ctypes.POINTER(c_void_p), py_object, c_char_p
        )
        table = open_capsule(NUMPY_C_API, None)
        words = PYTHON.words(
            header_bytes=object.__basicsize__,
            none=id(None),
            not_implemented=id(NotImplemented),
            array_type=table[_ARRAY_TYPE],
            new_from_descr=table[_NEW_FROM_DESCR],
            set_handler=table[_SET_HANDLER],
            pool_handler=id(self._capsule),
            pooled_bytes=POOLED_BYTES,
            memory_error=id(MemoryError),
            long_elements=LONG_ELEMENTS,
        )
        (c_int64 * len(words)).from_address(address_of(self._code, "python"))[:] = [*words]


_native: Native | None = None


def started() -> Native | None:
    """The runtime, if a call has needed it yet."""
    return _native


def native() -> Native:
    global _native
    if _native is None:
        new = Native()  # Another thread, a `__del__` or a signal handler may get there first.
        _native = _native or new
    return _native


def portable_runtime() -> tuple[str, bytes]:
    """The runtime's code with its key, which another process can `use_precompiled`."""
    return portable_code(__package__, _FILES, opt_level=0)
