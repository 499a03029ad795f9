"""`expand-math`: writes the elementary functions as arithmetic, which stays in vector registers.

    %y = math.exp %x     ->     n = round(x / ln 2);  r = x - n * ln 2;  %y = 2**n * polynomial(r)

Upstream lowers them to one libm call for each lane, and does not expose its approximations.
"""

import math
from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import Expr
from linfuse.passes.registry import register
from linfuse.passes.rewriting import before, replace, walk
from linfuse.passes.support.schedules import forget_default_schedule
from linfuse.passes.targets.machine import machine_of

from .elementary import error_function, exponentials, logarithms, powers, trigonometric
from .elementary.floats import Format, magnitude

FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "math.exp": exponentials.exp,
    "math.exp2": exponentials.exp2,
    "math.expm1": exponentials.expm1,
    "math.sinh": exponentials.sinh,
    "math.cosh": exponentials.cosh,
    "math.tanh": exponentials.tanh,
    "math.log": logarithms.log,
    "math.log2": logarithms.log2,
    "math.log10": logarithms.log10,
    "math.log1p": logarithms.log1p,
    "math.asinh": logarithms.asinh,
    "math.acosh": logarithms.acosh,
    "math.atanh": logarithms.atanh,
    "math.powf": powers.pow,
    "math.cbrt": powers.cbrt,
    "math.sin": trigonometric.sin,
    "math.cos": trigonometric.cos,
    "math.tan": trigonometric.tan,
    "math.asin": trigonometric.asin,
    "math.acos": trigonometric.acos,
    "math.atan": trigonometric.atan,
    "math.atan2": trigonometric.atan2,
    "math.erf": error_function.erf,
    "math.erfc": error_function.erfc,
}

# Upstream lacks a lowering for some of these.
_RELATIONS_TO_INFINITY = {"math.isinf": "oeq", "math.isfinite": "olt", "math.isnan": "uno"}


@register
def expand_math(module: ir.Operation) -> None:
    fused = machine_of(module).has_fma
    for op in walk(module, *FUNCTIONS):
        if isinstance(op.result.type, ir.F32Type | ir.F64Type):
            format = Format(op.result.type.width, fused)
            forget_default_schedule(op)
            with before(op):
                replace(op, [FUNCTIONS[op.name](format, *map(Expr, op.operands))])
    for op in walk(module, *_RELATIONS_TO_INFINITY):
        forget_default_schedule(op)
        with before(op):
            size = magnitude(Expr(op.operands[0]))
            replace(op, [size.compare(_RELATIONS_TO_INFINITY[op.name], math.inf)])
