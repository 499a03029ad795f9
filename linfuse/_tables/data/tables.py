"""A table of any library, as its number of rows and a way to get one column."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from linfuse.runtime.inputs.arrays import refuse_masked
from linfuse.runtime.inputs.frames import frame_names, native_table

from .arrow import is_a
from .values import unwrapped


class Table(NamedTuple):
    rows: int
    names: Sequence[Hashable]
    """A `range` for a matrix, whose columns have none."""
    column: Callable[[int], Any]
    """By position: an array of NumPy, pandas or Arrow, a Series of Polars, a list or a `Column`."""
    index: Any = None
    """That of a pandas frame."""

    @property
    def has_names(self) -> bool:
        return not isinstance(self.names, range)

    def columns(self, wanted: Sequence[Hashable]) -> list[Any]:
        return list(map(self.column, self.positions(wanted)))

    def positions(self, wanted: Sequence[Hashable]) -> Sequence[int]:
        if self.names == wanted and len(set(wanted)) == len(wanted):
            return range(len(wanted))
        places = {name: place for place, name in enumerate(self.names)}
        if absent := [name for name in wanted if name not in places]:
            raise absent_column(absent[0], self.names, self.index)
        if len(places) < len(self.names):
            twice = {name for place, name in enumerate(self.names) if places[name] != place}
            for name in (name for name in wanted if name in twice):
                raise ValueError(f"column {name!r} is in the table twice; rename or drop one")
        return [places[name] for name in wanted]


def absent_column(name: Hashable, present: Any, index: Any = None) -> ValueError:
    spellings = {x.strip().casefold(): x for x in present if isinstance(x, str)}
    if name in getattr(index, "names", ()):
        remedy = "It is in the index, so call reset_index()"
    elif (near := spellings.get(str(name).strip().casefold())) is not None:
        remedy = f"Rename {near!r}"
    else:
        remedy = "Add it, with nulls if its values are not known"
    return ValueError(f"column {name!r} is absent: there are only {list(present)!r:.300}. {remedy}")


def named_values(row: Any) -> list[tuple[Hashable, Any]] | None:
    """Of a dict, a Series, a named tuple or a database's row. None if its values have no names."""
    if isinstance(row, Mapping) or is_a(row, "pandas", "Series"):
        return list(row.items())
    if hasattr(row, "_fields") or (hasattr(row, "keys") and not hasattr(row, "shape")):
        return list(zip(getattr(row, "_fields", None) or row.keys(), row, strict=True))
    return None


def as_dict(pairs: list[tuple[Hashable, Any]], wanted: Sequence[Hashable] = ()) -> dict[Any, Any]:
    """A plain one, as a defaultdict would make up what is absent. No `wanted` name may be twice."""
    if len(values := dict(pairs)) < len(pairs):
        Table(1, [name for name, _ in pairs], values.get).positions(wanted or list(values))
    return values


def table_of(given: Any) -> Table | None:
    """None for what is no frame, dict of columns, or list of rows with names."""
    if is_a(given, "polars", "DataFrame"):
        return Table(given.height, given.columns, given.to_series)
    if is_a(given, "pandas", "DataFrame"):
        names = given.columns.tolist()
        if not given.columns.is_unique:
            return Table(len(given), names, lambda k: unwrapped(given.iloc[:, k]), given.index)
        return Table(len(given), names, lambda k: unwrapped(given[names[k]]), given.index)
    if is_a(given, "pyarrow", "Table", "RecordBatch"):
        return Table(given.num_rows, given.schema.names, given.column)
    if isinstance(given, Mapping) and not is_a(given, "scipy.sparse", "dok_array", "dok_matrix"):
        return _of_columns(given)
    if isinstance(given, np.ndarray) and given.dtype.names and given.ndim == 1:
        refuse_masked(given, "X")
        return _of_columns({name: given[name] for name in given.dtype.names})
    if isinstance(given, list | tuple) and given:
        if frame_names(given[0]) is not None:
            raise TypeError("X must be one table, got a list of them; join them, or pass iter(X)")
        return None if named_values(given[0]) is None else _of_rows(given)
    if (native := native_table(given, "X")) is None:
        return None
    if native is given:
        raise ValueError(
            f"X must be a table, got one column, a {type(given).__name__}; make a frame of it"
        )
    return table_of(native)


def of_matrix(matrix: Any) -> Table:
    return Table(len(matrix), range(matrix.shape[1]), lambda k: matrix[:, k])


def _of_columns(given: Mapping[Any, Any]) -> Table:
    columns = []
    for name, column in given.items():
        refuse_masked(column, f"column {name!r}")
        if is_a(column, "pandas", "Series", "Index"):
            column = unwrapped(column)
        if not _is_column(column):
            raise TypeError(
                f"column {name!r} must be a list, a vector or a Series, got {column!r:.60}; "
                "for one row, call transform_row"
            )
        columns.append(column)
    if len(lengths := set(map(len, columns))) > 1:
        got = {name: len(column) for name, column in given.items()}
        raise ValueError(f"the columns of X must have one length, got {got!r:.300}")
    return Table(max(lengths, default=0), list(given), columns.__getitem__)


def _is_column(given: Any) -> bool:
    if isinstance(given, np.ndarray):
        return given.ndim == 1
    if isinstance(given, list | tuple):
        return True
    return given is not None and native_table(given, "X") is given


def _of_rows(given: Sequence[Any]) -> Table:
    def plain(number: int, row: Any) -> dict[Any, Any]:
        if (pairs := named_values(row)) is None:
            raise TypeError(f"row {number} of X must be a dict as the first is, got {row!r:.60}")
        return as_dict(pairs)

    rows = [row if type(row) is dict else plain(number, row) for number, row in enumerate(given)]
    names = list({name: None for row in rows for name in row})

    def column(position: int) -> list[Any]:
        name = names[position]
        for number in (number for number, row in enumerate(rows) if name not in row):
            raise ValueError(
                f"column {name!r} is absent from row {number}; add it, as None if it is not known"
            )
        return [row[name] for row in rows]

    return Table(len(rows), names, column)
