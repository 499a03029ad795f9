"""What can go wrong in a pass: the input's fault, or the compiler's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlir import ir

from linfuse.dialect.ir.locations import sites_in
from linfuse.dialect.support.callers import Line
from linfuse.dialect.support.with_blocks import contextmanager

NO_FILE = "-"
"""The file that MLIR's parser puts in the locations of a string."""

OPERATION_NOTE = "see current operation"

_IN_TEXT = "linfuse.text"


def with_position(location: ir.Location, position: ir.Location) -> ir.Location:
    """The `location` that a text gives an operation, and its `position` in that text."""
    if next(sites_in(location), None) is None:
        return position
    return ir.Location.callsite(location, [_marked(position)], location.context)


def _marked(position: ir.Location) -> ir.Location:
    return ir.Location.name(_IN_TEXT, position, position.context)


def lines_of(location: ir.Location) -> list[Line]:
    """The line of the text that the user passed, and then the one that its `loc(...)` names."""
    places = [location]
    while location.is_a_callsite() or location.is_a_name() or location.is_a_fused():
        if location.is_a_callsite():
            if (caller := location.caller).is_a_name() and caller == _marked(caller.child_loc):
                places.insert(0, caller)
                break
            location = location.callee
        elif location.is_a_name():
            location = location.child_loc
        else:
            location = next(iter(location.locations), ir.Location.unknown(location.context))
    firsts = (next((x for x in sites_in(place) if isinstance(x, Line)), None) for place in places)
    return [line for line in firsts if line is not None]


class Diagnostic(NamedTuple):
    """One of MLIR's, which outlives its context. It prints as in `mlir-opt`."""

    severity: str
    """It is error, warning or remark, or note for one that adds to the one before."""
    message: str
    file: str | None = None
    line: int = 0
    column: int = 0

    @classmethod
    def at(cls, location: ir.Location, severity: str, message: str) -> "Diagnostic":
        placed = InvalidIR(message, location)
        column = location.start_col if location.is_a_file() else 0
        return cls(severity, placed.message, placed.file, placed.line, column)

    def __str__(self) -> str:
        parts = [self.file, self.line, self.column] if self.file else [f"line {self.line}"]
        where = ":".join(map(str, filter(None, parts))) + ": " if self.file or self.line else ""
        return f"{where}{self.severity}: {self.message}"


def diagnostics_in(given: ir.Diagnostic) -> list[Diagnostic]:
    """It and its notes, but for the one that prints the whole operation."""
    found = []
    for each in (given, *given.notes):
        try:
            message = each.message
        except (UnicodeDecodeError, RuntimeError):  # It quotes a string such as "\FF".
            message = "this is invalid, and holds bytes that are not UTF-8"
        if each is given or not message.startswith(OPERATION_NOTE):
            found.append(Diagnostic.at(each.location, each.severity.name.lower(), message))
    return found


class InvalidIR(ValueError):
    """The module is not valid, or uses something that linfuse does not compile.

    `message` says why. `file` is None and `line` is 0 where they are not known.
    """

    _others: Sequence[Diagnostic] = ()
    """The notes and the further errors that came with it."""

    def __init__(self, message: str, location: ir.Location | int | None = None) -> None:
        is_location = isinstance(location, ir.Location)
        lines = lines_of(location) if is_location else []
        first, *sources = lines or [Line(NO_FILE, 0 if is_location else location or 0)]
        self.message = message + "".join(f" (from {x})" for x in sources if x.path != NO_FILE)
        self.place(None if first.path == NO_FILE else first.path, first.number)

    @classmethod
    def of(cls, diagnostics: Sequence[Diagnostic]) -> "InvalidIR":
        """The first is the error, and the others are the exception's notes."""
        first, *others = diagnostics
        error = cls(first.message)
        error.place(first.file, first.line)
        error._others = others
        for each in others:
            error.add_note(str(each))
        return error

    def diagnostics(self) -> list[Diagnostic]:
        return [Diagnostic("error", self.message, self.file, self.line), *self._others]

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
    """Raises the errors that MLIR reports inside, as one InvalidIR.

    The bindings' own capture aborts the process if an error is reported by a call that succeeds.
    """
    errors: list[Diagnostic] = []

    def record(diagnostic: ir.Diagnostic) -> bool:
        if diagnostic.severity != ir.DiagnosticSeverity.ERROR:
            return False
        errors.extend(diagnostics_in(diagnostic))
        return True

    was_emitting, context.emit_error_diagnostics = context.emit_error_diagnostics, True
    handler = context.attach_diagnostic_handler(record)
    try:
        yield
    except ir.MLIRError as error:
        errors = errors or [Diagnostic("error", error.message)]
    finally:
        handler.detach()
        del handler  # The collector cannot see through it, to the error that holds this frame.
        context.emit_error_diagnostics = was_emitting
    if errors:
        failure = InvalidIR.of(errors)
        try:
            raise failure
        finally:
            # Python would chain the MLIRError. That cannot be pickled, and Dask pickles the chain.
            failure.__context__ = None
