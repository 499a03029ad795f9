"""`keep-order`: lays out what is computed from permuted operands as those are, as NumPy does.

With `%x` in Fortran order, or transposed, the kernel then runs along the memory of both arrays:

    %y = generic ins(%x[i, j]) outs([i, j])    ->    %t = generic ins(%x[i, j]) outs([j, i])
    return %y {linfuse.any_order}                    return %t {linfuse.transposed = [1, 0]}

A temporary is turned if only generics read it, and a result if it is marked `linfuse.any_order`.
"""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import attribute, defining_op
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import ANY_ORDER, ORDER, START, TRANSPOSED, UPDATES
from linfuse.dialect.ir.generic_builder import Operand, affine_map, copy_elements
from linfuse.passes.analysis.generic import Generic, through_casts
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import (
    before,
    body_of,
    entry_of,
    has_one_use,
    replace,
    retype,
    terminator,
    value_attributes,
    walk,
)
from linfuse.passes.support.schedules import is_overridden
from linfuse.passes.support.signature import axes_in

Orders = dict[ir.Value, list[int]]
"""For each argument that is permuted and each tensor that was turned, its axes from the outermost
in memory. Any other is in C order."""


@register
def keep_order(module: ir.Operation) -> None:
    entry = entry_of(module)
    arguments = list(body_of(entry).arguments)
    given = zip(arguments, value_attributes(entry, "arg_attrs", len(arguments)), strict=True)
    orders = {x: axes_in(own, ORDER, x) for x, own in given if ORDER in own}
    free = _free_results(entry)
    if not orders and not free:
        return
    _copy_returned_parts(entry, free, orders)
    for op in walk(entry, "linalg.generic", "tensor.insert_slice"):
        if op.name == "tensor.insert_slice":
            _turn_joined(op, orders, entry)
        elif (generic := Generic(op)).is_plain and _is_free(generic):
            loops = _loops_in_memory(generic, orders)
            if loops and all(_may_turn(x, entry) for x in op.results):
                _turn(generic, loops, entry)
                orders.update({x: list(range(x.type.rank)) for x in op.results})
    if orders:
        retype(entry, [x.type for x in terminator(body_of(entry)).operands])
        clean_up(module)


def _free_results(entry: ir.Operation) -> list[int]:
    """Those that may have any layout. One that replaces an argument must keep its axes."""
    results = value_attributes(entry, "res_attrs", len(terminator(body_of(entry)).operands))
    return [k for k, own in enumerate(results) if ANY_ORDER in own and UPDATES not in own]


def _copy_returned_parts(entry: ir.Operation, numbers: list[int], orders: Orders) -> None:
    """An argument or a slice of one is copied anyway. A generic that does so can be turned."""
    end = terminator(body_of(entry))
    for number in numbers:
        if _whole_of(value := end.operands[number]) in orders:
            with before(end):
                end.operands[number] = _copied(value, shaped.empty_like(value))


def _copied(source: ir.Value, target: ir.Value, axes: Sequence[int] = ()) -> ir.Value:
    loops = tuple(range(source.type.rank))
    return copy_elements(Operand(source, loops), Operand(target, tuple(axes) or loops)).result


def _loops_in_memory(generic: Generic, orders: Orders) -> list[int] | None:
    """The order of an input that has all loops, unless another input contradicts it."""
    long, found, each = generic.long_loops, None, []
    for value, loops in generic.live_inputs:
        if not isinstance(value.type, ir.RankedTensorType):
            continue
        along = (loops[axis] for axis in orders.get(_whole_of(value), range(len(loops))))
        each.append([loop for loop in along if loop is not None and loop in long])
        if sorted(each[-1]) == long:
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
            return number in _free_results(entry)
        reader = Generic(op) if op.name == "linalg.generic" else None
        return bool(reader and reader.is_plain and number < reader.input_count)

    uses = _uses(value)
    return bool(uses) and all(follows(*use) for use in uses)


def _turn(generic: Generic, loops: list[int], entry: ir.Operation) -> None:
    outputs = enumerate(zip(generic.outputs, generic.op.results, strict=True), generic.input_count)
    for number, (output, result) in outputs:
        axes = _axes_along(output, loops)
        with before(generic.op):
            generic.op.operands[number] = _empty_turned(output.value, axes)
        _permute(generic.op, number, axes)
        _permute_uses(result, axes, entry)


