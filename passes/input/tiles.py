"""What `check-input` accepts of the loops and vectors that a schedule writes."""

from mlir import ir

from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.passes.rewriting import ancestors

_FORALL = ("scf.forall", "scf.forall.in_parallel", "tensor.parallel_insert_slice")


def is_tile_operation(op: ir.Operation) -> bool:
    return op.name in _FORALL and any(IN_BOUNDS in outer.attributes for outer in ancestors(op))


def is_tile_type(type: ir.Type) -> bool:
    return False
