"""Keeps MLIR's bindings from importing their class for each operation while linfuse's code runs.

They import `mlir.dialects.linalg`, say, when they first hand out one of its operations or
attributes. linfuse uses none of those classes, and that import alone takes several times as long
as a first call that the disk cache serves.
"""

import functools
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import mlir.dialects.builtin  # noqa: F401 (It is small, and the bindings want it for every value.)

from . import process

_P = ParamSpec("_P")
_R = TypeVar("_R")


def without_op_classes(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a function that looks at operations, and calls no code of the user's.

    The bindings' search is the whole process's, so it stays on if there is another thread.
    """

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        bindings = process.mlir_globals
        packages = bindings.dialect_search_modules
        if not packages or threading.active_count() > 1:
            return function(*args, **kwargs)
        try:  # Not a `with`, in whose `__exit__` Ctrl-C could strike before the search is back on.
            bindings.dialect_search_modules = []
            return function(*args, **kwargs)
        finally:
            bindings.dialect_search_modules = packages

    return wrapper
