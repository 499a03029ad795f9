"""The CUDA driver, through NVIDIA's `cuda-bindings`.

It works in a device's primary context, which PyTorch, CuPy and JAX use too, and in the legacy
default stream. Nothing here is imported or initialized before the first call on a GPU.
"""

import contextlib
import ctypes
import functools
import importlib
import os
import struct
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from .driver import Buffer, DeviceError, owned

OLDEST_CAPABILITY, OLDEST_DRIVER = 8, 12010
"""The kernels are PTX 8.1, which came with CUDA 12.1, for sm_80."""

SPARE_SHARE = 8
"""Freed memory is kept for reuse up to this part of the device's: `cuMemAlloc` and `cuMemFree`
each take longer than most kernels, and the latter waits for the whole device."""

LEGACY_STREAM = 1
_DLPACK_CUDA = 2


@functools.cache
def _api() -> Any:
    try:
        api = importlib.import_module("cuda.bindings.driver")
    except ImportError as error:
        raise DeviceError(
            "the target 'cuda' needs the package cuda-bindings: pip install 'cuda-bindings>=12.8'. "
            "The target 'cuda-sim' runs without it"
        ) from error
    try:
        _checked(api, "cuInit", 0)
    except DeviceError as error:
        raise DeviceError(
            "the target 'cuda' needs an NVIDIA driver and a GPU, and starting the driver failed: "
            f"{error}. The target 'cuda-sim' runs without them"
        ) from error
    if (version := _checked(api, "cuDriverGetVersion")) < OLDEST_DRIVER:
        raise DeviceError(
            "the NVIDIA driver must support CUDA 12.1, "
            f"but supports {version // 1000}.{version % 1000 // 10}"
        )
    return api


def _checked(api: Any, name: str, *arguments: Any) -> Any:
    try:
        status, *results = getattr(api, name)(*arguments)
    except (RuntimeError, OSError) as error:  # The driver, or this function of it, is missing.
        raise DeviceError(f"{name} cannot be called: {error}") from error
    if not status:
        return results[0] if results else None
    failure = MemoryError if status == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY else DeviceError
    raise failure(f"{name} gave {getattr(status, 'name', status)}")


def call(name: str, *arguments: Any) -> Any:
    """Calls a function of the driver, and raises unless its status is success."""
    if _is_inherited:
        raise DeviceError("CUDA cannot be used in the child of a fork; start it with 'spawn'")
    return _checked(_api(), name, *arguments)


_is_inherited = False


def _after_fork() -> None:
    global _is_inherited
    _is_inherited = bool(_api.cache_info().currsize)


os.register_at_fork(after_in_child=_after_fork)


def ordinal_at(address: int) -> int:
    """The device that holds an address."""
    wanted = _api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    try:
        return int(call("cuPointerGetAttribute", wanted, address))
    except DeviceError as error:
        raise ValueError(f"its address {address:#x} is not device memory: {error}") from None


