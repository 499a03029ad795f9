"""Repairs a thread's state after Ctrl-C, which may strike while a `with` is entered or left."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from mlir import ir

from linfuse.dialect.support import process, scope, with_blocks

from . import generic_builder


@contextlib.contextmanager
def recovering() -> Iterator[None]:
    """Around all that builds IR. On the main thread it holds nothing, and so may be interrupted."""
    handled, entered, depth = sys.exception(), _entered(), with_blocks.depth()
    outer_scope, outer_builder = scope.current(), generic_builder.innermost()
    try:
        with process.parked_at_exit():
            yield
    except GeneratorExit:  # This block itself was never left, and it is too late to repair.
        raise
    except BaseException as raised:
        with_blocks.leave_down_to(depth)
        scope._state.scope = outer_scope
        generic_builder._innermost.set(outer_builder)
        while (now := _entered()) and [*map(id, now)] != [*map(id, entered)]:
            # This pops the top of MLIR's stack: a context, a location or an insertion point.
            ir.Context.__exit__(now[0], None, None, None)
        for error in list(_chain(raised, handled))[1:]:
            if isinstance(error, KeyboardInterrupt | SystemExit):
                raise error from None  # The later ones come of what it left half done.
        raise


def _entered() -> list[Any]:
    """The context, location and insertion point that are current, as far as there are any."""
    found = []
    for kind in (ir.Context, ir.Location, ir.InsertionPoint):
        with contextlib.suppress(ValueError):
            found.append(kind.current)
    return [each for each in found if each is not None]


def _chain(error: BaseException | None, end: BaseException | None) -> Iterator[BaseException]:
    while error is not None and error is not end:
        yield error
        error = error.__context__
