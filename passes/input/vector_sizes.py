"""Sees that the `vector_sizes` of a schedule cover its dynamic loops.

Upstream's vectorizer takes that for granted, and would drop the steps that lie beyond. The only
trace is a `vector.create_mask` with a bound that is larger than the mask.
"""

from functools import partial

from mlir import ir

from linfuse.dialect.builder import Expr, create, defining_op, static_value
from linfuse.dialect.ir.checks import check, filled
from linfuse.dialect.ir.shaped import slice_of
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import CANONICALIZE, upstream
from linfuse.passes.rewriting import ancestors, before, walk

from .probes import Probe
from .rehearsal import sizes_of
from .schedule_guards import origin_of

_MESSAGE = "the schedule's vector_sizes cover {1} steps of a loop that has {0}"
_VECTORIZE = "transform.structured.vectorize"
_NO_MASKS = "assume_dynamic_dims_match_vec_sizes"
_MASK = "vector.create_mask"
_HOLD = "vector.print"
"""It keeps the bound of a mask in sight, while that mask is inlined or folded."""
_FOLDING = [
    "transform.apply_conversion_patterns",
    "transform.apply_patterns",
    "transform.apply_registered_pass",
    "transform.structured.vectorize_children_and_apply_patterns",
]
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
    for mask in walk(payload, _MASK):
        with before(mask):
            for axis, size in enumerate(mask.result.type.shape):
                mask.operands[axis] = Expr(mask.operands[axis]).minimum(size).value


def probes_of_masks(library: ir.Operation, doubtful: ir.Module) -> list[Probe]:
    """Patterns fold a mask whose bounds turn out to be constants, so the probes look before those
    run. Where they cannot tell a bound, they leave a copy of the program in `doubtful`."""
    if not any(map(sizes_of, walk(library, _VECTORIZE))):
        return []
    return [Probe(step, [_MASK], partial(_look, doubtful)) for step in walk(library, *_FOLDING)]


def _look(doubtful: ir.Module, _: ir.Operation, masks: list[ir.Operation]) -> None:
    tiles = [_checked_tile(bound, size, mask) for mask in masks for bound, size in _bounds(mask)]
    if all(tiles):
        return
    program = list(ancestors(masks[0]))[-2]
    for mask in walk(program.clone(ir.InsertionPoint(doubtful.body)), _MASK):
        with before(mask):
            for bound, size in _bounds(mask):
                create(_HOLD, [bound], size=size)


def _bounds(mask: ir.Operation) -> list[tuple[ir.Value, int]]:
    return list(zip(mask.operands, mask.result.type.shape, strict=False))


def _checked_tile(bound: ir.Value, size: int, op: ir.Operation) -> int:
    if (tile := _tile_size(bound)) > size:
        raise InvalidIR(filled(_MESSAGE, tile, size), op.location)
    return tile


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


def check_masks(payload: ir.Operation, doubtful: ir.Module) -> None:
    """Checks the masks that were folded, and in each call what only the arguments can tell."""
    if len(doubtful.body.operations):
        upstream(doubtful.operation, "builtin.module(inline)", CANONICALIZE)  # Both fold masks.
    for op in walk(doubtful.operation, _HOLD):
        if "size" in op.attributes:
            _checked_tile(op.operands[0], op.attributes["size"].value, op)
    for mask in walk(payload, _MASK):
        with before(mask):
            for bound, size in _bounds(mask):
                _checked_tile(bound, size, mask)
                check(Expr(bound) <= size, ValueError, _MESSAGE, Expr(bound), size)
