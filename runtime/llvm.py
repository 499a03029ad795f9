"""What MLIR's bindings lack, from the C APIs below them: addresses, host features, assembly."""

import ctypes
import functools
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p, py_object
from importlib import resources
from typing import Any

from mlir import ir
from mlir._mlir_libs import _mlir
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

OPT_LEVEL = 2


_library = ctypes.CDLL(_mlir.__file__)  # A lookup continues into the libraries that it needs.


class _StringRef(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("length", c_size_t))


def python_api(name: str, result: Any, *arguments: Any) -> Any:
    # A prototype of our own: those on ctypes.pythonapi are shared with other libraries.
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def address_of(engine: ExecutionEngine, name: str) -> int:
    """Compiles a symbol and gives its address, or 0. `raw_lookup` gives only a wrapper's."""
    capsule = engine._CAPIPtr
    label = python_api("PyCapsule_GetName", c_char_p, py_object)(capsule)
    handle = python_api("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)(capsule, label)
    look_up = ctypes.PYFUNCTYPE(c_void_p, c_void_p, _StringRef)(
        ("mlirExecutionEngineLookup", _library)
    )
    return int(look_up(handle, _StringRef(name.encode(), len(name))) or 0)


def linked(module: ir.Module, opt_level: int, services: Mapping[str, int]) -> ExecutionEngine:
    """An engine for a module that calls the runtime's functions at these addresses."""
    engine = ExecutionEngine(module, opt_level=opt_level)
    for name, address in services.items():
        engine.raw_register_runtime(name, c_void_p(address))
    return engine


def compile_files(package: str, names: Sequence[str], opt_level: int) -> ExecutionEngine:
    """Compiles `.mlir` files of the runtime, as one module."""
    files = resources.files(package)
    text = "".join(files.joinpath(f"{name}.mlir").read_text("utf-8") for name in names)
    passes = "arith-expand,convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts"
    with ir.Context(load_on_create_dialects=[]) as context:
        context.enable_multithreading(False)
        module = ir.Module.parse(text)
        PassManager.parse(f"builtin.module({passes})").run(module.operation)
        return ExecutionEngine(module, opt_level=opt_level)


def _call(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_library, f"LLVM{name}")
    function.restype = result
    value = function(*arguments)
    return c_void_p(value) if result is c_void_p else value


@functools.cache
def missing_host_features() -> frozenset[str]:
    """The features that LLVM knows this CPU to lack."""
    features = _call("GetHostCPUFeatures", c_char_p).decode().split(",")
    return frozenset(feature[1:] for feature in features if feature.startswith("-"))


def assembly(module: ir.Module) -> str:
    """The machine code that the ExecutionEngine makes of a lowered module, as text."""
    from mlir.dialects.llvm import translate_module_to_llvmir

    ExecutionEngine(ir.Module.parse("", module.context))  # Registers the host's code generator.
    text = translate_module_to_llvmir(module.operation).encode()
    cpu, features = (
        module.operation.attributes[f"linfuse.{key}"].value.encode() for key in ("cpu", "features")
    )
    triple = _call("GetDefaultTargetTriple", c_char_p)
    target, parsed, output, message = c_void_p(), c_void_p(), c_void_p(), c_char_p()

    def require(failed: int) -> None:
        if failed:
            raise RuntimeError(f"LLVM could not write assembly: {message.value!r}")

    require(_call("GetTargetFromTriple", c_int, triple, byref(target), byref(message)))
    position_independent, default_code_model, as_text = 2, 0, 0
    machine = _call(
        "CreateTargetMachine",
        c_void_p,
        target,
        triple,
        cpu,
        features,
        OPT_LEVEL,
        position_independent,
        default_code_model,
    )
    context, options = _call("ContextCreate", c_void_p), _call("CreatePassBuilderOptions", c_void_p)
    try:
        source = _call(
            "CreateMemoryBufferWithMemoryRangeCopy", c_void_p, text, c_size_t(len(text)), b"linfuse"
        )
        require(_call("ParseIRInContext", c_int, context, source, byref(parsed), byref(message)))
        _call("SetTarget", None, parsed, triple)
        layout = _call("CreateTargetDataLayout", c_void_p, machine)
        _call("SetModuleDataLayout", None, parsed, layout)
        _call("DisposeTargetData", None, layout)
        require(
            bool(
                _call("RunPasses", c_void_p, parsed, b"default<O%d>" % OPT_LEVEL, machine, options)
            )
        )
        require(
            _call(
                "TargetMachineEmitToMemoryBuffer",
                c_int,
                machine,
                parsed,
                as_text,
                byref(message),
                byref(output),
            )
        )
        start, size = (
            _call("GetBufferStart", c_void_p, output),
            _call("GetBufferSize", c_size_t, output),
        )
        return ctypes.string_at(start, size).decode()
    finally:
        _call("DisposeMemoryBuffer", None, output)
        _call("DisposePassBuilderOptions", None, options)
        _call("ContextDispose", None, context)
        _call("DisposeTargetMachine", None, machine)
