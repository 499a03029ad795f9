"""`inline-search`: moves a sorted count's loop into the body, which makes it elementwise.

The search then fuses like any other producer, and each target picks a method for the loop.

    linalg.generic {linfuse.sorted}            linalg.generic ins(%x) {
        ins(%b, %x) iterators (par, red)  ->     scf.for %k = 0 to %n iter_args(%count) {
      count + (b < x)                              count + (%b[%k] < x)
                                                 } {linfuse.sorted}
"""

from mlir import ir

from ..dialect import shaped
from ..dialect.attributes import MAX_SIZE, SORTED
from ..dialect.builder import Expr, fold
from ..dialect.nest import Nest, Operand
from .generic import Generic, generics, renumbered
from .registry import register
from .rewriting import before, replace


@register
def inline_search(module: ir.Operation) -> None:
    for generic in generics(module):
        if (
            SORTED in generic.op.attributes
            and len(generic.reductions) == len(generic.op.results) == 1
        ):
            with before(generic.op):
                replace(generic.op, [_as_elementwise(generic)])


def _as_elementwise(generic: Generic) -> ir.Value:
    [counted], [start], sizes = generic.reductions, generic.outputs, generic.sizes()
    marks = generic.marks
    loop_marks = {name: marks.pop(name) for name in (SORTED, MAX_SIZE) if name in marks}
    output = shaped.empty(shaped.sizes_of(start.value), start.value.type.element_type)

    with Nest([sizes[loop] for loop in generic.parallel]) as nest:

        def step(k: Expr, count: list[Expr]) -> list[Expr]:
            def counter(loop: int) -> Expr:
                return k if loop == counted else nest.index(generic.parallel.index(loop))

            def argument(position: int) -> Expr:
                if position == generic.input_count:
                    return count[0]
                value, loops = generic.inputs[position]
                if counted not in loops:
                    return nest.read(value, renumbered(loops, generic.parallel))
                return shaped.extract(
                    value, [0 if loop is None else counter(loop) for loop in loops]
                )

            return generic.copy_body(argument, counter)

        initial = nest.read(start.value, renumbered(start.loops, generic.parallel))
        total = fold(0, sizes[counted], 1, [initial], step, **loop_marks)
        nest.write([Operand(output, renumbered(start.loops, generic.parallel))])
        result = nest.finish(total, **marks).result
    return shaped.cast_shape(result, start.value.type.shape)
