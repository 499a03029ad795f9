"""linfuse: a tensor compiler on MLIR's linalg, for exact and fast feature encoding.

The operators (`one_hot`, `repeat`, `bucketize`, ...) compile and run on NumPy arrays. `jit` fuses
several into one function, and `compile` takes hand-written IR.
"""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from . import dialect, passes, runtime
from ._eager import eager as _operator_function
from ._jit import jit
from ._lowering import compile
from .dialect.tensor import OPERATORS as _OPERATORS
from .passes.errors import CompilerError
from .runtime.gpu.driver import DeviceError

__version__ = "0.1.0"
__all__ = ["CompilerError", "DeviceError", "compile", "dialect", "jit", "passes", "runtime"]
__all__ += sorted(_OPERATORS)


def __getattr__(name: str) -> _Callable[..., _Any]:
    if name not in _OPERATORS:
        raise AttributeError(f"module 'linfuse' has no attribute {name!r}")
    function = globals()[name] = _operator_function(name)
    return function


def __dir__() -> list[str]:
    return sorted({*__all__, *_OPERATORS, "__version__"})
