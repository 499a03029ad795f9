"""`merge-argmax`: finds the extremum of each row and its position in one pass.

    generic (i, j) { m[i] = max(x[i, j]) }                 generic (i, j) {
    generic (i, j) { p[i] = first j with           ->        if x[i, j] beats m[i]:
                            x[i, j] == m[i] }                  p[i], m[i] = j, x[i, j] }

The portable form has two reductions, because each may be reordered and cut as any other. Elements
of under 32 bits stay so: their positions would fill several registers for each one of theirs.
"""

from collections.abc import Hashable
from itertools import pairwise

from mlir import ir

from linfuse.dialect.builder import CMPF, CMPI, bits_of, defining_op, int_type, select
from linfuse.dialect.ir.attributes import AUXILIARY, FIRST, START
from linfuse.dialect.ir.generic_builder import GenericBuilder, Operand
from linfuse.passes.analysis.accesses import ignores_memory
from linfuse.passes.analysis.accumulators import Accumulator, accumulator_for
from linfuse.passes.analysis.generic import Generic, buffer_generics
from linfuse.passes.registry import register
from linfuse.passes.rewriting import attributes_of, before, following, users, walk
from linfuse.passes.support.schedules import Kind, is_overridden
from linfuse.passes.targets.select_cpu import Cpu, cpu_of

from .scheduling.best_steps import BEST_STEP, RANKINGS, beats
from .scheduling.checking import schedule_of


@register
def merge_argmax(module: ir.Operation) -> None:
    if not any(FIRST in op.attributes for op in walk(module, "linalg.generic")):
        return
    cpu, pairs = cpu_of(module), pairwise(buffer_generics(module))
    for best, first in [pair for pair in pairs if _are_argmax(*pair, cpu)]:
        with before(first.op):
            _merge(best, first)
        first.op.erase()
        best.op.erase()


def _are_argmax(best: Generic, first: Generic, cpu: Cpu) -> bool:
    extremum, position = _along(best, Kind.REDUCE_ALONG, cpu), _along(first, Kind.FIRST_HIT, cpu)
    if extremum is None or position is None or position.combiner != "arith.minsi":
        return False
    if extremum.combiner not in RANKINGS or bits_of(extremum.term.type) < 32:
        return False
    [found] = best.outputs
    if next((op for op in following(best.op) if not ignores_memory(op)), None) != first.op:
        return False
    if not _is_dead_after(found.value, first.op):
        return False
    if (best.parallel, best.reductions) != (first.parallel, first.reductions):
        return False
    [loop] = best.reductions
    if set(best.axes_of(loop)).isdisjoint(first.axes_of(loop)):
        return False  # Their numbers of steps may differ.
    names: dict[Hashable, int] = {}
    return _finds(first, position.term, _name_of(extremum.term, best, names), found, names)


def _is_dead_after(buffer: ir.Value, op: ir.Operation) -> bool:
    """Whether it is freed next, or taken for the output of another reduction."""
    every = users(buffer)
    if not defining_op(buffer, "memref.alloc") or any(user.block != op.block for user in every):
        return False
    later = next((user for user in following(op) if user in every), None)
    if later is None or any(x.name != "linalg.generic" for x in every if x.is_before_in_block(op)):
        return False  # A view of it may still be read.
    if later.name == "memref.dealloc":
        return True
    return START in later.attributes and buffer not in list(later.operands)[:-1]


def _along(generic: Generic, kind: Kind, cpu: Cpu) -> Accumulator | None:
    """If it reduces each of several rows, from the identity and with the default schedule."""
    op = generic.op
    if len(generic.reductions) != 1 or not generic.parallel or START not in op.attributes:
        return None
    if is_overridden(op) or AUXILIARY in op.attributes or schedule_of(generic, cpu).kind != kind:
        return None
    if generic.effects:
        return None
    found = accumulator_for(generic)
    return found if found and op.attributes[START].value == found.identity else None


def _finds(
    first: Generic, term: ir.Value, wanted: int, found: Operand, names: dict[Hashable, int]
) -> bool:
    """Whether `term` is the counter of a step at which the value named `wanted` equals `found`."""

    def name(*key: Hashable) -> int:
        return names.setdefault(key, len(names))

    def compared(operation: str, predicate: str, *operands: int) -> int:
        number = (CMPF if operation == "arith.cmpf" else CMPI).index(predicate)
        return name(operation, "i1", (f"predicate {number} : i64",), *operands)

    condition, step, _ = term.owner.operands
    cast = defining_op(step, "arith.index_cast")
    counter = cast and defining_op(cast.operands[0], "linalg.index")
    if not counter or step.type != int_type(64):
        return False
    if isinstance(found.value.type.element_type, ir.FloatType):
        is_equal = compared("arith.cmpf", "oeq", wanted, name(found))
        hit = name("arith.ori", "i1", (), is_equal, compared("arith.cmpf", "uno", wanted, wanted))
    else:
        hit = compared("arith.cmpi", "eq", wanted, name(found))
    is_along = [counter.attributes["dim"].value] == first.reductions
    return is_along and _name_of(condition, first, names) == hit


def _name_of(value: ir.Value, generic: Generic, names: dict[Hashable, int]) -> int:
    """A number that values of two bodies share if they are computed in the same way."""
    pairs = zip(generic.arguments, generic.inputs, strict=False)
    known = {element: names.setdefault((operand,), len(names)) for element, operand in pairs}

    def name(value: ir.Value) -> int:
        return known[value] if value in known else names.setdefault((value,), len(names))

    for op in generic.ops:
        if len(op.results) == 1 and not len(op.regions):
            attributes = attributes_of(op).items()
            how = tuple(f"{key} {given}" for key, given in attributes if key != "fastmath")
            key = (op.name, str(op.result.type), how, *map(name, op.operands))
            known[op.result] = names.setdefault(key, len(names))
    return name(value)


def _merge(best: Generic, first: Generic) -> None:
    extremum, [loop] = accumulator_for(best), best.reductions
    assert extremum is not None
    with GenericBuilder(best.sizes(), [loop]) as builder:
        [term] = best.copy_body(
            lambda k: builder.read(*best.inputs[k]), builder.index, [extremum.term]
        )
        position, so_far = builder.write(first.outputs + best.outputs)
        step = builder.index(loop)
        wins = (step == 0) | beats(term, so_far, extremum.combiner)
        builder.finish(
            [select(wins, step.resize(int_type(64)), position), select(wins, term, so_far)],
            **{BEST_STEP: extremum.combiner},
        )
