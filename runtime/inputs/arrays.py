"""Turns what users pass into NumPy arrays that compiled code can read, if possible in place."""

import itertools
import math
from collections import UserList, deque
from collections.abc import Hashable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import times
from .attoseconds import SECOND, attoseconds_of, is_time, tick_length
from .columns import RowsByName
from .dlpack import CPU, PINNED
from .dtypes import DTYPES, SUPPORTED, dtype_named
from .exactness import columns_as, exact_list, joined_columns, refuse_null_bools
from .frames import as_rows, read_columns
from .tensors import from_dlpack

Array: TypeAlias = NDArray[Any]

_LISTS = (list, tuple, deque, UserList)
_MAX_RANK = 64
_ON_CPU = "and must be on the CPU, unless it is on an NVIDIA GPU and an argument for target='cuda'"


class Strided(Protocol):
    """What NumPy's arrays and those on a device have in common."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def flags(self) -> Any: ...


class RangeError(OverflowError, ValueError):
    """A Python int that its dtype cannot hold: an OverflowError in NumPy, and a bad argument."""


def as_numbers(value: Any, name: str) -> Array:
    """As `as_array`, for a caller that would take the counts of times for numbers."""
    if is_time((array := as_array(value, name)).dtype):
        raise TypeError(f"{name} must hold numbers, got {array.dtype}")
    return array


def as_array(value: Any, name: str) -> Array:
    """An aligned array of a supported dtype, in native byte order and with any strides."""
    array = value if type(value) is np.ndarray else _convert(value, name)
    if array.dtype in SUPPORTED and array.flags.aligned:
        return array
    if is_time(array.dtype) and np.datetime_data(array.dtype)[1]:
        is_ready = array.dtype.isnative and array.flags.aligned
        return array if is_ready else array.astype(array.dtype.newbyteorder("="), order="C")
    if array.dtype.name not in DTYPES:
        got = f"dtype {array.dtype}" if hasattr(value, "dtype") else f"{value!r:.60}"
        raise TypeError(
            f"{name} must hold numbers of one of the dtypes {', '.join(DTYPES)}, or "
            f"times or durations; got {got}"
        )
    dtype = dtype_named(array.dtype.name)
    return array if array.dtype == dtype and array.flags.aligned else array.astype(dtype, order="C")


def read_for(value: Any, dtype: np.dtype[Any], name: str) -> Any:
    """A list, a number or a table that is asked to become `dtype`, as an array. By way of its own
    dtype, large integers would lose digits or be refused. Anything else stays as it is."""
    if is_time(dtype):
        return _read_as_times(value, dtype, name)
    if not isinstance(value, (*_LISTS, range)) and type(value) not in (bool, int, float):
        array = _from_table(value, name, dtype)
        return value if array is None else array
    is_plain = not isinstance(value, _LISTS) or _are_plain(_kinds_in(value))
    items = value if is_plain else with_plain_rows(value, name, dtype)
    try:
        # NumPy would also parse text, and turn None into NaN.
        own = np.asarray(items).dtype
        if own.kind in "biuf" or own in SUPPORTED or _are_numbers(np.asarray(items, object)):
            return np.asarray(items, dtype)
    except OverflowError as error:
        raise RangeError(f"{name} must fit in {dtype}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array of {dtype}: {error}") from None
    return value


def _read_as_times(value: Any, dtype: np.dtype[Any], name: str) -> Any:
    """NumPy parses text, and wraps around a time that the unit cannot hold."""
    try:
        is_text = isinstance(value, (*_LISTS, str)) and np.asarray(value).dtype.kind == "U"
        if isinstance(value, _LISTS) and not len(value):
            return np.empty(0, dtype)
        if not is_text:
            return value
        array = np.asarray(value, dtype.str)
        seconds = np.asarray(value, "M8[s]") if dtype.kind == "M" else array
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array of {dtype}: {error}") from None
    if seconds is not array:
        pairs = zip(attoseconds_of(array.ravel()), attoseconds_of(seconds.ravel()), strict=True)
        for text, (got, near) in zip(np.ravel(value), pairs, strict=True):
            if near is not None and (
                got is None or abs(got - near) > 2 * tick_length(array.dtype) + SECOND
            ):
                raise RangeError(f"{name} has the time {text}, which {array.dtype} cannot hold")
    return array


def _are_numbers(objects: Array) -> bool:
    return all(isinstance(x, int | float) for x in objects.flat)


def pinned(value: Any) -> Any:
    """For an array, a view that keeps its shape and dtype even if another thread sets those."""
    return value.view() if type(value) is np.ndarray else value


def refuse_masked(value: Any, name: str) -> None:
    mask = np.ma.getmask(value) if isinstance(value, np.ndarray) else getattr(value, "mask", None)
    if isinstance(mask, np.ndarray | np.bool) and mask.dtype == bool and mask.any():
        raise TypeError(
            f"{name} is a masked array, whose mask would be lost; pass {name}.filled(value)"
        )


def _convert(value: Any, name: str) -> Array:
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        raise RangeError(
            f"{name} must fit in 64 bits, got an int of {value.bit_length()} bits; pass a float"
        )
    if isinstance(value, int | float | np.generic):
        return np.asarray(value)
    if isinstance(value, np.ndarray):
        refuse_masked(value, name)
        return np.asarray(value)
    if isinstance(value, times.PYTHON_TIMES):
        return times.from_scalar(value, name)
    if isinstance(value, _LISTS):
        return _from_list(value, name)
    if (array := _from_table(value, name)) is not None:
        return array
    if hasattr(type(value), "__dask_graph__") and hasattr(type(value), "__array__"):
        value = value.compute()  # Its `__array__` would drop a mask.
    refuse_masked(value, name)
    array = _convert(_from_other(value, name), name)
    if isinstance(value, RowsByName):
        if any(value.zones) and not all(value.zones):
            raise TypeError(f"{name} has naive and zoned times; pass each column's by itself")
        return times.zoned(array, next(filter(None, value.zones), None), value)
    return array if _is_an_array(value) else exact_list(value, array, name)


def _is_an_array(value: Any) -> bool:
    return hasattr(type(value), "__array__") or hasattr(type(value), "__dlpack__")


def _from_table(value: Any, name: str, dtype: np.dtype[Any] | None = None) -> Array | None:
    table, shape = as_rows(value)
    if (columns := read_columns(table, name)) is None:
        return None
    if (array := times.from_columns(columns, table, name)) is None:
        if dtype is None:
            refuse_null_bools(columns, name)
        array = joined_columns(columns, name) if dtype is None else columns_as(columns, dtype, name)
    return array if shape is None else array.reshape(shape)


def _from_list(items: Any, name: str) -> Array:
    if not _are_plain(kinds := _kinds_in(items)):
        items = with_plain_rows(items, name)
    array = _from_other(items, name)
    if array.dtype.kind in "MmO" and (found := times.from_items(items, name)) is not None:
        return found
    return array if kinds == {float} else exact_list(items, array, name)


def _kinds_in(items: Any) -> set[type]:
    """The types of a nested list's items, at the first level that has more than lists."""
    rank, first = 0, items
    while type(first) in (list, tuple) and first and rank < _MAX_RANK:  # It may hold itself.
        rank, first = rank + 1, first[0]
    level, kinds = items, set(map(type, items))
    while kinds <= {list, tuple} and 1 < rank < _MAX_RANK:
        rank -= 1
        below = itertools.chain.from_iterable(level)
        level = list(below) if rank > 1 else below
        kinds = set(map(type, level))
    return kinds


