"""The IR as a file keeps it: as traced, in MLIR's generic syntax.

Bytecode holds an operation's properties in a layout that changes with the operation, and the
custom syntax changes too. Generic text parses whatever became of either, and can be rewritten.
"""

from mlir import ir

from linfuse.passes.input.parsing import parse
from linfuse.passes.registry import upstream


def text_of(module: ir.Module) -> bytes:
    return str(module.operation.get_asm(print_generic_op_form=True)).encode()


def module_of(text: bytes) -> ir.Module:
    """In the current context."""
    module = parse(text.decode())
    upstream(module.operation, "strip-debuginfo")  # Messages would name lines that nobody wrote.
    return module
