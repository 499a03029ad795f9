"""`inline-search`: moves a sorted count's loop into the body, which makes it elementwise.

The search then fuses like any other producer, and each target picks a method for the loop.

    linalg.generic {linfuse.sorted}            linalg.generic ins(%x) {
        ins(%b, %x) iterators (par, red)  ->     scf.for %k = 0 to %n iter_args(%count) {
      count + (b < x)                              count + (%b[%k] < x)
                                                 } {linfuse.sorted}
"""

from mlir import ir

from linfuse.dialect.builder import Expr, fold
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import MAX_SIZE, SORTED
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.analysis.generic import Generic, generics, renumbered
from linfuse.passes.registry import register
from linfuse.passes.rewriting import before, replace
from linfuse.passes.support.schedules import is_overridden


@register
def inline_search(module: ir.Operation) -> None:
    for generic in generics(module):
        if (
            SORTED in generic.op.attributes
            and len(generic.reductions) == len(generic.op.results) == 1
            and not is_overridden(generic.op)
        ):
            with before(generic.op):
                replace(generic.op, [_as_elementwise(generic)])


def _as_elementwise(generic: Generic) -> ir.Value:
    [counted], [start], sizes = generic.reductions, generic.outputs, generic.sizes()
    attributes = generic.own_attributes
    loop_attributes = {
        name: attributes.pop(name) for name in (SORTED, MAX_SIZE) if name in attributes
    }
    output = shaped.empty(shaped.sizes_of(start.value), start.value.type.element_type)

    with GenericBuilder([sizes[loop] for loop in generic.parallel]) as builder:

        def step(k: Expr, count: list[Expr]) -> list[Expr]:
            def counter(loop: int) -> Expr:
                return k if loop == counted else builder.index(generic.parallel.index(loop))

            def argument(position: int) -> Expr:
                if position == generic.input_count:
                    return count[0]
                value, loops = generic.inputs[position]
                if counted in loops:
                    return generic.element_at(position, counter)
                return builder.read(value, renumbered(loops, generic.parallel))

            return generic.copy_body(argument, counter)

        initial = builder.read(start.value, renumbered(start.loops, generic.parallel))
        counts = fold(0, sizes[counted], 1, [initial], step, **loop_attributes)
        builder.write([Operand(output, renumbered(start.loops, generic.parallel))])
        result = builder.finish(counts, **attributes).result
    return shaped.cast_shape(result, start.value.type.shape)
