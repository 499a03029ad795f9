"""Parses and verifies IR without trusting it."""

import io

from mlir import ir

from linfuse.passes.errors import InvalidIR, diagnosed

from .known_aborts import check_known_aborts
from .module_limits import check_nesting
from .text_limits import check_length, check_text_limits, without_strings
from .trial import try_in_child_process


def parse(source: str | bytes, with_trial: bool = False, name: str | None = None) -> ir.Module:
    """Parses and verifies text or bytecode in the current context. A mistake is an InvalidIR.

    With `with_trial`, text that the screen cannot vouch for is first parsed in a child process.
    """
    if isinstance(source, bytes) and source.startswith(b"ML\xefR"):
        with diagnosed(ir.Context.current):
            return ir.Module.parse(source)
    text = source if isinstance(source, str) else source.decode(errors="replace")
    check_length(text)
    text = text.encode(errors="replace").decode()  # The bindings refuse a lone surrogate.
    text = text.removeprefix("\N{BYTE ORDER MARK}")  # `Path.read_text` keeps a file's.
    code = without_strings(text)
    check_text_limits(code)
    check_known_aborts(code)
    if with_trial:
        try_in_child_process(text, code)
    with diagnosed(ir.Context.current):
        return ir.Module.parse(text)


def check_built(module: ir.Operation) -> None:
    """Screens a module that a user has built and not verified, as `parse` screens text."""
    check_nesting(module)
    try:
        with module.context:
            text = module.get_asm(large_elements_limit=16, print_generic_op_form=True)
            check_known_aborts(without_strings(text))
    except InvalidIR as error:  # Its line number is of a text that the user has never seen.
        raise InvalidIR(error.message) from None


def verify(module: ir.Operation) -> None:
    with diagnosed(module.context):
        module.verify()


def snapshot(module: ir.Operation) -> bytes:
    """A valid module as bytecode, which `ir.Module.parse` reads."""
    stream = io.BytesIO()
    module.write_bytecode(stream)
    return stream.getvalue()
