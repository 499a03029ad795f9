"""Sees that the `vector_sizes` of a schedule cover its dynamic loops.

Upstream's vectorizer takes that for granted, and would drop the steps that lie beyond. The only
trace is a `vector.create_mask` with a bound that is larger than the mask.
"""

from mlir import ir

from linfuse.dialect.builder import Expr, defining_op, static_value
from linfuse.dialect.ir.checks import check, filled
from linfuse.dialect.ir.shaped import slice_of
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import before, walk

from .probes import Probe
from .rehearsal import sizes_of
from .schedule_guards import origin_of

_MESSAGE = "the schedule's vector_sizes cover {1} steps of a loop that has {0}"
_VECTORIZE = "transform.structured.vectorize"
_NO_MASKS = "assume_dynamic_dims_match_vec_sizes"
_MASK_LOWERINGS = [
    f"transform.apply_patterns.vector.{name}"
    for name in ("lower_create_mask", "lower_masks", "materialize_masks")
]


def keep_masks(library: ir.Operation, payload: ir.Operation) -> None:
    """Has the schedule make its masks, and leave their lowering to `expand-vectors`. Those of the
    program itself may have larger bounds, which are clamped so that they pass the checks."""
    for op in walk(library, *_MASK_LOWERINGS):
        op.erase()
    for op in walk(library, _VECTORIZE):
        if _NO_MASKS in op.attributes:
            del op.attributes[_NO_MASKS]
    for mask in walk(payload, "vector.create_mask"):
        with before(mask):
            for axis, size in enumerate(mask.result.type.shape):
                mask.operands[axis] = Expr(mask.operands[axis]).minimum(size).value


def probes_of_masks(library: ir.Operation) -> list[Probe]:
    """They look just after each `vectorize`. A later transform may fold the masks."""
    steps = filter(sizes_of, walk(library, _VECTORIZE))
    return [Probe(step, _check_tile_sizes, is_after=True) for step in steps]


def _check_tile_sizes(step: ir.Operation, parent: ir.Operation) -> None:
    for mask in walk(parent, "vector.create_mask"):
        for bound, size in zip(mask.operands, mask.result.type.shape, strict=False):
            if (tile := _tile_size(bound)) > size:
                raise InvalidIR(filled(_MESSAGE, tile, size), step.location)


def _tile_size(bound: ir.Value) -> int:
    """The constant that `bound` is for a whole tile, or else 0."""
    if op := defining_op(bound, "affine.min", "affine.apply"):
        results = op.attributes["map"].value.results
        return min((x.value for x in results if isinstance(x, ir.AffineConstantExpr)), default=0)
    if op := defining_op(bound, "tensor.dim", "memref.dim"):
        tile, axis = origin_of(op.operands[0], static_value(op.operands[1]) or 0)
        view = defining_op(tile, "tensor.extract_slice", "memref.subview")
        if view and len(sizes := slice_of(view)[1]) == tile.type.rank:
            return size if isinstance(size := sizes[axis], int) else _tile_size(size.value)
    return static_value(bound) or 0


def check_masks(payload: ir.Operation) -> None:
    """Checks in each call what only the arguments can tell."""
    for mask in walk(payload, "vector.create_mask"):
        with before(mask):
            for bound, size in zip(map(Expr, mask.operands), mask.result.type.shape, strict=False):
                check(bound <= size, ValueError, _MESSAGE, bound, size)
