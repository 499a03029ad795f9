"""Which operations of a fused module count as its kernels, and the lines that each comes from."""

from mlir import ir

from linfuse.dialect.ir.attributes import AUXILIARY, SCAN
from linfuse.dialect.ir.locations import fused
from linfuse.passes.rewriting import entry_of, users, walk
from linfuse.passes.support.routines import is_routine, routines_in

from .generic import Generic


def kernels_in(module: ir.Operation) -> list[ir.Operation]:
    """One that only checks, prepares or fills an operand is left out. A routine is one kernel."""
    root = entry_of(module) if routines_in(module) else module
    return [
        op
        for op in walk(root, "linalg.generic", "scf.for", "scf.forall", "func.call")
        if SCAN in op.attributes
        or is_routine(op)
        or (op.name == "linalg.generic" and _is_kernel(Generic(op)))
        or (op.name == "scf.forall" and not any(map(_is_inner_kernel, walk(op))))
    ]


def _is_inner_kernel(op: ir.Operation) -> bool:
    return op.name == "linalg.generic" or SCAN in op.attributes


def _is_kernel(generic: Generic) -> bool:
    if generic.rank == 0 or AUXILIARY in generic.op.attributes:
        return False
    readers = [op for result in generic.op.results for op in users(result)]
    only_fills = not generic.input_count and not generic.cost and not generic.indexed
    return not (only_fills and all(op.name == "linalg.generic" for op in readers))


def whole_location(kernel: ir.Operation) -> ir.Location:
    """Its own, and that of all inside it. A constant may have been merged with another line's."""
    inside = (op.location for op in walk(kernel) if op.name != "arith.constant")
    return fused({location.attr: location for location in inside}.values())
