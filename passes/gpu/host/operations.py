"""Which operations of the entry are the host's, and which become kernels of many threads."""

from collections.abc import Iterator

from mlir import ir

from linfuse.dialect.builder import element_of
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.gpu.kernels.scans import scan_accumulator
from linfuse.passes.rewriting import is_check, operations, walk

READ_BACK = "linfuse.read_back"
"""On a load by the host: it fetches a size or a condition that a kernel has computed."""

_ON_SIZES = (
    "addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui minsi minui maxsi maxui "
    "andi ori xori shli shrsi shrui cmpi select extsi extui trunci index_cast index_castui"
)
_ESTIMATES = ("arith.sitofp", "arith.mulf", "arith.cmpf")
_ARITHMETIC = {f"arith.{name}" for name in _ON_SIZES.split()} | {"math.ctlz"}
_ON_BUFFERS = (
    "alloc cast collapse_shape dim expand_shape extract_strided_metadata get_global "
    "reinterpret_cast subview"
)
_BOOKKEEPING = {f"memref.{name}" for name in _ON_BUFFERS.split()} | {
    "arith.constant",
    "builtin.unrealized_conversion_cast",
    "func.return",
    "scf.condition",
    "scf.yield",
}
CONTROL = ("scf.for", "scf.if", "scf.while")


def is_size_arithmetic(op: ir.Operation) -> bool:
    """Whether a plan can do it: on integers, or on the float64 that shows an overflow of sizes."""
    if op.name in _ESTIMATES:
        types = (element_of(value.type) for value in (*op.operands, *op.results))
        return all(isinstance(t, ir.F64Type) for t in types if isinstance(t, ir.FloatType))
    return op.name in _ARITHMETIC or is_check(op)


def is_bookkeeping(op: ir.Operation) -> bool:
    """Whether it handles buffers, constants or control, without looking at an element."""
    return op.name in _BOOKKEEPING or (op.name == "arith.select" and _gives_buffer(op))


def _gives_buffer(op: ir.Operation) -> bool:
    return any(isinstance(result.type, ir.MemRefType) for result in op.results)


def is_parallel(op: ir.Operation) -> bool:
    if op.name == "linalg.generic":
        generic = Generic(op)
        return generic.is_plain and generic.rank > 0
    return op.name == "scf.forall" or scan_accumulator(op) is not None


def is_host_control(op: ir.Operation) -> bool:
    """Whether it is a loop or a branch around allocations or kernels, not one on scalars."""
    if op.name not in CONTROL or is_parallel(op):
        return False
    inside = walk(op, "memref.alloc", "gpu.launch", "linalg.generic", "scf.forall", "scf.for")
    return _gives_buffer(op) or any(
        inner.name in ("memref.alloc", "gpu.launch") or is_parallel(inner) for inner in inside
    )


def host_operations(block: ir.Block) -> Iterator[ir.Operation]:
    """The operations of a block and of the host's blocks within it, in order."""
    for op in operations(block):
        yield op
        if is_host_control(op):
            for region in op.regions:
                for inner in region.blocks:
                    yield from host_operations(inner)
