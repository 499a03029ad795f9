"""The numbers of a long list that is an argument, which reaches the code as one array."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from mlir import ir

from linfuse.dialect.ir.dtypes import INT64
from linfuse.dialect.ir.generic_builder import outside_bodies
from linfuse.dialect.ir.scalars import cast

from .compute import element, from_elements
from .tensor import Tensor

MAX_NUMBERS = 1000
"""The most that a function may use one by one. Each becomes code, and 1,000 compile in seconds."""


class _PackedList:
    def __init__(self, array: Tensor) -> None:
        self.array, self.shape, self.used = array, tuple(map(int, array.shape)), 0


class Item(Tensor):
    """A Python number that makes no IR until it is used by itself."""

    __setattr__: Any = object.__setattr__

    def __init__(self, packed: _PackedList, position: int, kind: type) -> None:
        super().__init__(None, np.dtype(kind), (), weak=kind in (int, float))
        self._list, self._position, self._is_used = packed, position, False

    @staticmethod
    def all_of(array: Tensor, kinds: Sequence[type]) -> Iterator["Item"]:
        """The numbers in C order. `kinds` has the type of each."""
        packed = _PackedList(array)
        return (Item(packed, position, kind) for position, kind in enumerate(kinds))

    def detached(self) -> Tensor:
        return Tensor(self.value, self.dtype, (), weak=self.weak)

    @property
    def value(self) -> ir.Value:
        packed = self._list
        packed.used, self._is_used = packed.used + (not self._is_used), True
        if packed.used > MAX_NUMBERS:
            raise ValueError(
                f"a function can use at most {MAX_NUMBERS:,} numbers of a list one by one, "
                "as each becomes code of its own; compute on np.asarray(the_list)"
            )
        position = map(int, np.unravel_index(self._position, packed.shape))
        with outside_bodies():
            return from_elements([cast(element(packed.array, *position), self.dtype)], ()).value

    @staticmethod
    def array_of(items: Any) -> Tensor | None:
        """The array of a nested list, if that is a run of one argument's numbers."""
        shape: list[int] = []
        while items and all(isinstance(row, list | tuple) for row in items):
            if len(set(map(len, items))) > 1:
                return None
            shape, items = (
                [*(shape or [len(items)]), len(items[0])],
                [x for row in items for x in row],
            )
        if not items or not all(isinstance(x, Item) for x in items):
            return None
        packed, start, shape = items[0]._list, items[0]._position, shape or [len(items)]
        if any(x._list is not packed or x._position != k for k, x in enumerate(items, start)):
            return None
        array: Tensor = packed.array.detached()
        if tuple(shape) != packed.shape:
            array = array.reshape(-1)[start : start + len(items)].reshape(shape).detached()
        return array.astype(INT64) if all(x.dtype == INT64 for x in items) else array
