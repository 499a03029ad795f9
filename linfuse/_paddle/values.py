"""A tensor of the program while it is traced, and what is known about its elements.

Paddle passes sizes, axes and other attributes as tensors. So a value may be a constant, or a short
list of symbolic sizes, and becomes a traced tensor only if an operator computes with it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from linfuse.dialect.core import sizes
from linfuse.dialect.core.compute import element
from linfuse.dialect.core.conversion import as_tensor
from linfuse.dialect.core.sizes import Dim
from linfuse.dialect.core.tensor import OPERATORS, Tensor
from linfuse.dialect.ir.dtypes import DType, is_integer
from linfuse.dialect.ir.shaped import MAX_RANK
from linfuse.dialect.support import guards
from linfuse.runtime.inputs.arrays import Array

MAX_ITEMS = 64 * MAX_RANK
"""The longest tensor that is taken as a list of integers, such as the lengths of a split."""


class _Operators:
    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name not in OPERATORS:
            raise AttributeError(name)
        found: Callable[..., Tensor] = OPERATORS[name]
        return found


xp = _Operators()
"""linfuse's operators. Unlike `linfuse.add`, `xp.add` traces even if no operand is traced."""


def converted(numbers: Any, dtype: DType) -> Array:
    """Like a cast in C, this is silent about a number that the dtype cannot hold."""
    with np.errstate(all="ignore"):
        return np.asarray(numbers).astype(dtype)


class Value:
    def __init__(self, source: Tensor | Array) -> None:
        self._source = source
        self._tensor: Tensor | None = None
        self.dtype: DType = source.dtype
        self.shape: tuple[Dim, ...] = source.shape
        self.parts: Sequence[Value] = ()
        """What it was joined from, of which some may be known though others are not."""
        self.items: list[Dim] | None = None
        """The elements of a short vector or a scalar of integers, if they are known."""
        if isinstance(source, np.ndarray) and self._is_short_list():
            self.items = source.ravel().tolist()

    @staticmethod
    def of_items(items: Sequence[Dim], dtype: DType, is_scalar: bool = False) -> Value:
        numbers = [item if isinstance(item, int) else 0 for item in items]
        value = Value(converted(numbers, dtype).reshape(() if is_scalar else len(items)))
        value.items = list(items)
        return value

    def _is_short_list(self) -> bool:
        is_short = all(isinstance(size, int) and size <= MAX_ITEMS for size in self.shape)
        return is_integer(self.dtype) and len(self.shape) <= 1 and is_short

    @property
    def constant(self) -> Array | None:
        is_symbolic = any(isinstance(item, sizes.Size) for item in self.items or ())
        return None if is_symbolic or isinstance(self._source, Tensor) else self._source

    def tensor(self) -> Tensor:
        if self._tensor is None:
            self._tensor = self._traced()
        return self._tensor

    def _traced(self) -> Tensor:
        if isinstance(self._source, Tensor):
            return self._source
        if (array := self.constant) is None:
            return xp.reshape(xp.astype(self.items, self.dtype), self.shape)
        if array.ndim and (array.size == 1 or (array.size and not any(array.strides))):
            return xp.broadcast_to(array.flat[0], array.shape)
        return as_tensor(array, "a constant")

    def scalar(self, dtype: DType) -> Tensor:
        """Its one element, in `dtype`."""
        if (array := self.constant) is not None:
            return as_tensor(converted(array.reshape(()), dtype), "a constant")
        return xp.astype(xp.reshape(self.tensor(), ()), dtype)

    def dims(self) -> list[Dim]:
        """Its elements as sizes, which depend on the data unless they are known."""
        if self.items is not None:
            return self.items
        if not self._is_short_list():
            raise ValueError(f"sizes must be a few integers, got {self.dtype}{list(self.shape)}")
        if self.parts:
            return [size for part in self.parts for size in part.dims()]
        vector = xp.reshape(self.tensor(), -1)
        return [sizes.from_data(element(vector, k)) for k in range(vector.shape[0])]

    def dim(self) -> Dim:
        if (array := self.constant) is not None and array.size == 1:
            return int(array.item())  # Paddle gives some counts as floats.
        if len(found := self.dims()) != 1:
            raise ValueError(f"a size or an axis must be one integer, got {len(found)}")
        return found[0]

    def integers(self) -> list[int]:
        return list(map(_known, self.dims()))

    def integer(self) -> int:
        return _known(self.dim())


def _known(size: Dim) -> int:
    if sizes.hint(size) is None:
        raise ValueError("an axis or a step that depends on the data is not supported")
    return int(size)


def is_simple(size: Dim) -> bool:
    """Whether it is safe to compute on. A few operations can double a polynomial's length each."""
    if isinstance(size, int):
        return abs(size) < 1 << 63
    formulas = (symbol.formula or 0 for factors in size.terms for symbol in factors)
    return not guards.is_too_large(("+", *formulas)) and all(map(is_simple, size.terms.values()))
