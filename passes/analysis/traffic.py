"""How many bytes of its buffers a kernel reads and writes, as arithmetic on their sizes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, defining_op, index, product
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import AUXILIARY, START
from linfuse.passes.rewriting import users, walk
from linfuse.passes.support.routines import arrays_of, is_routine
from linfuse.passes.support.signature import item_size

from .generic import Generic
from .scatters import scatter_of


class Use(NamedTuple):
    buffer: ir.Value
    writes: bool
    op: ir.Operation


def uses_in(root: ir.Operation) -> Iterator[Use]:
    """The reads and writes of buffers, or of views of them, that `root` does not make itself."""
    inside = dict.fromkeys(walk(root))
    for op in inside:
        for buffer, writes in _uses_by(op):
            while (view := defining_op(buffer)) in inside and (viewed := _memrefs(view)):
                buffer = viewed[0]
            if view not in inside:
                yield Use(buffer, writes, op)


def _memrefs(op: ir.Operation) -> list[ir.Value]:
    return [value for value in op.operands if isinstance(value.type, ir.MemRefType)]


def _uses_by(op: ir.Operation) -> Iterator[tuple[ir.Value, bool]]:
    if op.name == "linalg.generic":
        generic = Generic(op)
        for k, (value, element) in enumerate(zip(op.operands, generic.arguments, strict=True)):
            is_output = k >= generic.input_count
            if isinstance(value.type, ir.MemRefType):
                if users(element) and not (is_output and START in op.attributes):
                    yield value, False
                if is_output:
                    yield value, True
    elif is_routine(op):
        for writes, buffers in enumerate(arrays_of(op)):
            yield from ((buffer, bool(writes)) for buffer in buffers)
    elif op.name == "memref.copy":
        yield from zip(op.operands, (False, True), strict=True)
    else:
        for writes, words in enumerate(_WORDS):
            if any(word in op.name for word in words):
                yield from ((value, bool(writes)) for value in _memrefs(op))


_WORDS = ("load", "gather", "_read", "atomic"), ("store", "scatter", "_write", "atomic")
"""In the names of the operations that read, and of those that write."""


def bytes_moved(ops: Sequence[ir.Operation]) -> list[Extent]:
    """What `ops` read and what they write, at the insertion point. A buffer counts once, and whole,
    unless they have fewer steps than it has elements."""
    visits: dict[tuple[ir.Value, bool], list[Extent | None]] = {}
    for op in ops:
        for use in () if AUXILIARY in op.attributes else _outside(op):
            visits.setdefault((use.buffer, use.writes), []).append(_most_visits(op, use))
    moved: list[Extent] = [0, 0]
    for (buffer, writes), counts in visits.items():
        elements: Expr = index(product(shaped.sizes_of(buffer)))
        if len(known := [count for count in counts if count is not None]) == len(counts):
            elements = elements.minimum(sum(known))
        moved[writes] += elements * item_size(buffer.type)
    return moved


def _outside(op: ir.Operation) -> list[Use]:
    """Without the buffers that its loops carry, whose sizes are not known outside it."""
    inside = set(walk(op))
    return [
        use
        for use in uses_in(op)
        if defining_op(use.buffer) or use.buffer.owner.owner.operation not in inside
    ]


def _most_visits(op: ir.Operation, use: Use) -> Extent | None:
    """The elements that a single access, a gather or a scatter can reach."""
    if op.name in ("memref.load", "memref.store"):
        return 1
    if op.name != "linalg.generic" or not (generic := Generic(op)).is_plain:
        return None
    if use.op != op and use.op.parent != op and use.op.parent.name != "scf.if":
        return None  # It is in a loop of the body, as in a search.
    scatter = scatter_of(generic)
    sizes = enumerate(generic.sizes())
    return product([size for loop, size in sizes if not scatter or loop not in scatter.loops])
