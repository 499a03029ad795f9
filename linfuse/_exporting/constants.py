"""Spells a static argument or a default, so that a later call's can be compared with it.

The spelling is part of the file's format: it must stay as it is, and it is never parsed.
"""

import dataclasses
import enum
import hashlib
from typing import Any

import numpy as np

from linfuse._support.pickling import named_in
from linfuse._support.trees import deeper


class _NamelessError(Exception):
    pass


def spelled(value: Any) -> str | None:
    """None for a value that another process could not recognize, such as a lambda."""
    try:
        return _spelled(value, 0)
    except (_NamelessError, ValueError):  # It holds itself, or has too many digits.
        return None


def _spelled(value: Any, depth: int) -> str:
    def each(items: Any) -> list[str]:
        return [_spelled(item, deeper(depth)) for item in items]

    kind: Any = type(value)
    if value is None or kind in (bool, int, float, complex, str, bytes, range):
        return ascii(value)
    if isinstance(value, enum.Enum):
        return f"{kind.__name__}.{value.name}({_spelled(value.value, deeper(depth))})"
    if kind in (tuple, list) or (isinstance(value, tuple) and hasattr(kind, "_fields")):
        items = ", ".join(each(value))
        return f"[{items}]" if kind is list else f"{kind.__name__ * (kind is not tuple)}({items})"
    if kind is frozenset:
        return f"{{{', '.join(sorted(each(value)))}}}"
    if dataclasses.is_dataclass(kind):
        fields = (getattr(value, field.name, None) for field in dataclasses.fields(kind))
        return f"{type(value).__name__}({', '.join(each(fields))})"
    if isinstance(value, np.dtype) and value.fields is None:
        return f"dtype({value.name})"
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return f"{value.dtype.name}({_spelled(value.item(), deeper(depth))})"
    if kind is np.ndarray and value.dtype.kind in "biuf" and value.dtype.isnative:
        content = hashlib.sha256(value.tobytes()).hexdigest()
        return f"{value.dtype.name}{list(value.shape)} with the SHA-256 {content}"
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if kind is np.ufunc:
        module, name = "numpy", value.__name__
    if isinstance(module, str) and isinstance(name, str) and module != "__main__":
        # A library may move what its top level offers, from one release to the next.
        for home in (module.partition(".")[0], module):
            if named_in(home, name) is value:
                return f"{home}.{name}"
    raise _NamelessError
