"""Subclasses of `np.ndarray` with methods of their own, such as arrays with units."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .base import Labelled

_HARMLESS = (
    *("__array_finalize__", "__array_priority__", "__doc__", "__init__", "__module__", "__new__"),
    *("__reduce__", "__reduce_ex__", "__repr__", "__setstate__", "__str__"),
)


def overrides_arrays(kind: type) -> bool:
    """Whether it replaces something of an array's. NumPy's own subclasses compute as arrays do."""
    own = (base for base in kind.__mro__[:-1] if base.__module__.partition(".")[0] != "numpy")
    names = (name for base in own for name in vars(base) if name not in _HARMLESS)
    return any(hasattr(np.ndarray, name) for name in names)


class Subclass(Labelled):
    """Only linfuse's operators and `np.asarray` take it."""

    def _elementwise(self, name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        self._refuse("arithmetic")

    def _in_place(self, name: str, other: Any) -> Any:
        self._refuse("arithmetic")

    def _attribute(self, name: str) -> Any:
        self._refuse(f"the attribute {name!r}")

    def _function(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._refuse(f"numpy.{name}")

    def __getitem__(self, *_: Any) -> NoReturn:
        self._refuse("a subscript")

    __setitem__ = __getitem__
