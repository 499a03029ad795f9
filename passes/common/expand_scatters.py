"""`expand-scatters`: lets each step of a reduction with `linfuse.scatter` visit one row.

    generic (row, n) {                             scf.for %n {
      y[row] += select(row == p[n], v[n], 0)  ->     if 0 <= p[n] < rows: y[p[n]] += v[n]
    } {linfuse.scatter}                            }

A task on a CPU takes its steps in order. On a GPU each is a thread, which updates atomically.
"""

from contextlib import ExitStack

from mlir import ir

from linfuse.dialect.builder import (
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
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import SCATTER
from linfuse.dialect.ir.generic_builder import GenericBuilder, IndexMap, Operand
from linfuse.passes.analysis.accumulators import Accumulator, accumulator_for
from linfuse.passes.analysis.generic import Generic, buffer_generics
from linfuse.passes.analysis.scatters import Scatter, scatter_of
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import Mapping, before, body_of
from linfuse.passes.support.schedules import forget_default_schedule
from linfuse.passes.targets.machine import machine_of

_ATOMIC_KINDS = {"arith.addf": 0, "arith.addi": 1, "arith.maxsi": 6}
"""As arith's AtomicRMWKind numbers them."""


@register
def expand_scatters(module: ir.Operation) -> None:
    flagged = [generic for generic in buffer_generics(module) if SCATTER in generic.op.attributes]
    for generic in flagged:
        scatter = scatter_of(generic)
        del generic.op.attributes[SCATTER]
        forget_default_schedule(generic.op)
        if scatter is not None:
            with before(generic.op):
                _expand(generic, scatter, machine_of(module).scatters_atomically)
            generic.op.erase()
    if flagged:
        clean_up(module)


def _atomic(generic: Generic) -> Accumulator | None:
    """A GPU's atomic addition of float32 flushes subnormals, and narrow types have none."""
    accumulator = accumulator_for(generic)
    if accumulator is None or accumulator.combiner not in _ATOMIC_KINDS:
        return None
    return (
        accumulator
        if bits_of(accumulator.term.type) >= (64 if accumulator.combiner == "arith.addf" else 32)
        else None
    )


def _expand(generic: Generic, scatter: Scatter, at_once: bool) -> None:
    row, comparison, wanted_row = scatter
    if comparison is None or wanted_row is None:
        return
    sizes, [output], atomic = (
        generic.sizes(),
        generic.outputs,
        _atomic(generic) if at_once else None,
    )
    loops, along = generic.reductions + generic.parallel[1:], generic.parallel[-1]
    # On a CPU, a step that updates a whole row stays a generic, to be vectorized.
    in_rows = along not in (row, *generic.dependence.get(wanted_row, ()))
    in_rows = in_rows and not at_once and not generic.effects
    at: dict[int, Expr] = {}

    def position(axes: IndexMap) -> list[Expr]:
        return [index(0) if loop is None else at[loop] for loop in axes]

    def argument(k: int) -> Expr:
        memref, axes = (generic.inputs + generic.outputs)[k]
        return shaped.extract(memref, position(axes))

    def line_of(operand: Operand) -> Operand:
        shape = [sizes[along] if loop == along else 1 for loop in operand.loops]
        line = shaped.subview(
            operand.value, [at[k] if k in at else 0 for k in operand.loops], shape
        )
        return Operand(line, tuple(0 if loop == along else None for loop in operand.loops))

    def update_row(known: Mapping) -> None:
        lines = {operand: line_of(operand) for operand in [*generic.live_inputs, output]}
        with GenericBuilder([sizes[along]]) as builder:
            generic.rebuild(
                builder,
                lambda k: builder.read(*lines[generic.inputs[k]]),
                [lines[output]],
                lambda loop: builder.index(0) if loop == along else at[loop],
                known,
            )

    def update_element(known: Mapping) -> None:
        wanted = [atomic.term] if atomic else generic.yields
        [value] = generic.copy_body(argument, at.__getitem__, wanted, known)
        operands = [value, output.value, *position(output.loops)]
        if atomic:
            emit("memref.atomic_rmw", value.type, *operands, kind=_ATOMIC_KINDS[atomic.combiner])
        else:
            create("memref.store", operands)

    def update() -> None:
        [at[row]] = generic.copy_body(argument, at.__getitem__, [wanted_row])
        with when(at[row].compare("ult", sizes[row])):
            known = {comparison.result: constant(1, int_type(1)).value}
            (update_row if in_rows else update_element)(known)

    if atomic:
        lengths = [sizes[loop] for loop in loops]
        body = body_of(shaped.forall(product(lengths), []))
        with ir.InsertionPoint(body):
            at.update(zip(loops, unravel(Expr(body.arguments[0]), lengths), strict=True))
            update()
            shaped.end_forall()
    else:
        with ExitStack() as nested:
            for loop in loops[:-1] if in_rows else loops:
                at[loop] = nested.enter_context(for_range(0, sizes[loop]))
            update()
