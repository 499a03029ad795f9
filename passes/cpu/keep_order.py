"""`keep-order`: lays out what is computed from permuted arguments as those are, as NumPy does.

With `%x` in Fortran order, the kernel then runs along the memory of both arrays:

    %y = generic ins(%x[i, j]) outs([i, j])    ->    %t = generic ins(%x[i, j]) outs([j, i])
    return %y {linfuse.any_order}                    return %t {linfuse.transposed = [1, 0]}

A temporary is turned if only generics read it, and a result if it is marked `linfuse.any_order`.
"""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import attribute, defining_op
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import ANY_ORDER, ORDER, START, TRANSPOSED
from linfuse.dialect.ir.generic_builder import affine_map
from linfuse.passes.analysis.generic import Generic, generics, through_casts
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import (
    before,
    body_of,
    entry_of,
    retype,
    terminator,
    value_attributes,
)
from linfuse.passes.support.schedules import is_overridden
from linfuse.passes.support.signature import axes_in

Orders = dict[ir.Value, list[int]]
"""For each tensor that follows a permuted argument, its axes from the outermost in memory."""


@register
def keep_order(module: ir.Operation) -> None:
    entry = entry_of(module)
    arguments = list(body_of(entry).arguments)
    given = zip(arguments, value_attributes(entry, "arg_attrs", len(arguments)), strict=True)
    orders = {x: axes_in(own, ORDER, x) for x, own in given if ORDER in own}
    if not orders:
        return
    for generic in generics(entry):
        loops = _loops_in_memory(generic, orders)
        if loops and _is_free(generic) and all(_may_turn(x, entry) for x in generic.op.results):
            _turn(generic, loops, entry)
            orders.update({x: list(range(x.type.rank)) for x in generic.op.results})
    retype(entry, [x.type for x in terminator(body_of(entry)).operands])
    clean_up(module)


def _loops_in_memory(generic: Generic, orders: Orders) -> list[int] | None:
    """The order of an input that has all loops, unless another input contradicts it."""
    long, found, each = generic.long_loops, None, []
    for value, loops in generic.live_inputs:
        if not isinstance(value.type, ir.RankedTensorType):
            continue
        order = orders.get(_whole_of(value))
        along = (loops[axis] for axis in order or range(len(loops)))
        each.append([loop for loop in along if loop is not None and loop in long])
        if order and sorted(each[-1]) == long:
            found = each[-1]
    if found is None or any(own != sorted(own, key=found.index) for own in each):
        return None
    parallel = [loop for loop in found if loop in generic.parallel]
    return None if parallel == [loop for loop in generic.parallel if loop in long] else parallel


def _whole_of(value: ir.Value) -> ir.Value:
    while view := defining_op(value, "tensor.cast", "tensor.extract_slice"):
        if view.operands[0].type.rank != value.type.rank:
            break
        value = view.operands[0]
    return value


def _is_free(generic: Generic) -> bool:
    """Whether it fills new tensors, and so may choose their layout."""
    fills = generic.is_elementwise or START in generic.op.attributes
    are_new = all(defining_op(through_casts(x.value), "tensor.empty") for x in generic.outputs)
    # Of several elements that fail a check, the first in C order is reported.
    return fills and are_new and not generic.effects and not is_overridden(generic.op)


def _uses(value: ir.Value) -> list[tuple[ir.Operation, int]]:
    """Each user, and the number of its operand."""
    return [(use.owner.operation, use.operand_number) for use in value.uses]


def _may_turn(value: ir.Value, entry: ir.Operation) -> bool:
    def follows(op: ir.Operation, number: int) -> bool:
        if op.name == "tensor.cast":
            return _may_turn(op.result, entry)
        if op.name == "func.return":
            return ANY_ORDER in value_attributes(entry, "res_attrs", len(op.operands))[number]
        reader = Generic(op) if op.name == "linalg.generic" else None
        return bool(reader and reader.is_plain and number < reader.input_count)

    return all(follows(*use) for use in _uses(value))


def _turn(generic: Generic, loops: list[int], entry: ir.Operation) -> None:
    """Gives each output its axes in the order of `loops`, after any of size 1."""
    outputs = enumerate(zip(generic.outputs, generic.op.results, strict=True), generic.input_count)
    for number, (output, result) in outputs:
        places = [loops.index(loop) if loop in loops else -1 for loop in output.loops]
        axes = sorted(range(len(places)), key=places.__getitem__)
        with before(generic.op):
            sizes = shaped.sizes_of(output.value)
            empty = shaped.empty([sizes[axis] for axis in axes], result.type.element_type)
            empty = shaped.cast_shape(empty, [result.type.shape[axis] for axis in axes])
        _permute(generic.op, number, axes)
        generic.op.operands[number] = empty
        _permute_uses(result, axes, entry)


def _permute_uses(value: ir.Value, axes: list[int], entry: ir.Operation) -> None:
    shape = [value.type.shape[axis] for axis in axes]
    value.set_type(ir.RankedTensorType.get(shape, value.type.element_type))
    for op, number in _uses(value):
        if op.name == "tensor.cast":
            _permute_uses(op.result, axes, entry)
        elif op.name == "func.return":
            attributes = value_attributes(entry, "res_attrs", len(op.operands))
            attributes[number][TRANSPOSED] = axes
            entry.attributes["res_attrs"] = attribute(attributes)
        else:
            _permute(op, number, axes)


def _permute(op: ir.Operation, number: int, axes: Sequence[int]) -> None:
    """Puts the axes in the map of a generic's operand into this order."""
    maps = list(op.attributes["indexing_maps"])
    old = maps[number].value
    maps[number] = affine_map(old.n_dims, [old.results[axis] for axis in axes])
    op.attributes["indexing_maps"] = attribute(maps)
