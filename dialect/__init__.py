"""The operators, as builders of IR.

Each takes `mlir.ir` values, emits `linalg.generic` at the insertion point, and returns a value:

    @func.func(ir.Type.parse("tensor<?xi64>"))
    def main(ids):
        return dialect.one_hot(ids, depth=4)

Only the operators are public. The modules of this package may change in any release.
"""

import typing as _typing

from . import ops as _ops  # noqa: F401 (registers the operators)
from .core.tensor import OPERATORS as _OPERATORS
from .numpy_api import methods as _methods  # noqa: F401 (completes Tensor)


def _operator_named(name: str) -> _typing.Any:
    if name not in _OPERATORS:
        raise AttributeError(f"linfuse.dialect has no operator {name!r}")
    return _OPERATORS[name]


def __dir__() -> list[str]:
    return sorted(_OPERATORS)


if _typing.TYPE_CHECKING:
    from ._operators import *  # noqa: F403
else:  # A type checker that saw `__getattr__` would accept every misspelt name.
    __getattr__, __all__ = _operator_named, sorted(_OPERATORS)
