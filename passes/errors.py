"""What can go wrong in a pass: the input's fault, or the compiler's."""

from collections.abc import Iterator

from mlir import ir

from linfuse.dialect.support.with_blocks import contextmanager


class InvalidIR(ValueError):
    """The module is not valid, or uses something that linfuse does not compile."""

    def __init__(self, message: str, location: ir.Location | int | None = None) -> None:
        if isinstance(location, ir.Location):
            location = location.start_line if location.is_a_file() else None
        self.message, self.line = message, location or 0
        super().__init__(f"line {self.line}: {message}" if self.line else message)


class TooLarge(InvalidIR, MemoryError):
    """The module names a tensor that no machine could hold."""


class CompilerError(RuntimeError):
    """A fault in linfuse. `reproducer` is IR that shows it, under a comment with the command."""

    def __init__(self, message: str, reproducer: str = "") -> None:
        super().__init__(message)
        self.reproducer = reproducer


class UnknownCpu(ValueError):
    """LINFUSE_CPU names no CPU that code can be generated for."""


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
        except (UnicodeDecodeError, RuntimeError):  # It quotes a string such as "\FF".
            message = "this is invalid, and holds bytes that are not UTF-8"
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
        try:
            raise errors[0]
        finally:
            # Python would chain the MLIRError. That cannot be pickled, and Dask pickles the chain.
            errors[0].__context__ = None
