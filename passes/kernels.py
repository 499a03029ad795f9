"""Lists the kernels of a fused module, or of one that is lowered for a GPU."""

from mlir import ir

from linfuse.dialect.ir.attributes import AUXILIARY

from .analysis.kernels import kernels_in
from .gpu.outline_kernels import kernel_of
from .rewriting import symbol_name, walk


def kernels(module: ir.Operation) -> list[str]:
    """The IR of each. One that only checks, prepares or fills an operand is left out."""
    if launches := walk(module, "gpu.launch_func"):
        functions = {symbol_name(op): op for op in walk(module, "gpu.func")}
        return [str(functions[kernel_of(op)]) for op in launches if AUXILIARY not in op.attributes]
    return list(map(str, kernels_in(module)))
