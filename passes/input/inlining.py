"""Brings a module to one function, its entry, with structured control flow."""

from contextlib import suppress

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.passes.registry import upstream
from linfuse.passes.rewriting import body_of, entry_of, functions, operations, walk

from .decompositions.control_flow import structure
from .module_limits import check_inlined_size, check_names


def checked_entry(module: ir.Operation) -> ir.Operation:
    """The entry, if its calls can be inlined within the limits."""
    _unwrap(module)
    for op in walk(module):
        check_names(op)
    entry = entry_of(module)
    check_inlined_size(module, entry)
    return entry


def inline_calls(module: ir.Operation, entry: ir.Operation) -> None:
    """Also drops the functions, declarations and globals that the entry does not use."""
    for op in operations(body_of(module)):
        if "sym_name" in op.attributes:
            op.attributes["sym_visibility"] = attribute("private")
    del entry.attributes["sym_visibility"]
    _drop_unused(module)
    structure(module)  # The inliner takes neither branches nor affine operations into a loop.
    if len(functions(module)) > 1:
        for op in walk(module, "func.func", "func.call"):
            if "no_inline" in op.attributes:
                del op.attributes["no_inline"]
        upstream(module, "inline{default-pipeline=}")
        _drop_unused(module)


def _drop_unused(module: ir.Operation) -> None:
    if len(body_of(module).operations) > 1:
        with suppress(
            RuntimeError
        ):  # At an operation of an unknown dialect, which is refused later.
            upstream(module, "symbol-dce")


def _unwrap(module: ir.Operation) -> None:
    """Takes the program out of modules that only wrap it."""
    while len(ops := operations(body_of(module))) == 1 and ops[0].name == "builtin.module":
        for op in operations(body_of(ops[0])):
            op.move_before(ops[0])
        ops[0].erase()
