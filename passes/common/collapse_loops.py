"""`collapse-loops`: merges loops that run over contiguous memory, and drops those of size 1.

Vectors then cross the ends of short rows:

    generic (i, j) ins(%x : memref<?x3xf32>)     ->     %flat = memref.collapse_shape %x
                                                        generic (i) ins(%flat : memref<?xf32>)

A generic whose schedule the user has written keeps its loops.
"""

from collections.abc import Collection
from itertools import pairwise, permutations

from mlir import ir

from linfuse.dialect.builder import Expr, index, product
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import SCATTER, START
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.analysis.generic import Generic, buffer_generics, used_loops
from linfuse.passes.analysis.lane_loops import contraction_row, lane_loop
from linfuse.passes.analysis.tile_groups import tile_groups
from linfuse.passes.registry import register
from linfuse.passes.rewriting import before, walk
from linfuse.passes.support.schedules import is_overridden
from linfuse.passes.targets.machine import machine_of

Pair = tuple[int, int]
"""An outer and an inner loop."""


@register
def collapse_loops(module: ir.Operation) -> None:
    vector_bits = machine_of(module).vector_bits
    are_several = len(walk(module, "linalg.generic")) > 1
    apart = _kept_apart(module, vector_bits) if vector_bits and are_several else {}
    for generic in buffer_generics(module):
        if SCATTER in generic.op.attributes:
            continue  # Its first axis has a meaning.
        is_trivial = any(generic.static_size(loop) in (0, 1) for loop in generic.reductions)
        if is_trivial and START in generic.op.attributes:
            continue  # It must stay a reduction, to write its start.
        if any(generic.static_size(loop) == 0 for loop in range(generic.rank)):
            generic.op.erase()
        elif is_overridden(generic.op):
            continue
        elif len(runs := _runs(generic, apart.get(generic.op, ()))) < generic.rank:
            with before(generic.op):
                _collapse(generic, runs)
            generic.op.erase()


def _kept_apart(module: ir.Operation, vector_bits: int) -> dict[ir.Operation, list[Pair]]:
    """Generics that will share their tiles must go on sharing the loops over them."""

    def is_contraction(generic: Generic) -> bool:
        return contraction_row(generic, lane_loop(generic, vector_bits)) is not None

    apart = {}
    for group in (group for group in tile_groups(module, is_contraction) if len(group) > 1):
        places = range(len(group[0].rows))
        mergeable = [_mergeable(member.generic) for member in group]
        unequal = [
            (a, b)
            for a, b in permutations(places, 2)
            if any(
                (m.rows[a], m.rows[b]) not in own for m, own in zip(group, mergeable, strict=True)
            )
        ]
        for member, own in zip(group, mergeable, strict=True):
            rows = member.rows
            apart[member.generic.op] = [(rows[a], rows[b]) for a, b in unequal] + [
                (outer, inner) for outer, inner in own if (outer in rows) != (inner in rows)
            ]
    return apart


def _mergeable(generic: Generic) -> list[Pair]:
    if is_overridden(generic.op):
        return []
    kept = generic.long_loops
    orders = [
        (operand.value.type, [loop for loop in used_loops(operand.loops) if loop in kept])
        for operand in generic.live_inputs + generic.outputs
    ]

    def merges(outer: int, inner: int) -> bool:
        return generic.indexed.isdisjoint((outer, inner)) and all(
            (outer not in loops and inner not in loops)
            or (
                shaped.is_contiguous(type)
                and len(set(loops)) == len(loops)
                and (outer, inner) in pairwise(loops)
            )
            for type, loops in orders
        )

    return [pair for pair in permutations(kept, 2) if merges(*pair)]


def _runs(generic: Generic, apart: Collection[Pair]) -> list[list[int]]:
    """The loops that remain, in runs that can each become one."""
    kept = generic.long_loops
    following = dict(pair for pair in _mergeable(generic) if pair not in apart)
    runs, seen = [], set()
    for first in sorted(kept, key=lambda loop: loop in following.values()):
        run: list[int] = []
        loop: int | None = first
        while loop is not None and loop not in seen:
            seen.add(loop)
            run.append(loop)
            loop = following.get(loop)
        runs += [run] if run else []
    return sorted(runs)


def _collapse(generic: Generic, runs: list[list[int]]) -> None:
    sizes = generic.sizes()
    new_loop = {loop: number for number, run in enumerate(runs) for loop in run}

    def collapsed(operand: Operand) -> Operand:
        loops: list[int | None] = []
        lengths: list[int] = []
        unfinished = False  # Axes of size 1 may lie inside a run.
        for loop in operand.loops:
            if unfinished:
                lengths[-1] += 1
            else:
                loops.append(None if loop is None else new_loop.get(loop))
                lengths.append(1)
            if loop in new_loop:
                unfinished = loop != runs[new_loop[loop]][-1]
        return _with_static_ones(Operand(shaped.collapse(operand.value, lengths), tuple(loops)))

    operands = {operand: collapsed(operand) for operand in generic.live_inputs + generic.outputs}
    reductions = {new_loop[loop] for loop in generic.reductions if loop in new_loop}
    with GenericBuilder(
        [product([sizes[loop] for loop in run]) for run in runs], reductions
    ) as builder:

        def counter(loop: int) -> Expr:
            return builder.index(new_loop[loop]) if loop in new_loop else index(0)

        outputs = [operands[output] for output in generic.outputs]
        generic.rebuild(
            builder, lambda k: builder.read(*operands[generic.inputs[k]]), outputs, counter
        )


def _with_static_ones(operand: Operand) -> Operand:
    """Another operand may have shown a size to be 1. A cast that said so would be folded away."""
    value, loops = operand
    if all(size == 1 for size, at in zip(value.type.shape, loops, strict=True) if at is None):
        return operand
    sizes = [1 if at is None else shaped.size_of(value, axis) for axis, at in enumerate(loops)]
    return Operand(shaped.subview(value, [0] * len(sizes), sizes), loops)
