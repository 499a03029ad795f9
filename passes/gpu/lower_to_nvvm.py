"""`lower-to-nvvm`: upstream's conversion of the kernels to the NVVM and LLVM dialects.

What IEEE 754 defines exactly becomes an intrinsic first. Upstream would call NVIDIA's libdevice,
whose `sqrtf` is then only an approximation:

    math.sqrt %x     ->     llvm.intr.sqrt(%x)
    math.sin %x      ->     llvm.call @__nv_sinf(%x)
"""

import math

from mlir import ir

from ...dialect.builder import Expr, attribute, emit
from ..addressing import lower_strided_views
from ..registry import CANONICALIZE, clean_up, register, upstream
from ..rewriting import before, replace, walk
from .select_gpu import load_gpu_dialects
from .threads import WIDEST_ACCESS

_INTRINSICS = {
    f"math.{name}": f"llvm.intr.{'fabs' if name == 'absf' else name}"
    for name in "absf ceil copysign floor fma round roundeven sqrt trunc".split()
}

_CLASSES = {
    "math.isfinite": lambda x: x.apply("llvm.intr.fabs") < math.inf,
    "math.isinf": lambda x: x.apply("llvm.intr.fabs") == math.inf,
    "math.isnan": Expr.is_nan,
}


@register
def lower_to_nvvm(module: ir.Operation) -> None:
    load_gpu_dialects()
    lower_strided_views(module)
    upstream(module, "expand-strided-metadata", "lower-affine")
    clean_up(module)
    upstream(module, "arith-expand", "math-expand-ops{ops=clampf,rsqrt}")
    for op in walk(module, *_INTRINSICS, *_CLASSES):
        with before(op):
            if op.name in _CLASSES:
                replace(op, [_CLASSES[op.name](Expr(op.operands[0]))])
            else:
                replace(op, [emit(_INTRINSICS[op.name], op.result.type, *op.operands)])
    upstream(
        module,
        "gpu.module(convert-scf-to-cf,convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv},"
        f"reconcile-unrealized-casts,{CANONICALIZE},cse)",
    )
    for shared in walk(module, "llvm.mlir.global"):  # Upstream aligns one for a single element.
        shared.attributes["alignment"] = attribute(WIDEST_ACCESS)
