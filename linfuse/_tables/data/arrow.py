"""pyarrow, which is imported on first use: arrays and pandas' numbers are encoded without it."""

import functools
import importlib
import sys
from typing import Any


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            module = importlib.import_module(self._name)
        except ImportError:
            raise ImportError(
                "text, Polars and streams are encoded with pyarrow, which is not installed; "
                "install it, as the extra linfuse[sklearn] does"
            ) from None
        return vars(self).setdefault(name, getattr(module, name))


pa, pc = _Module("pyarrow"), _Module("pyarrow.compute")


def is_a(given: Any, module: str, *names: str) -> bool:
    """Whether it is of one of a module's classes. Whoever has one has imported that."""
    found = sys.modules.get(module)
    return found is not None and isinstance(given, _classes(found, names))


@functools.cache
def _classes(module: Any, names: tuple[str, ...]) -> tuple[type, ...]:
    return tuple(getattr(module, name) for name in names)
