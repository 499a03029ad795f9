"""Reads tables and columns of any library into blocks, in which each column keeps its type."""

import functools
import importlib
import importlib.util
import itertools
import math
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from . import column_readers as readers
from .attoseconds import is_time
from .column_readers import from_numpy, from_objects, spread
from .columns import Block, Column, Columns, RowsByName
from .dtypes import DTYPES, SUPPORTED

_LONG = 1 << 14
"""From so many rows on, copying a column takes longer than handling it by itself in Python."""
_SIGNS = ("columns", "to_frame", "__arrow_c_stream__", "__arrow_c_array__")
"""The class of any table or column has one of these."""


def read_columns(value: Any, name: str, *, codes: bool = False) -> Columns | None:
    """None for what is no table or column, such as an array, a list or a stream of batches.

    A column of categories gives their values, or with `codes` their positions.
    """
    value = native_table(value, name)
    if value is None or _deep_shape(value):
        return None
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    read: Callable[[Any], Column]
    if _is_arrow(value):
        read = readers.codes_from_arrow if codes else readers.from_arrow
    elif polars and isinstance(value, (polars.Series, polars.DataFrame)):
        read = readers.codes_from_polars if codes else readers.from_polars
    else:
        read = readers.codes_from_pandas if codes else readers.from_pandas
    if polars and isinstance(value, polars.Series) and value.dtype == polars.Struct:
        return _matrix_of_fields(value, name, codes)
    if (width := _row_width(value)) is not None:
        return _matrix_of_rows(value, width, read, name)
    if (names := _names(value)) is None:
        label = getattr(value, "name", None)
        names = None if label is None or (isinstance(label, str) and not label) else (label,)
        return Columns((len(value),), names, _blocks(read, [(0, value)], name, names, False))
    if _is_arrow(value):
        blocks, rest = _split_arrow(value)
    elif pandas and isinstance(value, pandas.DataFrame):
        blocks, rest = _split_pandas(value)
    else:
        blocks, rest = _split_polars(value)
    return Columns(value.shape, names, blocks + _blocks(read, rest, name, names))


def as_rows(value: Any) -> tuple[Any, tuple[int, ...] | None]:
    """`Columns` has two axes at most. So a Polars column of matrices comes with flat rows, and
    with its shape. Anything else comes as it is, with None."""
    shape = _deep_shape(value)
    return (value.reshape((shape[0], math.prod(shape[1:]))), shape) if shape else (value, None)


@functools.lru_cache(maxsize=64)
def may_be_table(kind: type) -> bool:
    """Whether it has a sign of a table or column. Only pandas' arrays are columns without one."""
    return any(hasattr(kind, sign) for sign in _SIGNS)


def frame_names(value: Any) -> tuple[Hashable, ...] | None:
    """The names of a table's columns, without reading those. None for anything else."""
    return value.names if isinstance(value, RowsByName) else _names(_unread(value))


def has_categories(value: Any) -> bool:
    """Whether it is a table or column that `read_columns` reads otherwise with `codes`."""
    table = _unread(value)
    if _is_arrow(table):
        types = [table.type] if _names(table) is None else table.schema.types
    else:
        types = [getattr(table, "dtype", None)] if _names(table) is None else table.dtypes
    starts = ("category", "dictionary<", "Enum", "Categorical")
    return any(str(kind).startswith(starts) for kind in set(types))


def with_columns(value: Any, positions: list[int]) -> Any:
    """Those columns of a table, as a table."""
    if isinstance(value, RowsByName):
        return value._of_columns(positions)
    table = native_table(value, "a table")
    if _is_arrow(table):
        return table.select(positions)
    return getattr(table, "iloc", table)[:, positions]


def native_table(value: Any, name: str) -> Any:
    """A table or column as one of pandas, Polars or pyarrow, and else None."""
    if isinstance(value, np.ndarray | list | tuple | int | float):
        return None
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    kind: type = type(value)
    if pandas and isinstance(
        value, (pandas.Series, pandas.DataFrame, pandas.Index, pandas.api.extensions.ExtensionArray)
    ):
        return value
    if (polars and isinstance(value, (polars.Series, polars.DataFrame))) or _is_arrow(value):
        return value
    if not may_be_table(kind) or hasattr(kind, "read_next_batch"):
        return None
    if hasattr(kind, "__dask_graph__"):
        return native_table(value.compute(), name)
    return _foreign_table(value, name)


