"""`out=`: lets compiled code write its results into the user's arrays."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from .inputs.arrays import Array
from .inputs.sharing import comparable, may_share_memory
from .inputs.tensors import from_dlpack, is_on_host, why_read_only
from .signature import ArraySpec


def overlaps_itself(array: Array) -> bool:
    """If two elements overlap, so do two of which one is first on the axis where they part."""
    if array.flags.forc:
        return False
    rest = np.asarray(array)
    while rest.ndim:
        if np.shares_memory(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False


def as_target(value: Any, name: str) -> Any:
    """For another library's tensor on the host, an array over its memory. Else `value` itself."""
    try:
        return from_dlpack(value) if is_on_host(value) else value
    except (TypeError, ValueError, RuntimeError, BufferError, AttributeError) as error:
        raise TypeError(f"{name} cannot be written as an array: {error}") from error


class Outputs:
    """The kernels write straight into an array that has the result's layout and overlaps no
    argument. For any other they write a new one, which is copied at the end."""

    _TYPES: tuple[type[Any], ...] = (np.ndarray,)
    _target = staticmethod(as_target)

    def __init__(
        self, given: Sequence[Any], specs: Sequence[ArraySpec], arguments: Sequence[Array]
    ) -> None:
        if len(given) != len(specs):
            raise ValueError(
                f"out must hold one array for each of the {len(specs)} results, got {len(given)}"
            )
        self._originals, self._specs, self._arguments = list(given), specs, arguments
        self._given: list[Any] = []
        for number, (value, spec) in enumerate(zip(self._originals, specs, strict=True)):
            name = self._name(number)
            array = self._target(value, name)
            if not isinstance(array, self._TYPES):
                raise TypeError(
                    f"{name} must be a NumPy array or a tensor on the CPU, "
                    f"got {type(array).__name__}"
                )
            if array.dtype != spec.dtype and array.dtype.name != spec.dtype.name:
                raise TypeError(
                    f"{name} must have the result's dtype {spec.dtype}, got {array.dtype}"
                )
            if not array.flags.writeable:
                got = why_read_only(value) or "a read-only array"
                raise ValueError(f"{name} must be writable, got {got}")
            if isinstance(array, np.ndarray) and overlaps_itself(array):
                raise ValueError(
                    f"{name} must have its own memory for each element, "
                    f"got the strides {array.strides} for the shape {array.shape}"
                )
            if any(self._overlap(array, earlier) for earlier in self._given):
                raise ValueError(f"{name} must not overlap the array for another result")
            self._given.append(array)

    def _name(self, number: int) -> str:
        return f"out[{number}]" if len(self._originals) > 1 else "out"

    @staticmethod
    def _overlap(a: Any, b: Any) -> bool:
        return may_share_memory(a, b)

    def of_shape(self, number: int, shape: tuple[int, ...]) -> Any:
        array = self._given[number]
        if array.shape != shape:
            raise ValueError(
                f"{self._name(number)} must have the result's shape {shape}, got {array.shape}"
            )
        return array

    def provide(self, number: int, rank: int, sizes_address: int) -> Array:
        """Called by `linfuse_result`, once the result's shape is known."""
        shape = tuple((ctypes.c_int64 * rank).from_address(sizes_address))
        array: Array = self.of_shape(number, shape)
        dtype, order = self._specs[number].dtype, self._specs[number].order
        flags = (np.asarray(array).transpose(order) if order else array).flags
        is_direct = flags.c_contiguous and flags.aligned and array.dtype == dtype
        if is_direct and not any(
            np.may_share_memory(*comparable(array, argument)) for argument in self._arguments
        ):
            return array
        if order:
            return np.empty([shape[axis] for axis in order], dtype).transpose(np.argsort(order))
        return np.empty(shape, dtype)

    def finish(self, results: Sequence[Array]) -> list[Any]:
        for array, result in zip(self._given, results, strict=True):
            if array is not result:
                np.copyto(array, result)
        return self._originals
