"""`make-standalone`: adds a runtime, and an entry with MLIR's own calling convention.

    llvm.func @linfuse_main(%call) -> i32       llvm.func @main(%allocated, %aligned, %offset, ...)
    llvm.func @linfuse_parallel(...)       ->   llvm.func @_mlir_ciface_main(%result, %x)
                                                llvm.func @main_error() -> !llvm.ptr
                                                llvm.func internal @linfuse.worker(...) { ... }

The module then needs only libc, libm and pthreads. docs/using/engine.md says how to call it.
"""

from mlir import ir

from linfuse.passes.errors import InvalidIR
from linfuse.passes.registry import register
from linfuse.passes.support.signature import SIGNATURE

from .standalone.entries import HELPERS, PUBLIC, define_for_mlir
from .standalone.interface import Case, Variant, interface_of
from .standalone.linking import IS_X86, is_taken, link_front, publish, set_apart
from .standalone.serving import define_serve

STANDALONE = "linfuse.standalone"
"""On a module: it has its own runtime, and is not for `Executable`."""

_C_INTERFACE = "_mlir_ciface_"


@register
def make_standalone(module: ir.Operation) -> None:
    interface = interface_of(module)
    if not interface.name.isprintable():
        rule = "the entry's name must be printable"
        raise InvalidIR(f"{rule}, got {interface.name!r:.60}", module.location)
    variant = Variant(interface.arguments, [set_apart(module, "code")])
    front = ir.Module.create()
    with ir.InsertionPoint(front.body):
        define_serve(interface, [variant], [Case(0)])
        # On AArch64 an ExecutionEngine runs no destructor, so no thread may outlive a call.
        define_for_mlir(interface, keeps_threads=IS_X86)
    link_front(module, front.operation)
    publish(module, _public_names(interface.name))
    del module.attributes[SIGNATURE]
    module.attributes[STANDALONE] = ir.UnitAttr.get()


def _public_names(entry: str) -> dict[str, str]:
    """A function that is named like one of libc's, or of LLVM's, has only its C interface."""
    names = {PUBLIC: entry} | {f"{PUBLIC}_{name}": f"{entry}_{name}" for name in HELPERS}
    is_plain = not entry.startswith(("llvm.", "linfuse.", "_mlir_")) and entry
    plain = {old: new for old, new in names.items() if is_plain and not is_taken(new)}
    return plain | {_C_INTERFACE + old: _C_INTERFACE + new for old, new in names.items()}
