"""`expand-scatters`: lets each step of a reduction marked `linfuse.scatter` visit one row.

    generic (row, n) {                             scf.for %n {
      y[row] += select(row == p[n], v[n], 0)  ->     if 0 <= p[n] < rows: y[p[n]] += v[n]
    } {linfuse.scatter}                            }

A CPU takes the steps in order. On a GPU each is a thread, which updates its element atomically.
"""

from contextlib import ExitStack

from mlir import ir

from ..dialect import shaped
from ..dialect.attributes import SCATTER
from ..dialect.builder import (
    CMPI,
    Expr,
    bits_of,
    constant,
    create,
    emit,
    for_range,
    index,
    int_type,
    product,
    unravel,
    when,
)
from ..dialect.nest import Loops
from .generic import Generic, buffer_generics
from .gpu.select_gpu import CHIP
from .registry import clean_up, register
from .rewriting import before, body_of, inputs_of, users
from .totals import Total, total_for

_ATOMIC_KINDS = {"arith.addf": 0, "arith.addi": 1, "arith.maxsi": 6}
"""As arith's AtomicRMWKind numbers them."""


@register
def expand_scatters(module: ir.Operation) -> None:
    marked = [generic for generic in buffer_generics(module) if SCATTER in generic.op.attributes]
    for generic in marked:
        del generic.op.attributes[SCATTER]
        if (comparisons := _comparisons(generic)) is not None:
            with before(generic.op):
                _expand(
                    generic, comparisons, _atomic(generic) if CHIP in module.attributes else None
                )
            generic.op.erase()
    if marked:
        clean_up(module)


def _comparisons(generic: Generic) -> list[tuple[ir.Operation, ir.Value]] | None:
    """The comparison of the row's counter, and its other side. None if there is no such form.

    The list is empty once all terms have folded to nothing.
    """
    if len(generic.outputs) != 1 or not generic.reductions or not generic.parallel:
        return None
    row = generic.outputs[0].loops[0]
    if row is None or generic.static_size(row) == 1:
        return None
    varies = generic.dependence
    reads_rows = any(row in x.loops for x in generic.live_inputs) or any(
        row in varies.get(value, ()) for op in generic.effects for value in inputs_of(op)
    )
    counters = [op.result for op in generic.ops if op.name == "linalg.index"]
    found = [
        (op, op.operands[int(op.operands[0] == counter)] if len(op.operands) > 1 else counter)
        for counter in counters
        if varies[counter] == {row}
        for op in users(counter)
    ]
    is_comparison = all(
        op.name == "arith.cmpi"
        and CMPI[op.attributes["predicate"].value] == "eq"
        and op.parent == generic.op
        and row not in varies.get(other, ())
        for op, other in found
    )
    return found if len(found) <= 1 and is_comparison and not reads_rows else None


def _atomic(generic: Generic) -> Total | None:
    """A GPU's atomic addition of float32 flushes subnormals, and narrow types have none."""
    total = total_for(generic)
    if total is None or total.combiner not in _ATOMIC_KINDS:
        return None
    return (
        total
        if bits_of(total.term.type) >= (64 if total.combiner == "arith.addf" else 32)
        else None
    )


def _expand(
    generic: Generic, comparisons: list[tuple[ir.Operation, ir.Value]], atomic: Total | None
) -> None:
    sizes, [output], row = generic.sizes(), generic.outputs, generic.parallel[0]
    loops = generic.reductions + generic.parallel[1:]
    at: dict[int, Expr] = {}

    def position(along: Loops) -> list[Expr]:
        return [index(0) if loop is None else at[loop] for loop in along]

    def argument(k: int) -> Expr:
        memref, along = (generic.inputs + generic.outputs)[k]
        return shaped.extract(memref, position(along))

    def update() -> None:
        found = generic.copy_body(argument, at.__getitem__, [other for _, other in comparisons])
        for at[row], (comparison, _) in zip(found, comparisons, strict=True):
            with when(at[row].compare("ult", sizes[row])):
                known = {comparison.result: constant(1, int_type(1)).value}
                wanted = [atomic.term] if atomic else generic.yields
                [value] = generic.copy_body(argument, at.__getitem__, wanted, known)
                operands = [value, output.value, *position(output.loops)]
                if atomic:
                    emit(
                        "memref.atomic_rmw",
                        value.type,
                        *operands,
                        kind=_ATOMIC_KINDS[atomic.combiner],
                    )
                else:
                    create("memref.store", operands)

    if atomic:
        lengths = [sizes[loop] for loop in loops]
        body = body_of(shaped.forall(product(lengths), []))
        with ir.InsertionPoint(body):
            at.update(zip(loops, unravel(Expr(body.arguments[0]), lengths), strict=True))
            update()
            shaped.end_forall()
    else:
        with ExitStack() as nested:
            at.update({loop: nested.enter_context(for_range(0, sizes[loop])) for loop in loops})
            update()
