"""Brings boundaries and categories to the type of a served column, so that no value is converted.

Both are *rows*: vectors in ascending order, in their own dtype or of Decimals.
"""

import math
from decimal import Decimal
from typing import Any

import numpy as np

from linfuse._quantiles.data.column_types import numbers_of, searchable
from linfuse.dialect.ir.dtypes import INT64, DType, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import attoseconds_of, is_time
from linfuse.runtime.inputs.columns import Column, ColumnType
from linfuse.runtime.inputs.exactness import MAX_WHOLE

EXACT_POWERS = 22
"""The greatest power of ten that a float64 holds."""


def as_row(column: Column) -> Array:
    if column.scale is None:
        return column.values
    return np.array(numbers_of(column.values, column.scale), object)


def exact_items(row: Array) -> list[Any]:
    """Python's numbers, which compare exactly whatever the row's dtype or unit."""
    return attoseconds_of(row) if is_time(row.dtype) else numbers_of(row)


def as_floats(column: Column) -> Column:
    """The nearest float64 to each decimal. A column without decimal places stays as it is."""
    if not column.scale:
        return column
    units, unit = column.values, 10**column.scale
    floats = units / float(10 ** min(column.scale, EXACT_POWERS))
    rounded_twice = (abs(units) > MAX_WHOLE) | (column.scale > EXACT_POWERS)
    floats[rounded_twice] = [x / unit for x in units[rounded_twice].tolist()]
    return Column(floats, column.missing)


def _is_in(row: Array, type: ColumnType, dtype: DType) -> bool:
    return row.dtype == type.dtype and type.scale is None and row.itemsize == dtype.itemsize


def ceilings(row: Array, type: ColumnType, dtype: DType) -> Array:
    """For each, the least value of `type` that is not below it, as a kernel sees that in `dtype`.
    Those above all that the type holds are left out."""
    if not len(row := row[row == row]):
        return np.empty(0, dtype)
    if _is_in(row, type, dtype):
        return np.asarray(row.view(dtype))
    wide = searchable(row, type)
    numbers = numbers_of(wide)
    if not is_float(dtype):
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([math.ceil(max(x, least)) for x in numbers if x <= most], dtype)
    with np.errstate(over="ignore", under="ignore"):
        near = wide.astype(dtype)
        is_below = np.array([a < b for a, b in zip(near.tolist(), numbers, strict=True)])
        return np.where(is_below, np.nextafter(near, dtype.type(np.inf)), near)


def equals(row: Array, type: ColumnType, dtype: DType) -> tuple[Array, Array]:
    """Those that a value of `type` can equal, as `ceilings` gives them, and their positions."""
    found = ceilings(row, type, dtype)
    if not len(found) or _is_in(row, type, dtype):
        return found, np.arange(len(found))
    if is_time(type.dtype):
        own, served = exact_items(row), exact_items(found.astype(INT64).view(type.dtype))
    elif row.dtype == object or type.scale is not None:
        own, served = _decimals(row, None), _decimals(found, type.scale)
    else:
        own, served = exact_items(row), exact_items(found)
    positions = np.flatnonzero([a == b for a, b in zip(own, served, strict=False)])
    return found[positions], positions


def _decimals(values: Array, scale: int | None) -> list[Any]:
    """Beside a decimal, a float stands for what it prints as."""
    if is_float(values.dtype):
        return [Decimal(str(x)) for x in values]
    return numbers_of(values, scale)
