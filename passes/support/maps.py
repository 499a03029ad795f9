"""Computes what an indexing map gives."""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, emit, index, index_type


def evaluate_map(map: ir.AffineMap, step: Sequence[Extent] | None = None) -> list[Expr]:
    """The position that a map gives for `step`, or in a generic's body for the current one."""
    counters = [
        emit("linalg.index", index_type(), dim=loop) if step is None else index(step[loop])
        for loop in range(map.n_dims)
    ]
    parts = (ir.AffineMapAttr.get(map.get_submap([axis])) for axis in range(len(map.results)))
    return [emit("affine.apply", index_type(), *counters, map=part) for part in parts]
