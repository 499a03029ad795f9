"""Times and durations that are no array yet, and the zones that NumPy's arrays lack.

An array of zoned times holds instants in UTC, and has its `Zone` in its dtype's metadata. Such an
array stays inside linfuse: a result becomes a column of the zone's library again.
"""

import datetime
import importlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .attoseconds import is_time
from .column_readers import from_objects
from .columns import Columns

ZONE = "linfuse.zone"
"""The key in the metadata. dialect/ir/dtypes.py has it too."""

PYTHON_TIMES = (datetime.date, datetime.timedelta)
"""With their subclasses: `datetime`, and pandas' `Timestamp`, `Timedelta` and `NaT`."""


class Zone(NamedTuple):
    name: str
    library: str
    """The package of the column or scalar that had it."""

    @property
    def has_columns(self) -> bool:
        return self.library in ("pandas", "polars", "pyarrow")


def zone_of(dtype: np.dtype[Any]) -> Zone | None:
    return None if dtype.metadata is None else dtype.metadata.get(ZONE)


def zoned(array: NDArray[Any], zone: str | None, source: Any) -> NDArray[Any]:
    """A source of any other package has been read through Arrow."""
    if zone is None:
        return array
    packages = [base.__module__.partition(".")[0] for base in type(source).__mro__]
    known = (name for name in ("pandas", "polars", "datetime", "linfuse") if name in packages)
    return array.view(np.dtype(array.dtype, metadata={ZONE: Zone(zone, next(known, "pyarrow"))}))


def _is_time(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return is_time(value.dtype)
    return isinstance(value, PYTHON_TIMES)


def from_scalar(value: datetime.date | datetime.timedelta, name: str) -> NDArray[Any]:
    array = from_items(value, name)
    assert array is not None
    return array


def from_items(items: Any, name: str) -> NDArray[Any] | None:
    """A scalar or a nested list, if it holds times. NumPy would wrap them around in their finest
    unit, and take a number among them for a duration."""
    leaves: list[Any] = []

    def numbered(item: Any) -> Any:
        if isinstance(item, np.ndarray) and zone_of(item.dtype):
            raise TypeError(f"the rows of {name} must all be zoned times of one unit, or none")
        if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim):
            return list(map(numbered, item))
        leaves.append(item[()] if isinstance(item, np.ndarray) else item)
        return len(leaves) - 1

    if isinstance(items, list | tuple) and (rows := _rows_of_one_type(items)) is not None:
        return rows
    places = numbered(items)
    if not any(map(_is_time, leaves)):
        return None
    try:
        column = from_objects(leaves)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} {error}") from None
    first = next((x for x in leaves if _is_time(x) and x == x), None)
    if first is None:  # The reader gives no type to nulls.
        dtypes = (x.dtype for x in leaves if isinstance(x, np.generic) and _is_time(x))
        return np.full(np.shape(places), "NaT", next(dtypes, np.dtype("M8")))
    return zoned(column.values[places, ...], column.zone, first)


def _rows_of_one_type(items: Any) -> NDArray[Any] | None:
    """NumPy reads those exactly, and much faster. Rows with a zone must not lose it."""
    if not all(isinstance(x, np.ndarray | np.generic) and is_time(x.dtype) for x in items):
        return None
    types = {(x.dtype, not zone_of(x.dtype)) for x in items}
    return np.array(items).view(items[0].dtype) if len(types) == 1 else None


def from_columns(columns: Columns, table: Any, name: str) -> NDArray[Any] | None:
    """A table or a column, if it holds times."""
    blocks = columns.blocks
    if not any(is_time(block.values.dtype) for block in blocks):
        return None
    types = dict.fromkeys(f"{'zoned ' * bool(x.zone)}{x.values.dtype}" for x in blocks)
    if len(types) > 1:
        raise TypeError(
            f"{name} has columns of {' and '.join(types)}, which no one dtype holds; pass them "
            "one by one, or give them one type"
        )
    values = blocks[0].values
    if len(blocks) > 1:
        values = np.empty(columns.shape, values.dtype, "F")
        for block in blocks:
            values[:, block.positions] = block.values
    return zoned(values if len(columns.shape) == 2 else values[:, 0], blocks[0].zone, table)


def as_column(array: Any, zone: Zone) -> Any:
    """A vector of instants as the zone's library holds it, without labels; or one as its scalar."""
    library, instants = importlib.import_module(zone.library), np.asarray(array).reshape(-1)
    if zone.library == "pandas":
        column = library.array(instants).tz_localize("UTC").tz_convert(zone.name)
    elif zone.library == "polars":
        in_utc = library.Series(instants).dt.replace_time_zone("UTC")
        column = in_utc.dt.convert_time_zone(zone.name)
    else:
        unit = np.datetime_data(instants.dtype)[0]
        column = library.array(instants).cast(library.timestamp(unit, zone.name))
    return column if array.ndim else column[0]
