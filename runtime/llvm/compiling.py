"""From the LLVM dialect to machine code, with what MLIR's bindings lack from the C APIs below."""

import ctypes
import functools
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p, py_object
from pathlib import Path
from typing import Any

from mlir import ir
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

from linfuse.runtime.cpython import python_api
from linfuse.runtime.layouts import expand
from linfuse.runtime.store import Store, digest, directory

from .api import call, host, library, register_host, take_message, version
from .fingerprints import toolchain
from .loading import LinkError, LoadedObject

OPT_LEVEL = 2

_ASSEMBLY, _OBJECT_FILE = 0, 1  # LLVMCodeGenFileType.
_TO_LLVM = "convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts"

_precompiled: dict[str, bytes] = {}


class _StringRef(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("length", c_size_t))


def _handle(wrapper: Any) -> Any:
    """What MLIR's C API takes for an object of the bindings."""
    capsule = wrapper._CAPIPtr
    label = python_api("PyCapsule_GetName", c_char_p, py_object)(capsule)
    return python_api("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)(capsule, label)


def address_of(code: ExecutionEngine | LoadedObject, name: str) -> int:
    """A symbol's address. An engine compiles it, or gives 0; its `raw_lookup` gives a wrapper's."""
    if isinstance(code, LoadedObject):
        return code.address_of(name)
    look_up = ctypes.PYFUNCTYPE(c_void_p, c_void_p, _StringRef)(
        ("mlirExecutionEngineLookup", library)
    )
    return int(look_up(_handle(code), _StringRef(name.encode(), len(name))) or 0)


def linked(module: ir.Module, opt_level: int, services: Mapping[str, int]) -> ExecutionEngine:
    """An engine for a module that calls the runtime's functions at these addresses."""
    engine = ExecutionEngine(module, opt_level=opt_level)
    for name, address in services.items():
        engine.raw_register_runtime(name, c_void_p(address))
    return engine


def _text_of(package: str, names: Sequence[str]) -> str:
    folder = Path(sys.modules[package].__path__[0])  # importlib.resources imports zipfile: 5 ms.
    text = "".join(folder.joinpath(f"{name}.mlir").read_text("utf-8") for name in names)
    return expand(text) + "llvm.func @linfuse_linked() { llvm.return }"


def _content_key(text: str, opt_level: int) -> str:
    return digest(ascii((version(), _TO_LLVM, opt_level)).encode(), text.encode()).hex()


@functools.cache
def portable_code(package: str, names: tuple[str, ...], opt_level: int) -> tuple[str, bytes]:
    """What `compile_files` makes, but for every CPU of this architecture, with its key."""
    text = _text_of(package, names)
    return _content_key(text, opt_level), _compile_text(text, opt_level, is_portable=True)


def use_precompiled(key: str, object_file: bytes) -> None:
    """Spares `compile_files` its work, if this `portable_code` was made of the same text."""
    _precompiled[key] = object_file


def compile_files(package: str, names: Sequence[str], opt_level: int) -> LoadedObject:
    """Compiles `.mlir` files of the runtime as one module, unless it is precompiled or cached."""
    text = _text_of(package, names)

    def load(object_file: bytes) -> LoadedObject:
        code = LoadedObject(object_file, {})
        code.address_of("linfuse_linked")  # Links now, while a failure can still be a miss.
        return code

    if _precompiled and (precompiled := _precompiled.get(_content_key(text, opt_level))):
        with suppress(LinkError):
            return load(precompiled)
    if (path := directory()) is None:
        return load(_compile_text(text, opt_level))
    store, key = Store(path), digest(toolchain(), bytes([opt_level]), text.encode())
    with suppress(OSError, LinkError):
        if (cached := store.read(key)) is not None:
            return load(cached)
    object_file = _compile_text(text, opt_level)
    with suppress(OSError):
        store.write(key, object_file)
    return load(object_file)


def _compile_text(text: str, opt_level: int, is_portable: bool = False) -> bytes:
    # The ExecutionEngine takes several times as long: it compiles a wrapper for each function too,
    # and its code generator optimizes whatever the level.
    cpu = (b"generic", b"") if is_portable else (host("HostCPUName"), host("HostCPUFeatures"))
    # Never entered: a daemon thread that the interpreter ends inside one aborts the process.
    context = ir.Context(load_on_create_dialects=[])
    context.enable_multithreading(False)
    module = ir.Module.parse(text, context)
    passes = PassManager.parse(f"builtin.module({_TO_LLVM})", context)
    passes.enable_verifier(False)  # The parser has verified, and the translation will.
    passes.run(module.operation)
    return _emit(module, *cpu, opt_level, _OBJECT_FILE)


def assembly(module: ir.Module) -> str:
    """The machine code that the ExecutionEngine makes of a lowered module, as text."""
    return _emit(module, *_cpu_of(module), OPT_LEVEL, _ASSEMBLY).decode()


def object_code(module: ir.Module) -> bytes:
    """The same for the linker. This machine need not be able to run it."""
    return _emit(module, *_cpu_of(module), OPT_LEVEL, _OBJECT_FILE)


def _cpu_of(module: ir.Module) -> tuple[bytes, bytes]:
    attributes = module.operation.attributes
    return attributes["linfuse.cpu"].value.encode(), attributes["linfuse.features"].value.encode()


def _emit(module: ir.Module, cpu: bytes, features: bytes, opt_level: int, file_type: int) -> bytes:
    register_host()
    triple = host("DefaultTargetTriple")
    target, output, message = c_void_p(), c_void_p(), c_char_p()

    def require(failed: int) -> None:
        if failed:
            raise RuntimeError(f"LLVM could not generate code: {message.value!r}")

    require(call("GetTargetFromTriple", c_int, triple, byref(target), byref(message)))
    position_independent, default_code_model = 2, 0
    settings = opt_level, position_independent, default_code_model
    machine = call("CreateTargetMachine", c_void_p, target, triple, cpu, features, *settings)
    context, options = call("ContextCreate", c_void_p), call("CreatePassBuilderOptions", c_void_p)
    try:
        translate = ctypes.PYFUNCTYPE(c_void_p, c_void_p, c_void_p)(
            ("mlirTranslateModuleToLLVMIR", library)
        )
        translated = c_void_p(translate(_handle(module.operation), context))
        if not translated:
            raise RuntimeError("MLIR could not translate the module to LLVM's IR")
        call("SetTarget", None, translated, triple)
        layout = call("CreateTargetDataLayout", c_void_p, machine)
        call("SetModuleDataLayout", None, translated, layout)
        call("DisposeTargetData", None, layout)
        pipeline = b"default<O%d>" % opt_level
        if error := call("RunPasses", c_void_p, translated, pipeline, machine, options):
            raise RuntimeError(f"LLVM could not optimize: {take_message(error)}")
        results = byref(message), byref(output)
        require(
            call("TargetMachineEmitToMemoryBuffer", c_int, machine, translated, file_type, *results)
        )
        size = call("GetBufferSize", c_size_t, output)
        return ctypes.string_at(call("GetBufferStart", c_void_p, output), size)
    finally:
        call("DisposeMemoryBuffer", None, output)
        call("DisposePassBuilderOptions", None, options)
        call("ContextDispose", None, context)
        call("DisposeTargetMachine", None, machine)
