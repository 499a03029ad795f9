"""Reads a small frame of numbers of several dtypes with one call of its library.

`read_columns` selects the columns of each dtype, which takes pandas and Polars far longer than a
few rows take to encode. This gives the same blocks, from the matrix of all columns.
"""

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from linfuse._quantiles.data.column_types import by_key
from linfuse._tables.data.arrow import is_a
from linfuse._tables.data.values import NUMBERS
from linfuse.dialect.ir.dtypes import UINT64, DType
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import Block, Columns

MOST_VALUES = 1 << 14
"""Beyond this, the two copies cost more than they save."""

_DTYPES = [dtype for dtype in NUMBERS if dtype != UINT64]
"""For uint64 beside a signed dtype, the libraries differ."""


def small_frame(X: Any) -> Columns | None:
    """None for anything else, and where the matrix may have changed a value."""
    read: Callable[[], Array]
    if is_a(X, "pandas", "DataFrame") and _is_small(X):
        library, types, names, read = "pandas", X.dtypes.tolist(), X.columns.tolist(), X.to_numpy
    elif is_a(X, "polars", "DataFrame") and _is_small(X):
        library, types, names, read = "polars", map(type, X.dtypes), X.columns, X.to_numpy
    elif is_a(X, "pyarrow", "Table", "RecordBatch") and _is_small(X):
        library, types, names = "pyarrow", (type.id for type in X.schema.types), X.schema.names
        read = functools.partial(_from_arrow, X)
    else:
        return None
    if (groups := _groups(tuple(map(_dtypes_of(library).get, types)))) is not None:
        with suppress(AttributeError):  # An old pyarrow.
            return _split(read(), names, groups)
    return None


def _is_small(frame: Any) -> bool:
    rows, width = frame.shape
    return bool(0 < rows * width <= MOST_VALUES)


@functools.cache
def _dtypes_of(library: str) -> dict[Hashable, str]:
    module = sys.modules[library]
    if library == "polars":
        return {getattr(module, x.name.title().replace("Ui", "UI")): x.name for x in _DTYPES}
    return {x if library == "pandas" else module.from_numpy_dtype(x).id: x.name for x in _DTYPES}


@functools.lru_cache(64)
def _groups(names: tuple[str | None, ...]) -> list[tuple[DType, Array]] | None:
    return None if None in names else [(np.dtype(x), at) for x, at in by_key(names).items()]


def _from_arrow(table: Any) -> Array:
    if hasattr(table, "to_batches"):
        batches = table.to_batches()
        table = (batches if len(batches) == 1 else table.combine_chunks().to_batches())[0]
    return np.asarray(table.to_tensor(null_to_nan=True).to_numpy())


def _split(
    matrix: Array, names: Sequence[Hashable], groups: list[tuple[DType, Array]]
) -> Columns | None:
    blocks = []
    for dtype, at in groups:
        values = matrix if len(groups) == 1 else matrix.take(at, 1)
        if dtype != matrix.dtype and not _holds_exactly(values, dtype):
            return None
        blocks.append(Block(at, values.astype(dtype, copy=False)))
    return Columns(matrix.shape, tuple(names), blocks)


def _holds_exactly(values: Array, dtype: DType) -> bool:
    """Whether they are still those of columns of `dtype`. An integer's null has become NaN."""
    if dtype.kind == "f" or values.dtype.kind != "f":
        return np.can_cast(dtype, values.dtype)
    return bool(np.abs(values).max() < 2 << np.finfo(values.dtype).nmant)