def _empty_turned(like: ir.Value, axes: list[int]) -> ir.Value:
    sizes = shaped.sizes_of(like)
    empty = shaped.empty([sizes[axis] for axis in axes], like.type.element_type)
    return shaped.cast_shape(empty, [like.type.shape[axis] for axis in axes])


def _permute_uses(value: ir.Value, axes: list[int], entry: ir.Operation) -> None:
    shape = [value.type.shape[axis] for axis in axes]
    value.set_type(ir.RankedTensorType.get(shape, value.type.element_type))
    for op, number in _uses(value):
        if op.name == "tensor.cast":
            _permute_uses(op.result, axes, entry)
        elif op.name == "func.return":
            attributes = value_attributes(entry, "res_attrs", len(op.operands))
            own = attributes[number]
            earlier = axes_in(own, TRANSPOSED, value) if TRANSPOSED in own else sorted(axes)
            own[TRANSPOSED] = [earlier[axis] for axis in axes]
            entry.attributes["res_attrs"] = attribute(attributes)
        else:
            _permute(op, number, axes)


def _permute(op: ir.Operation, number: int, axes: Sequence[int]) -> None:
    """Puts the axes in the map of a generic's operand into this order."""
    maps = list(op.attributes["indexing_maps"])
    old = maps[number].value
    maps[number] = affine_map(old.n_dims, [old.results[axis] for axis in axes])
    op.attributes["indexing_maps"] = attribute(maps)


def _turn_joined(last: ir.Operation, orders: Orders, entry: ir.Operation) -> None:
    """If `last` ends a concatenation whose parts have one order, joins them in that order."""
    if not _may_turn(last.result, entry) or not (links := _links_up_to(last)):
        return
    found = [_order_of_part(link, orders) for link in links]
    axes = next(filter(None, found), None)
    is_thin = [sum(size != 1 for size in link.operands[0].type.shape) < 2 for link in links]
    if axes is None or any(
        own != axes and not thin for own, thin in zip(found, is_thin, strict=True)
    ):
        return
    with before(links[0]):
        whole = _empty_turned(links[0].operands[1], axes)
    for link in links:
        with before(link):
            place = [[part[axis] for axis in axes] for part in shaped.slice_of(link)]
            target = shaped.extract_slice(whole, *place)
            if writer := _writer_of(link):
                part = writer.op.clone(ir.InsertionPoint.current).operation
                _permute(part, writer.input_count, axes)
                part.operands[writer.input_count] = target
                part.result.set_type(target.type)
            else:
                part = _copied(link.operands[0], target, axes).owner.operation
            whole = shaped.view(link.name, [part.result, whole], whole.type, *place).result
    _permute_uses(last.result, axes, entry)
    replace(last, whole)
    orders[whole] = list(range(len(axes)))


def _links_up_to(last: ir.Operation) -> list[ir.Operation] | None:
    """The insertions that fill a new tensor."""
    links = [last]
    while earlier := defining_op(links[-1].operands[1], "tensor.insert_slice"):
        links.append(earlier)
    are_plain = all(
        link.block == last.block and link.operands[0].type.rank == last.result.type.rank
        for link in links
    )
    return links[::-1] if are_plain and defining_op(links[-1].operands[1], "tensor.empty") else None


def _writer_of(link: ir.Operation) -> Generic | None:
    """The generic that computes a part straight into its place."""
    op = defining_op(link.operands[0], "linalg.generic")
    if op is None or len(op.results) != 1 or not has_one_use(op.result):
        return None
    generic = Generic(op)
    is_simple = generic.is_plain and generic.is_elementwise and not generic.effects
    is_placed = defining_op(op.operands[generic.input_count], "tensor.extract_slice")
    return generic if is_simple and is_placed and not is_overridden(op) else None


def _order_of_part(link: ir.Operation, orders: Orders) -> list[int] | None:
    if (writer := _writer_of(link)) is None:
        order = orders.get(_whole_of(link.operands[0]))
        return order if order and order != sorted(order) else None
    loops = _loops_in_memory(writer, orders)
    return _axes_along(writer.outputs[0], loops) if loops else None


def _axes_along(output: Operand, loops: list[int]) -> list[int]:
    """Its axes in the order of `loops`, after any of size 1."""
    places = [loops.index(loop) if loop in loops else -1 for loop in output.loops]
    return sorted(range(len(places)), key=places.__getitem__)
