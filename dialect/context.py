"""An MLIR context in which the bindings do not import their class for each operation.

They import a dialect's module when they first meet one of its operations. linfuse uses none of
those classes, and importing them takes several times as long as a call that the disk cache serves.
"""

import os
import sys
from typing import Any

from mlir import ir
from mlir._mlir_libs._mlir import globals as _bindings

_hidden: list[str] = []
"""The packages that the bindings search for dialects, while they are kept from them."""


def _restore() -> None:
    searched = _bindings.dialect_search_modules
    _bindings.dialect_search_modules = list(dict.fromkeys([*_hidden, *searched]))


class PlainContext(ir.Context):  # type: ignore[misc]
    """The search is the whole process's, so it is off only inside `with`, and only for as long as
    nobody has imported `mlir.dialects`, who may want its classes."""

    def __init__(self) -> None:
        super().__init__(load_on_create_dialects=[])
        self.enable_multithreading(False)
        self._has_hidden: list[bool] = []

    def __enter__(self) -> Any:
        packages = [] if "mlir.dialects" in sys.modules else _bindings.dialect_search_modules
        self._has_hidden.append(bool(packages))
        if packages:
            _hidden[:], _bindings.dialect_search_modules = packages, []
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        if self._has_hidden.pop():
            _restore()


# The thread that would end the `with` may not exist in the child.
os.register_at_fork(after_in_child=_restore)
