"""What passes report through MLIR: an error fails the pass, and the rest is printed."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar

from mlir import ir

from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.errors import OPERATION_NOTE, Diagnostic, InvalidIR, diagnosed, diagnostics_in

listener: ContextVar[Callable[[Diagnostic], None] | None] = ContextVar("listener", default=None)
"""It gets the diagnostics that would be printed."""

_watchers: list[object] = []
"""A pass may run others, and only the innermost reports. Passes run under a lock."""


def report(diagnostic: Diagnostic) -> None:
    if (listen := listener.get()) is not None:
        listen(diagnostic)
    else:
        print(diagnostic, file=sys.stderr)


@contextmanager
def watched(context: ir.Context) -> Iterator[None]:
    """Reports the warnings and remarks that come inside, and raises the errors as an InvalidIR.

    Unlike `diagnosed`, it leaves an MLIRError to the pass, which may catch it and go on.
    """
    errors: list[Diagnostic] = []
    others: list[Diagnostic] = []

    def record(diagnostic: ir.Diagnostic) -> bool:
        is_error = diagnostic.severity == ir.DiagnosticSeverity.ERROR
        if _watchers[-1] is errors:
            (errors if is_error else others).extend(diagnostics_in(diagnostic))
        return bool(is_error)  # A handler of the user's gets the others too.

    _watchers.append(errors)
    handler = context.attach_diagnostic_handler(record)
    try:
        yield
    except BaseException:
        others += errors
        raise
    finally:
        handler.detach()
        del handler  # See `diagnosed`.
        _watchers.pop()
        for each in others:
            report(each)
    if errors:
        raise InvalidIR.of(errors)


def collected_in(text: str, severity: str) -> list[Diagnostic]:
    """Reads what the bindings' transform interpreter has collected, which has no severities.

    Each part is `at loc(...): words`. A note starts a line, and a new diagnostic does not.
    """
    _, *parts = re.split(r"(\n?)at (loc\(.*?\)): ", text)
    found: list[Diagnostic] = []
    for k in range(0, len(parts), 3):
        newline, place, message = parts[k : k + 3]
        location = ir.Location.unknown()
        with suppress(InvalidIR), diagnosed(ir.Context.current):
            location = ir.Location.from_attr(ir.Attribute.parse(place))
        if not message.startswith(OPERATION_NOTE):
            found.append(Diagnostic.at(location, "note" if newline and k else severity, message))
    return found
