"""One feature's edges as JSON values, and back, to the bit.

A float is the float64 that equals it, of which Python writes as many digits as tell it apart. A
decimal is a string. A time or duration is its number of ticks, which the dtype's name explains.
"""

import itertools
import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from linfuse.dialect.ir.dtypes import INT64, DType, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import MAX_TICKS, NAT, is_time

from .column_types import numbers_of, stored_dtype

_NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}
"""JSON has no numbers for these."""

_DECIMAL = re.compile(r"-?[0-9]{1,1000}(\.[0-9]{1,1000})?")


def row_to_json(row: Array) -> tuple[str, list[Any]]:
    """The name of its dtype, or "decimal", and its values. The caller stores any zone."""
    if is_time(row.dtype):
        return row.dtype.name, ["NaT" if x == NAT else x for x in row.astype(INT64).tolist()]
    name = "decimal" if row.dtype.kind == "O" else row.dtype.name
    return name, list(map(_written, numbers_of(row)))


def row_from_json(dtype_name: Any, values: Any, name: str) -> Array:
    """Anything but ascending edges, or all NaN or NaT, is a ValueError about `name`."""
    if not isinstance(values, list):
        raise ValueError(f"{name} must be a list, got {values!r:.60}")
    if dtype_name == "decimal":
        row = _decimals(values, name)
    else:
        try:
            dtype = stored_dtype(str(dtype_name))
        except TypeError as error:
            raise ValueError(str(error)) from None
        row = (_times if is_time(dtype) else _numbers)(values, dtype, name)
    edges = numbers_of(row)
    if not all(x != x for x in edges) and not all(a <= b for a, b in itertools.pairwise(edges)):
        raise ValueError(f"{name} must be in ascending order")
    return row


def _written(number: Any) -> Any:
    if isinstance(number, Decimal):
        return f"{number:f}"
    return number if math.isfinite(number) else str(number)


def _decimals(given: list[Any], name: str) -> Array:
    for text in given:
        if not isinstance(text, str) or not _DECIMAL.fullmatch(text):
            raise ValueError(f'{name} must hold decimals such as "-1.25", got {text!r:.60}')
    return np.array(list(map(Decimal, given)), object)


def _times(given: list[Any], dtype: DType, name: str) -> Array:
    for ticks in given:
        if ticks != "NaT" and not (type(ticks) is int and abs(ticks) <= MAX_TICKS):
            raise ValueError(f'{name} must hold ticks of {dtype} or "NaT", got {ticks!r:.60}')
    return np.array([NAT if ticks == "NaT" else ticks for ticks in given], INT64).view(dtype)


def _numbers(given: list[Any], dtype: DType, name: str) -> Array:
    numbers: list[Any] = [_NOT_FINITE.get(x, x) if isinstance(x, str) else x for x in given]
    for number in numbers:
        with suppress(OverflowError, ValueError), np.errstate(all="ignore"):
            if type(number) in ((bool,) if dtype.kind == "b" else (int, float)):
                held = np.array(number, dtype)
                back = float(held) if is_float(dtype) else held.item()
                if back == number or (back != back and number != number):
                    continue
        raise ValueError(f"{name} must hold numbers that {dtype} has exactly, got {number!r:.60}")
    return np.array(numbers, dtype)
