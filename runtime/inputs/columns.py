"""The columns of a table, each with its own type, name and nulls."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class ColumnType(NamedTuple):
    dtype: np.dtype[Any]
    scale: int | None = None
    """Of decimals, whose values are int64: each stands for `value / 10**scale`."""
    zone: str | None = None
    """Of times that have one, such as "Asia/Tokyo". Their values are instants in UTC."""


class Column(NamedTuple):
    """As a `Block`, with vectors."""

    values: NDArray[Any]
    missing: NDArray[np.bool_] | None = None
    scale: int | None = None
    zone: str | None = None

    @property
    def type(self) -> ColumnType:
        return ColumnType(self.values.dtype, self.scale, self.zone)


class Block(NamedTuple):
    """Some columns of one type."""

    positions: NDArray[np.int64]
    """In the table, in ascending order."""
    values: NDArray[Any]
    """A matrix with those columns. A null is NaN among floats, NaT among times, and else 0."""
    missing: NDArray[np.bool_] | None = None
    """Where the nulls are, if there are any and the values have neither NaN nor NaT."""
    scale: int | None = None
    zone: str | None = None

    @property
    def type(self) -> ColumnType:
        return ColumnType(self.values.dtype, self.scale, self.zone)


class Columns(NamedTuple):
    shape: tuple[int, ...]
    """`(rows, columns)`, or `(rows,)` for one column such as a Series."""
    names: tuple[Hashable, ...] | None
    blocks: list[Block]


class RowsByName(ABC):
    """An array with a row for each column of a table, such as its boundaries. Wherever a table's
    columns go by name, so do these rows."""

    names: tuple[Hashable, ...] | None
    zones: tuple[str | None, ...]

    @abstractmethod
    def _of_columns(self, positions: Any) -> Self: ...
