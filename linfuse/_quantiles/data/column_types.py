"""Brings a column's values to another type without changing any, by way of Python's numbers."""

import math
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from linfuse.dialect.ir.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, as_dtype, is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import counts_months, is_time
from linfuse.runtime.inputs.columns import ColumnType
from linfuse.runtime.inputs.dtypes import TIME_NAME
from linfuse.runtime.inputs.exactness import MAX_WHOLE
from linfuse.runtime.inputs.frames import grouped

from .times import in_finest_unit, searchable_ticks

_PLURALS = {"time": "naive times", "text": "text"}

Key = TypeVar("Key", bound=Hashable)


def by_key(keys: Iterable[Key]) -> dict[Key, Array]:
    """The positions of each."""
    return {key: np.array(positions) for key, positions in grouped(keys).items()}


def type_name(type: ColumnType) -> str:
    return type.dtype.name if type.scale is None else "decimal"


def stored_dtype(name: Any) -> DType:
    """From its name in a file or a pickle. Any other name is a TypeError."""
    time = TIME_NAME.fullmatch(name) if isinstance(name, str) else None
    return np.dtype(name) if time and time["unit"] else as_dtype(name, "dtype")


def kind_of(type: ColumnType) -> str:
    """One of "number", "time", "zoned time" and "duration"."""
    if type.dtype.kind == "M":
        return "time" if type.zone is None else "zoned time"
    return "duration" if type.dtype.kind == "m" else "number"


def plural(kind: str | None) -> str:
    """What a message calls the values of a kind, which may also be "text"."""
    return _PLURALS.get(str(kind), f"{kind}s")


def described(type: ColumnType) -> str:
    """What a message calls its values. A month has no fixed length, so it is a kind apart."""
    kind = kind_of(type)
    if kind == "duration" and counts_months(type.dtype):
        return "durations in months"
    return plural(kind)


def are_comparable(a: ColumnType, b: ColumnType) -> bool:
    return described(a) == described(b)


def is_blank(row: Array) -> bool:
    """Whether boundaries or edges are those of a column without values, which has no kind."""
    return bool((row != row).all())


def nulls(shape: int | tuple[int, ...], dtype: DType) -> Array:
    """NaT or NaN, in float64 if `dtype` has neither."""
    if is_time(dtype):
        return np.full(shape, "NaT", dtype)
    return np.full(shape, np.nan, dtype if is_float(dtype) else FLOAT64)


def float_dtype(*dtypes: DType) -> DType:
    return FLOAT32 if all(dtype.name == "float32" for dtype in dtypes) else FLOAT64


def common_dtype(a: DType, b: DType) -> DType:
    """As NumPy promotes them. Only bfloat16 with some others has none there. Times go only with
    their own dtype, as NumPy's choice may overflow: with any other they give `object`."""
    if is_time(a) or is_time(b):
        return a if a == b else np.dtype(object)
    try:
        return np.promote_types(a, b)
    except TypeError:
        return np.promote_types(*(np.float32 if x.kind == "V" else x for x in (a, b)))


def survives(values: Array, promoted: DType) -> bool:
    """Promotion rounds nothing but integers of 64 bits."""
    if values.dtype not in (INT64, UINT64) or not is_float(promoted):
        return True
    large = values[(values > MAX_WHOLE) | (values < -MAX_WHOLE)].tolist()
    return all(float(number) == number for number in large)


def numbers_of(values: Array, scale: int | None = None) -> list[Any]:
    """A vector as Python's ints, floats or Decimals. Times stay NumPy's scalars."""
    if is_time(values.dtype):
        return list(values)
    if scale is not None:
        return [Decimal(f"{units}e{-scale}") for units in values.tolist()]
    numbers: list[Any] = (values.astype(FLOAT64) if is_float(values.dtype) else values).tolist()
    return numbers


def in_units(number: Any, scale: int | None) -> Fraction:
    """Of a finite number. Beside decimals, the float 0.1 stands for what it prints as."""
    if scale is None:
        return Fraction(number)
    units: Fraction = Fraction(repr(number) if isinstance(number, float) else number) * 10**scale
    return units


