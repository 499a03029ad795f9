"""An MLIR context in which the bindings do not import their class for each operation.

They import a dialect's module when they first meet one of its operations. linfuse uses none of
those classes, and importing them takes several times as long as a call that the disk cache serves.
"""

import sys
import threading
from typing import Any

from mlir import ir
from mlir._mlir_libs._mlir import globals as _bindings

_DIALECTS = "mlir.dialects"


class _Pause:
    """Stops the bindings' search for dialects. On `sys.meta_path`, it sees who imports them."""

    def __init__(self) -> None:
        self._packages = _bindings.dialect_search_modules
        sys.meta_path.insert(0, self)  # First, so that an interrupt cannot lose the packages.
        _bindings.dialect_search_modules = []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == _DIALECTS:
            self._resume()  # Leaving the list now would make the import skip a finder.

    def _resume(self) -> None:
        packages = [*self._packages, *_bindings.dialect_search_modules]
        _bindings.dialect_search_modules = list(dict.fromkeys(packages))

    def end(self) -> None:
        self._resume()
        if self in sys.meta_path:
            sys.meta_path.remove(self)


class PlainContext(ir.Context):  # type: ignore[misc]
    """The search is the whole process's, so it is off only inside `with`, and only if nobody else
    may want the classes: there is no other thread, and `mlir.dialects` has not been imported."""

    def __init__(self) -> None:
        super().__init__(load_on_create_dialects=[])
        self.enable_multithreading(False)
        self._pauses: list[_Pause | None] = []

    def __enter__(self) -> Any:
        is_alone = threading.active_count() == 1 and _DIALECTS not in sys.modules
        self._pauses.append(_Pause() if is_alone and _bindings.dialect_search_modules else None)
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        if pause := self._pauses.pop():
            pause.end()
