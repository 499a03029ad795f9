"""The constant that a reduction starts from, which `fold-starts` puts in `linfuse.start`."""

from mlir import ir

from linfuse.dialect.builder import Expr, emit
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import START
from linfuse.dialect.ir.generic_builder import fill
from linfuse.passes.registry import upstream
from linfuse.passes.rewriting import before, walk

from .generic import Generic


def start_of(generic: Generic) -> Expr | None:
    """The constant that a reduction starts from, at the insertion point, if it has one."""
    if START not in generic.op.attributes:
        return None
    start = generic.op.attributes[START]
    return emit("arith.constant", start.type, value=start)


def unfold_starts(module: ir.Operation) -> None:
    """Makes each start a fill again, for upstream's passes, which would take no notice of it."""
    for op in walk(module, "linalg.generic"):
        if START in op.attributes:
            with before(op):
                generic = Generic(op)
                output, start = op.operands[generic.input_count], start_of(generic)
                assert start is not None
                for filled in fill(output, shaped.sizes_of(output), start).results:
                    op.operands[generic.input_count] = filled
            del op.attributes[START]


def lower_to_loops(module: ir.Operation) -> None:
    """Makes scalar loops of all generics."""
    unfold_starts(module)
    upstream(module, "convert-linalg-to-loops", "lower-affine")
