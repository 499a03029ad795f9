"""`simplify`: folds what is known, shares what is equal, and drops what is not used.

Beyond upstream's canonicalizer and CSE, it drops checks that hold or were made before:

    call @linfuse.check(%ok, ...)          ->     call @linfuse.check(%ok, ...)
    call @linfuse.check(%ok, ...)
    call @linfuse.check(%true, ...)
"""

from mlir import ir

from ..dialect import shaped
from ..dialect.builder import defining_op, index, static_value
from .generic import Generic, filled_with, generics
from .registry import clean_up, register, upstream
from .rewriting import before, checks_in, replace, users, walk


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
    for generic in generics(module):
        with before(generic.op):
            _forget_overwritten(generic)
    upstream(module, "lower-affine")
    clean_up(module)
    made = set()
    for op in checks_in(module):
        condition = (op.operands[0], op.block)
        if static_value(op.operands[0]) or condition in made:
            op.erase()
        made.add(condition)
    clean_up(module)


def _forget_overwritten(generic: Generic) -> None:
    """Upstream writes `a + b` over `a`, which would then have to be stored, and could not fuse."""
    for position, unused in enumerate(generic.accumulators, generic.input_count):
        old = generic.op.operands[position]
        is_overwritten = len(generic.op.results) and not generic.reductions and not users(unused)
        if is_overwritten and defining_op(old, "linalg.generic"):
            generic.op.operands[position] = shaped.empty_like(old)
