"""Brings a module to one function, its entry."""

from mlir import ir

from linfuse.dialect.builder import attribute
from linfuse.passes.registry import upstream
from linfuse.passes.rewriting import entry_of, functions, walk

from .module_limits import check_inlined_size, check_names


def checked_entry(module: ir.Operation) -> ir.Operation:
    """The entry, if its calls can be inlined within the limits."""
    for op in walk(module):
        check_names(op)
    entry = entry_of(module)
    check_inlined_size(module, entry)
    return entry


def inline_calls(module: ir.Operation, entry: ir.Operation) -> None:
    for function in functions(module):
        function.attributes["sym_visibility"] = attribute("private")
    for op in walk(module, "func.func", "func.call"):
        if "no_inline" in op.attributes:
            del op.attributes["no_inline"]
    del entry.attributes["sym_visibility"]
    if len(functions(module)) > 1:
        upstream(module, "symbol-dce", "inline{default-pipeline=}")
