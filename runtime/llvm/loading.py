"""Links an object file into this process, with LLVM's JIT linker."""

import ctypes
import weakref
from collections.abc import Mapping
from ctypes import byref, c_size_t, c_uint8, c_uint64, c_void_p

from .api import call, register_host, take_message

_EXPORTED_AND_CALLABLE = 0b101
_Reporter = ctypes.PYFUNCTYPE(None, c_void_p, c_void_p)


class LinkError(RuntimeError):
    """An object file is malformed, lacks a symbol, or needs one that this process lacks."""


class _Symbol(ctypes.Structure):
    """LLVMOrcCSymbolMapPair."""

    _fields_ = (
        ("name", c_void_p),
        ("address", c_uint64),
        ("flags", c_uint8),
        ("target_flags", c_uint8),
    )


def _dispose(jit: c_void_p, reporter: object) -> None:
    """Takes the reporter to keep it alive for as long as the JIT may call it."""
    if error := call("OrcDisposeLLJIT", c_void_p, jit):
        take_message(error)


class LoadedObject:
    """Code that calls `services` and the process's own symbols. It lives as long as this does."""

    def __init__(self, object_file: bytes, services: Mapping[str, int]) -> None:
        register_host()
        self.object_file = object_file
        self._jit = jit = c_void_p()
        self._reported = reported = list[str]()
        self._require(call("OrcCreateLLJIT", c_void_p, byref(jit), None))
        # LLVM would print which symbols it misses, and return an error that does not name them.
        reporter = _Reporter(lambda _, error: reported.append(take_message(c_void_p(error))))
        # Not at exit, when a daemon thread may still be running the code.
        weakref.finalize(self, _dispose, jit, reporter).atexit = False
        session = call("OrcLLJITGetExecutionSession", c_void_p, jit)
        call("OrcExecutionSessionSetErrorReporter", None, session, reporter, None)

        main = call("OrcLLJITGetMainJITDylib", c_void_p, jit)
        if services:
            symbols = (_Symbol * len(services))()
            for symbol, (name, address) in zip(symbols, services.items(), strict=True):
                symbol.name = call("OrcLLJITMangleAndIntern", c_void_p, jit, name.encode())
                symbol.address, symbol.flags = address, _EXPORTED_AND_CALLABLE
            unit = call("OrcAbsoluteSymbols", c_void_p, symbols, c_size_t(len(symbols)))
            self._require(call("OrcJITDylibDefine", c_void_p, main, unit))
        size = c_size_t(len(object_file))
        copy = call("CreateMemoryBufferWithMemoryRangeCopy", c_void_p, object_file, size, b"code")
        self._require(call("OrcLLJITAddObjectFile", c_void_p, jit, main, copy))

    def address_of(self, name: str) -> int:
        """The first call links the code."""
        address = c_uint64()
        self._require(call("OrcLLJITLookup", c_void_p, self._jit, byref(address), name.encode()))
        return address.value

    def _require(self, error: c_void_p) -> None:
        if error:
            message = take_message(error)
            raise LinkError(self._reported.pop() if self._reported else message)
