"""`simplify`: folds what is known, shares what is equal, and drops what is not used.

Beyond upstream's canonicalizer and CSE, it drops checks that hold or were made before:

    call @linfuse.check(%ok, ...)          ->     call @linfuse.check(%ok, ...)
    call @linfuse.check(%ok, ...)
    call @linfuse.check(%true, ...)
"""

from mlir import ir

from linfuse.dialect.builder import index, static_value
from linfuse.dialect.ir import shaped
from linfuse.passes.analysis.generic import filled_with
from linfuse.passes.registry import clean_up, register, upstream
from linfuse.passes.rewriting import before, checks_in, replace, walk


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
    made = set()
    for op in checks_in(module):
        condition = (op.operands[0], op.block)
        if static_value(op.operands[0]) or condition in made:
            op.erase()
        made.add(condition)
    clean_up(module)
