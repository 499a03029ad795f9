"""Arrays in device memory: the results that stay there, and views of other libraries' arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from linfuse.runtime.inputs.arrays import Array, Strided, c_strides, span_of
from linfuse.runtime.inputs.dlpack import CPU, capsule_for

from .driver import Buffer, Driver


class _Flags(NamedTuple):
    c_contiguous: bool
    writeable: bool


class Layout(NamedTuple):
    """What follows from an array's shape and strides."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    size: int
    is_dense: bool
    steps: tuple[int, ...]
    """The strides in elements."""
    span: tuple[int, int] = (0, 0)
    """As `span_of` gives it."""


@functools.lru_cache(maxsize=256)
def _layout(shape: tuple[int, ...], given: tuple[int, ...], itemsize: int) -> Layout:
    """Every argument and result of a call needs one, and calls repeat their shapes."""
    size, dense = math.prod(shape), c_strides(shape, itemsize)
    strides = given if given and size else dense
    is_dense = all(n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True))
    layout = Layout(shape, strides, itemsize, size, is_dense, tuple(n // itemsize for n in strides))
    return layout._replace(span=span_of(cast(Strided, layout)))


class DeviceArray:
    """An array on a GPU. PyTorch, CuPy and JAX take it without a copy, by their `from_dlpack`.

    It has `shape`, `dtype`, `ndim` and `size`. `numpy.asarray` copies it to the host.
    """

    def __init__(
        self,
        address: int,
        shape: Sequence[int],
        dtype: np.dtype[Any],
        strides: Sequence[int] | None = None,
        *,
        driver: Driver | None = None,
        origin: Origin | None = None,
    ) -> None:
        self._address, self._driver, self._origin = address, driver, origin
        self.shape, self.dtype, self.ndim = tuple(shape), dtype, len(shape)
        self.itemsize = dtype.itemsize
        self._layout = _layout(self.shape, tuple(strides or ()), self.itemsize)
        self.size, self.strides = self._layout.size, self._layout.strides
        self.flags = _Flags(self._layout.is_dense, origin is None or origin.is_writable)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no len()")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __eq__(self, other: object) -> bool:
        raise TypeError("a DeviceArray has no operators: use lf.equal, or numpy.asarray it first")

    __hash__ = object.__hash__

    def __reduce__(self) -> Any:
        raise TypeError("a DeviceArray cannot be pickled or copied; numpy.asarray makes a copy")

    def _own_driver(self) -> Driver:
        if self._driver is None:
            raise TypeError("a DeviceArray must come from a compiled function, not be made by hand")
        return self._driver

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        with self._own_driver().in_use():
            array = download(self, self._own_driver())
        return array if dtype is None else array.astype(dtype, copy=False)

    def _exported(self) -> int:
        if isinstance(self._address, Buffer):
            self._address.is_exported = True
        return int(self._address)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # A call has waited for its kernels, so there is no stream for a consumer to wait for.
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self._exported(), False),
            "strides": None,
            "stream": None,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._own_driver().dlpack_device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        driver, source = self._own_driver(), self
        if dl_device is not None and tuple(dl_device) != driver.dlpack_device:
            if tuple(dl_device) != (CPU, 0) or copy is False:
                raise BufferError(
                    f"the array is on the device {driver.dlpack_device}, and can only be copied "
                    f"to the CPU; got {dl_device}"
                )
            host = np.asarray(self)
            return capsule_for(host.ctypes.data, host, (CPU, 0), max_version, is_copy=True)
        if copy and self.size:
            with driver.in_use():
                buffer = driver.allocate(self.size * self.itemsize)
                driver.copy(buffer, self._address, self.size * self.itemsize)
            source = DeviceArray(buffer, self.shape, self.dtype, driver=driver)
        return capsule_for(
            source._exported(), source, driver.dlpack_device, max_version, bool(copy)
        )


class Origin(NamedTuple):
    """What keeps the memory of a view alive, and what its owner has said of it."""

    owner: Any
    is_writable: bool
    ordinal: int | None = None
    stream: int | None = None


def download(array: DeviceArray, driver: Driver) -> Array:
    """Of a result, which is C-contiguous."""
    copy = np.empty(array.shape, array.dtype)
    if copy.size:
        driver.download(copy.ctypes.data, array._address, copy.nbytes)
    return copy
