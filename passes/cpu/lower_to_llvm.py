"""`lower-to-llvm`: upstream's conversions to the LLVM dialect, for the module's CPU.

The assertions that `bind-runtime` leaves become early returns, where upstream's would abort:

    cf.assert %ok     ->     llvm.cond_br %ok, ^continue, ^return_1
"""

from mlir import ir

from ...dialect.builder import attribute, constant, create, int_type
from ..addressing import lower_strided_views
from ..registry import clean_up, register, upstream
from ..rewriting import before, body_of, branch, functions, split_after, walk
from .select_cpu import CPU, FEATURES, cpu_of


@register
def lower_to_llvm(module: ir.Operation) -> None:
    cpu_of(module)
    lower_strided_views(module)
    upstream(module, "expand-strided-metadata", "lower-affine")
    clean_up(module)
    for function in functions(module):
        for op in walk(function, "memref.alloca"):  # Inside a loop, it would grow the stack.
            if not len(op.operands) and op.parent != function:
                op.move_before(body_of(function).operations[0])
    upstream(module, "convert-scf-to-cf")
    for function in functions(module):
        _assertions_to_returns(function)
    upstream(
        module,
        "arith-expand",
        "math-expand-ops{ops=clampf}",
        "convert-math-to-funcs",
        "convert-math-to-llvm",
        "convert-math-to-libm",
        "convert-scf-to-cf",
        "convert-vector-to-llvm",
        "convert-to-llvm",
        "reconcile-unrealized-casts",
    )
    for op in walk(module, "llvm.func"):
        if len(op.regions[0].blocks):
            # The ExecutionEngine wraps each function, and would compile it again in its wrapper.
            op.attributes["no_inline"] = attribute(True)
            op.attributes["passthrough"] = attribute(
                [
                    ["target-cpu", module.attributes[CPU]],
                    ["target-features", module.attributes[FEATURES]],
                ]
            )


def _assertions_to_returns(function: ir.Operation) -> None:
    assertions = walk(function, "cf.assert")
    if not assertions:
        return
    failed = function.regions[0].blocks.append()
    with ir.InsertionPoint(failed):
        create("func.return", [constant(1, int_type(32))])
    for op in reversed(assertions):
        rest = split_after(op)
        with before(op):
            branch("cf.cond_br", [rest, failed], op.operands[0])
        op.erase()
