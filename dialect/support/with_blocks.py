"""A `contextmanager` whose blocks can still be left after Ctrl-C has skipped their `__exit__`.

The traceback keeps the generator of such a block. Python would close it when the traceback goes,
and so leave an insertion point or a scope in the middle of some later trace.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from types import GeneratorType
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Begun(threading.local):
    def __init__(self) -> None:
        self.generators: list[GeneratorType[Any, None, None]] = []


_begun = _Begun()


def contextmanager(
    function: Callable[_P, Iterator[_T]],
) -> Callable[_P, contextlib.AbstractContextManager[_T]]:
    """Use it in place of contextlib's for a block that changes this thread's or MLIR's state."""

    @functools.wraps(function)
    def begin(*args: _P.args, **kwargs: _P.kwargs) -> Any:
        generator: Any = function(*args, **kwargs)
        _begun.generators[depth() :] = [generator]
        return generator

    return contextlib.contextmanager(begin)


def depth() -> int:
    """How many blocks this thread is in."""
    generators = _begun.generators
    count = len(generators)
    while count and generators[count - 1].gi_frame is None:  # That one has been left.
        count -= 1
    return count


def leave_down_to(outer: int) -> None:
    """Leaves the blocks beyond the depth `outer`, the innermost first."""
    while len(_begun.generators) > outer:
        # MLIR refuses to leave an insertion point while a location stands above it.
        with contextlib.suppress(RuntimeError):
            _begun.generators.pop().close()
