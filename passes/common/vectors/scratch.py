"""Flat buffers for the vectors that are too large for registers."""

from mlir import ir

from linfuse.dialect.builder import Expr, bits_of, create, emit, packed, unpacked
from linfuse.dialect.ir import shaped
from linfuse.passes.rewriting import ancestors, body_of

_THREAD_SCOPES = ("func.func", "scf.forall", "scf.parallel")


def scratch(size: int, type: ir.Type) -> ir.Value:
    """A buffer for the thread that runs here, which it need not allocate again in a loop."""
    here = ir.InsertionPoint.current.block.owner.operation
    scope = next(op for op in ancestors(here) if op.name in _THREAD_SCOPES)
    with ir.InsertionPoint.at_block_begin(body_of(scope)):
        return shaped.allocate([size], type)


def holds_vectors(array: ir.Value) -> bool:
    """A vector of `i1` is bits, where an array has bytes."""
    return bits_of(array.type) > 1


def read_row(buffer: ir.Value, start: Expr, stride: int, lanes: int) -> Expr:
    if lanes == 1 or stride == 0:
        return shaped.extract(buffer, [start]).splat(lanes if lanes > 1 else None)
    if stride == 1 and holds_vectors(buffer):
        type = ir.VectorType.get([lanes], buffer.type.element_type)
        return emit("vector.load", type, buffer, start)
    return packed([shaped.extract(buffer, [start + k * stride]) for k in range(lanes)])


def write_row(row: Expr, buffer: ir.Value, start: Expr) -> None:
    if row.lanes and holds_vectors(buffer):
        create("vector.store", [row, buffer, start])
        return
    for k, element in enumerate(unpacked(row) if row.lanes else [row]):
        create("memref.store", [element, buffer, start + k])
