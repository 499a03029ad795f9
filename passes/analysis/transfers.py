"""The operations that move vectors from and to arrays, in one form."""

from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import Expr

READS = ("vector.transfer_read", "vector.load", "vector.maskedload", "vector.gather")
WRITES = ("vector.transfer_write", "vector.store", "vector.maskedstore", "vector.scatter")


@dataclass(frozen=True)
class Transfer:
    array: ir.Value
    start: list[Expr]
    shape: list[int]
    """The vector's."""
    axes: list[int | None]
    """For each axis of the vector, the array's that it runs along, or None if it repeats."""
    in_bounds: list[bool]
    """For each axis of the vector. Otherwise lanes beyond the array's end count as masked off."""
    mask: ir.Value | None
    """It has the axes of `block`."""
    value: ir.Value | None
    """What is written, or what a read gives in the lanes that are masked off."""
    offsets: ir.Value | None = None
    """Of a gather or a scatter: how far each lane is from `start`, in C order."""

    @property
    def block(self) -> dict[int, int]:
        """The length along each axis of the array that the vector runs along, in their order."""
        pairs = zip(self.axes, self.shape, strict=True)
        return dict(sorted((axis, length) for axis, length in pairs if axis is not None))


def transfer_of(op: ir.Operation) -> Transfer:
    operands, value, offsets = list(op.operands), None, None
    if op.name in ("vector.transfer_write", "vector.store"):
        value = operands.pop(0)
    array = operands.pop(0)
    rank = array.type.rank
    start, rest = list(map(Expr, operands[:rank])), operands[rank:]
    if op.name == "vector.transfer_read":
        value = rest.pop(0)
    elif op.name in ("vector.gather", "vector.scatter"):
        offsets = rest.pop(0)
    mask = rest.pop(0) if rest else None
    value = rest.pop(0) if rest else value
    shape = list((op.result if value is None or op.name in READS else value).type.shape)
    axes: list[int | None] = list(range(rank - len(shape), rank))
    in_bounds = [True] * len(shape)
    if "permutation_map" in op.attributes:
        results = op.attributes["permutation_map"].value.results
        axes = [x.position if isinstance(x, ir.AffineDimExpr) else None for x in results]
        in_bounds = [flag.value for flag in op.attributes["in_bounds"]]
    return Transfer(array, start, shape, axes, in_bounds, mask, value, offsets)
