"""The arguments that compiled code updates: whether it may, and how that reaches the caller."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .gpu.arrays import DeviceArray
from .inputs.arrays import Array, as_array
from .inputs.dlpack import capsule_of, describe
from .inputs.sharing import at_address, may_change
from .inputs.tensors import detached, has_negative_bit, view_of, why_read_only
from .outputs import overlaps_itself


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


def overlap(written: Array | DeviceArray, read: Array | DeviceArray) -> bool:
    if isinstance(written, DeviceArray) != isinstance(read, DeviceArray):
        return False
    return may_change(_addressed(written), _addressed(read))


def _addressed(array: Array | DeviceArray) -> Array:
    """For an array on a device, one that has its addresses, and must never be read."""
    return at_address(array, array._address or 1) if isinstance(array, DeviceArray) else array


def _stored(value: Any, array: Array | DeviceArray) -> Any:
    """As `memory_of`, but a tensor with the negative bit is read through a copy too."""
    if not has_negative_bit(value):
        return memory_of(value, array)
    found = describe(capsule := capsule_of(detached(value)))
    if isinstance(array, DeviceArray):
        return DeviceArray(found.address, found.shape, found.dtype, found.strides)
    return view_of(found, capsule, is_writable=False)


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
    memories = list(map(_stored, values, arrays)) if written else []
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
    if got := why_read_only(value):
        raise ValueError(f"{rule} be writable, got {got}")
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
