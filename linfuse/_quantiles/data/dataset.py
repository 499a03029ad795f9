"""The data of a fit, as one table for each type of column."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from linfuse._support.chunks import unconverted
from linfuse.runtime.inputs.arrays import Array, as_array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.column_readers import from_numpy
from linfuse.runtime.inputs.columns import Block, Columns, ColumnType
from linfuse.runtime.inputs.exactness import joined_columns
from linfuse.runtime.inputs.frames import (
    column_label,
    columns_of_objects,
    frame_names,
    read_columns,
)

from .arguments import nothing_to_fit, refuse_traced
from .boundaries import Boundaries, rows_of
from .column_types import described, nulls, type_name
from .sparse import canonical, is_sparse, refuse_sparse, stored
from .table import Shape, Table, columns_of, refuse_times, spread_shape
from .times import in_finest_unit, split_zone

GROUP = 2048
"""Columns that are fitted and summarized together. Each takes some 40 KB for that while. Fewer
would read the pages of a wide memory map several times."""

Names = tuple[Hashable, ...]


def read(value: Any, name: str) -> Columns | Array:
    """An array where one dtype holds it all. A byte-swapped or unaligned one stays so."""
    if isinstance(value, Columns):
        return value
    if (columns := read_columns(value, name)) is not None:
        return columns
    if isinstance(value, list | tuple) and value and frame_names(value[0]) is not None:
        raise TypeError(
            f"{name} must be one table, got a list of them; join them, or fit iter({name})"
        )
    if isinstance(value, np.ndarray) and value.dtype == object:
        return columns_of_objects(value, name)
    is_list = isinstance(value, list | tuple)
    try:
        array = unconverted(value, name)[0]
    except (TypeError, ValueError):
        if not is_list or _depth(value) > 2:
            raise
        return columns_of_objects(value, name)
    if not is_time(array.dtype):
        return array
    if is_list and array.ndim <= 2:  # Each column keeps its own unit and zone.
        return columns_of_objects(value, name)
    if np.datetime_data(array.dtype)[0] != "generic":
        return array
    try:
        return from_numpy(array).values
    except TypeError as error:
        raise TypeError(f"{name} {error}") from None


def _depth(items: Any) -> int:
    """Of nested lists, by their first items. It stops at 3, as a list may hold itself."""
    depth = 0
    while isinstance(items, list | tuple) and items and depth < 3:
        items, depth = items[0], depth + 1
    return depth


def has_times(data: Columns | Array) -> bool:
    arrays = [block.values for block in data.blocks] if isinstance(data, Columns) else [data]
    return any(is_time(array.dtype) for array in arrays)


def has_values(block: Block) -> Array:
    """For each of its columns, whether it holds anything but nulls."""
    missing = block.values != block.values if block.missing is None else block.missing
    return np.asarray(~missing.all(0))


def as_one_array(columns: Columns | Array, name: str) -> tuple[Array, str | None]:
    """All columns in one dtype, and the zone of the first. Nulls alone go with any kind."""
    if not isinstance(columns, Columns):
        return split_zone(columns)
    if not has_times(columns):
        return joined_columns(columns, name), None
    if len(blocks := columns.blocks) == 1:
        return blocks[0].values.reshape(columns.shape), blocks[0].zone
    blocks = [block for block in blocks if has_values(block).any()]
    blocks = blocks or [block for block in columns.blocks if is_time(block.values.dtype)][:1]
    kinds = {described(block.type): block.positions[has_values(block).argmax()] for block in blocks}
    if len(kinds) > 1:
        got = (f"{x} in {column_label(name, columns.names, at, True)}" for x, at in kinds.items())
        raise TypeError(f"{name} must be of one kind to be taken whole, got {' and '.join(got)}")
    if not is_time(blocks[0].values.dtype):
        blank = (x for x in columns.blocks if is_time(x.values.dtype))
        numbers = [x for x in columns.blocks if not is_time(x.values.dtype)]
        numbers += [Block(x.positions, np.full(x.values.shape, np.nan)) for x in blank]
        return joined_columns(columns._replace(blocks=numbers), name), None
    if (parts := in_finest_unit([block.values for block in blocks])) is None:
        raise ValueError(f"no unit holds all columns of {name} exactly; convert them to one")
    matrix = nulls(columns.shape, parts[0].dtype)
    for block, values in zip(blocks, parts, strict=True):
        matrix[:, block.positions] = values
    return matrix, blocks[0].zone


def as_columns(x: Array) -> Columns:
    """Of a vector or a matrix."""
    matrix, zone = split_zone(x if x.ndim == 2 else x[:, None])
    return Columns(x.shape, None, [Block(np.arange(matrix.shape[1]), matrix, zone=zone)])


def positions_in(known: Names, wanted: Names, rule: str) -> Array:
    """Where each of the `wanted` names is."""
    if known == wanted:
        return np.arange(len(known))
    places = {name: place for place, name in enumerate(known)}
    if absent := [name for name in wanted if name not in places]:
        raise ValueError(f"{rule} {list(known)!r:.200}, got {absent[0]!r}")
    if len(places) < len(known) or len(set(wanted)) < len(wanted):
        raise ValueError(
            f"{rule} {list(known)!r:.200}, in that order as a name is there twice; "
            f"got {list(wanted)!r:.200}"
        )
    return np.array([places[name] for name in wanted], int)


class Layout(NamedTuple):
    """The columns that get boundaries. Data that is fitted as a whole is one column."""

    shape: Shape
    """The leading axes of the boundaries."""
    names: Names | None
    types: tuple[ColumnType, ...]

    def boundaries(self, edges: Array, is_empty: Array) -> Array | Boundaries:
        """From the keys of the edges. A column that has nothing to fit gets NaN or NaT."""
        if is_empty.all():
            raise nothing_to_fit()
        if self.names is None and len(set(self.types)) == 1 and self.types[0].dtype.kind in "biu":
            if is_empty.any():  # An array of integers keeps its dtype, which has no NaN.
                first = np.unravel_index(is_empty.argmax(), self.shape)
                raise nothing_to_fit(where=f" in column {', '.join(map(str, first))}")
        rows = rows_of(edges[:, 1:-1], self.types, is_empty)
        shape = (*self.shape, edges.shape[1] - 2)
        zones = tuple(type.zone for type in self.types)
        if self.names is None and rows.ndim == 2 and not any(zones):
            return rows.reshape(shape)
        types = list(map(type_name, self.types))
        for position in np.flatnonzero(is_empty):
            types[position] = rows[position].dtype.name
        return Boundaries(rows, shape, self.names, tuple(types), zones)


class Dataset(NamedTuple):
    layout: Layout
    tables: Sequence[tuple[Array, Table]]
    """With the positions of their columns, which ascend."""

    @property
    def rows(self) -> int:
        return self.tables[0][1].rows if self.tables else 0

    @property
    def size(self) -> int:
        return self.rows * len(self.layout.types)

    def groups(self) -> Iterator[list[tuple[Array, Table]]]:
        """`tables` for each GROUP of columns."""
        for start in range(0, len(self.layout.types), GROUP):
            group = []
            for at, table in self.tables:
                first, stop = at.searchsorted([start, start + GROUP]).tolist()
                if first < stop:
                    group.append((at[first:stop], table.some_columns(first, stop)))
            yield group


def of_table(table: Table, zone: str | None = None) -> Dataset:
    layout = Layout(table.columns, None, (ColumnType(table.dtype, zone=zone),) * table.width)
    return Dataset(layout, [(np.arange(table.width), table)])


def of_columns(columns: Columns, weights: Any, elementwise: bool) -> Dataset:
    """A null has no weight."""
    shape = columns_of(columns.shape, elementwise)
    names = columns.names if shape and len(columns.shape) == 2 else None
    if weights is not None:
        weights = _weights_for(columns, weights)
    types, tables = np.empty(shape or 1, object), []
    for block in columns.blocks:
        own = weights if weights is None or weights.shape[1] == 1 else weights[:, block.positions]
        if block.missing is not None:
            own = ~block.missing if own is None else np.where(block.missing, own.dtype.type(0), own)
        tables.append((block.positions, table := Table(block.values, own, True)))
        types[block.positions] = np.fromiter([block.type._replace(dtype=table.dtype)], object)
    return Dataset(Layout(shape, names, tuple(types)), tables)


def _weights_for(columns: Columns, given: Any) -> Array:
    """With one column, or with one for each."""
    weights = as_array(given, "weights")
    refuse_times(weights.dtype, "weights")
    shape = spread_shape(weights.shape, columns.shape)
    weights = weights.reshape(shape if len(shape) == 2 else (*shape, 1))
    return in_order_of(columns.names, weights, frame_names(given))


def in_order_of(names: Names | None, weights: Array, own: Names | None) -> Array:
    """Weights for each element of a frame with these `names`, from a frame with its `own`."""
    if names is None or own is None or len(own) == 1:
        return weights
    return weights[:, positions_in(own, names, "x must have the columns of weights,")]


def dataset_of(x: Any, weights: Any, elementwise: bool | None) -> Dataset:
    """With None, a frame is fitted by column and all else as a whole."""
    refuse_traced(x, weights)
    if is_sparse(x):
        x, weights = stored(canonical(x), weights, bool(elementwise))
    refuse_sparse(weights)
    data = read(x, "x")
    if isinstance(data, Columns):
        is_frame = len(data.shape) == 2 and data.names is not None
        elementwise = is_frame if elementwise is None else elementwise
        if elementwise or data.shape[1:] in ((), (1,)):
            return of_columns(data, weights, elementwise)
        weights = None if weights is None else _weights_for(data, weights)
    array, zone = as_one_array(data, "x")
    return of_table(Table(array, weights, bool(elementwise)), zone)
