"""`normalize`: leaves generics whose input maps only permute, repeat and drop loops.

Any other map becomes an explicit read. Tiling then needs no reasoning about maps, which
upstream gets silently wrong for `floordiv`:

    ins(%x), map (i) -> (i floordiv 3)     ->     %i = linalg.index 0
                                                  %j = affine.apply (i) -> (i floordiv 3) (%i)
                                                  %v = tensor.extract %x[%j]

Also, scalar operands move into the body, splats become generics, and an elementwise generic
that reads its output reads it as an input, so that all of these fuse like anything else.
"""

from mlir import ir

from ..dialect import shaped
from ..dialect.builder import Expr, emit, index_type
from ..dialect.nest import Nest, Operand
from .generic import Generic
from .registry import register
from .rewriting import before, replace, users, walk


@register
def normalize(module: ir.Operation) -> None:
    for op in walk(module, "arith.constant", "tensor.splat"):
        with before(op):
            _splat_to_generic(op)
    for generic in map(Generic, walk(module, "linalg.generic")):
        if generic.has_plain_outputs and not _is_normal(generic):
            with before(generic.op):
                replace(generic.op, _normalized(generic).results)


def evaluate_map(map: ir.AffineMap) -> list[Expr]:
    """The position that a map gives for the current iteration, inside a generic's body."""
    counters = [emit("linalg.index", index_type(), dim=loop) for loop in range(map.n_dims)]
    parts = (ir.AffineMapAttr.get(map.get_submap([axis])) for axis in range(len(map.results)))
    return [emit("affine.apply", index_type(), *counters, map=part) for part in parts]


def _splat_to_generic(op: ir.Operation) -> None:
    type = op.result.type
    if not isinstance(type, ir.RankedTensorType):
        return
    if op.name == "tensor.splat":
        value, dynamic = Expr(op.operands[0]), iter(op.operands[1:])
    elif isinstance(dense := op.attributes["value"], ir.DenseElementsAttr) and dense.is_splat:
        value, dynamic = (
            emit("arith.constant", type.element_type, value=dense.get_splat_value()),
            iter(()),
        )
    else:
        return
    sizes = [
        Expr(next(dynamic)) if type.is_dynamic_dim(axis) else type.shape[axis]
        for axis in range(type.rank)
    ]
    output = shaped.empty(sizes, type.element_type)
    with Nest(sizes) as nest:
        nest.write([Operand(output, tuple(range(type.rank)))])
        filled = nest.finish([value])
    replace(op, filled.results)


def _reads_own_output(generic: Generic) -> bool:
    on_tensors = len(generic.op.results) > 0
    return on_tensors and not generic.reductions and any(map(users, generic.accumulators))


def _is_normal(generic: Generic) -> bool:
    shaped_inputs = all(isinstance(operand.value.type, ir.ShapedType) for operand in generic.inputs)
    return generic.is_plain and shaped_inputs and not _reads_own_output(generic)


def _normalized(generic: Generic) -> ir.Operation:
    outputs, fresh = generic.outputs, _reads_own_output(generic)
    if fresh:
        blanks = (
            shaped.empty(shaped.sizes_of(out.value), out.value.type.element_type) for out in outputs
        )
        outputs = [
            Operand(shaped.cast_shape(blank, out.value.type.shape), out.loops)
            for blank, out in zip(blanks, outputs, strict=True)
        ]
    with Nest(generic.sizes(), generic.reductions) as nest:
        # Unused inputs stay as well: their sizes have yet to be checked.
        count = len(generic.operands) if fresh else generic.input_count
        known = {}
        for k, operand in enumerate(generic.operands[:count]):
            if operand:
                known[generic.arguments[k]] = nest.read(*operand).value
            else:
                element = shaped.extract(generic.op.operands[k], evaluate_map(generic.maps[k]))
                known[generic.arguments[k]] = element.value
        return generic.rebuild(
            nest, lambda k: Expr(known[generic.arguments[k]]), outputs, known=known
        )
