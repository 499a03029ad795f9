"""The arguments that compiled code updates: whether it may, and how that reaches the caller."""

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .arrays import Array, as_array
from .gpu.arrays import DeviceArray
from .outputs import overlaps_itself

OVERLAP_WORK: Any = 100_000
"""Steps of NumPy's search for a shared element, about a millisecond. Slices take a few."""


def memory_of(value: Any, array: Array | DeviceArray) -> Any:
    """The caller's own memory, of which `array` may be an aligned or contiguous copy."""
    return np.asarray(value) if isinstance(value, np.ndarray) else array


def is_immutable(value: Any) -> bool:
    """Whether `+=` makes a new one, as with JAX. DLPack may not say that it is read-only."""
    kind = type(value)
    return hasattr(kind, "shape") and hasattr(kind, "__add__") and not hasattr(kind, "__iadd__")


def place_of(array: Array | DeviceArray) -> tuple[Any, ...]:
    """Equal for two arrays that are the same elements in the same arrangement."""
    address = array._address if isinstance(array, DeviceArray) else array.ctypes.data
    return type(array), int(address), array.dtype, array.shape, array.strides


def overlap(a: Array | DeviceArray, b: Array | DeviceArray) -> bool:
    if isinstance(a, DeviceArray) != isinstance(b, DeviceArray):
        return False
    try:
        return bool(np.shares_memory(_addressed(a), _addressed(b), max_work=OVERLAP_WORK))
    except np.exceptions.TooHardError:
        return True


def _addressed(array: Array | DeviceArray) -> Array:
    """For an array on a device, one that has its addresses, and must never be read."""
    if not isinstance(array, DeviceArray):
        return array
    first: Any = (ctypes.c_char * array.itemsize).from_address(array._address or 1)
    start: Array = np.frombuffer(first, f"u{array.itemsize}")
    return np.lib.stride_tricks.as_strided(start, array.shape, array.strides, writeable=False)


@contextmanager
def updating(
    written: Mapping[int, str],
    values: Sequence[Any],
    arrays: Sequence[Array | DeviceArray],
    name_of: Callable[[int], str],
) -> Iterator[None]:
    """Around a launch on `arrays`, which were made of the caller's `values`.

    `written` has the numbers of those that the code updates, each with the line that does, or "".
    """
    memories = list(map(memory_of, values, arrays)) if written else []
    for number, line in written.items():
        rule = f"the function updates {name_of(number)}{line and f' at {line}'}, so that must"
        memories[number] = memory = _writable(values[number], memories[number], rule)
        for other, second in enumerate(memories):
            if other != number and overlap(memory, second):
                raise ValueError(
                    f"{rule} not overlap {name_of(other)}; pass a copy of one of the two, or "
                    "pass one array and take both parts of it inside the function"
                )
    yield
    for number in written:
        if place_of(memories[number]) != place_of(arrays[number]):
            np.copyto(memories[number], arrays[number])


def _writable(value: Any, memory: Any, rule: str) -> Any:
    if not isinstance(value, np.ndarray) and not isinstance(memory, DeviceArray):
        memory, again = as_array(value, ""), as_array(value, "")
        if memory.size and not np.shares_memory(memory, again):
            raise TypeError(f"{rule} be an array, got {type(value).__name__}; use numpy.asarray")
    if not memory.flags.writeable or is_immutable(value):
        raise ValueError(f"{rule} be writable, got a read-only array; update a copy() instead")
    if not memory.flags.c_contiguous and overlaps_itself(_addressed(memory)):
        raise ValueError(
            f"{rule} have its own memory for each element, "
            f"got the strides {memory.strides} for the shape {memory.shape}"
        )
    return memory
