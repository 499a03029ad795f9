"""`Boundaries`, and the rows of numbers behind it and behind a Bucketizer's edges.

Rows, one for each column of the data, are a matrix where one dtype holds them all. Otherwise they
are a vector of arrays, each in its column's own dtype or of Decimals.
"""

import copy
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from linfuse.dialect.ir.dtypes import is_float
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.columns import ColumnType, RowsByName

from .column_types import by_key, common_dtype, described, nulls, numbers_of, stored_dtype, survives
from .keys import values_of
from .times import in_finest_unit

FORMAT_VERSION = 2
"""Of pickled boundaries. Version 1 has no zones."""

Zones = tuple[str | None, ...]
"""One for each row, which only a row of zoned times has."""

Dtypes = tuple[str, ...]
"""The name of one for each row."""

_AT_ONCE = 1024
"""Rows whose keys become values together, which takes several temporaries."""


def ragged(rows: Sequence[Array]) -> Array:
    return np.fromiter(rows, object, len(rows))


def packed(groups: Sequence[tuple[Array, Array]]) -> Array:
    """Rows, from matrices that each have some of them, at their positions."""
    width, matrices = sum(len(at) for at, _ in groups), [matrix for _, matrix in groups]
    # Floats come first: float32 holds int16 and uint16, but not the int32 that those two make.
    dtypes = sorted({matrix.dtype for matrix in matrices}, key=lambda x: (not is_float(x), x.str))
    dtype = functools.reduce(common_dtype, dtypes)
    if len(groups) == 1 and dtype.kind != "O":
        return matrices[0]
    if dtype.kind == "O" or not all(survives(matrix, dtype) for matrix in matrices):
        rows, groups = np.empty(width, object), [(at, ragged(list(x))) for at, x in groups]
    else:
        rows = np.empty((width, matrices[0].shape[1]), dtype)
    for at, part in groups:
        rows[at] = part
    return rows


def joined(rows: Sequence[Array]) -> Array:
    """Rows, from vectors that may differ in dtype and length."""
    if len(set(map(len, rows))) > 1:
        return ragged(rows)
    groups = by_key(row.dtype for row in rows).values()
    return packed([(at, np.stack([rows[k] for k in at])) for at in groups])


