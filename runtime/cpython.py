"""Python's own C functions."""

import ctypes
from typing import Any


def python_api(name: str, result: Any, *arguments: Any) -> Any:
    # A prototype of our own: those on ctypes.pythonapi are shared with other libraries.
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))
