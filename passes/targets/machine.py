"""What the passes that both targets share may ask about the machine.

They import no back end, and do not ask which one it is. `Cpu` and `Gpu` give the answers.
"""

from typing import Protocol

from mlir import ir

from .select_cpu import cpu_of
from .select_gpu import CHIP, Gpu


class Machine(Protocol):
    @property
    def has_fma(self) -> bool:
        """Whether one instruction multiplies and adds."""

    @property
    def converts_float16(self) -> bool:
        """Whether one instruction converts between `f16` and `f32`."""

    @property
    def vector_bits(self) -> int | None:
        """The width of the vectors that `vectorize` makes. None where each thread runs scalars."""

    @property
    def scatters_atomically(self) -> bool:
        """Whether the steps of a scatter run at the same time, and so need atomic updates."""

    def entries_in_registers(self, element: ir.Type) -> int:
        """The longest table that is faster to read from registers than from memory."""


def machine_of(module: ir.Operation) -> Machine:
    return Gpu() if CHIP in module.attributes else cpu_of(module)
