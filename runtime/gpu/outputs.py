"""`out=` on a GPU: each array may be on the host or on the device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linfuse.runtime.inputs.arrays import span_of
from linfuse.runtime.outputs import Outputs, as_target
from linfuse.runtime.signature import ArraySpec

from .arrays import DeviceArray, download
from .driver import Driver
from .importing import as_device_array


def _overlap(a: DeviceArray, b: DeviceArray) -> bool:
    """Whether the spans of the two do."""
    (low_a, length_a), (low_b, length_b) = span_of(a), span_of(b)
    distance = b._address + low_b - (a._address + low_a)
    return bool(length_a and length_b) and -length_b < distance < length_a


class DeviceOutputs(Outputs):
    """The kernels write straight into a device array that overlaps no argument."""

    def __init__(self, given: Sequence[Any], specs: Sequence[ArraySpec]) -> None:
        super().__init__(given, specs, ())
        self.on_device = [array for array in self._given if isinstance(array, DeviceArray)]
        for array in self.on_device:
            if not array.flags.c_contiguous:
                raise ValueError(
                    f"out must be C-contiguous if it is on the device, got strides {array.strides}"
                )

    _TYPES = (np.ndarray, DeviceArray)

    @staticmethod
    def _target(value: Any, name: str) -> Any:
        array = as_device_array(value, name)
        return as_target(value, name) if array is None else array

    @staticmethod
    def _overlap(a: Any, b: Any) -> bool:
        if type(a) is DeviceArray or type(b) is DeviceArray:
            return type(a) is type(b) and _overlap(a, b)
        return Outputs._overlap(a, b)

    def address_for(
        self, arguments: Sequence[DeviceArray], number: int, shape: tuple[int, ...]
    ) -> int | None:
        array = self.of_shape(number, shape)
        if isinstance(array, DeviceArray) and not any(_overlap(array, x) for x in arguments):
            return array._address
        return None

    def deliver(self, results: Sequence[DeviceArray], driver: Driver) -> list[Any]:
        for array, result in zip(self._given, results, strict=True):
            length = result.size * result.itemsize
            if isinstance(array, DeviceArray):
                if length and array._address != result._address:
                    driver.copy(array._address, result._address, length)
            elif length and array.flags.c_contiguous and array.dtype == result.dtype:
                driver.download(array.ctypes.data, result._address, length)
            else:
                np.copyto(array, download(result, driver))
        return self._originals
