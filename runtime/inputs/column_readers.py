"""Reads one column of pandas, Polars, Arrow or Python objects, without changing a value.

An error's message goes on from the column's name, which the caller puts before it. No library is
imported here: whoever has one of its columns has imported it.
"""

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import time_readers
from .attoseconds import is_time
from .columns import Column
from .dtypes import DTYPES, SUPPORTED, dtype_named

_INT64, _UINT64 = range(-(2**63), 2**63), range(2**64)
_DECIMAL_LIMIT = 2**63 - 1  # Not reached, so that a boundary can lie above every value.
_NO_VALUES = (
    "holds categories that are no numbers or times; pass their codes, as .cat.codes gives them in "
    "pandas, .to_physical() of an Enum in Polars, and .indices in Arrow"
)


def from_numpy(values: NDArray[Any]) -> Column:
    if is_time(values.dtype):
        return time_readers.from_numpy(values)
    if values.dtype in SUPPORTED and values.flags.aligned:
        return Column(values)
    if values.dtype == object:
        return from_objects(values.tolist())
    if values.dtype.name not in DTYPES:
        raise _no_numbers(values.dtype)
    return Column(np.require(values, dtype_named(values.dtype.name), "A"))


def from_pandas(column: Any) -> Column:
    """For a Series, an Index or an extension array."""
    pandas, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(column.to_numpy())
    array = getattr(column, "array", column)
    if isinstance(dtype, pandas.CategoricalDtype):
        values = _categories(from_pandas, array.categories)
        return _taken(values, _with_nulls(array.codes, array.codes < 0))
    if isinstance(dtype, pandas.ArrowDtype):
        return from_arrow(array.__arrow_array__())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return time_readers.from_zoned_pandas(array)
    if isinstance(dtype, pandas.SparseDtype):
        if dtype.subtype.kind in "biu" and pandas.isna(dtype.fill_value):
            return spread(from_numpy(array.sp_values), np.asarray(array.isna()))
        return from_numpy(array.to_dense())
    if not hasattr(dtype, "numpy_dtype"):
        raise _no_numbers(dtype)
    if dtype.kind not in "biu":
        return from_numpy(array.to_numpy(dtype.numpy_dtype, na_value=np.nan))
    return _with_nulls(array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna())


