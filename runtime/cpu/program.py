"""A module that was lowered for the CPU, compiled by MLIR's ExecutionEngine now or earlier."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any

from mlir import ir

from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.llvm import perf_map
from linfuse.runtime.llvm.api import missing_host_features
from linfuse.runtime.llvm.compiling import OPT_LEVEL, address_of, linked
from linfuse.runtime.llvm.dumping import object_file_of
from linfuse.runtime.llvm.loading import LoadedObject
from linfuse.runtime.outputs import Outputs
from linfuse.runtime.signature import Signature

from .machine_code import MachineCode
from .native import SERVICES, native

_ENTRY = "linfuse_main"

# The features whose instructions LLVM uses unasked. Others, like `pku`, a CPU may safely lack.
_INSTRUCTION_SETS = re.compile(
    r"avx.*|s?sse.*|fma4?|xop|f16c|bmi2?|tbm|lzcnt|popcnt|movbe|gfni|egpr|ndd|nf|ccmp|cf|zu|ppx|push2pop2"
    r"|neon|sve2?|fullfp16|dotprod|i8mm|bf16|lse"
)


def instruction_sets(features: str) -> set[str]:
    """What a CPU needs to run code that was made with these features."""
    used = (feature[1:] for feature in features.split(",") if feature.startswith("+"))
    return set(filter(_INSTRUCTION_SETS.fullmatch, used))


def _check_instructions(cpu: str, features: str) -> None:
    """An unknown instruction would end the process."""
    if lacking := sorted(instruction_sets(features) & missing_host_features()):
        raise ValueError(
            f'the code is for the CPU "{cpu}", but this one lacks '
            f"{', '.join(lacking)}; unset LINFUSE_CPU, or name an older CPU"
        )


def _text(module: ir.Operation, name: str) -> str:
    return str(module.attributes[name].value) if name in module.attributes else ""


def _check_symbols(module: ir.Operation) -> None:
    """In the ExecutionEngine, an unknown symbol would end the process."""
    defined = False
    for op in (op.operation for op in module.regions[0].blocks[0]):
        if not op.name.startswith("llvm."):
            raise ValueError(
                "module must be in the LLVM dialect, but holds "
                f"{op.name}; run passes.run(module, 'cpu')"
            )
        if op.name == "llvm.func":
            name, has_body = op.attributes["sym_name"].value, len(op.regions[0].blocks)
            defined |= bool(has_body and name == _ENTRY)
            if not has_body and name not in SERVICES and not hasattr(ctypes.CDLL(None), name):
                raise ValueError(f"module calls {name!r}, which this process does not have")
    if not defined:
        raise ValueError(f"module must define {_ENTRY}, as passes.run(module, 'cpu') does")


class HostProgram:
    """`captured` are the last arguments of every call."""

    def __init__(
        self, code: ir.Module | MachineCode, signature: Signature, captured: Sequence[Array]
    ) -> None:
        if isinstance(code, MachineCode):
            self._cpu, self._features = code.cpu, code.features
            _check_instructions(self._cpu, self._features)
            self._code = LoadedObject(code.object_file, native().services)
        else:
            self._cpu = _text(code.operation, "linfuse.cpu")
            self._features = _text(code.operation, "linfuse.features")
            _check_instructions(self._cpu, self._features)
            _check_symbols(code.operation)
            self._code = linked(code, OPT_LEVEL, native().services)
        self._signature, self._captured = signature, captured
        self._dtypes = tuple(spec.dtype for spec in signature.results)
        self._run = native().run
        self._entry = address_of(self._code, _ENTRY)
        if not self._entry:
            raise RuntimeError("the ExecutionEngine could not compile the module")
        if perf_map.is_wanted():
            try:
                perf_map.add(self._code, self._object_file(), _ENTRY, self._entry)
            except OSError as error:
                perf_map.give_up(f"the code's functions cannot be listed: {error.strerror}")

    def _object_file(self) -> bytes:
        is_loaded = isinstance(self._code, LoadedObject)
        return self._code.object_file if is_loaded else object_file_of(self._code)

    def address_of(self, name: str) -> int:
        """Of a function or a global that the code defines."""
        return address_of(self._code, name)

    def machine_code(self) -> MachineCode:
        """A failure is an OSError."""
        return MachineCode(self._signature, self._cpu, self._features, self._object_file())

    def launch(
        self, given: Sequence[Array], out: Sequence[Any] | None, sites: Sequence[str] = ()
    ) -> list[Array]:
        arrays = (*given, *self._captured)
        outputs = None if out is None else Outputs(out, self._signature.results, arrays)
        outcome: list[Array] | tuple[int, int, int] = self._run(
            self._entry, arrays, self._dtypes, outputs and outputs.provide
        )
        if isinstance(outcome, tuple):
            raise self._signature.error(sites, *outcome)
        return outcome if outputs is None else outputs.finish(outcome)
