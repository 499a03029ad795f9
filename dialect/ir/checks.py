"""Checks that run when the compiled function is called, and raise a Python exception."""

import re
from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, call, constant, index, index_type, int_type

from .attributes import CHECK, ERROR, MESSAGE

MAX_ELEMENTS = 1 << 56
"""More than any machine addresses, and small enough that no size in bytes overflows."""


MAX_OPERATIONS = 200_000
"""Of MLIR's, in a program as it is traced or once it is inlined. An operator makes five to fifty.
That many take minutes to compile."""


class RangeError(OverflowError, ValueError):
    """A Python int that its dtype cannot hold: an OverflowError in NumPy, and a bad argument."""


class DivisionError(ZeroDivisionError, ValueError):
    """A Python number or a size that is divided by zero."""


def verbatim(text: str) -> str:
    """A user's text as a part of a message, in which {{} stands for a brace."""
    return re.sub(r"\{(?=[01{])", "{{}", text)


def filled(message: str, first: object, second: object) -> str:
    parts = {"{0}": str(first), "{1}": str(second), "{{}": "{"}
    return re.sub(r"\{[01{]\}", lambda found: parts[found[0]], message)


def check(
    ok: Expr, error: type[Exception], message: str, first: Extent = 0, second: Extent = 0
) -> None:
    """Ends the call with `error` unless `ok`. {0} and {1} in `message` show two integers.

    The error names the line in the check's location.
    """
    details = [index(detail).resize(index_type()) for detail in (first, second)]
    call(CHECK, [ok, *details], (), **{ERROR: error.__name__, MESSAGE: message})


def check_product(
    sizes: Sequence[Extent], error: type[Exception], message: str, limit: int = MAX_ELEMENTS
) -> None:
    """Checks that the non-zero sizes multiply to at most `limit`. Floats cannot wrap."""
    estimate = constant(1, ir.F64Type.get())
    for size in sizes:
        estimate *= (
            index(size).maximum(1).resize(int_type(64)).convert("arith.sitofp", estimate.type)
        )
    check(estimate <= limit, error, message)