def columns_of_objects(value: Any, name: str) -> Columns:
    """For a list of numbers, a list of rows, or an array of objects. None is a null."""
    if np.ma.is_masked(value):
        raise TypeError(
            f"{name} is a masked array, whose mask would be lost; fill it, with NaN say"
        )
    if isinstance(value, np.ndarray):
        if value.ndim not in (1, 2):
            raise ValueError(f"{name} must have 1 or 2 dimensions, got the shape {value.shape}")
        shape, rows = value.shape, np.asarray(value).tolist()
    elif not any(map(_is_row, value[:1])):
        shape, rows = (len(value),), value
    else:
        lengths = list(dict.fromkeys(len(row) if _is_row(row) else None for row in value))
        if len(lengths) > 1:
            raise ValueError(f"{name} must have rows of one length, got {lengths!s:.200}")
        shape, rows = (len(value), len(value[0])), value
        if all(type(row) is np.ndarray and row.ndim == 1 for row in rows):
            if len({row.dtype for row in rows}) == 1 and _is_plain(rows[0].dtype):
                return Columns(shape, None, [Block(np.arange(shape[1]), np.array(rows))])
    if len(shape) == 1:
        return Columns(shape, None, _blocks(from_objects, [(0, rows)], name, None, False))
    if set(map(type, itertools.chain.from_iterable(rows))) == {float}:
        return Columns(shape, None, [Block(np.arange(shape[1]), np.array(rows))])
    columns = zip(*rows, strict=True) if shape[0] else [()] * shape[1]
    return Columns(shape, None, _blocks(from_objects, enumerate(columns), name, None))


def column_label(name: str, names: Sequence[Hashable] | None, position: int, is_table: bool) -> str:
    """What a message calls a column of the argument `name`."""
    if names is not None:
        return f"column {names[position]!r} of {name}"
    return f"column {position} of {name}" if is_table else name


def _unread(value: Any) -> Any:
    """As `native_table`, but Dask computes nothing."""
    if hasattr(type(value), "__dask_graph__"):
        return value
    with suppress(TypeError):  # Reading it will say what is wrong, with the argument's name.
        return native_table(value, "")
    return None


def _names(table: Any) -> tuple[Hashable, ...] | None:
    if hasattr(type(table), "column_names"):
        return tuple(table.column_names)
    if not hasattr(type(table), "columns") or hasattr(type(table), "to_frame"):
        return None
    return tuple(table.columns if isinstance(table.columns, list) else table.columns.tolist())


def _polars_row_shape(value: Any) -> tuple[int, ...]:
    """That of each value in a Series of the type Array, and else empty."""
    polars = sys.modules.get("polars")
    is_nested = polars and isinstance(value, polars.Series) and value.dtype == polars.Array
    return value.dtype.shape if is_nested else ()


def _deep_shape(value: Any) -> tuple[int, ...]:
    return (len(value), *shape) if len(shape := _polars_row_shape(value)) > 1 else ()


def _row_width(value: Any) -> int | None:
    """For a column whose values are lists of one length, as embeddings are."""
    if not _is_arrow(value) or _names(value) is not None:
        return next(iter(_polars_row_shape(value)), None)
    types, kind = sys.modules["pyarrow"].types, value.type
    is_matrix = types.is_fixed_size_list(kind) and not types.is_dictionary(kind.value_type)
    return kind.list_size if is_matrix else None


def _matrix_of_rows(value: Any, width: int, read: Callable[[Any], Column], name: str) -> Columns:
    """A null row has a null in each column."""
    if _is_arrow(value):
        rows = value.combine_chunks() if hasattr(value, "chunks") else value
        nulls = np.repeat(rows.is_null().to_numpy(zero_copy_only=False), width)
        [flat] = _blocks(lambda x: spread(read(x), nulls), [(0, rows.flatten())], name, None, False)
    else:
        [flat] = _blocks(read, [(0, value.reshape((-1,)))], name, None, False)
    shape = (len(value), width)
    missing = None if flat.missing is None else flat.missing.reshape(shape)
    block = Block(np.arange(width), flat.values.reshape(shape), missing, flat.scale, flat.zone)
    return Columns(shape, None, [block])


def _matrix_of_fields(series: Any, name: str, codes: bool) -> Columns | None:
    """It has no names, as a trace knows those of frames only."""
    columns = read_columns(series.struct.unnest(), name, codes=codes)
    return None if columns is None else columns._replace(names=None)


def _is_plain(dtype: np.dtype[Any]) -> bool:
    if is_time(dtype):
        return dtype.isnative and np.datetime_data(dtype)[0] != "generic"
    return dtype in SUPPORTED


def _is_row(item: Any) -> bool:
    return (
        hasattr(item, "__len__")
        and not isinstance(item, str | bytes | dict | set)
        and (getattr(item, "ndim", 1) > 0)
    )


