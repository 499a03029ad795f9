"""Brings a module to one function, its entry, with structured control flow.

Only the portable forms of routines stay functions of their own.
"""

from contextlib import suppress

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.dialect.ir.attributes import ROUTINE
from linfuse.passes.registry import upstream
from linfuse.passes.rewriting import (
    ancestors,
    body_of,
    entry_of,
    functions,
    is_check,
    operations,
    walk,
)
from linfuse.passes.support.routines import fits_its_mark, is_routine, routines_in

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
        _inline(module)
        if misplaced := [call for call in routines_in(module) if not _may_start_tasks(call)]:
            for call in misplaced:
                del call.attributes[ROUTINE]
            inline_calls(module, entry)


def _inline(module: ir.Operation) -> None:
    """All but the calls of routines."""
    ops = walk(module, "func.func", "func.call")
    for op in ops:
        if is_routine(op) and not fits_its_mark(op):
            del op.attributes[ROUTINE]
        if is_routine(op):
            op.attributes["no_inline"] = attribute(True)
        elif "no_inline" in op.attributes:
            del op.attributes["no_inline"]
    if any(op.name == "func.call" and not (is_routine(op) or is_check(op)) for op in ops):
        upstream(module, "inline{default-pipeline=}")
        _drop_unused(module)


def _may_start_tasks(call: ir.Operation) -> bool:
    places = ("scf.for", "scf.while", "scf.if", "func.func", "builtin.module")
    return all(outer.name in places for outer in ancestors(call.parent))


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
