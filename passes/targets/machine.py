"""What the passes that both targets share need to know of the machine."""

from typing import Protocol

from mlir import ir

from .select_cpu import cpu_of
from .select_gpu import CHIP, Gpu


class Machine(Protocol):
    @property
    def has_fma(self) -> bool: ...

    @property
    def converts_float16(self) -> bool: ...


def machine_of(module: ir.Operation) -> Machine:
    return Gpu() if CHIP in module.attributes else cpu_of(module)
