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


def lower_to_loops(module: ir.Operation) -> None:
    """Makes scalar loops of all generics. Upstream knows no start, so each is a fill again."""
    for generic in map(Generic, walk(module, "linalg.generic")):
        with before(generic.op):
            if (start := start_of(generic)) is not None:
                output = generic.op.operands[generic.input_count]
                fill(output, shaped.sizes_of(output), start)
    upstream(module, "convert-linalg-to-loops", "lower-affine")
