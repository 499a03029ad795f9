"""Calls into libLLVM's C API, and what that says of the host."""

import ctypes
import functools
import inspect
from ctypes import byref, c_char_p, c_uint, c_void_p
from typing import Any

from mlir import ir
from mlir.execution_engine import ExecutionEngine

ENGINE_LIBRARY = inspect.getfile(ExecutionEngine.__base__)
"""The extension module that defines the ExecutionEngine. MLIR's other libraries are beside it."""

# A lookup continues into the libraries that this one needs. Calls keep the GIL, so that no other
# thread can fork while LLVM holds a lock.
library = ctypes.PyDLL(ENGINE_LIBRARY)

_BACK_ENDS = {b"x86_64": "X86", b"aarch64": "AArch64", b"arm64": "AArch64"}


def call(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(library, f"LLVM{name}")
    function.restype = result
    value = function(*arguments)
    return c_void_p(value) if result is c_void_p else value


def take_message(error: c_void_p) -> str:
    """The text of an LLVMErrorRef, which this frees."""
    text = call("GetErrorMessage", c_void_p, error)
    message = ctypes.string_at(text).decode(errors="replace")
    call("DisposeErrorMessage", None, text)
    return message


@functools.cache
def host(question: str) -> bytes:
    """The answer to "DefaultTargetTriple", "HostCPUName" or "HostCPUFeatures"."""
    return bytes(call(f"Get{question}", c_char_p))


def version() -> tuple[int, ...]:
    parts = c_uint(), c_uint(), c_uint()
    call("GetVersion", None, *map(byref, parts))
    return tuple(part.value for part in parts)


@functools.cache
def missing_host_features() -> frozenset[str]:
    """The features that LLVM knows this CPU to lack."""
    features = host("HostCPUFeatures").decode().split(",")
    return frozenset(feature[1:] for feature in features if feature.startswith("-"))


@functools.cache
def register_host() -> None:
    """Makes the host's code generator known. LLVMInitializeNativeTarget is only in a header."""
    if back_end := _BACK_ENDS.get(host("DefaultTargetTriple").partition(b"-")[0]):
        for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"):
            call(f"Initialize{back_end}{part}", None)
    else:
        ExecutionEngine(ir.Module.parse("", ir.Context()))  # Does so too, but slowly.
