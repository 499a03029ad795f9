"""`emit-ptx`: compiles the kernels with LLVM's NVPTX back end, which links libdevice in.

    gpu.module @kernels { llvm.func ... }     ->     module attributes {linfuse.ptx = "..."}

The driver compiles that text for the GPU at hand.
"""

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.passes.registry import register, upstream
from linfuse.passes.rewriting import walk
from linfuse.passes.targets.select_gpu import OLDEST_CHIP, PTX_VERSION

PTX = "linfuse.ptx"


@register
def emit_ptx(module: ir.Operation) -> None:
    from mlir.dialects.gpu import ObjectAttr  # It takes 10 ms, which only this target should pay.

    upstream(
        module,
        f"nvvm-attach-target{{chip={OLDEST_CHIP} features=+{PTX_VERSION} O=3}}",
        "gpu-module-to-binary{format=isa}",
    )
    text = ""  # A program of empty arrays has no kernel.
    for binary in walk(module, "gpu.binary"):
        text += ObjectAttr(binary.attributes["objects"][0]).object.decode().rstrip("\0")
        binary.erase()
    module.attributes[PTX] = attribute(text)
