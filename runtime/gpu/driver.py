"""What running a plan needs of a device. `cuda.py` and `simulator.py` implement it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol


class DeviceError(RuntimeError):
    """A GPU is missing, or has failed."""


class Buffer(int):
    """The address of device memory, which goes back to its driver with the last reference."""

    is_exported = False
    """Whether another library has had it, and may still be working on it in another stream."""

    driver: Driver

    def __del__(self) -> None:
        self.driver.free(int(self), self.is_exported)


def owned(address: int, driver: Driver) -> Buffer:
    buffer = Buffer(address)
    buffer.driver = driver
    return buffer


class Driver(Protocol):
    """One device and one stream, which runs copies and kernels in the order they are given.

    Addresses are integers, on the host too. All but `free` and `unload` are called within `in_use`.
    """

    dlpack_device: tuple[int, int]

    def in_use(self) -> AbstractContextManager[None]:
        """Makes the device this thread's. On leaving, waits for all that was started."""

    def load(self, code: Any, names: Sequence[str]) -> tuple[Any, dict[str, Any]]:
        """A module, and its kernels by name."""

    def unload(self, module: Any) -> None:
        """May be called by the garbage collector, on any thread."""

    def launch(
        self, kernel: Any, grid: Sequence[int], block: Sequence[int], parameters: Sequence[int]
    ) -> None:
        """Each parameter is given as its bits."""

    def allocate(self, length: int) -> Buffer:
        """At least 16-byte aligned, or a MemoryError."""

    def free(self, address: int, is_exported: bool) -> None:
        """May be called by the garbage collector, on any thread."""

    def borrow(self, address: int, length: int, stream: int | None) -> None:
        """Prepares to use another library's memory, after the work that is in its `stream`."""

    def upload(self, address: int, source: int, length: int) -> None: ...

    def download(self, target: int, address: int, length: int) -> None: ...

    def copy(self, address: int, source: int, length: int) -> None: ...

    def zero(self, address: int, length: int) -> None: ...
