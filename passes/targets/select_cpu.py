"""`select-cpu`: records the CPU to compile for, unless the module names one already.

    module     ->     module attributes {linfuse.cpu = "znver4", linfuse.features = "+avx2,..."}

The CPU is LINFUSE_CPU, or else the host's.
"""

import ctypes
import functools
import inspect
import os
from dataclasses import dataclass

from mlir import ir
from mlir.execution_engine import ExecutionEngine

from linfuse.dialect.builder import attribute, bits_of
from linfuse.passes.errors import InvalidIR, UnknownCpu
from linfuse.passes.registry import register, upstream

CPU, FEATURES = "linfuse.cpu", "linfuse.features"

CACHE_LINE = 64
"""In bytes."""

MAX_PERMUTES = 8
"""Each permute reads one or two registers of the table, and a blend picks between two permutes.
Beyond 8 permutes and 7 blends, a gather is faster."""


@dataclass(frozen=True)
class Cpu:
    """A `Machine`."""

    name: str
    features: frozenset[str]

    scatters_atomically = False

    @property
    def vector_bits(self) -> int:
        # LLVM splits or scalarizes 128-bit vectors on a CPU that lacks them.
        return 512 if "avx512f" in self.features else 256 if "avx" in self.features else 128

    @property
    def vector_registers(self) -> int:
        return 16 if "sse2" in self.features and "avx512f" not in self.features else 32

    @property
    def has_fma(self) -> bool:
        return not self.features.isdisjoint({"fma", "fp-armv8"})

    @property
    def converts_float16(self) -> bool:
        return not self.features.isdisjoint({"f16c", "fp-armv8"})

    @property
    def permute_words(self) -> int | None:
        """How many 32-bit words of a table one permute reads. None if there is no permute."""
        return 32 if "avx512f" in self.features else 8 if "avx2" in self.features else None

    def entries_in_registers(self, element: ir.Type) -> int:
        if self.permute_words is None or isinstance(element, ir.IndexType):
            return MAX_PERMUTES
        return 32 * self.permute_words * MAX_PERMUTES // max(bits_of(element), 32)


@register
def select_cpu(module: ir.Operation) -> None:
    cpu_of(module)


def cpu_of(module: ir.Operation) -> Cpu:
    attributes = module.attributes
    for key in (CPU, FEATURES):
        if key in attributes and not isinstance(attributes[key], ir.StringAttr):
            raise InvalidIR(f"{key} must be a string, got {attributes[key]}", module.location)
    if CPU not in attributes or FEATURES not in attributes:
        name = attributes[CPU].value if CPU in attributes else os.environ.get("LINFUSE_CPU", "")
        name, features = _host() if name in ("", "native") else (name, _features_of(name))
        attributes[CPU], attributes[FEATURES] = attribute(name), attribute(features)
    return _described(attributes[CPU].value, attributes[FEATURES].value)


@functools.lru_cache(maxsize=16)  # Most passes ask, and a CPU has some hundred features.
def _described(name: str, features: str) -> Cpu:
    return Cpu(name, frozenset(word[1:] for word in features.split(",") if word.startswith("+")))


def _ask_llvm(function: str) -> str:
    # A lookup in the extension module of the ExecutionEngine continues into libLLVM.
    ask = getattr(ctypes.CDLL(inspect.getfile(ExecutionEngine.__base__)), function)
    ask.restype = ctypes.c_char_p
    return str(ask().decode())


@functools.cache
def _host() -> tuple[str, str]:
    name = _ask_llvm("LLVMGetHostCPUName")
    reported = _ask_llvm("LLVMGetHostCPUFeatures")  # Empty on macOS. Holds "-" for what a VM hides.
    return name, ",".join(sorted(reported.split(","))) if reported else _features_of(name)


@functools.cache
def _features_of(name: str) -> str:
    triple = attribute(_ask_llvm("LLVMGetDefaultTargetTriple"))
    features: list[str] = []
    if name.isascii() and name.isprintable():
        probe = ir.Module.create().operation
        probe.attributes["llvm.target"] = ir.Attribute.parse(
            f"#llvm.target<triple={triple}, chip={attribute(name)}>"
        )
        upstream(probe, "llvm-target-to-target-features")
        features = [
            word for word in str(probe.attributes["llvm.target"]).split('"') if word.startswith("+")
        ]
    # LLVM only warns of a name that it does not know, and aborts later, as for a 32-bit CPU.
    if "+64bit" not in features and "+neon" not in features:
        raise UnknownCpu(
            "LINFUSE_CPU must be LLVM's name of a 64-bit CPU of this "
            f"architecture, such as x86-64-v3; got {name!r}"
        )
    return ",".join(features)
