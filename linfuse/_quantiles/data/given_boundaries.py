"""Reads the boundaries that a user passes, in any of their forms, without changing one."""

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from linfuse._support.operands import leaves
from linfuse.runtime.inputs.arrays import Array, as_array
from linfuse.runtime.inputs.attoseconds import is_time
from linfuse.runtime.inputs.frames import native_table
from linfuse.runtime.inputs.time_readers import TIME_OBJECTS

from .boundaries import Boundaries, Zones, ragged
from .dataset import as_one_array, has_times, read
from .table import Shape

_NAME = "boundaries"


class Given(NamedTuple):
    rows: Array
    shape: Shape
    zones: Zones | None = None


def read_boundaries(given: Any) -> Given:
    if isinstance(given, Boundaries):
        return Given(given._rows, given.shape, given.zones)
    zone = None
    if not _holds_times(given):
        array = _as_numbers(given)
    elif _is_listed(given) and all(hasattr(row, "__len__") for row in given):
        return _stacked(list(map(read_boundaries, given)))
    else:
        array, zone = as_one_array(read(given, _NAME), _NAME)
        array = as_array(array, _NAME)
    if not array.ndim:
        raise ValueError("boundaries must have at least 1 dimension, got shape ()")
    rows = array.reshape(np.prod(array.shape[:-1], dtype=int), array.shape[-1])
    zones = None if zone is None else (zone,) * len(rows)
    return Given(ragged(list(rows)) if array.dtype == object else rows, array.shape, zones)


def _is_listed(given: Any) -> bool:
    is_objects = isinstance(given, np.ndarray) and given.dtype == object and given.ndim > 0
    return is_objects or isinstance(given, list | tuple)


def _holds_times(given: Any) -> bool:
    if isinstance(given, np.ndarray) and given.dtype != object:
        return is_time(given.dtype)
    if _is_listed(given):
        return any(_holds_times(item) for item in given if type(item) not in (int, float))
    if isinstance(given, Boundaries):
        return any(is_time(row.dtype) for row in given._rows)
    if (table := native_table(given, _NAME)) is not None:
        return has_times(read(table, _NAME))
    return isinstance(given, TIME_OBJECTS)


def _stacked(parts: list[Given]) -> Given:
    """Each keeps its own kind, unit and zone."""
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ValueError(f"boundaries must have rows of one length, got the shapes {shapes}")
    zones = tuple(zone for part in parts for zone in part.zones or [None] * len(part.rows))
    rows = ragged([row for part in parts for row in part.rows])
    return Given(rows, (len(parts), *parts[0].shape), zones)


def _as_numbers(given: Any) -> Array:
    """An array of Python's numbers, where no dtype holds them all."""
    try:
        return as_array(given, _NAME)
    except (TypeError, ValueError):
        if any(map(np.ma.is_masked, leaves(given))) or not hasattr(given, "__len__"):
            raise
        objects = np.array(list(given), object)
        items = [x.item() if isinstance(x, np.generic) else x for x in objects.flat]
        if not items or not all(isinstance(x, int | float | Decimal) for x in items):
            raise
    return np.array([x if x == x else np.nan for x in items], object).reshape(objects.shape)
