"""`move-reshapes`: takes reshapes out from between generics, so that they can fuse.

A generic that reads a collapsed tensor, or whose result is expanded, gets the finer loops:

    %r = generic (n, 3)                     %r = generic (n, 3)
    %c = collapse_shape %r           ->     %s = generic (n, 3) ins(%r)
    %s = generic (3n) ins(%c)               %c = collapse_shape %s
"""

from collections.abc import Sequence
from itertools import accumulate

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, defining_op, index
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import IN_BOUNDS, LAYOUT
from linfuse.dialect.ir.generic_builder import GenericBuilder, IndexMap, Operand
from linfuse.dialect.ir.shaped import MAX_RANK
from linfuse.passes.analysis.broadcasts import cheap_broadcast
from linfuse.passes.analysis.generic import Generic, erase_if_unused, generics, through_casts
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import before, replace, users, walk
from linfuse.passes.support.schedules import is_overridden

Splits = dict[int, list[Extent]]
"""For some loops of a generic, the sizes of the loops that take their place."""


@register
def move_reshapes(module: ir.Operation) -> None:
    if not walk(module, "tensor.collapse_shape", "tensor.expand_shape"):
        return
    for op in [generic.op for generic in generics(module)]:
        while op is not None:
            op = _sink_collapse(Generic(op))
    clean_up(module)
    for generic in map(Generic, reversed([generic.op for generic in generics(module)])):
        for expand in _expands_of(generic):
            _hoist_expand(generic, expand)
    clean_up(module)


def _splits(
    generic: Generic, loops: IndexMap, reshape: ir.Operation, sizes: Sequence[Extent]
) -> Splits:
    """How to split the loops over a collapsed tensor; empty if that cannot be done."""
    groups = shaped.groups_of(reshape)
    wanted = [
        (loop, [sizes[a] for a in group])
        for loop, group in zip(loops, groups, strict=True)
        if len(group) > 1
    ]
    splits = {loop: parts for loop, parts in wanted if loop is not None}
    fits = len(splits) == len(wanted) and generic.rank + len(sizes) - len(loops) <= MAX_RANK
    return splits if fits and not is_overridden(generic.op) else {}


def _sink_collapse(generic: Generic) -> ir.Operation | None:
    """Splits the loops for the first collapsed input that gains by it. Gives the new generic."""
    for value, loops in generic.inputs:
        collapse = defining_op(through_casts(value), "tensor.collapse_shape")
        if collapse is None or not _would_be_copied(through_casts(collapse.operands[0])):
            continue
        with before(generic.op):
            splits = _splits(generic, loops, collapse, shaped.sizes_of(collapse.operands[0]))
            if splits:
                expanded = _split(generic, splits, {Operand(value, loops): collapse.operands[0]})
                results = [
                    shaped.cast_shape(
                        shaped.collapse(new, _lengths(out.loops, splits)), out.value.type.shape
                    )
                    for new, out in zip(expanded.results, generic.outputs, strict=True)
                ]
                replace(generic.op, results)
                return expanded
    return None


def _would_be_copied(value: ir.Value) -> bool:
    """Whether collapsing `value` needs it in a buffer of its own."""
    if op := defining_op(value):
        return op.name == "linalg.generic" and not Generic(op).reductions
    return shaped.argument_attribute(value, LAYOUT) is not None


def _expands_of(generic: Generic) -> list[ir.Operation]:
    """The reshapes that the generic can take in: its only reader, or any if it is cheap."""
    if generic.reductions or len(generic.op.results) != 1:
        return []
    readers = users(generic.op.result)
    while len(readers) == 1 and readers[0].name == "tensor.cast":
        readers = users(readers[0].result)
    expands = [
        op for op in readers if op.name == "tensor.expand_shape" and op.block == generic.op.block
    ]
    return expands if expands and (len(readers) == 1 or cheap_broadcast(generic.op.result)) else []


def _hoist_expand(generic: Generic, expand: ir.Operation) -> None:
    with before(expand):  # Where the new sizes are known, and checked.
        splits = _splits(generic, generic.outputs[0].loops, expand, shaped.sizes_of(expand.result))
        if splits:
            source, expanded = expand.operands[0], _split(generic, splits, {}).result
            replace(expand, [shaped.cast_shape(expanded, expand.result.type.shape)])
            erase_if_unused(source)


def _lengths(loops: IndexMap, splits: Splits) -> list[int]:
    return [len(splits[loop]) if loop in splits else 1 for loop in loops]


def _split(generic: Generic, splits: Splits, at_hand: dict[Operand, ir.Value]) -> ir.Operation:
    """A copy of the generic with finer loops. `at_hand` has operands that are already expanded."""
    parts = [splits.get(loop, [size]) for loop, size in enumerate(generic.sizes())]
    ends = accumulate(map(len, parts))
    finer = [range(end - len(sizes), end) for end, sizes in zip(ends, parts, strict=True)]

    def expanded(operand: Operand, uninitialized: bool = False) -> Operand:
        shape = [[1] if loop is None else parts[loop] for loop in operand.loops]
        loops = tuple(
            new for loop in operand.loops for new in ([None] if loop is None else finer[loop])
        )
        if uninitialized:
            return Operand(
                shaped.empty(
                    [size for part in shape for size in part], operand.value.type.element_type
                ),
                loops,
            )
        if operand in at_hand:
            return Operand(at_hand[operand], loops)
        return Operand(shaped.expand(operand.value, shape, **{IN_BOUNDS: True}), loops)

    inputs = [expanded(operand) for operand in generic.inputs]
    outputs = [
        expanded(output, uninitialized=not generic.reductions and not users(so_far))
        for output, so_far in zip(generic.outputs, generic.output_elements, strict=True)
    ]
    reductions = [new for loop in generic.reductions for new in finer[loop]]
    with GenericBuilder([size for sizes in parts for size in sizes], reductions) as builder:

        def counter(loop: int) -> Expr:
            position: Extent = 0
            for new, size in zip(finer[loop], parts[loop], strict=True):
                position = builder.index(new) + position * size
            return index(position)

        return generic.rebuild(builder, lambda k: builder.read(*inputs[k]), outputs, counter)
