"""`lower-to-llvm`: upstream's conversions to the LLVM dialect, for the module's CPU.

The assertions that `bind-runtime` leaves become early returns, where upstream's would abort:

    cf.assert %ok     ->     llvm.cond_br %ok, ^continue, ^return_1
"""

from mlir import ir

from linfuse.dialect.builder import attribute, constant, create, int_type
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import (
    ancestors,
    before,
    body_of,
    branch,
    cut_into_blocks,
    functions,
    is_public,
    operations,
    split_after,
    walk,
)
from linfuse.passes.support.addressing import lower_strided_views
from linfuse.passes.targets.select_cpu import CPU, FEATURES, cpu_of

from .parallelize import COLD

SHORT_LOOP = 20
"""LLVM may unroll a loop of up to this many operations. Longer ones gain nothing by it, and it
doubles the time to compile them."""

_NOT_UNROLLED = (
    *("scf.for", "vector.maskedload", "vector.maskedstore", "vector.gather", "memref.prefetch"),
    *("func.call", "llvm.intr.masked.load", "llvm.intr.masked.store", "llvm.intr.masked.gather"),
)

AS_WRITTEN = "#llvm.loop_annotation<unroll = <disable = true>, vectorize = <disable = true>>"

_DIRECT = ("math.absf", "math.ctlz", "math.ctpop", "math.cttz", "math.fma")
"""`convert-to-llvm` lowers these. A program with no other math is spared the passes below."""

_MATH_PASSES = (
    "math-expand-ops{ops=clampf}",
    "convert-math-to-funcs",
    "convert-math-to-llvm",
    "convert-math-to-libm",
    "convert-scf-to-cf",
)


@register
def lower_to_llvm(module: ir.Operation) -> None:
    cpu_of(module)
    lower_strided_views(module)
    upstream(module, "expand-strided-metadata", "lower-affine")
    ops = walk(module)
    for op in ops:
        # Inside a loop, it would grow the stack.
        if op.name == "memref.alloca" and not len(op.operands) and op.parent.name != "func.func":
            function = next(outer for outer in ancestors(op) if outer.name == "func.func")
            op.move_before(body_of(function).operations[0])
        elif op.name == "scf.for" and not _is_short(op):
            op.attributes["loop_annotation"] = ir.Attribute.parse(AS_WRITTEN)
    has_math = any(op.name.startswith("math.") and op.name not in _DIRECT for op in ops)
    for function in functions(module):
        cut_into_blocks(function)
    upstream(module, "convert-scf-to-cf")
    for function in functions(module):
        _assertions_to_returns(function)
    upstream(
        module,
        "arith-expand",
        *_MATH_PASSES * has_math,
        "convert-vector-to-llvm",
        "convert-to-llvm",
        "reconcile-unrealized-casts",
    )
    for op in operations(body_of(module)):
        if op.name == "llvm.func" and len(op.regions[0].blocks):
            # The ExecutionEngine wraps a function, and would compile it again in its wrapper.
            op.attributes["no_inline"] = attribute(True)
            if not is_public(op):  # It then has no wrapper.
                op.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
            if COLD in op.attributes:
                op.attributes["optimize_none"] = attribute(True)
            op.attributes["passthrough"] = attribute(
                [
                    ["target-cpu", module.attributes[CPU]],
                    ["target-features", module.attributes[FEATURES]],
                ]
            )


def _is_short(loop: ir.Operation) -> bool:
    """A loop that carries vectors is as wide as it needs to be, and a masked one is a rest."""
    if len(body_of(loop).operations) > SHORT_LOOP:
        return False
    if any(isinstance(result.type, ir.VectorType) for result in loop.results):
        return False
    inside = walk(loop)[1:]
    return len(inside) <= SHORT_LOOP and not any(op.name in _NOT_UNROLLED for op in inside)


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
