"""`normalize`: leaves generics whose input maps only permute, repeat and drop loops.

Any other map becomes an explicit read. Tiling then needs no reasoning about maps, which
upstream gets silently wrong for `floordiv`:

    ins(%x), map (i) -> (i floordiv 3)     ->     %i = linalg.index 0
                                                  %j = affine.apply (i) -> (i floordiv 3) (%i)
                                                  %v = tensor.extract %x[%j]

The sizes of such an operand are checked here, as `insert-checks` will no longer see it as one.
Also, scalar operands move into the body, splats and ramps become generics, and an elementwise
generic that reads its output reads it as an input, so that all of these fuse like anything else.
A slice keeps its rank, and a generic drops or adds the axes of size 1: on buffers, upstream
guesses from the strides which axes a slice dropped, and reads the wrong ones or aborts.
"""

import math

import numpy as np
from mlir import ir

from linfuse.dialect.builder import (
    Expr,
    attribute,
    bits_of,
    defining_op,
    emit,
)
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS
from linfuse.dialect.ir.generic_builder import (
    GenericBuilder,
    IndexMap,
    Operand,
    copy_elements,
    fill,
)
from linfuse.dialect.ir.shaped import counts_from_zero
from linfuse.passes.analysis.generic import Generic, used_loops
from linfuse.passes.registry import register
from linfuse.passes.rewriting import ancestors, before, replace, users, walk
from linfuse.passes.support.maps import evaluate_map

from .window_checks import check_window


@register
def normalize(module: ir.Operation) -> None:
    for op in walk(module, "arith.constant", "tensor.splat"):
        with before(op):
            if not _ramp_to_generic(op):
                _splat_to_generic(op)
    slices = ("tensor.extract_slice", "tensor.insert_slice", "tensor.parallel_insert_slice")
    for op in walk(module, *slices):
        with before(op.parent if op.parent.name == "scf.forall.in_parallel" else op):
            _keep_rank(op)
    for generic in map(Generic, walk(module, "linalg.generic")):
        with before(generic.op):
            if not generic.has_plain_outputs:
                _box_scalars(generic.op)
                continue
            if generic.is_elementwise:
                _forget_overwritten(generic)
            if not _is_normal(generic):
                replace(generic.op, _normalized(Generic(generic.op)).results)


def _ramp_to_generic(op: ir.Operation) -> bool:
    """A constant that counts from 0, as `np.arange` does. Compared, it makes a one-hot."""
    type = op.result.type
    if op.name != "arith.constant" or not isinstance(type, ir.RankedTensorType):
        return False
    dense, length = op.attributes["value"], math.prod(type.shape)
    if not isinstance(dense, ir.DenseIntElementsAttr):
        return False
    if (
        length < 2
        or dense.is_splat
        or bits_of(type) == 1
        or isinstance(type.element_type, ir.IndexType)
    ):
        return False
    if not counts_from_zero(np.asarray(dense)):
        return False
    output = shaped.empty(type.shape, type.element_type)
    with GenericBuilder(type.shape) as builder:
        builder.write([Operand(output, tuple(range(type.rank)))])
        counter = builder.index(type.shape.index(length))
        ramp = builder.finish([counter.resize(type.element_type)])
    replace(op, ramp.results)
    return True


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
    replace(op, fill(output, sizes, value).results)


def _keep_rank(op: ir.Operation) -> None:
    is_read = op.name == "tensor.extract_slice"
    part, full = op.result if is_read else op.operands[0], list(op.attributes["static_sizes"])
    shape, element = list(part.type.shape), part.type.element_type
    if len(shape) == len(full):
        return
    axes: list[int | None] = []  # For each axis of the full slice, the one that the part has.
    for size in full:
        at = len(used_loops(tuple(axes)))
        axes.append(at if shape[at : at + 1] == [size] else None)
    own = tuple(range(len(shape)))
    if is_read:
        whole = op.clone(ir.InsertionPoint.current).result
        whole.set_type(ir.RankedTensorType.get(full, element))
        replace(op, [shaped.cast_shape(_copy(Operand(whole, tuple(axes)), own), shape)])
    else:
        op.operands[0] = shaped.cast_shape(_copy(Operand(part, own), tuple(axes)), full)


def _copy(source: Operand, loops: IndexMap) -> ir.Value:
    """A new tensor whose axes are `loops`, with the elements of `source`."""
    size_along = dict(zip(source.loops, shaped.sizes_of(source.value), strict=True))
    shape = [1 if loop is None else size_along[loop] for loop in loops]
    output = shaped.empty(shape, source.value.type.element_type)
    return copy_elements(source, Operand(output, loops)).result


def _forget_overwritten(generic: Generic) -> None:
    """Upstream writes `a + b` over `a`, which would then have to be stored, and could not fuse."""
    for position in range(generic.input_count, len(generic.operands)):
        if defining_op(old := generic.op.operands[position], "linalg.generic"):
            generic.op.operands[position] = shaped.empty_like(old)


def _box_scalars(generic: ir.Operation) -> None:
    on_tensors = len(generic.results) > 0
    for position, value in enumerate(generic.operands):
        if on_tensors and not isinstance(value.type, ir.ShapedType):
            generic.operands[position] = shaped.boxed(value)


def _reads_own_output(generic: Generic) -> bool:
    on_tensors = len(generic.op.results) > 0
    return on_tensors and not generic.reductions and any(map(users, generic.output_elements))


def _is_normal(generic: Generic) -> bool:
    shaped_inputs = all(isinstance(operand.value.type, ir.ShapedType) for operand in generic.inputs)
    return generic.is_plain and shaped_inputs and not _reads_own_output(generic)


def _normalized(generic: Generic) -> ir.Operation:
    outputs, fresh = generic.outputs, _reads_own_output(generic)
    if fresh:
        outputs = [Operand(shaped.empty_like(out.value), out.loops) for out in outputs]
    sizes, checked = generic.sizes(), []
    if not any(IN_BOUNDS in outer.attributes for outer in ancestors(generic.op)):
        computed = [k for k, operand in enumerate(generic.operands) if operand is None]
        checked = [k for k in computed if check_window(generic, k, sizes)]
    with GenericBuilder(sizes, generic.reductions) as builder:
        # Unused inputs stay as well: their sizes have yet to be checked.
        count = len(generic.operands) if fresh else generic.input_count
        known = {}
        for k, operand in enumerate(generic.operands[:count]):
            if operand:
                known[generic.arguments[k]] = builder.read(*operand).value
            else:
                element = shaped.extract(generic.op.operands[k], evaluate_map(generic.maps[k]))
                if k in checked:
                    element.value.owner.attributes[IN_BOUNDS] = attribute(True)
                known[generic.arguments[k]] = element.value
        return generic.rebuild(
            builder, lambda k: Expr(known[generic.arguments[k]]), outputs, known=known
        )
