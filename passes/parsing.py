"""Parses and verifies IR without trusting it, and turns MLIR's diagnostics into exceptions."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

from mlir import ir

from .errors import InvalidIR
from .text_limits import check_text


@contextmanager
def diagnosed(context: ir.Context) -> Iterator[None]:
    """Raises the first error that MLIR reports inside, as InvalidIR.

    The bindings' own capture aborts the process if an error is reported by a call that succeeds.
    """
    errors: list[InvalidIR] = []

    def record(diagnostic: ir.Diagnostic) -> bool:
        if diagnostic.severity != ir.DiagnosticSeverity.ERROR:
            return False
        try:
            message = diagnostic.message
        except UnicodeDecodeError as error:
            message = error.object.decode(errors="replace")
        errors.append(InvalidIR(message, diagnostic.location))
        return True

    was_emitting, context.emit_error_diagnostics = context.emit_error_diagnostics, True
    handler = context.attach_diagnostic_handler(record)
    try:
        yield
    except ir.MLIRError as error:
        errors.append(InvalidIR(error.message))
    finally:
        handler.detach()
        del handler  # The collector cannot see through it, to the error that holds this frame.
        context.emit_error_diagnostics = was_emitting
    if errors:
        raise errors[0]


def parse(text: str) -> ir.Module:
    """Parses and verifies text in the current context."""
    check_text(text)
    with diagnosed(ir.Context.current):
        return ir.Module.parse(text.encode(errors="replace"))


def verify(module: ir.Operation) -> None:
    with diagnosed(module.context):
        module.verify()


def snapshot(module: ir.Operation) -> bytes:
    """A valid module as bytecode, which `ir.Module.parse` reads."""
    stream = io.BytesIO()
    module.write_bytecode(stream)
    return stream.getvalue()
