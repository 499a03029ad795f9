"""`simplify`: folds what is known, shares what is equal, and drops what is not used.

Beyond upstream's canonicalizer and CSE, it drops checks that hold or were made before:

    call @linfuse.check(%ok, ...)          ->     call @linfuse.check(%ok, ...)
    call @linfuse.check(%ok, ...)
    call @linfuse.check(%true, ...)
"""

from mlir import ir

from ..dialect import shaped
from ..dialect.builder import index, static_value
from .registry import clean_up, register, upstream
from .rewriting import before, is_check, replace, walk


@register
def simplify(module: ir.Operation) -> None:
    for op in walk(module, "tensor.dim"):  # Asking for a size must not keep its producer alive.
        axis = static_value(op.operands[1])
        if axis is not None and axis in range(op.operands[0].type.rank):
            with before(op):
                replace(op, [index(shaped.size_of(op.operands[0], axis))])
    upstream(module, "lower-affine")
    clean_up(module)
    made = set()
    for op in filter(is_check, walk(module, "func.call")):
        condition = (op.operands[0], op.block)
        if static_value(op.operands[0]) or condition in made:
            op.erase()
        made.add(condition)
    clean_up(module)