def from_polars(series: Any) -> Column:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype.is_decimal():
        units = series.to_physical().cast(polars.Int64, strict=False)
        if units.null_count() == series.null_count():
            column = from_polars(units)
            if _are_within_limit(column.values):
                return column._replace(scale=dtype.scale)
        return from_objects(series.to_list(), dtype.scale)
    if str(dtype).lower().replace("boolean", "bool") in DTYPES:
        if dtype.is_float() or not series.null_count():
            return from_numpy(series.to_numpy())
        return Column(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    if dtype.is_temporal():
        return time_readers.from_polars(series)
    if dtype.is_integer() or dtype in (polars.Null, polars.Object):
        return from_objects(series.to_list())
    if dtype in (polars.Enum, polars.Categorical):
        raise TypeError(_NO_VALUES)
    raise _no_numbers(dtype)


def from_arrow(array: Any) -> Column:
    """For an Array or a ChunkedArray."""
    arrow, kind = sys.modules["pyarrow"], array.type
    types = arrow.types
    if types.is_dictionary(kind):
        chunks = [chunk.dictionary_decode() for chunk in getattr(array, "chunks", [array])]
        return _categories(from_arrow, arrow.chunked_array(chunks, kind.value_type))
    if isinstance(array, arrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    is_float = types.is_floating(kind)
    if is_float or types.is_integer(kind) or types.is_boolean(kind):
        if is_float or not array.null_count:
            return from_numpy(array.to_numpy(zero_copy_only=False))
        filled = array.fill_null(arrow.scalar(0).cast(kind))
        return Column(filled.to_numpy(zero_copy_only=False), _arrow_nulls(array))
    if types.is_decimal(kind):
        return _arrow_decimals(array)
    if types.is_temporal(kind) and not types.is_interval(kind):
        return time_readers.from_arrow(array)
    if types.is_null(kind):
        return Column(np.full(len(array), np.nan))
    raise _no_numbers(kind)


def codes_from_pandas(column: Any) -> Column:
    """As `from_pandas`, but categories give their codes. So it is with the next two."""
    pandas, array = sys.modules["pandas"], getattr(column, "array", column)
    if isinstance(column.dtype, pandas.CategoricalDtype):
        return Column(array.codes)
    if isinstance(column.dtype, pandas.ArrowDtype):
        return codes_from_arrow(array.__arrow_array__())
    return from_pandas(column)


def codes_from_polars(series: Any) -> Column:
    polars = sys.modules["polars"]
    if series.dtype == polars.Categorical:
        raise TypeError(
            "is a Polars Categorical, whose codes depend on what else the process has seen; "
            "cast it to a polars.Enum of its categories"
        )
    return from_polars(series.to_physical() if series.dtype == polars.Enum else series)


def codes_from_arrow(array: Any) -> Column:
    arrow = sys.modules["pyarrow"]
    if not arrow.types.is_dictionary(array.type):
        return from_arrow(array)
    chunks = [chunk for chunk in getattr(array, "chunks", [array]) if len(chunk)]
    if not all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks[1:]):
        raise ValueError(
            "has chunks with different dictionaries, so a code has no one meaning; encode them "
            "with one dictionary, as unify_dictionaries() does"
        )
    codes = from_arrow(arrow.chunked_array([x.indices for x in chunks], array.type.index_type))
    if not chunks or not chunks[0].dictionary.null_count:
        return codes
    nulls = _arrow_nulls(chunks[0].dictionary)
    return _taken(Column(np.arange(len(nulls)) * ~nulls, nulls), codes)


def from_objects(items: Sequence[Any], scale: int | None = None) -> Column:
    """`scale` is that of decimals, where their column declares one."""
    kinds = set(map(type, items))
    nulls = {type(None), type(getattr(sys.modules.get("pandas"), "NA", None))}
    if kinds & nulls:
        present = [item for item in items if type(item) not in nulls]
        missing = np.array([type(item) in nulls for item in items])
        return spread(from_objects(present, scale), missing)
    if any(issubclass(kind, time_readers.TIME_OBJECTS) for kind in kinds):
        missing = np.array(list(map(time_readers.is_null, items)))
        if not missing.any():
            return time_readers.from_objects(items)
        return spread(from_objects(list(itertools.compress(items, ~missing)), scale), missing)
    if kinds <= {float} and scale is None:
        return Column(np.array(items, np.float64))
    if len(kinds) == 1 and isinstance(items[0], bool | np.generic):
        return from_numpy(np.array(items))
    numbers = items if kinds <= {int, float, bool, Decimal} else list(map(_number, items))
    kinds = set(map(type, numbers))
    if kinds == {bool}:
        return Column(np.array(numbers))
    if Decimal in kinds or scale is not None:
        return _decimals(numbers, scale)
    if float not in kinds and (column := _integers(numbers)):
        return column
    rounded = next((n for n in numbers if type(n) is int and not _is_a_float(n)), None)
    if rounded is None:
        return Column(np.array(numbers, np.float64))
    whole = [int(n) for n in numbers if type(n) is not float or n.is_integer()]
    missing = np.array([n != n for n in numbers])
    if len(whole) + missing.sum() == len(numbers) and (column := _integers(whole)):
        return spread(column, missing)
    raise ValueError(
        f"has the int {Decimal(rounded):.25g}, which float64 would round, and no integer dtype "
        "holds all its numbers; make them all floats, or all ints of 64 bits"
    )


def _categories(read: Callable[[Any], Column], values: Any) -> Column:
    try:
        return read(values)
    except TypeError:
        raise TypeError(_NO_VALUES) from None


def _no_numbers(kind: object) -> TypeError:
    return TypeError(
        f"has the type {kind!s:.80}, but must hold bools, integers, floats, decimals, times or "
        "durations; leave it out, or convert it: categories to codes, periods to their start"
    )


def _with_nulls(values: NDArray[Any], missing: NDArray[np.bool_]) -> Column:
    return Column(values, missing if missing.any() else None)


def spread(column: Column, missing: NDArray[np.bool_]) -> Column:
    """With the rows of `column` where `missing` is False, and nulls between them."""
    positions = np.cumsum(~missing) - 1
    return _taken(column, Column(positions, missing)) if missing.any() else column


def _taken(column: Column, indices: Column) -> Column:
    dtype = column.values.dtype
    has_own_null = dtype.kind not in "biu"
    picks = indices.values.astype(np.intp)
    if indices.missing is not None:
        picks[indices.missing] = -1
    null = np.array(["NaT" if is_time(dtype) else np.nan if has_own_null else 0], dtype)
    values = np.concatenate([column.values, null])[picks]
    if has_own_null:
        return Column(values, zone=column.zone)
    missing = np.zeros(len(column.values), bool) if column.missing is None else column.missing
    return _with_nulls(values, np.append(missing, True)[picks])._replace(scale=column.scale)


def _arrow_nulls(array: Any) -> NDArray[np.bool_]:
    return np.asarray(array.is_null().to_numpy(zero_copy_only=False))


def _arrow_decimals(array: Any) -> Column:
    """Arrow keeps them as integers of 32 to 256 bits, and has no cast that gives those."""
    scale, width = array.type.scale, array.type.byte_width
    present = array.drop_null()
    if scale >= 0 and len(present) and sys.byteorder == "little":
        size = min(width, 8)
        count, start = len(present) * width // size, present.offset * width
        words = np.frombuffer(present.buffers()[1], f"i{size}", count, start)
        words = words.reshape(len(present), -1)
        units = words[:, 0].astype(np.int64)
        if (words[:, 1:] == units[:, None] >> 63).all() and _are_within_limit(units):
            return spread(Column(units, None, scale), _arrow_nulls(array))
    return from_objects(array.to_pylist(), max(scale, 0))


def _are_within_limit(units: NDArray[np.int64]) -> bool:
    return max(-int(units.min(initial=0)), int(units.max(initial=0))) < _DECIMAL_LIMIT


def _number(item: Any) -> Any:
    """As a bool, int, float or Decimal."""
    if np.ma.is_masked(item):
        raise TypeError("has masked values, whose mask would be lost; fill them, with NaN say")
    if getattr(item, "ndim", None) == 0 and getattr(item.dtype, "kind", "") not in ("m", "M"):
        item = item.item()
    for kind in (bool, int, float, Decimal):
        if isinstance(item, kind):
            return kind(item)
    raise _no_numbers(f"{type(item).__name__} (as in {item!r:.30})")


def _is_a_float(number: int) -> bool:
    return abs(number) <= sys.float_info.max and float(number) == number


def _integers(numbers: Sequence[int]) -> Column | None:
    least, greatest = int(min(numbers)), int(max(numbers))
    for dtype, held in ((np.int64, _INT64), (np.uint64, _UINT64)):
        if least in held and greatest in held:
            return Column(np.array(numbers, dtype))
    return None


def _decimals(numbers: Sequence[Any], scale: int | None) -> Column:
    """By way of ratios, since arithmetic on Decimals rounds to the precision of their context."""
    # A fraction such as 0.1 stands for the digits that it prints as.
    decimals = [Decimal(repr(n) if type(n) is float and n % 1 else n) for n in numbers]
    missing = np.array([number.is_nan() for number in decimals], bool)
    decimals = [number for number in decimals if not number.is_nan()]
    if all(number.is_finite() for number in decimals):
        if scale is None:
            scale = max([0, *(-int(number.as_tuple().exponent) for number in decimals)])
        ratios = [number.as_integer_ratio() for number in decimals]
        common = math.lcm(*{below for _, below in ratios})
        least = next(digits for digits in range(scale + 1) if 10**digits % common == 0)
        for digits in (scale, least):
            unit = 10**digits
            units = [above * unit // below for above, below in ratios]
            if max(map(abs, units), default=0) < _DECIMAL_LIMIT:
                return spread(Column(np.array(units, np.int64), None, digits), missing)
    raise ValueError(
        "has decimals that need more than 18 digits together, or are infinite; round them to "
        "fewer places, or cast them to floats"
    )
