"""`simplify`: folds what is known, shares what is equal, and drops what is not used.

Beyond upstream's canonicalizer and CSE, it drops checks that hold or were made before:

    call @linfuse.check(%ok, ...)          ->     call @linfuse.check(%ok, ...)
    call @linfuse.check(%ok, ...)
    call @linfuse.check(%true, ...)
    call @linfuse.check(clamp(%i, 0, 8) < 9, ...)
"""

from mlir import ir

from linfuse.dialect.builder import CMPI, Expr, defining_op, index, static_value
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.attributes import ROUTINE
from linfuse.passes.analysis.generic import filled_with
from linfuse.passes.analysis.ranges import always_holds, counts_to
from linfuse.passes.registry import clean_up, register, upstream
from linfuse.passes.rewriting import before, checks_in, replace, users, walk
from linfuse.passes.support.routines import arrays_of, routines_in


@register
def simplify(module: ir.Operation) -> None:
    for op in walk(module, "tensor.dim"):  # Asking for a size must not keep its producer alive.
        axis = static_value(op.operands[1])
        if axis is not None and axis in range(op.operands[0].type.rank):
            with before(op):
                replace(op, [index(shaped.size_of(op.operands[0], axis))])
    for op in walk(module, "tensor.extract"):
        if fill := filled_with(op.operands[0]):
            with before(op):
                replace(op, [fill.clone(ir.InsertionPoint.current).result])
    upstream(module, "lower-affine")
    clean_up(module)
    for op in filter(_stretches_nothing, walk(module, "arith.select")):
        replace(op, [op.operands[2]])
    made = set()
    for op in checks_in(module):
        condition = (op.operands[0], op.block)
        if condition in made or always_holds(op.operands[0]):
            op.erase()
        made.add(condition)
    clean_up(module)
    while _drop_spare_routines(module):
        clean_up(module)


def _drop_spare_routines(module: ir.Operation) -> bool:
    """Upstream takes any call to have effects. Returns whether one was unused, or a repetition."""
    calls = routines_in(module)
    first: dict[object, ir.Operation] = {}
    for op in calls:
        inputs, outputs = arrays_of(op)
        key = op.block, op.attributes[ROUTINE], *inputs, *outputs
        if not any(map(users, op.results)):
            op.erase()
        elif key in first:
            replace(op, first[key].results)
        else:
            first[key] = op
    if len(first) < len(calls):
        upstream(module, "symbol-dce")
    return len(first) < len(calls)


def _stretches_nothing(select: ir.Operation) -> bool:
    """PyTorch broadcasts a dynamic axis by `0 if size == 1 else i`, even where i counts to size."""
    test = defining_op(select.operands[0], "arith.cmpi")
    if test is None or CMPI[test.attributes["predicate"].value] != "eq":
        return False
    has_constants = (static_value(test.operands[1]), static_value(select.operands[1])) == (1, 0)
    return has_constants and counts_to(select.operands[2], Expr(test.operands[0]))
