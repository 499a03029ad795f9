"""Parses and verifies IR without trusting it."""

import io

from mlir import ir

from linfuse.passes.errors import InvalidIR, diagnosed

from .module_limits import check_nesting
from .text_limits import check_text
from .traps import check_traps
from .trial import try_elsewhere


def parse(text: str, with_trial: bool = False) -> ir.Module:
    """Parses and verifies text in the current context. A trial may take a third of a second."""
    check_text(text)
    check_traps(text)
    if with_trial:
        try_elsewhere(text)
    with diagnosed(ir.Context.current):
        return ir.Module.parse(text.encode(errors="replace"))


def check_built(module: ir.Operation) -> None:
    """What `parse` refuses beforehand, for a module that a user has built and not verified."""
    check_nesting(module)
    try:
        with module.context:
            check_traps(module.get_asm(large_elements_limit=16, print_generic_op_form=True))
    except InvalidIR as error:  # Its line is one of a text that nobody sees.
        raise InvalidIR(error.message) from None


def verify(module: ir.Operation) -> None:
    with diagnosed(module.context):
        module.verify()


def snapshot(module: ir.Operation) -> bytes:
    """A valid module as bytecode, which `ir.Module.parse` reads."""
    stream = io.BytesIO()
    module.write_bytecode(stream)
    return stream.getvalue()
