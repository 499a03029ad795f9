"""`normalize-tiles`: rewrites what schedules leave behind as what the other passes know.

    %p = ub.poison : f32                           ->     %p = arith.constant 0.0 : f32
    materialize_in_destination %a in %b            ->     tensor.insert_slice %a into %b
    parallel_insert_slice %row into %m[%i, 0]      ->     the same, from a tensor of one row

It also refuses vectors that are scalable or too large.
"""

from mlir import ir

from linfuse.dialect.builder import constant, element_of
from linfuse.dialect.ir import shaped
from linfuse.passes.input.tiles import check_signature, check_vectors
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import before, functions, replace, walk

from .normalize import _keep_rank


@register
def normalize_tiles(module: ir.Operation) -> None:
    for function in functions(module):
        check_signature(function)
    ops = walk(module)
    names = {op.name for op in ops}
    for op in ops if any(name.startswith(("vector.", "ub.")) for name in names) else ():
        check_vectors(op)
    for op in ops:
        if op.name == "ub.poison":
            with before(op):
                replace(op, [_harmless(op.result.type)])
        elif op.name == "bufferization.materialize_in_destination":
            with before(op):
                replace(op, [_overwritten(*op.operands)])
        elif op.name == "tensor.parallel_insert_slice":
            with before(op.parent):
                _keep_rank(op)
    if not names.isdisjoint(("affine.delinearize_index", "affine.linearize_index")):
        upstream(module, "affine-expand-index-ops", "lower-affine")


def _harmless(type: ir.Type) -> ir.Value:
    """Poison would let LLVM skip a check. It pads the lanes that are masked off, in which an
    integer division still runs, so integers are 1."""
    if isinstance(type, ir.RankedTensorType):
        sizes = [max(size, 0) for size in type.shape]
        return shaped.cast_shape(shaped.empty(sizes, type.element_type), type.shape)
    return constant(not isinstance(element_of(type), ir.FloatType), type).value


def _overwritten(source: ir.Value, target: ir.Value) -> ir.Value:
    rank, sizes = target.type.rank, shaped.sizes_of(target)
    source = shaped.cast_shape(source, shaped.static_part(sizes))
    operands = [source, target]
    return shaped.view(
        "tensor.insert_slice", operands, target.type, [0] * rank, sizes, [1] * rank
    ).result
