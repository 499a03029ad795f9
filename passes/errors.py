"""What can go wrong in a pass: the input's fault, or the compiler's."""

from collections.abc import Iterator

from mlir import ir

from linfuse.dialect.ir.locations import sites_in
from linfuse.dialect.support.callers import Line
from linfuse.dialect.support.with_blocks import contextmanager

NO_FILE = "-"
"""The file that MLIR's parser puts in the locations of a string."""


def _file_and_line(location: ir.Location) -> tuple[str | None, int]:
    """Of the first line that it names, also inside a name, a call site or a fusion."""
    for line in (site for site in sites_in(location) if isinstance(site, Line)):
        return None if line.path == NO_FILE else line.path, line.number
    return None, 0


class InvalidIR(ValueError):
    """The module is not valid, or uses something that linfuse does not compile.

    `message` says why. `file` is None and `line` is 0 where they are not known.
    """

    def __init__(self, message: str, location: ir.Location | int | None = None) -> None:
        self.message = message
        is_location = isinstance(location, ir.Location)
        self.place(*(_file_and_line(location) if is_location else (None, location or 0)))

    def place(self, file: str | None, line: int) -> None:
        self.file, self.line = file, line
        where = (f"{file}:{line}" if file else f"line {line}") if line else file
        self.args = (f"{where}: {self.message}" if where else self.message,)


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