def _are_plain(kinds: set[type]) -> bool:
    return all(issubclass(kind, int | float | np.generic) or kind is np.ndarray for kind in kinds)


def with_plain_rows(
    item: Any, name: str, dtype: np.dtype[Any] | None = None, depth: int = 0
) -> Any:
    """With NumPy's arrays in place of other rows, whose masks and nulls it would misread."""
    if isinstance(item, _LISTS):
        if depth > _MAX_RANK:
            raise ValueError(
                f"{name} cannot be read as an array: it has over {_MAX_RANK} dimensions"
            )
        return [with_plain_rows(x, f"{name}[{k}]", dtype, depth + 1) for k, x in enumerate(item)]
    if not _is_an_array(item):
        return item
    array = _from_table(item, name, dtype)
    return _convert(item, name) if array is None else array


def _from_other(value: Any, name: str) -> Array:
    """It may give a masked array."""
    try:
        if not hasattr(value, "__dlpack__"):
            if hasattr(value, "__cuda_array_interface__"):
                raise TypeError(f"it is on a GPU, {_ON_CPU}")
            array: Array = np.asanyarray(value)
            return array
        if (device := value.__dlpack_device__()[0]) not in (CPU, PINNED):
            raise TypeError(f"it is on a device of DLPack type {int(device)}, {_ON_CPU}")
        return from_dlpack(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error
    except (TypeError, RuntimeError, BufferError, AttributeError) as error:
        raise TypeError(f"{name} cannot be read as an array: {error}") from error


def c_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def span_of(array: Strided) -> tuple[int, int]:
    """The bytes that an array lies in: their start, from its first element, and their number."""
    if 0 in array.shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + array.itemsize


def layout_key(array: Strided) -> Hashable:
    """All that traced code takes for granted of an array, apart from its guards."""
    shape = array.shape
    ones = tuple([size == 1 for size in shape]) if 1 in shape else len(shape)
    return array.dtype, ones, unit_strides(array), permuted_order(array), times.zone_of(array.dtype)


def axes_in_memory(array: Strided) -> list[int]:
    """Its axes of more than one element, from the longest stride. Ties are in C order."""
    long = [axis for axis, size in enumerate(array.shape) if size > 1]
    return sorted(long, key=lambda axis: -abs(array.strides[axis]))


def permuted_order(array: Strided) -> tuple[int, ...] | None:
    """All its axes from the outermost in memory, if another than the last one is contiguous."""
    if array.flags.c_contiguous or not (order := axes_in_memory(array)):
        return None
    if order[-1] == max(order) or array.strides[order[-1]] != array.itemsize:
        return None
    return *(axis for axis in range(len(array.shape)) if axis not in order), *order


def unit_strides(array: Strided) -> tuple[bool, ...] | None:
    """Which axes have a stride of one element; None if the array is C-contiguous."""
    if array.flags.c_contiguous:
        return None
    return tuple(stride == array.itemsize for stride in array.strides)
