"""Lists the kernels of a fused module, or of one that is lowered for a GPU."""

from mlir import ir

from linfuse.dialect.ir.attributes import AUXILIARY, SCAN

from .analysis.generic import Generic
from .gpu.outline_kernels import kernel_of
from .rewriting import symbol_name, users, walk


def kernels(module: ir.Operation) -> list[str]:
    """The IR of each. One that only checks, prepares or fills an operand is left out."""
    if launches := walk(module, "gpu.launch_func"):
        functions = {symbol_name(op): op for op in walk(module, "gpu.func")}
        return [str(functions[kernel_of(op)]) for op in launches if AUXILIARY not in op.attributes]
    return [
        str(op)
        for op in walk(module, "linalg.generic", "scf.for", "scf.forall")
        if SCAN in op.attributes
        or (op.name == "linalg.generic" and _is_kernel(Generic(op)))
        or (op.name == "scf.forall" and not walk(op, "linalg.generic"))
    ]


def _is_kernel(generic: Generic) -> bool:
    if generic.rank == 0 or AUXILIARY in generic.op.attributes:
        return False
    readers = [op for result in generic.op.results for op in users(result)]
    only_fills = not generic.input_count and not generic.cost and not generic.indexed
    return not (only_fills and all(op.name == "linalg.generic" for op in readers))
