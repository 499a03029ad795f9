"""`make-standalone`: adds a runtime, and an entry with MLIR's own calling convention.

    llvm.func @linfuse_main(%call) -> i32       llvm.func @main(%allocated, %aligned, %offset, ...)
    llvm.func @linfuse_parallel(...)       ->   llvm.func @_mlir_ciface_main(%result, %x)
                                                llvm.func @main_error() -> !llvm.ptr
                                                llvm.func internal @linfuse.worker(...) { ... }

The module then needs only libc, libm and pthreads. docs/using/engine.md says how to call it.
"""

from mlir import ir

from linfuse.passes.errors import InvalidIR
from linfuse.passes.input.note_declaration import declaration_of
from linfuse.passes.registry import register
from linfuse.passes.rewriting import body_of, is_public, symbol_name, walk
from linfuse.passes.support import llvm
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
    if others := declaration_of(module)["other_interfaces"]:
        raise InvalidIR(
            f"cpu-memref keeps only the entry, {interface.name}, but {others[0]!r:.60} has "
            "llvm.emit_c_interface too; drop that attribute, or give the function its own module"
        )
    variant = Variant(interface.arguments, [set_apart(module, "code")])
    front = ir.Module.create()
    with ir.InsertionPoint(front.body):
        define_serve(interface, [variant], [Case(0)])
        # On AArch64 an ExecutionEngine runs no destructor, so no thread may outlive a call.
        define_for_mlir(interface, keeps_threads=IS_X86)
    link_front(module, front.operation)
    publish(module, _public_names(interface.name))
    _add_stand_ins(module)
    del module.attributes[SIGNATURE]
    module.attributes[STANDALONE] = ir.UnitAttr.get()


def _add_stand_ins(module: ir.Operation) -> None:
    """`dump_to_object_file` looks up `_mlir_<name>` for each function, and aborts if there is none.

    The engine defines that only for a public function. These are weak, so two modules never clash.
    """
    with ir.InsertionPoint(body_of(module)):
        for op in walk(module, "llvm.func"):
            if len(op.regions[0].blocks) and not is_public(op):
                llvm.define_bytes(f"_mlir_{symbol_name(op)}", b"\0", linkage="weak")


def _public_names(entry: str) -> dict[str, str]:
    """A function that is named like one of libc's, or of LLVM's, has only its C interface."""
    names = {PUBLIC: entry} | {f"{PUBLIC}_{name}": f"{entry}_{name}" for name in HELPERS}
    is_plain = not entry.startswith(("llvm.", "linfuse.", "_mlir_")) and entry
    plain = {old: new for old, new in names.items() if is_plain and not is_taken(new)}
    return plain | {_C_INTERFACE + old: _C_INTERFACE + new for old, new in names.items()}
