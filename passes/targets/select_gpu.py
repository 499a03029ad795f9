"""`select-gpu`: records the GPU to compile for. The driver compiles its PTX for any later one.

    module     ->     module attributes {linfuse.chip = "sm_80"}

It drops any `linfuse.schedule`, which describes the code for a CPU.
"""

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.dialect.ir.attributes import SCHEDULE
from linfuse.passes.registry import register
from linfuse.passes.rewriting import walk

CHIP = "linfuse.chip"

OLDEST_CHIP, PTX_VERSION = "sm_80", "ptx81"
"""PTX 8.1, of CUDA 12.1, is the first to allow a kernel more than 4 KB of parameters."""


class Gpu:
    """A `Machine`."""

    has_fma = True
    converts_float16 = True
    vector_bits = None
    scatters_atomically = True

    def entries_in_registers(self, element: ir.Type) -> int:
        return 0


@register
def select_gpu(module: ir.Operation) -> None:
    module.attributes[CHIP] = attribute(OLDEST_CHIP)
    for op in walk(module, "linalg.generic"):
        if SCHEDULE in op.attributes:
            del op.attributes[SCHEDULE]


def load_gpu_dialects() -> None:
    """Only a GPU's passes load these, as NVVM is among the largest dialects."""
    for name in ("gpu", "nvvm"):
        ir.Context.current.get_dialect_descriptor(name)
