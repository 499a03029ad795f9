"""`lower-to-nvvm`: upstream's conversion of the kernels to the NVVM and LLVM dialects.

What IEEE 754 defines exactly becomes an intrinsic first. Upstream would call NVIDIA's libdevice,
whose `sqrtf` is then only an approximation:

    math.sqrt %x          ->     llvm.call_intrinsic "llvm.sqrt"(%x)
    arith.remf %x, %y     ->     llvm.call @__nv_fmodf(%x, %y)
"""

from collections.abc import Callable

from mlir import ir

from linfuse.dialect.builder import Expr, attribute, constant, int_type
from linfuse.passes.registry import CANONICALIZE, clean_up, register, upstream
from linfuse.passes.rewriting import before, replace, walk
from linfuse.passes.support import llvm
from linfuse.passes.support.addressing import lower_strided_views
from linfuse.passes.support.signature import item_size
from linfuse.passes.targets.select_gpu import load_gpu_dialects

from .kernels.threads import WIDEST_ACCESS

_Lowering = Callable[..., Expr]

_MONOTONIC = 2
"""LLVM's weakest ordering of an atomic update, which needs no fence."""


def _intrinsic(name: str, *flags: int) -> _Lowering:
    def lowered(*operands: Expr) -> Expr:
        extra = [constant(flag, int_type(1)) for flag in flags]
        return llvm.intrinsic(f"llvm.{name}", [*operands, *extra], operands[0].type)

    return lowered


_SAME_NAME = "ceil copysign ctpop floor fma round roundeven sqrt trunc".split()
_EXACT: dict[str, _Lowering] = {
    **{f"math.{name}": _intrinsic(name) for name in _SAME_NAME},
    "math.absf": _intrinsic("fabs"),
    "math.absi": _intrinsic("abs", 0),  # The flag would make the extreme input poison.
    "math.ctlz": _intrinsic("ctlz", 0),
    "math.cttz": _intrinsic("cttz", 0),
}


@register
def lower_to_nvvm(module: ir.Operation) -> None:
    load_gpu_dialects()
    lower_strided_views(module)
    upstream(module, "expand-strided-metadata", "lower-affine")
    clean_up(module)
    upstream(module, "arith-expand", "math-expand-ops{ops=clampf,rsqrt}")
    for op in walk(module, *_EXACT):
        with before(op):
            operands = [_as_word(Expr(value)) for value in op.operands]
            result = _EXACT[op.name](*operands)
            replace(op, [result if result.is_float else result.resize(op.result.type)])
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
    for op in walk(module, "llvm.atomicrmw"):  # Only a later kernel reads what they write.
        op.attributes["ordering"] = attribute(_MONOTONIC)
    # Left to itself, ptxas spills a few registers to fit one more block on a multiprocessor.
    for kernel in (op for op in walk(module, "llvm.func") if "nvvm.kernel" in op.attributes):
        kernel.attributes["nvvm.minctasm"] = ir.IntegerAttr.get(int_type(32), 1)
    for shared in walk(module, "llvm.mlir.global"):  # Upstream aligns one for a single element.
        shared.attributes["alignment"] = attribute(WIDEST_ACCESS)


def _as_word(x: Expr) -> Expr:
    return x.resize(int_type(64)) if isinstance(x.type, ir.IndexType) else x
