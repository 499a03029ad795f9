"""Remembers in its location which operation the user wrote, for errors about what it becomes.

    linalg.conv_2d loc("a.mlir":3:8)   ->   tensor.extract loc("op linalg.conv_2d"("a.mlir":3:8))

A location is the one thing that all of upstream's rewrites hand on.
"""

import re
from contextlib import suppress

from mlir import ir

from linfuse.dialect.builder import Extent, index
from linfuse.dialect.ir.checks import check, verbatim
from linfuse.passes.errors import NO_FILE, lines_of

_PREFIX = "op "


def note_origin(op: ir.Operation, parts: list[ir.Operation] | None = None) -> None:
    """From now on errors name `op`, also those about `parts`, which the user has not written."""
    if _noted(op.location) is None:
        op.location = ir.Location.name(_PREFIX + op.name, op.location)
    for part in parts or ():
        part.location = op.location


def written_name(op: ir.Operation) -> str:
    return _noted(op.location) or str(op.name)


def described(op: ir.Operation) -> str:
    """For the message of a run-time check: "linalg.conv_2d on line 3 of model.mlir"."""
    for line in lines_of(op.location):
        file = "" if line.path == NO_FILE else f" of {verbatim(line.path)}"
        return f"{written_name(op)} on line {line.number}{file}"
    return written_name(op)


def names_a_line(message: str) -> bool:
    """Whether it has a line as `described` writes one."""
    return bool(re.search(r" on line \d", message))


def check_equal(op: ir.Operation, what: str, a: Extent, b: Extent) -> None:
    if not (isinstance(a, int) and isinstance(b, int) and a == b):
        message = f"{described(op)}: {what} must be equal, got {{0}} and {{1}}"
        check(index(a) == b, ValueError, message, a, b)


def _noted(location: ir.Location) -> str | None:
    while location.is_a_callsite():
        location = location.callee
    with suppress(UnicodeDecodeError, RuntimeError, TypeError):  # A name may hold any bytes.
        if location.is_a_name() and (name := str(location.name_str)).startswith(_PREFIX):
            dialect, _, rest = (name := name.removeprefix(_PREFIX)).partition(".")
            return name if dialect.isidentifier() and rest.isidentifier() else None
    return None
