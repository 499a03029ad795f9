"""A column's values in a form that the kernels read: a NumPy `Column`, or chunks of Arrow.

An error's message goes on from the column's name, which `blamed` puts before it.
"""

import functools
import sys
from collections.abc import Hashable
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np

from linfuse._quantiles.data.column_types import kind_of
from linfuse.dialect.ir.dtypes import BOOL, FLOAT32, is_half
from linfuse.runtime.inputs import column_readers as readers
from linfuse.runtime.inputs import time_readers
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.columns import Column

from .arrow import is_a, pa
from .dictionaries import decoded, entries_at

Values: TypeAlias = Any
"""A `Column`, or an array of Arrow's, in chunks or not, of `types_in_place` or a dictionary."""

NUMBER, TEXT = "number", "text"
"""Kinds of column. The others are those of `kind_of`."""

NUMBERS = frozenset(map(np.dtype, "i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()))

_NO_TEXT = (int, float, Decimal, np.number, np.bool_, np.ndarray, *time_readers.TIME_OBJECTS)
"""The objects that may be a number, a time or a duration."""


@functools.cache
def text_types() -> tuple[int, ...]:
    """By their ids, as a type takes long to hash."""
    return pa.string().id, pa.large_string().id, pa.string_view().id


@functools.cache
def types_in_place() -> set[int]:
    others = pa.date32(), pa.timestamp("s"), pa.duration("s"), pa.null()
    return {*text_types(), *(type.id for type in (*map(pa.from_numpy_dtype, NUMBERS), *others))}


def blamed(error: Exception, name: Hashable) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"column {name!r} {error}")


def read(column: Any) -> tuple[Values, bool]:
    """Also whether that took a copy. `column` is as `Table.column` gives it."""
    if isinstance(column, np.ndarray):
        return _from_numpy(column)
    if isinstance(column, Column):
        own, is_copy = _from_numpy(column.values)
        return column._replace(values=own.values) if is_copy else column, is_copy
    if is_a(column, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(column)
    if is_a(column, "polars", "Series"):
        return _from_polars(column)
    if isinstance(column, list | tuple):
        return _from_objects(column), True
    return _from_pandas(column)


def row_count(values: Values) -> int:
    return len(values.values if isinstance(values, Column) else values)


def rows_in(column: Any, start: int, stop: int) -> Any:
    """Of a column as `Table.column` gives it."""
    if not isinstance(column, Column):
        return column[start:stop]
    missing = None if column.missing is None else column.missing[start:stop]
    return column._replace(values=column.values[start:stop], missing=missing)


def _from_numpy(array: Any) -> tuple[Values, bool]:
    if array.dtype in NUMBERS and array.flags.aligned:
        return Column(array), False
    if array.dtype.kind in "OUT":  # Arrow's own conversion would end a string at a NUL.
        return _from_objects(array.tolist()), True
    if array.dtype.kind == "c":
        raise ValueError(f"has the type {array.dtype}. Complex data not supported")
    column = _for_kernels(_numbers(readers.from_numpy, array, array.dtype))
    return column, not np.may_share_memory(column.values, array)


def _for_kernels(column: Column) -> Column:
    x = column.values
    if x.dtype == BOOL:
        return column._replace(values=plain_bools(x))
    return Column(x.astype(FLOAT32)) if is_half(x.dtype) else column


def plain_bools(x: Array) -> Array:
    """With 1 for True. NumPy takes any byte but 0 for that, and a step would see its number."""
    content = x.view(np.uint8)
    return content != 0 if content.max(initial=0) > 1 else x


def _numbers(reader: Any, column: Any, type: object) -> Column:
    try:
        found: Column = reader(column)
    except TypeError:
        raise TypeError(
            f"has the type {type!s:.80}, but must hold numbers, text, times or durations; "
            "leave it out, or convert it to one of those"
        ) from None
    return found


def _from_arrow(array: Any) -> tuple[Values, bool]:
    type, known = array.type, types_in_place()
    if type.id in known or (pa.types.is_dictionary(type) and type.value_type.id in known):
        return array, False
    if getattr(type, "extension_name", None) == "arrow.uuid":
        return _from_objects(array.to_pylist()), True
    if pa.types.is_dictionary(type):  # Its type is refused before anything is decoded.
        _numbers(readers.from_arrow, pa.nulls(0, type.value_type), type)
    return _for_kernels(_numbers(as_column, array, type)), True


def _from_polars(series: Any) -> tuple[Values, bool]:
    if (name := type(series.dtype).__name__) in ("Object", "Int128", "UInt128"):  # Not in Arrow.
        return _from_objects(series.to_list()), True
    values, is_copy = _from_arrow(pa.chunked_array(series))
    return values, is_copy or name == "Categorical"


def _from_pandas(array: Any) -> tuple[Values, bool]:
    """For an extension array."""
    pandas, dtype = sys.modules["pandas"], array.dtype
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return _from_arrow(array.__arrow_array__())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return readers.from_pandas(array), False
    if isinstance(dtype, pandas.CategoricalDtype):
        return _from_categorical(array), True
    if dtype.kind == "O" and isinstance(dtype, pandas.StringDtype | pandas.SparseDtype):
        return _from_numpy(np.asarray(array, object))
    if isinstance(array, pandas.arrays.IntegerArray | pandas.arrays.FloatingArray):
        return _from_arrow(array.__arrow_array__())  # Only its mask is copied, into bits.
    return _for_kernels(_numbers(readers.from_pandas, array, dtype)), True


def _from_categorical(array: Any) -> Values:
    categories, codes = array.categories, array.codes
    if len(categories) > len(codes):  # A small batch does not pay for all of them.
        used, places = np.unique(codes[codes >= 0], return_inverse=True)
        categories, codes = categories.take(used), codes.copy()
        codes[codes >= 0] = places
    values = read(unwrapped(categories))[0]
    if isinstance(values, Column):
        if values.values.dtype not in NUMBERS or values.scale is not None:
            return _for_kernels(readers.from_pandas(array))
        values = pa.array(values.values)
    indices = pa.array(codes, mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, pa.concat_arrays(chunks_in(values)), safe=False)


def unwrapped(column: Any) -> Any:
    """The NumPy array or the extension array in a Series or an Index of pandas."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _from_objects(items: Any) -> Values:
    if UUID in (types := set(map(type, items))):  # As DuckDB hands them to Arrow.
        return _from_objects([str(x) if type(x) is UUID else x for x in items])
    nulls = type(None), type(getattr(sys.modules.get("pandas"), "NA", None))
    if not any(issubclass(each, str) for each in types):
        try:
            return _for_kernels(readers.from_objects(items))
        except TypeError:
            for odd in (x for x in items if not isinstance(x, _NO_TEXT + nulls)):
                raise _no_value(odd) from None
            raise
    if not types <= {str, type(None)}:
        others = (x for x in items if not isinstance(x, str) and type(x) not in nulls)
        for odd in (x for x in others if not time_readers.is_null(x)):
            raise _no_value(odd, "text and ")
        items = [x if isinstance(x, str) else None for x in items]
    try:
        return pa.array(items, pa.large_string())
    except UnicodeEncodeError as error:
        raise ValueError(
            f"has the text {error.object!r:.60}, which is not valid Unicode; decode it properly"
        ) from None


def _no_value(item: Any, beside: str = "") -> TypeError:
    return TypeError(
        f"has {beside}the {type(item).__name__} {item!r:.60}; an argument must be all strings, "
        "all numbers or all times in each column, so convert it to one of those"
    )


def chunks_in(values: Values) -> list[Any]:
    """Of Arrow's."""
    return getattr(values, "chunks", [values])


def is_text(values: Values) -> bool:
    if isinstance(values, Column):
        return False
    return getattr(values.type, "value_type", values.type).id in text_types()


def is_categorical(values: Values) -> bool:
    return not isinstance(values, Column) and pa.types.is_dictionary(values.type)


def as_column(values: Values) -> Column:
    """For what is not text. Nulls and chunks take a copy."""
    if isinstance(values, Column):
        return values
    if is_categorical(values) and (chunks := chunks_in(values)):
        values = pa.chunked_array(map(decoded, chunks))
    return readers.from_arrow(values)


def kind_in(values: Values) -> str | None:
    """None if it has only nulls, whatever its type."""
    if is_text(values):
        return TEXT if any(map(_has_text, chunks_in(values))) else None
    x, missing, *_ = column = as_column(values)
    if missing is not None:
        return None if missing.all() else kind_of(column.type)
    return kind_of(column.type) if len(x) and (x[0] == x[0] or (x == x).any()) else None


def _has_text(chunk: Any) -> bool:
    """A row is null too if its entry in a dictionary is."""
    if is_categorical(chunk) and chunk.dictionary.null_count:
        chunk = entries_at(chunk.dictionary, chunk.indices.unique())
    return bool(chunk.null_count < len(chunk))
