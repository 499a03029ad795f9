"""Joins a lowered module, its runtime and its entry, for MLIR's own ExecutionEngine."""

from mlir import ir

from linfuse.passes.errors import InvalidIR
from linfuse.passes.input.note_declaration import declaration_of
from linfuse.passes.rewriting import body_of, is_public, symbol_name, walk
from linfuse.passes.support import llvm
from linfuse.passes.support.signature import SIGNATURE

from .entries import HELPERS, PUBLIC, define_for_mlir
from .interface import Case, Variant, interface_of
from .linking import IS_X86, is_taken, link_front, publish, set_apart
from .serving import define_serve

STANDALONE = "linfuse.standalone"
"""On a module: it has its own runtime, and is not for `Executable`."""

_C_INTERFACE = "_mlir_ciface_"


def complete(module: ir.Operation) -> None:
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
