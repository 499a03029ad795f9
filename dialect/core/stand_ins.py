"""What operators need to know of the objects that stand for arrays in a trace, besides tensors."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from linfuse.dialect.support import scope

BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()
"""Python's operators that have a reflected form and one in place."""

DESCRIBING = ("dtype", "itemsize", "nbytes", "ndim", "shape", "size")
"""The attributes of an array that need none of its values."""


class StandIn:
    """Stands for a NumPy array whose values Python can have, or for a Series or the like."""

    _has_own_operators = False
    """Whether it, and not a tensor, decides what arithmetic between the two means."""

    @abstractmethod
    def _as_tensor(self, *, is_shared: bool = False) -> Any:
        """A `Tensor`. With `is_shared`, an update of it or of a view of it is one of this array."""

    @abstractmethod
    def _as_static(self) -> Any:
        """For a parameter that must be known when tracing: the values if they are."""

    @abstractmethod
    def _python_type(self) -> type:
        """That of what it stands for."""


def static(value: Any) -> Any:
    """`value` with the stand-ins in it as NumPy's arrays."""
    if isinstance(value, StandIn):
        return value._as_static()
    if isinstance(value, list | tuple) and any(map(_may_hold_one, value)):
        return (list if isinstance(value, list) else tuple)(map(static, value))
    return value


def _may_hold_one(value: Any, depth: int = 2) -> bool:
    if isinstance(value, list | tuple):
        return bool(depth) and any(_may_hold_one(item, depth - 1) for item in value)
    return isinstance(value, StandIn)


def lifted(value: Any) -> Any:
    tracing = scope.current()
    is_plain = isinstance(value, int | float) or hasattr(type(value), "_python_type")
    return value if is_plain or tracing is None else tracing.lifted(value)


def outranks(value: Any) -> bool:
    return isinstance(value, StandIn) and value._has_own_operators