def _exactly(numbers: list[Any], type: ColumnType) -> Array | None:
    if is_float(type.dtype):
        floats = np.array(numbers, FLOAT64).astype(type.dtype)
        pairs = zip(numbers, numbers_of(floats), strict=True)
        same = (a == (Decimal(repr(b)) if isinstance(a, Decimal) else b) for a, b in pairs)
        return floats if all(same) else None
    if not all(map(math.isfinite, numbers)):
        return None
    units, limits = [in_units(number, type.scale) for number in numbers], np.iinfo(type.dtype)
    fits = all(x.denominator == 1 and limits.min <= x <= limits.max for x in units)
    return np.array(list(map(int, units)), type.dtype) if fits else None


def in_one_type(parts: Sequence[tuple[Array, ColumnType]]) -> tuple[list[Array], ColumnType] | None:
    """Two vectors in the first type that holds all their values: NumPy's choice, if that does.
    Times get the first one's zone. None if there is no such type, as for different kinds."""
    (_, first), (_, second) = parts
    if not are_comparable(first, second):
        return None
    if is_time(first.dtype):
        times = in_finest_unit([values for values, _ in parts])
        return None if times is None else (times, first._replace(dtype=times[0].dtype))
    scales = [type.scale for _, type in parts if type.scale is not None]
    promoted = common_dtype(first.dtype, second.dtype)
    if not scales and all(survives(values, promoted) for values, _ in parts):
        return [values.astype(promoted) for values, _ in parts], ColumnType(promoted)
    numbers = [numbers_of(values, type.scale) for values, type in parts]
    decimals = [ColumnType(INT64, scale) for scale in sorted(scales, reverse=True)]
    for type in [*decimals, *map(ColumnType, (INT64, UINT64, FLOAT64))]:
        found = [values for each in numbers if (values := _exactly(each, type)) is not None]
        if len(found) == len(parts):
            return found, type
    return None


def searchable(boundaries: Array, type: ColumnType) -> Array:
    """Boundaries of any type, as ones that cut the values of a column of `type` at the same places.
    Those above all that the type holds are left out. For times they are ticks, in int64; the
    caller sees to it that both or neither have a zone."""
    if is_time(boundaries.dtype) or is_time(type.dtype):
        if is_blank(boundaries):
            return np.empty(0, INT64)
        if not are_comparable(own := ColumnType(boundaries.dtype), ColumnType(type.dtype)):
            raise TypeError(f"boundaries of {described(own)} cannot cut {described(type)}")
        return searchable_ticks(boundaries, type.dtype)
    if boundaries.dtype != object and type.scale is None:
        return boundaries
    is_narrow = boundaries.dtype.kind == "f" and boundaries.itemsize < 8
    numbers = [float(str(x)) for x in boundaries] if is_narrow else numbers_of(boundaries)
    if is_float(type.dtype):
        kind = type.dtype.type if type.dtype.kind == "f" else np.float32
        with np.errstate(over="ignore", under="ignore"):
            return np.array([_least_float(number, kind) for number in numbers], FLOAT64)
    limits = np.iinfo(UINT64 if type.dtype == UINT64 else INT64)
    ceilings = (
        limits.min if x == -math.inf else max(math.ceil(in_units(x, type.scale)), limits.min)
        for x in numbers
        if x == x and x != math.inf
    )
    return np.array([x for x in ceilings if x <= limits.max], limits.dtype)


def _least_float(boundary: Any, kind: Any) -> float:
    """The least that is not below it. Beside a decimal, one of `kind` is what it prints as."""
    if isinstance(boundary, float):
        return boundary
    near = float(Decimal(boundary))  # That of a huge int is infinite, and no error.
    if isinstance(boundary, int):
        return math.nextafter(near, math.inf) if near < boundary else near
    own = kind(near)
    return float(np.nextafter(own, kind(np.inf)) if Decimal(str(own)) < boundary else own)
