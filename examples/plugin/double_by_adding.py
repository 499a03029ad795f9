"""A plugin for linfuse-opt, with one pass.

%y = arith.mulf %x, %two     ->     %y = arith.addf %x, %x
"""

from mlir.dialects.builtin import ModuleOp

from linfuse.passes import Expr, before, defining_op, register, replace, walk


@register
def double_by_adding(module: ModuleOp) -> None:
    """Turns x * 2 into x + x."""
    for op in walk(module, "arith.mulf"):
        factor = defining_op(op.operands[1], "arith.constant")
        if factor and getattr(factor.attributes["value"], "value", None) == 2:
            with before(op):
                replace(op, [Expr(op.operands[0]) + Expr(op.operands[0])])
