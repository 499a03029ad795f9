"""Reads tables and columns of any library into blocks, in which each column keeps its type."""

import importlib
import importlib.util
import itertools
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .column_readers import Column, from_arrow, from_numpy, from_objects, from_pandas, from_polars
from .columns import Block, Columns
from .dtypes import DTYPES, SUPPORTED

_LONG = 1 << 14
"""From so many rows on, copying a column takes longer than handling it by itself in Python."""
_SIGNS = ("columns", "to_frame", "__arrow_c_stream__", "__arrow_c_array__")
"""The class of any table or column has one of these."""


def read_columns(value: Any, name: str) -> Columns | None:
    """None for what is no table or column, such as an array, a list or a stream of batches."""
    value = native_table(value, name)
    if value is None:
        return None
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(value, pandas.DataFrame):
        return _pandas_frame(value, name)
    if polars and isinstance(value, polars.DataFrame):
        return _polars_frame(value, name)
    if hasattr(type(value), "column_names"):
        names = tuple(value.column_names)
        blocks = _blocks(from_arrow, enumerate(value.columns), name, names)
        return Columns(value.shape, names, blocks)
    read = from_polars if polars and isinstance(value, polars.Series) else from_pandas
    label = getattr(value, "name", None)
    labels = None if label is None or (isinstance(label, str) and not label) else (label,)
    blocks = _blocks(from_arrow if _is_arrow(value) else read, [(0, value)], name, labels, False)
    return Columns((len(value),), labels, blocks)


def native_table(value: Any, name: str) -> Any:
    """A table or column as one of pandas, Polars or pyarrow, and else None."""
    if isinstance(value, np.ndarray | list | tuple | int | float):
        return None
    pandas, polars, kind = sys.modules.get("pandas"), sys.modules.get("polars"), type(value)
    if pandas and isinstance(
        value, (pandas.Series, pandas.DataFrame, pandas.Index, pandas.api.extensions.ExtensionArray)
    ):
        return value
    if (polars and isinstance(value, (polars.Series, polars.DataFrame))) or _is_arrow(value):
        return value
    if not any(hasattr(kind, sign) for sign in _SIGNS) or hasattr(kind, "read_next_batch"):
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
        lengths = {len(row) if _is_row(row) else None for row in value}
        if len(lengths) > 1:
            raise ValueError(f"{name} must have rows of one length, got {lengths}")
        shape, rows = (len(value), len(value[0])), value
        if all(type(row) is np.ndarray and row.ndim == 1 for row in rows):
            if len({row.dtype for row in rows}) == 1 and rows[0].dtype in SUPPORTED:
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


def _pandas_frame(frame: Any, name: str) -> Columns:
    names = tuple(frame.columns.tolist())
    blocks, rest = [], []
    for dtype, positions in _grouped(frame.dtypes.tolist()).items():
        if len(frame) < _LONG and isinstance(dtype, np.dtype) and dtype in SUPPORTED:
            part = frame if len(positions) == len(names) else frame.iloc[:, positions]
            blocks.append(Block(np.array(positions), np.require(part.to_numpy(), None, "A")))
        else:
            rest += positions
    if rest:
        part = frame if len(rest) == len(names) else frame.iloc[:, sorted(rest)]
        columns = zip(sorted(rest), (series for _, series in part.items()), strict=True)
        blocks += _blocks(from_pandas, columns, name, names)
    return Columns(frame.shape, names, blocks)


def _polars_frame(frame: Any, name: str) -> Columns:
    names, series = tuple(frame.columns), frame.get_columns()
    blocks, rest = [], []
    for dtype, positions in _grouped(frame.dtypes).items():
        is_plain = len(frame) < _LONG and str(dtype).lower() in DTYPES
        if is_plain and (dtype.is_float() or not any(series[i].null_count() for i in positions)):
            part = frame if len(positions) == len(names) else frame[:, positions]
            blocks.append(Block(np.array(positions), from_numpy(part.to_numpy()).values))
        else:
            rest += positions
    blocks += _blocks(from_polars, ((i, series[i]) for i in sorted(rest)), name, names)
    return Columns(frame.shape, names, blocks)


def _grouped(keys: Iterable[Any]) -> dict[Any, list[int]]:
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
        groups.setdefault((column.values.dtype, column.scale), {})[position] = column
    return [block for group in groups.values() for block in _joined(group)]


def _joined(group: dict[int, Column]) -> list[Block]:
    """Columns of one type as one block, unless that would copy long ones."""
    positions, columns = np.array(list(group)), list(group.values())
    first, rows = columns[0], len(columns[0].values)
    if len(columns) == 1:
        mask = None if first.missing is None else first.missing[:, None]
        return [Block(positions, first.values[:, None], mask, first.scale)]
    has_nulls = any(column.missing is not None for column in columns)
    vectors = [column.values for column in columns]
    if rows >= _LONG:
        if not has_nulls and (matrix := _side_by_side(vectors)) is not None:
            return [Block(positions, matrix, None, first.scale)]
        return [block for item in group.items() for block in _joined(dict([item]))]
    none = np.zeros(rows, bool)
    masks = [none if column.missing is None else column.missing for column in columns]
    return [
        Block(positions, np.array(vectors).T, np.array(masks).T if has_nulls else None, first.scale)
    ]


def _side_by_side(vectors: list[NDArray[Any]]) -> NDArray[Any] | None:
    """A view of vectors that lie at equal distances in one array, as pandas keeps them."""
    first = vectors[0]
    if first.base is None or any(
        vector.base is not first.base or vector.strides != first.strides for vector in vectors
    ):
        return None
    steps = set(np.diff([vector.ctypes.data for vector in vectors]).tolist())
    if len(steps) > 1:
        return None
    shape, strides = (len(first), len(vectors)), (*first.strides, *steps)
    return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)
