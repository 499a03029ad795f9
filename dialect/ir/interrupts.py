"""Puts a thread's state right after Ctrl-C, which may strike in the middle of entering a `with`."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from mlir import ir

from linfuse.dialect.support import scope
from linfuse.dialect.support.daemons import parked_at_exit

from . import generic_builder


@contextlib.contextmanager
def recovering() -> Iterator[None]:
    """Around all that builds IR. On the main thread it holds nothing, and so may be interrupted."""
    handled, entered = sys.exception(), _entered()
    outer_scope, outer_nest = scope.current(), generic_builder.innermost()
    try:
        with parked_at_exit():
            yield
    except GeneratorExit:  # This was itself never left, and its moment has passed.
        raise
    except BaseException as raised:
        errors = list(_chain(raised, handled))
        for error in errors:
            _close_generators(error)
        scope._state.scope = outer_scope
        generic_builder._innermost.set(outer_nest)
        while (now := _entered()) and [*map(id, now)] != [*map(id, entered)]:
            # This pops the top of MLIR's stack, be that a context, a location or a place.
            ir.Context.__exit__(now[0], None, None, None)
        for error in errors[1:]:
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


def _close_generators(error: BaseException) -> None:
    """A traceback may hold a `contextmanager` that was never left. It would be left when the
    traceback goes, perhaps in the middle of another trace."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals is vars(contextlib):
            with contextlib.suppress(RuntimeError):  # It is still running.
                frame.clear()
