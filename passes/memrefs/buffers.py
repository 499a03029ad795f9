"""Which buffer a memref is a view of, and which buffers an operation reads and writes.

A buffer is a memref that is no view: an argument, an allocation, or one that control flow hands on.
"""

import math

from mlir import ir

from linfuse.dialect.builder import defining_op
from linfuse.passes.rewriting import ancestors, users, walk

VIEWS = tuple(
    f"memref.{name}"
    for name in "assume_alignment cast collapse_shape expand_shape extract_strided_metadata "
    "reinterpret_cast reshape subview transpose".split()
)
ALLOCATIONS = ("memref.alloc", "memref.alloca")
CONTROL_FLOW = ("scf.for", "scf.if", "scf.while")

_DESTINATION = {
    "bufferization.materialize_in_destination": 1,
    "linalg.softmax": 1,
    "memref.copy": 1,
    "memref.store": 1,
    "vector.maskedstore": 0,
    "vector.store": 1,
    "vector.transfer_write": 1,
}
"""The position of the operand that an operation writes."""


def is_memref(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType | ir.UnrankedMemRefType)


def buffer_of(memref: ir.Value) -> ir.Value:
    while view := defining_op(memref, *VIEWS):
        memref = view.operands[0]
    return memref


def destinations(op: ir.Operation) -> list[ir.Value]:
    """The memrefs among its operands that `op` writes."""
    if op.name == "linalg.generic":
        written = list(op.operands)[op.attributes["operandSegmentSizes"][0] :]
    else:
        written = [op.operands[_DESTINATION[op.name]]] if op.name in _DESTINATION else []
    return list(filter(is_memref, written))


def is_inside(value: ir.Value, op: ir.Operation) -> bool:
    """Whether a region of `op` defines `value`."""
    owner = value.owner
    return op in ancestors(owner.owner.operation if isinstance(owner, ir.Block) else owner.parent)


def written_by(op: ir.Operation) -> list[ir.Value]:
    """The buffers from outside `op` that the operations in its regions write."""
    written = (buffer_of(memref) for inner in walk(op)[1:] for memref in destinations(inner))
    return [buffer for buffer in dict.fromkeys(written) if not is_inside(buffer, op)]


def is_variable(memref: ir.Value) -> bool:
    """Whether it is an allocation of one element that is only loaded and stored, as C's locals."""
    return (
        bool(defining_op(memref, *ALLOCATIONS))
        and getattr(memref.type.element_type, "is_signless", True)
        and memref.type.has_static_shape
        and math.prod(memref.type.shape) == 1
        and all(op.name in ("memref.load", "memref.store") for op in users(memref))
    )


def element_access(op: ir.Operation) -> tuple[ir.Value, list[ir.Value]]:
    """The memref and the indices of a load or a store."""
    memref, *indices = list(op.operands)[op.name.endswith("store") :]
    return memref, indices
