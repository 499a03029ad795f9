"""`extend-scans`: lets a vector's scan compute the generic that alone reads its totals.

    %last = scf.for %i { total = max(total, p[i]) }     ->     %y = scf.for %i {
    %y = generic ins(%last) { x[last] }                          total = max(total, p[i])
                                                                 y[i] = x[total] }

The totals are then never stored. It is for scans that run in vectors, and not for a GPU, where a
thread that fails a check would leave the others of its block waiting.
"""

from mlir import ir

from linfuse.dialect.builder import Expr, defining_op, emit, fold, static_value
from linfuse.dialect.ir.attributes import MINOR, SCAN
from linfuse.passes.analysis.generic import Generic
from linfuse.passes.analysis.scans import exact_accumulator
from linfuse.passes.analysis.updates import updates_of
from linfuse.passes.registry import clean_up, register
from linfuse.passes.rewriting import (
    body_of,
    clone,
    functions,
    operations,
    own_attributes_of,
    replace,
    terminator,
    users,
    walk,
)
from linfuse.passes.support.schedules import is_overridden

MAX_COST = 20
"""Enough for a checked gather or a division. Beside more work, storing the totals costs little."""


@register
def extend_scans(module: ir.Operation) -> None:
    scans = [loop for loop in walk(module, "scf.for") if SCAN in loop.attributes]
    # An update needs its own kernel, to write in place and only after all checks.
    if not scans or any(map(updates_of, functions(module))):
        return
    has_changed = False
    for loop in scans:
        if _writes_a_vector(loop) and (reader := _only_reader(loop)):
            _extend(loop, reader)
            has_changed = True
    if has_changed:
        clean_up(module)


def _writes_a_vector(loop: ir.Operation) -> bool:
    """Whether it is exact, and each step inserts one element at its counter into a new vector."""
    if len(loop.results) != 2 or MINOR in loop.attributes or users(loop.results[0]):
        return False
    counter, _, totals = body_of(loop).arguments
    insert = defining_op(terminator(body_of(loop)).operands[1], "tensor.insert")
    return (
        insert is not None
        and insert.parent == loop
        and list(insert.operands)[1:] == [totals, counter]
        and len(users(totals)) == len(users(insert.result)) == 1
        and defining_op(loop.operands[4], "tensor.empty") is not None
        and [static_value(loop.operands[k]) for k in (0, 2)] == [0, 1]
        and exact_accumulator(loop) is not None
        and walk(loop, "scf.for") == [loop]
    )


def _only_reader(loop: ir.Operation) -> Generic | None:
    readers = [op for op in users(loop.results[1]) if op.name != "tensor.dim"]
    if [op.name for op in readers] != ["linalg.generic"] or readers[0].block != loop.block:
        return None
    reader = Generic(readers[0])
    suits = (
        reader.is_plain
        and reader.is_elementwise
        and [output.loops for output in reader.outputs] == [(0,)]
        and [x.loops for x in reader.inputs if x.value == loop.results[1]] == [(0,)]
        and defining_op(reader.outputs[0].value, "tensor.empty") is not None
        and reader.cost <= MAX_COST
        and not is_overridden(reader.op)
    )
    return reader if suits else None


def _extend(loop: ir.Operation, reader: Generic) -> None:
    body, totals = body_of(loop), loop.results[1]
    *ops, end = operations(body)
    insert = end.operands[1].owner.operation

    def step(i: Expr, carried: list[Expr]) -> list[Expr]:
        mapping = {body.arguments[0]: i.value, body.arguments[1]: carried[0].value}
        for op in ops:
            if op != insert:
                clone(op, mapping)

        def element(k: int) -> Expr:
            if reader.inputs[k].value == totals:
                return Expr(mapping.get(insert.operands[0], insert.operands[0]))
            return reader.element_at(k, lambda _: i)

        [new] = reader.copy_body(element, lambda _: i)
        written = emit("tensor.insert", carried[1].type, new, carried[1], i)
        return [Expr(mapping[end.operands[0]]), written]

    with ir.InsertionPoint(reader.op), loop.location:
        starts = [Expr(loop.operands[3]), Expr(reader.outputs[0].value)]
        _, result = fold(0, Expr(loop.operands[1]), 1, starts, step, **own_attributes_of(loop))
    replace(reader.op, [result])
    totals.replace_all_uses_with(loop.operands[4])  # Only its size is still asked for.
    loop.erase()
