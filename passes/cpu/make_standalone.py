"""`make-standalone`: adds a runtime, and an entry with MLIR's own calling convention.

    llvm.func @linfuse_main(%call) -> i32       llvm.func @main(%allocated, %aligned, %offset, ...)
    llvm.func @linfuse_parallel(...)       ->   llvm.func @_mlir_ciface_main(%result, %x)
                                                llvm.func @main_error() -> !llvm.ptr
                                                llvm.func internal @linfuse.worker(...) { ... }

The module then needs only libc, libm and pthreads. docs/using/engine.md says how to call it.
"""

from mlir import ir

from linfuse.dialect.ir.attributes import TRANSPOSED
from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register
from linfuse.passes.support.signature import SIGNATURE


@register
def make_standalone(module: ir.Operation) -> None:
    from .standalone.for_engine import complete  # Few processes need it.

    if SIGNATURE in module.attributes and any(
        "order" in result for result in module.attributes[SIGNATURE]["results"]
    ):
        raise InvalidIR(
            f"results must be in C order, but one is {TRANSPOSED}; "
            'start "cpu-memref" from the stage "fused" or before it',
            module.location,
        )
    complete(module)
