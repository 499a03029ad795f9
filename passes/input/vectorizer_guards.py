"""Refuses what upstream's vectorizer would get wrong without a word.

It takes `vector_sizes` to cover a dynamic loop, and drops the steps that lie beyond. The only trace
is a `vector.create_mask` whose bound is larger than the mask. It also overlooks the strides and the
sizes of a `tensor.insert_slice`, and the low padding of a `tensor.pad`.
"""

from contextlib import suppress

from mlir import ir

from linfuse.dialect.builder import Expr, attribute, create, defining_op, int_type, static_value
from linfuse.dialect.ir.checks import check, filled
from linfuse.dialect.ir.shaped import slice_of
from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import before, walk
from linfuse.passes.support.origins import described

from .parsing import snapshot
from .rehearsal import interpret
from .schedule_guards import origin_of

_MESSAGE = "the schedule's vector_sizes cover {1} steps of a loop that has {0}"
_VECTORIZE = "transform.structured.vectorize"
_VECTORIZE_CHILDREN = "transform.structured.vectorize_children_and_apply_patterns"
_TARGET = "linfuse.target"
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


def check_vectorizing(entry: ir.Operation, library: ir.Operation, payload: ir.Operation) -> None:
    """Looks at the program just before and after each `vectorize`, as later transforms would hide
    a mistake: they fold a mask whose bounds turn out constant."""
    for step in walk(library, _VECTORIZE, _VECTORIZE_CHILDREN):
        copy = _run_until(step, entry, library, payload, inclusive=False)
        for target in (op for op in walk(copy.operation) if _TARGET in op.attributes):
            for op in [target] if step.name == _VECTORIZE else walk(target, "tensor.insert_slice"):
                if mistake := _overlooked(op, step):
                    rule = f"MLIR would overlook {mistake} of the {described(op)}"
                    raise InvalidIR(f"{step.name} cannot be applied, as {rule}", step.location)
        if _sizes_of(step):
            copy = _run_until(step, entry, library, payload, inclusive=True)
            for mask in walk(copy.operation, "vector.create_mask"):
                for bound, size in zip(mask.operands, mask.result.type.shape, strict=False):
                    if (tile := _tile_size(bound)) > size:
                        raise InvalidIR(filled(_MESSAGE, tile, size), step.location)


def _run_until(
    step: ir.Operation,
    entry: ir.Operation,
    library: ir.Operation,
    payload: ir.Operation,
    inclusive: bool,
) -> ir.Module:
    """A copy of the program, as it is when the schedule first gets to `step`, or past it."""
    schedule, copy = (ir.Module.parse(snapshot(op)) for op in (library, payload))
    originals, ops = walk(library), walk(schedule.operation)
    step, entry = (ops[originals.index(op)] for op in (step, entry))
    with before(step):
        create("transform.annotate", [step.operands[0]]).attributes["name"] = attribute(_TARGET)
    with ir.InsertionPoint.after(step) if inclusive else ir.InsertionPoint(step), step.location:
        type = ir.Type.parse("!transform.param<i64>")
        zero = create("transform.param.constant", [], [type], value=attribute(0)).result
        differs = ir.IntegerAttr.get(int_type(32), 1)
        create("transform.match.param.cmpi", [zero, zero], predicate=differs)  # It fails.
    for op in walk(schedule.operation, "transform.print"):
        op.erase()
    with suppress(InvalidIR):
        interpret(entry, copy.operation)
    return copy


def _sizes_of(step: ir.Operation) -> list[int]:
    key = "static_vector_sizes"
    return list(step.attributes[key]) if key in step.attributes else []


def _overlooked(op: ir.Operation, step: ir.Operation) -> str | None:
    if op.name == "tensor.pad" and any(n > 0 for n in op.attributes["static_low"]):
        return "the low padding"
    if op.name == "tensor.insert_slice":
        if any(stride != 1 for stride in op.attributes["static_strides"]):
            return "the strides"
        if _sizes_of(step) and _sizes_of(step) != op.operands[0].type.shape:
            return "the sizes"
    return None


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