def _is_arrow(value: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(
        value, (arrow.Table, arrow.RecordBatch, arrow.Array, arrow.ChunkedArray)
    )


def _foreign_table(value: Any, name: str) -> Any:
    import narwhals.stable.v2 as narwhals

    frame = narwhals.from_native(value, pass_through=True, allow_series=True)
    is_eager = isinstance(frame, narwhals.DataFrame | narwhals.Series)
    if is_eager and frame.to_native() is not value:
        return native_table(frame.to_native(), name)
    if is_eager and frame.implementation.is_pandas_like():
        return frame.to_pandas()
    if isinstance(frame, narwhals.LazyFrame):
        raise TypeError(f"{name} is a lazy frame, whose values are not computed yet; collect it")
    if not hasattr(value, "__arrow_c_stream__") and not hasattr(value, "__arrow_c_array__"):
        return frame.to_arrow() if is_eager else None
    if importlib.util.find_spec("pyarrow"):
        arrow = importlib.import_module("pyarrow")
        is_stream = hasattr(value, "__arrow_c_stream__")
        array = arrow.chunked_array(value) if is_stream else arrow.array(value)
        if not arrow.types.is_struct(array.type):
            return array
        return arrow.table(array.flatten(), names=[field.name for field in array.type])
    if importlib.util.find_spec("polars"):
        polars = importlib.import_module("polars")
        series = polars.Series(value)
        return series.struct.unnest() if series.dtype == polars.Struct else series
    raise TypeError(f"{name} is Arrow data, which takes pyarrow or Polars to read; install either")


def _split_pandas(frame: Any) -> tuple[list[Block], list[tuple[int, Any]]]:
    """The blocks that it gives at once, and its other columns with their positions."""

    def part(whole: Any, positions: list[int]) -> Any:
        return whole if len(positions) == frame.shape[1] else whole.iloc[:, positions]

    def is_view(positions: list[int]) -> bool:
        head = frame.iloc[:1]
        return np.may_share_memory(*(part(head, positions).to_numpy() for _ in range(2)))

    blocks, rest = [], []
    for dtype, positions in grouped(frame.dtypes.tolist()).items():
        is_plain = isinstance(dtype, np.dtype) and dtype in SUPPORTED
        if is_plain and (len(frame) < _LONG or is_view(positions)):
            blocks.append(
                Block(np.array(positions), from_numpy(part(frame, positions).to_numpy())[0])
            )
        else:
            rest += positions
    rest.sort()
    series = [column for _, column in part(frame, rest).items()] if rest else []
    return blocks, list(zip(rest, series, strict=True))


def _split_polars(frame: Any) -> tuple[list[Block], list[tuple[int, Any]]]:
    blocks, rest = [], []
    for dtype, positions in grouped(frame.dtypes).items():
        matrix, is_plain = None, str(dtype).lower() in DTYPES
        part = frame if len(positions) == frame.width else frame[:, positions]
        if is_plain and (dtype.is_float() or not any(x.null_count() for x in part)):
            with suppress(RuntimeError):  # It would have to copy.
                matrix = part.to_numpy(allow_copy=len(frame) < _LONG)
        if matrix is None:
            rest += positions
        else:
            blocks.append(Block(np.array(positions), from_numpy(matrix).values))
    return blocks, [(position, frame.to_series(position)) for position in sorted(rest)]


def _split_arrow(table: Any) -> tuple[list[Block], list[tuple[int, Any]]]:
    blocks, rest = [], []
    for kind, positions in grouped(map(str, table.schema.types)).items():
        matrix, is_float = None, kind in ("float", "double")
        if 0 < len(table) < _LONG and (is_float or ("int" in kind and kind in DTYPES)):
            part = table if len(positions) == table.num_columns else table.select(positions)
            batch = part.combine_chunks().to_batches()[0] if hasattr(part, "to_batches") else part
            with suppress(AttributeError, TypeError):  # An old pyarrow, or integers with nulls.
                matrix = batch.to_tensor(null_to_nan=is_float, row_major=False).to_numpy()
        if matrix is None:
            rest += positions
        else:
            blocks.append(Block(np.array(positions), matrix))
    return blocks, [(position, table.column(position)) for position in sorted(rest)]


def grouped(keys: Iterable[Any]) -> dict[Any, list[int]]:
    """The positions of each."""
    groups: dict[Any, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    return groups


def _blocks(
    read: Callable[[Any], Column],
    columns: Iterable[tuple[int, Any]],
    name: str,
    names: Sequence[Hashable] | None,
    is_table: bool = True,
) -> list[Block]:
    groups: dict[Hashable, dict[int, Column]] = {}
    for position, given in columns:
        try:
            column = read(given)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{column_label(name, names, position, is_table)} {error}") from None
        groups.setdefault(column.type, {})[position] = column
    return [block for group in groups.values() for block in _joined(group)]


def _joined(group: dict[int, Column]) -> list[Block]:
    """Columns of one type as one block, unless that would copy long ones."""
    positions, columns = np.array(list(group)), list(group.values())
    first, rows = columns[0], len(columns[0].values)
    if len(columns) == 1:
        mask = None if first.missing is None else first.missing[:, None]
        return [Block(positions, first.values[:, None], mask, first.scale, first.zone)]
    if rows >= _LONG:
        return [block for item in group.items() for block in _joined(dict([item]))]
    values, mask = np.array([column.values for column in columns]).T, None
    if any(column.missing is not None for column in columns):
        none = np.zeros(rows, bool)
        mask = np.array([none if x.missing is None else x.missing for x in columns]).T
    return [Block(positions, values, mask, first.scale, first.zone)]
