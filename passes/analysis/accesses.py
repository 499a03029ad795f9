"""Which buffers a generic touches, and whether it stays within a row of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import defining_op
from linfuse.passes.rewriting import is_check

from .generic import Generic, stride_along

_VIEWS = ("cast", "collapse_shape", "expand_shape", "reinterpret_cast", "subview")
_IGNORING_MEMORY = ("arith.", "math.", "memref.alloc", "memref.dim", "memref.get_g")


@dataclass(frozen=True)
class Access:
    memref: ir.Value
    axes: tuple[int, ...] | None
    """The axes that the row's loops run over, or None if it reaches beyond the row."""
    writes: bool

    def clashes_with(self, other: "Access") -> bool:
        """Whether the order of the two matters between different rows."""
        in_row = self.memref == other.memref and self.axes is not None and self.axes == other.axes
        return (self.writes or other.writes) and not in_row and may_alias(self.memref, other.memref)


def accesses_of(generic: Generic, rows: Sequence[int] | None) -> Iterator[Access]:
    """`rows` are the loops that pick a row. With None, the generic runs as a whole."""
    inputs = generic.live_inputs
    for k, (memref, loops) in enumerate(inputs + generic.outputs):
        is_in_row = rows is not None and all(loops.count(loop) == 1 for loop in rows)
        axes = tuple(map(loops.index, rows or ())) if is_in_row else None
        yield Access(uncast(memref), axes, k >= len(inputs))
    for value in {value for op in generic.ops for value in generic.inputs_of[op]}:
        if isinstance(value.type, ir.MemRefType):
            yield Access(value, None, False)


def shared_rows(generic: Generic, earlier: Sequence[Access]) -> Iterator[list[int]]:
    """For each input that was accessed by rows before, the loops that run over those rows."""
    for memref, loops in generic.live_inputs:
        found = (access.axes for access in earlier if access.memref == uncast(memref))
        for axes in dict.fromkeys(filter(None, found)):
            rows = [loop for axis in axes if (loop := loops[axis]) is not None]
            if len(set(rows)) == len(axes):
                yield rows


def sweeps_memory(generic: Generic, rows: Sequence[int], inner: int) -> bool:
    """Whether the loop `inner` runs along memory, and no operand is better shared between rows,
    as a contraction's factor is."""
    swept = [x for x in generic.live_inputs + generic.outputs if inner in x.loops]
    is_shared = any(set(x.loops) & set(rows) not in (set(), set(rows)) for x in swept)
    return not is_shared and all(stride_along(x, inner) == 1 for x in swept)


def uncast(memref: ir.Value) -> ir.Value:
    while cast := defining_op(memref, "memref.cast"):
        memref = cast.operands[0]
    return memref


def ignores_memory(op: ir.Operation) -> bool:
    return op.name.startswith(_IGNORING_MEMORY) or _is_view(op) or is_check(op)


def _is_view(op: ir.Operation) -> bool:
    return op.name.removeprefix("memref.") in _VIEWS


def _is_storage_view(op: ir.Operation) -> bool:
    """The same buffer as integers, which `legalize-types` makes."""
    return bool(op.name == "builtin.unrealized_conversion_cast" and len(op.operands) == 1)


def may_alias(a: ir.Value, b: ir.Value) -> bool:
    def root(value: ir.Value) -> ir.Value | None:
        while (op := defining_op(value)) and (_is_view(op) or _is_storage_view(op)):
            value = op.operands[0]
        if op is None:
            return value if value.owner.owner.operation.name == "func.func" else None
        return value if op.name in ("memref.alloc", "memref.alloca", "memref.get_global") else None

    first, second = root(a), root(b)
    return first is None or second is None or first == second
