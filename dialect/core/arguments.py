"""Validation of the arguments that must be known at compile time."""

import operator
from typing import Any

import numpy as np

from linfuse.dialect.ir.checks import RangeError
from linfuse.dialect.ir.dtypes import is_integer

from . import stand_ins
from .compute import check_rank, element
from .sizes import Dim, Size, from_data, hint, require
from .tensor import Tensor


def static(value: Any, name: str) -> Any:
    value = stand_ins.static(value)
    if isinstance(value, Tensor):
        if value.resolve is None:
            raise TypeError(
                f"{name} must be known when the function is traced, but got a traced value; "
                "list the argument that it comes from in jit's static_argnames"
            )
        return value.resolve()
    return value


def integer(value: Any, name: str) -> int:
    value = static(value, name)
    if isinstance(value, Size):
        return int(value)
    try:
        number = None if isinstance(value, bool | np.bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None:
        raise TypeError(f"{name} must be an integer, got {value!r:.60}")
    if not -(1 << 63) <= number < 1 << 63:
        raise RangeError(f"{name} must fit in int64, got an int of {number.bit_length()} bits")
    return number


def flag(value: Any, name: str) -> bool:
    value = static(value, name)
    if isinstance(value, int | np.bool | np.integer) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, got {value!r:.60}")


def dim(value: Any, name: str) -> Dim:
    return Size(value.terms) if isinstance(value, Size) else integer(value, name)


def size(value: Any, name: str) -> Dim:
    """As `dim`, but a traced integer will do too, and gives a size that depends on the data."""
    value = stand_ins.static(value)
    if isinstance(value, Tensor) and value.resolve is None:
        if value.ndim or not is_integer(value.dtype):
            raise TypeError(f"{name} must be an integer, got {value!r:.60}")
        value.check_scope()
        return from_data(element(value))
    return dim(value, name)


def length(value: Any, name: str) -> Dim:
    """A `size` from 0."""
    number = size(value, name)
    require(number, ">=", 0, ValueError, f"{name} must not be negative, got {{0}}")
    return number


def shape(value: Any, name: str = "shape") -> list[Dim]:
    lengths = [length(item, name) for item in several(value)]
    check_rank(len(lengths))
    return lengths


def choice(value: Any, name: str, *allowed: str) -> str:
    value = static(value, name)
    if not isinstance(value, str) or value not in allowed:
        *others, last = map(repr, allowed)
        raise ValueError(f"{name} must be {', '.join(others)} or {last}, got {value!r:.60}")
    return value


def is_sequence(value: Any) -> bool:
    value = stand_ins.static(value)
    return isinstance(value, list | tuple | range) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


def several(value: Any) -> list[Any]:
    """The items of a sequence, or the value alone."""
    value = stand_ins.static(value)
    return list(value) if is_sequence(value) else [value]


def dims(value: Any, name: str) -> list[Dim]:
    return [dim(item, name) for item in several(value)]


def axis(value: Any, ndim: int, name: str = "axis") -> int:
    """An axis as a position from 0."""
    position = integer(value, name)
    if not -ndim <= position < ndim:
        allowed = f"lie in [{-ndim}, {ndim - 1}]" if ndim else "be None"
        raise np.exceptions.AxisError(
            f"{name} must {allowed} for an array of {ndim} dimensions, got {position}"
        )
    return position % ndim


def array_and_axis(x: Tensor, named: Any) -> tuple[Tensor, int]:
    """`x` and the axis that is `named`. Where that is None, `x` as a vector and 0."""
    return (x.reshape(-1), 0) if named is None else (x, axis(named, x.ndim))


def axes(value: Any, ndim: int, name: str = "axis") -> list[int]:
    """Distinct axes; None stands for all."""
    if value is None:
        return list(range(ndim))
    positions = [axis(item, ndim, name) for item in several(value)]
    if len(set(positions)) < len(positions):
        raise ValueError(f"{name} must not name an axis twice, got {value!r}")
    return positions


def require_rank(x: Tensor, name: str, least: int, most: int | None = None) -> None:
    if x.ndim < least or (most is not None and x.ndim > most):
        count = f"{'at least ' * (most != least)}{least} dimension{'s' * (least != 1)}"
        raise ValueError(f"{name} must have {count}, got shape {x.shape}")


def require_integers(x: Tensor, name: str) -> None:
    """An empty list is float64 in NumPy, and passes."""
    if not is_integer(x.dtype) and not (hint(x.size) == 0 and x.size == 0):
        raise TypeError(f"{name} must hold integers, got {x.dtype}")
