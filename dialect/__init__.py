"""The operators, as builders of IR.

Each takes `mlir.ir` values, emits `linalg.generic` at the insertion point, and returns a value:

    @func.func(ir.Type.parse("tensor<?xi64>"))
    def main(ids):
        return dialect.one_hot(ids, depth=4)

Only the operators are public. The modules of this package may change in any release.
"""

from collections.abc import Callable
from typing import Any

from . import ops as _ops  # noqa: F401 (registers the operators)
from .core.tensor import OPERATORS as _OPERATORS
from .numpy_api import methods as _methods  # noqa: F401 (completes Tensor)

__all__ = sorted(_OPERATORS)


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _OPERATORS:
        raise AttributeError(f"linfuse.dialect has no operator {name!r}")
    operator: Callable[..., Any] = _OPERATORS[name]
    return operator


def __dir__() -> list[str]:
    return sorted(_OPERATORS)
