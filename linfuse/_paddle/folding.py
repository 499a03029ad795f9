"""Arithmetic on shapes while tracing, so that `x.reshape([x.shape[0] * 2, -1])` stays symbolic.

A fold takes an operation's attributes and its operands, which are all known lists of integers.
If it gives None, the operation is traced like any other.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from linfuse.dialect.core import sizes
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.ir.dtypes import DType, is_integer

from .values import MAX_ITEMS, Value, is_simple

_Items: TypeAlias = list[Dim] | None


def _pairwise(function: Callable[[Any, Any], Dim], divides: bool = False) -> Callable[..., _Items]:
    def fold(x: Value, y: Value) -> _Items:
        a, b = x.dims(), y.dims()
        a, b = a * len(b) if len(a) == 1 else a, b * len(a) if len(b) == 1 else b
        if len(a) != len(b) or (divides and any(sizes.identical(size, 0) for size in b)):
            return None
        return list(map(function, a, b))

    return fold


def _scale(x: Value, scale: Value, *, bias: float, bias_after_scale: bool) -> _Items:
    if scale.constant is None:
        return None
    factor, shift = scale.integer(), int(bias)
    return [n * factor + shift if bias_after_scale else (n + shift) * factor for n in x.dims()]


def _same(x: Value, *others: Value, **attributes: Any) -> _Items:
    return x.dims()


def _joined(parts: list[Value], *others: Value, **attributes: Any) -> _Items:
    return [item for part in parts for item in part.dims()]


def _sliced(x: Value, starts: Value, ends: Value, *steps: Value, **attributes: Any) -> _Items:
    bounds = [item for bound in (starts, ends, *steps) for item in bound.dims()]
    if len(bounds) != 2 + len(steps) or not all(isinstance(item, int) for item in bounds):
        return None
    return x.dims()[slice(*bounds)]


def _gathered(x: Value, indices: Value, *others: Value, **attributes: Any) -> _Items:
    items, positions = x.dims(), indices.dims()
    if not all(isinstance(k, int) and -len(items) <= k < len(items) for k in positions):
        return None
    return [items[k] for k in positions]


def _product(x: Value, *others: Value, **attributes: Any) -> _Items:
    total: Dim = 1
    for item in x.dims():
        if not is_simple(total := total * item):
            return None
    return [total]


FOLDS: dict[str, Callable[..., _Items]] = {
    "add": _pairwise(operator.add),
    "subtract": _pairwise(operator.sub),
    "multiply": _pairwise(operator.mul),
    "floor_divide": _pairwise(operator.floordiv, divides=True),
    "remainder": _pairwise(operator.mod, divides=True),
    "scale": _scale,
    "prod": _product,
    "concat": _joined,
    "stack": _joined,
    "slice": _sliced,
    "strided_slice": _sliced,
    "gather": _gathered,
    "index_select": _gathered,
    **dict.fromkeys(["assign", "cast", "flatten", "reshape", "squeeze", "unsqueeze"], _same),
}


def _fits(size: Dim, dtype: DType) -> bool:
    if isinstance(size, int):
        return bool(np.iinfo(dtype).min <= size <= np.iinfo(dtype).max)
    return dtype.itemsize >= 4 and is_simple(size)


def fold(
    name: str, operands: Sequence[Any], attributes: dict[str, Any], dtype: DType, rank: int
) -> Value | None:
    """The result of an operation, which the file gives this dtype and rank, if it is known."""
    if name not in FOLDS or rank > 1 or not is_integer(dtype):
        return None
    needed = operands[:1] if name == "scale" else operands  # The factor is a float.
    groups = (operand if isinstance(operand, list) else [operand] for operand in needed)
    if any(value.items is None for group in groups for value in group):
        return None
    items = FOLDS[name](*operands, **attributes)
    if items is None or len(items) > MAX_ITEMS or (rank == 0 and len(items) != 1):
        return None
    if not all(_fits(item, dtype) for item in items):
        return None
    return Value.of_items(items, dtype, is_scalar=rank == 0)