def rows_of(keys: Array, types: Sequence[ColumnType], is_empty: Array) -> Array:
    """A column that is empty has NaN or NaT."""
    groups = []
    for (type, has_none), at in by_key(zip(types, is_empty.tolist(), strict=True)).items():
        values = np.empty((len(at), keys.shape[1]), type.dtype)
        for start in range(0, len(at), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            values[some] = values_of(keys[at[some]], type.dtype)
        if has_none:
            values = nulls(values.shape, type.dtype)
        elif type.scale is not None:
            numbers = numbers_of(values.reshape(-1), type.scale)
            values = np.array(numbers, object).reshape(values.shape)
        groups.append((at, values))
    return packed(groups)


def narrowed(row: Array, type: str) -> Array:
    """A row of a matrix, in the type of that name again, unless it has been changed to values
    which that lacks."""
    with np.errstate(all="ignore"):
        own = row if type == "decimal" else row.astype(stored_dtype(type), copy=False)
    return own if np.array_equal(own, row, equal_nan=is_float(own.dtype)) else row


def in_own_dtypes(rows: Array, dtypes: Dtypes | None) -> Array:
    """Undoes what `joined` has done to the dtypes of rows."""
    if dtypes is None or len(dtypes) != len(rows) or rows.dtype.kind not in "fiu":
        return rows
    return ragged(list(map(narrowed, rows, dtypes)))


def widened_dtypes(rows: Sequence[Array], matrix: Array) -> Dtypes | None:
    """Those of the `rows`, if `joined` has made a `matrix` in which some have another."""
    if matrix.ndim == 1 or all(row.dtype == matrix.dtype for row in rows):
        return None
    return tuple(row.dtype.name for row in rows)


def without_extremes(edges: Array) -> Array:
    return edges[:, 1:-1] if edges.ndim == 2 else ragged([row[1:-1] for row in edges])


class Boundaries(RowsByName, NDArrayOperatorsMixin):
    """What `quantiles` returns for a frame, decimals or zoned times. `apply_buckets` takes it.

    `names`, `types` and `zones` are those of the columns, and a string as a subscript gives that
    column's boundaries in its own type. Where one dtype holds all of them exactly, it also serves
    as an array with a row for each column, in which zoned times are in UTC.

    >>> import pandas as pd
    >>> found = lf.quantiles(pd.DataFrame({"age": [20, 60], "pay": [0.5, 2.5]}), 2)
    >>> found.names, found.types, found["age"]
    (('age', 'pay'), ('int64', 'float64'), array([60]))
    >>> np.asarray(found)
    array([[60. ],
           [ 2.5]])
    """

    __module__ = "linfuse"

    def __init__(
        self,
        rows: Array,
        shape: tuple[int, ...],
        names: tuple[Hashable, ...] | None,
        types: tuple[str, ...],
        zones: Zones | None = None,
    ) -> None:
        self._rows, self.shape, self.names, self.types = rows, shape, names, types
        self.zones: Zones = zones or (None,) * len(types)

    def _of_columns(self, positions: Any) -> Self:
        names, types = (
            tuple(each[k] for k in positions) for each in (self.names or (), self.types)
        )
        shape, zones = (len(names), self.shape[-1]), tuple(self.zones[k] for k in positions)
        return type(self)(self._rows[positions], shape, names, types, zones)

    def _with_zone(self, row: Array, position: int) -> Any:
        """An array of one column's boundaries would lose its zone."""
        if (zone := self.zones[position]) is None:
            return row
        return Boundaries(row[None], row.shape, None, (self.types[position],), (zone,))

    def _in_one_unit(self) -> Array | None:
        """Rows of times that differ only in their units, as a matrix."""
        pairs = zip(self._rows, self.zones, strict=True)
        kinds = {described(ColumnType(row.dtype, zone=zone)) for row, zone in pairs}
        if len(kinds) > 1 or not is_time(self._rows[0].dtype):
            return None
        rows = in_finest_unit(list(self._rows))
        return None if rows is None else np.stack(rows)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        rows, wants_objects = self._rows, dtype is not None and np.dtype(dtype).kind == "O"
        if rows.ndim == 1 and not wants_objects and (times := self._in_one_unit()) is not None:
            rows = times
        if rows.ndim == 1:
            has_times = any(is_time(row.dtype) for row in rows)
            is_open = dtype is None and set(self.types) != {"decimal"}
            if is_open or (has_times and not wants_objects):
                raise TypeError(
                    f"no dtype holds boundaries of {', '.join(sorted(set(self.types)))} exactly; "
                    "pass them to apply_buckets, or take one column's by its name or number"
                )
            rows = np.array(list(map(numbers_of, rows)), object)
        return np.array(rows.reshape(self.shape), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        def plain(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(x._matrix() if type(x) is Boundaries else x for x in values)

        if "out" in kwargs:
            kwargs["out"] = plain(kwargs["out"])
        return getattr(ufunc, method)(*plain(args), **kwargs)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._matrix()[key] = value

    def copy(self) -> Self:
        """A copy, with the same names and types of columns."""
        return copy.deepcopy(self)

    def _matrix(self) -> Array:
        """The very array that holds them."""
        if self._rows.ndim == 1:
            raise TypeError(
                "boundaries that no dtype holds have no arithmetic and cannot be changed; "
                "take one column's by its name or number"
            )
        return np.asarray(self)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if (names := self.names or ()).count(key) != 1:
                raise KeyError(
                    f"the name must be that of one column of {names!r:.200}, got {key!r}"
                )
            row, type = self._rows[names.index(key)], self.types[names.index(key)]
            if is_time(row.dtype):
                return self._with_zone(row, names.index(key))
            return narrowed(row, type)
        if len(self.shape) == 2 and isinstance(key, int | np.integer) and not isinstance(key, bool):
            return self._with_zone(self._rows[key], int(key))
        return np.asarray(self)[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'Boundaries' object has no attribute {name!r}")
        if name in ("dtype", "ndim", "size", "tolist") and self._rows.ndim == 1:
            times = self._in_one_unit()
            return getattr(np.asarray(self, object if times is None else None), name)
        return getattr(np.asarray(self), name)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        fields = {
            "shape": self.shape,
            "names": self.names,
            "types": self.types,
            "zones": self.zones,
        }
        return {"version": FORMAT_VERSION, "rows": self._rows, **fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state.get("version")) not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"this linfuse reads Boundaries up to version {FORMAT_VERSION}, got {version!r:.60}"
            )
        rows, shape, names, types = (state[key] for key in ("rows", "shape", "names", "types"))
        Boundaries.__init__(self, rows, shape, names, types, state.get("zones"))

    def __repr__(self) -> str:
        array = np.asarray(self, None if is_time(self._rows.dtype) else object)
        rows = np.array2string(array, separator=", ", prefix="Boundaries(")
        zones = f", zones={self.zones!r:.200}" if any(self.zones) else ""
        return f"Boundaries({rows}, names={self.names!r:.200}{zones})"
