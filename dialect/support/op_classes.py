"""Keeps MLIR's bindings from importing their class for each operation while linfuse's code runs.

They import `mlir.dialects.linalg`, say, when they first hand out one of its operations or
attributes. linfuse uses none of those classes, and that import alone takes several times as long
as a first call that the disk cache serves.
"""

import functools
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import mlir.dialects.builtin  # It is small, and the bindings want it for every value.

from . import process

_P = ParamSpec("_P")
_R = TypeVar("_R")

_MLIRS_OWN = ["mlir.dialects"]
"""The packages that the bindings search, unless somebody has added one."""


def _may_want_classes() -> bool:
    """The search is the whole process's, and while it is off, even a class that is imported is
    not found. Another thread would notice that, and so would a signal handler or a debugger."""
    if threading.active_count() > 1:
        return True
    return [name for name in dir(mlir.dialects) if not name.startswith("_")] != ["builtin"]


def without_op_classes(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a function that looks at operations, and calls no code of the user's."""

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        bindings = process.mlir_globals
        packages = bindings.dialect_search_modules
        if packages != _MLIRS_OWN or _may_want_classes():
            return function(*args, **kwargs)
        try:  # Not a `with`, in whose `__exit__` Ctrl-C could strike before the search is back on.
            bindings.dialect_search_modules = []
            return function(*args, **kwargs)
        finally:
            added, bindings.dialect_search_modules = bindings.dialect_search_modules, packages
            if added and added != packages:  # By a signal handler.
                bindings.dialect_search_modules = packages + added

    return wrapper
