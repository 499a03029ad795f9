"""`free-buffers`: frees each temporary after its last use, and puts small ones on the stack.

    %a = memref.alloc(%n)             %a = memref.alloc(%n)
    generic ins(%a)            ->     generic ins(%a)
                                      memref.dealloc %a

Upstream's ownership-based deallocation does the work.
"""

from mlir import ir

from linfuse.passes.common.bufferize import expand_copies
from linfuse.passes.registry import CANONICALIZE, register, upstream

STACK_BYTES = 8192
"""The largest buffer on the stack: a search tree of 64-bit boundaries."""


@register
def free_buffers(module: ir.Operation) -> None:
    upstream(
        module,
        f"func.func(promote-buffers-to-stack{{max-alloc-size-in-bytes={STACK_BYTES} "
        "max-rank-of-allocated-memref=0})",
        "ownership-based-buffer-deallocation",
        CANONICALIZE,
        "buffer-deallocation-simplification",
        "bufferization-lower-deallocations",
        "convert-bufferization-to-memref",
        "cse",
        CANONICALIZE,
        "func.func(optimize-allocation-liveness)",
    )
    expand_copies(module)
