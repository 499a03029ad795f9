"""`lower-to-nvvm`: upstream's conversion of the kernels to the NVVM and LLVM dialects.

What IEEE 754 defines exactly becomes an intrinsic first. Upstream would call NVIDIA's libdevice,
whose `sqrtf` is then only an approximation:

    math.sqrt %x     ->     llvm.call_intrinsic "llvm.sqrt"(%x)
    math.sin %x      ->     llvm.call @__nv_sinf(%x)
"""

import math

from mlir import ir

from ...dialect.builder import Expr, attribute
from .. import llvm
from ..addressing import lower_strided_views
from ..registry import CANONICALIZE, clean_up, register, upstream
from ..rewriting import before, replace, walk
from ..signature import item_size
from .select_gpu import load_gpu_dialects
from .threads import WIDEST_ACCESS

_INTRINSICS = {
    f"math.{name}": f"llvm.{'fabs' if name == 'absf' else name}"
    for name in "absf ceil copysign floor fma round roundeven sqrt trunc".split()
}

_CLASSES = {
    "math.isfinite": lambda x: llvm.intrinsic("llvm.fabs", [x], x.type) < math.inf,
    "math.isinf": lambda x: llvm.intrinsic("llvm.fabs", [x], x.type) == math.inf,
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
                replace(
                    op, [llvm.intrinsic(_INTRINSICS[op.name], list(op.operands), op.result.type)]
                )
    upstream(
        module,
        "gpu.module(convert-scf-to-cf,convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv},"
        f"reconcile-unrealized-casts,{CANONICALIZE},cse)",
    )
    # Upstream takes a 64-bit integer to be aligned to 4 bytes, and would access it in halves.
    for op in walk(module, "llvm.load", "llvm.store"):
        if "alignment" not in op.attributes:
            type = op.result.type if op.name == "llvm.load" else op.operands[0].type
            op.attributes["alignment"] = attribute(item_size(type))
    for shared in walk(module, "llvm.mlir.global"):  # Upstream aligns one for a single element.
        shared.attributes["alignment"] = attribute(WIDEST_ACCESS)
