"""`select-gpu`: records the GPU to compile for. The driver compiles its PTX for any later one.

module     ->     module attributes {linfuse.chip = "sm_80"}
"""

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.passes.registry import register

CHIP = "linfuse.chip"

OLDEST_CHIP, PTX_VERSION = "sm_80", "ptx81"
"""PTX 8.1, of CUDA 12.1, is the first to allow a kernel more than 4 KB of parameters."""


class Gpu:
    has_fma = True
    converts_float16 = True


@register
def select_gpu(module: ir.Operation) -> None:
    module.attributes[CHIP] = attribute(OLDEST_CHIP)


def load_gpu_dialects() -> None:
    """Only a GPU's passes load these, as NVVM is among the largest dialects."""
    for name in ("gpu", "nvvm"):
        ir.Context.current.get_dialect_descriptor(name)