def _rounded(length: int) -> int:
    """Eight sizes for each power of two, so that a batch of nearly the same size finds a block."""
    step = max(512, 1 << max(length.bit_length() - 4, 0))
    return -(-length // step) * step


class _Current:
    """Makes a context this thread's, within a `with`."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __enter__(self) -> None:
        call("cuCtxPushCurrent", self._context)

    def __exit__(self, *_: object) -> None:
        call("cuCtxPopCurrent")


def _parameter_space(count: int) -> tuple[struct.Struct, Any, int]:
    """The driver takes a pointer to each parameter, and reads as many low bytes as that has."""
    words = (ctypes.c_uint64 * (2 * count))()
    start = ctypes.addressof(words)
    words[count:] = list(range(start, start + 8 * count, 8))
    return struct.Struct(f"{count}Q"), words, start + 8 * count if count else 0


class Cuda:
    def __init__(self, ordinal: int) -> None:
        if ordinal >= (count := call("cuDeviceGetCount")):
            raise DeviceError(f"there is no GPU number {ordinal}: the driver has {count}")
        device, attributes = call("cuDeviceGet", ordinal), _api().CUdevice_attribute
        wanted = attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        if (major := call("cuDeviceGetAttribute", wanted, device)) < OLDEST_CAPABILITY:
            raise DeviceError(
                f"the GPU must have compute capability {OLDEST_CAPABILITY}.0 or later, "
                f"but number {ordinal} has {major}.x"
            )
        self.dlpack_device = (_DLPACK_CUDA, ordinal)
        self.name = call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        self.current = _Current(call("cuDevicePrimaryCtxRetain", device))
        self._parameter_space = functools.cache(_parameter_space)
        self._spare_limit = call("cuDeviceTotalMem", device) // SPARE_SHARE
        self._lock, self._depth = threading.RLock(), 0
        self._lengths: dict[int, int] = {}
        self._spare: dict[int, list[int]] = {}
        self._spare_bytes = self._freed_bytes = 0
        self._freed: deque[tuple[int, bool]] = deque()
        self._unloaded: deque[Any] = deque()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with self.current, self._lock:
            self._depth += 1
            try:
                while self._unloaded:
                    call("cuModuleUnload", self._unloaded.popleft())
                yield
                self._take_back()
            finally:
                self._depth -= 1
                call("cuStreamSynchronize", LEGACY_STREAM)

    def load(self, code: str, names: Sequence[str]) -> tuple[Any, dict[str, Any]]:
        log, option = bytearray(4096), _api().CUjit_option
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            module = call("cuModuleLoadDataEx", code.encode() + b"\0", 2, options, [log, len(log)])
        except DeviceError as error:
            text = log.partition(b"\0")[0].decode(errors="replace")
            raise DeviceError(f"{error}\n{text}".strip()) from None
        return module, {name: call("cuModuleGetFunction", module, name.encode()) for name in names}

    def unload(self, module: Any) -> None:
        self._unloaded.append(module)

    def launch(
        self, kernel: Any, grid: Sequence[int], block: Sequence[int], parameters: Sequence[int]
    ) -> None:
        form, words, pointers = self._parameter_space(len(parameters))
        form.pack_into(words, 0, *parameters)
        call("cuLaunchKernel", kernel, *grid, *block, 0, LEGACY_STREAM, pointers, 0)

    def allocate(self, length: int) -> Buffer:
        self._take_back()
        length = _rounded(length)
        if self._spare.get(length):
            self._spare_bytes -= length
            return owned(self._spare[length].pop(), self)
        try:
            address = self._new(length)
        except MemoryError:
            self._trim(0)
            address = self._new(length)
        self._lengths[address] = length
        return owned(address, self)

    def _new(self, length: int) -> int:
        with contextlib.suppress(MemoryError):
            if length < 1 << 63:
                return int(call("cuMemAlloc", length))
        raise MemoryError(f"{length} bytes cannot fit in the GPU's free memory")

    def free(self, address: int, is_exported: bool) -> None:
        """Queues the block. Beyond the limit it is released now, unless a call is under way."""
        self._freed_bytes += self._lengths[address]
        self._freed.append((address, is_exported))
        if not sys.is_finalizing() and self._lock.acquire(blocking=False):
            try:
                if not self._depth and self._spare_bytes + self._freed_bytes > self._spare_limit:
                    with contextlib.suppress(DeviceError), self.in_use():
                        pass
            finally:
                self._lock.release()

    def empty_pool(self) -> int:
        """Frees all that is kept for reuse, and returns its bytes."""
        with self.in_use():
            before = sum(self._lengths.values())
            self._take_back()
            self._trim(0)
            return before - sum(self._lengths.values())

    def _take_back(self) -> None:
        """Our own stream is in order, so only what another library had needs waiting for."""
        if not self._freed:
            return
        self._freed_bytes = 0
        freed = dict([self._freed.popleft() for _ in range(len(self._freed))])
        if any(freed.values()):
            call("cuCtxSynchronize")
        for address in freed:
            length = self._lengths[address]
            self._spare[length] = [*self._spare.pop(length, ()), address]
            self._spare_bytes += length
        self._trim(self._spare_limit)

    def _trim(self, limit: int) -> None:
        """Frees the sizes that have gone unused for longest."""
        if self._spare_bytes > limit:
            call("cuStreamSynchronize", LEGACY_STREAM)
        while self._spare_bytes > limit:
            for address in self._spare.pop(next(iter(self._spare))):
                self._spare_bytes -= self._lengths.pop(address)
                call("cuMemFree", address)

    def borrow(self, address: int, length: int, stream: int | None) -> None:
        if stream not in (None, LEGACY_STREAM):
            call("cuStreamSynchronize", stream)

    def upload(self, address: int, source: int, length: int) -> None:
        call("cuMemcpyHtoD", address, source, length)

    def download(self, target: int, address: int, length: int) -> None:
        call("cuMemcpyDtoH", target, address, length)

    def copy(self, address: int, source: int, length: int) -> None:
        call("cuMemcpyDtoDAsync", address, source, length, LEGACY_STREAM)

    def zero(self, address: int, length: int) -> None:
        call("cuMemsetD8Async", address, 0, length, LEGACY_STREAM)


_devices: dict[int, Cuda] = {}


def empty_pools() -> int:
    """For each device that is open. Those that a fork has inherited are the parent's."""
    return 0 if _is_inherited else sum(device.empty_pool() for device in list(_devices.values()))


def cuda(ordinal: int | None = None) -> Cuda:
    """A GPU's driver: by default, that of this thread's current context, or else the first."""
    if ordinal is None:
        ordinal = int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0
    return _devices.get(ordinal) or _devices.setdefault(ordinal, Cuda(ordinal))
