"""The driver of the target `cuda-sim`: runs kernels on the CPU, and reports what a GPU hides."""

import bisect
import contextlib
import ctypes
import json
import math
import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from ctypes import c_int8, c_int32, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlir import ir

from linfuse.runtime.inputs import dlpack
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.layouts import REPORT, Access, Fault, State
from linfuse.runtime.llvm.compiling import OPT_LEVEL, address_of, compile_files, linked

from .driver import Buffer, DeviceError, owned

SERVICES = tuple(
    f"sim_{name}" for name in "access extent frame lane position received shared wait".split()
)

GARBAGE = 0xCB
"""Fills fresh memory. As a float of any width it is finite, and as an integer far below 0."""

RED_ZONE = 256
"""Bytes around each buffer that are no buffer's. It is also the alignment that CUDA gives."""

# The limits of every GPU from sm_80.
MAX_BLOCK, MAX_THREADS, MAX_GRID = (1024, 1024, 64), 1024, ((1 << 31) - 1, 65535, 65535)
MAX_SHARED_BYTES, MAX_PARAMETER_BYTES = 48 << 10, 32764

_SHARED_ARENA, _MAX_RANGES = 131072, 8192  # As in simulator.mlir.
_ORDERS = ("forward", "backward")
_VERBS = {Access.READ: "reads", Access.WRITE: "writes", Access.ATOMIC: "updates"}


@dataclass(frozen=True)
class _Kernel:
    name: str
    address: int
    parameters: int
    threads: list[int] | None
    shared: list[list[int]]
    """The offset and the length of each array."""


class Code:
    """The machine code for a module that `passes.run(module, "cuda-sim")` has lowered."""

    def __init__(self, module: ir.Module) -> None:
        # Most programs are simulated on small arrays, where compiling takes longer than running.
        self._engine = linked(module, 0, simulator().services)
        described = json.loads(module.operation.attributes["linfuse.simulated"].value)
        self.kernels = {
            name: _Kernel(name, address_of(self._engine, name), **described[name])
            for name in described
        }
        if not all(kernel.address for kernel in self.kernels.values()):
            raise RuntimeError("the ExecutionEngine could not compile the module")


def _is_backward() -> bool:
    order = os.environ.get("LINFUSE_SIM_ORDER") or _ORDERS[0]
    if order not in _ORDERS:
        raise ValueError(f"LINFUSE_SIM_ORDER must be 'forward' or 'backward', got {order!r:.60}")
    return order == "backward"


def _is_readable(address: int) -> bool:
    """Asks the kernel to read a byte, which fails where reading it here would end the process."""
    ends = os.pipe()
    try:
        byte = (ctypes.c_char * 1).from_address(address)
        return os.write(ends[1], byte) == 1
    except (OSError, ValueError, OverflowError):
        return False
    finally:
        for end in ends:
            os.close(end)


class Simulator:
    dlpack_device = (dlpack.CPU, 0)
    """Its memory is the host's, and a library that took it for a GPU's would crash."""

    def __init__(self) -> None:
        self._engine = compile_files(__package__, ["simulator"], OPT_LEVEL)
        self.services = {name: address_of(self._engine, name) for name in SERVICES}
        types = (c_void_p, c_void_p, c_int64, c_int64, c_int64, c_int8, c_int64)
        self._launch = ctypes.CFUNCTYPE(c_int32, *types)(address_of(self._engine, "launch"))
        self._axes = self._global("axes", 2, 6)
        self._report = self._global("fault", len(REPORT))
        self._ranges = self._global("ranges", _MAX_RANGES, 2)
        self._range_count = self._global("range_count", 1)
        self._shared = address_of(self._engine, "shared")
        self.memory_limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        self._used = 0
        self._blocks: dict[int, tuple[int, Array]] = {}
        self._starts: list[int] = []
        self._freed: deque[int] = deque()
        self._borrowed: list[tuple[int, int]] = []

    def _global(self, name: str, *shape: int) -> Array:
        words = (c_int64 * math.prod(shape)).from_address(address_of(self._engine, name))
        return np.asarray(words).reshape(shape)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with _lock:
            outer = len(self._borrowed)
            try:
                yield
            finally:
                del self._borrowed[outer:]
                self._take_back()

    def load(self, code: Code, names: Sequence[str]) -> tuple[Any, dict[str, Any]]:
        for kernel in (code.kernels[name] for name in names):
            shared = sum(length for _, length in kernel.shared)
            if shared > MAX_SHARED_BYTES or _extent(kernel.shared) > _SHARED_ARENA:
                raise DeviceError(
                    f"a kernel can have {MAX_SHARED_BYTES} bytes of shared memory, "
                    f"but {kernel.name} has {shared}"
                )
        return code, code.kernels

    def unload(self, module: Any) -> None:
        pass

    def launch(
        self, kernel: _Kernel, grid: Sequence[int], block: Sequence[int], parameters: Sequence[int]
    ) -> None:
        _check_limits(kernel, grid, block, parameters)
        ranges = [(self._shared + at, self._shared + at + length) for at, length in kernel.shared]
        ranges += {found for address in parameters for found in self._ranges_at(address)}
        self._ranges[: len(ranges)], self._range_count[0] = np.reshape(ranges, (-1, 2)), len(ranges)
        self._axes[0] = [*block, *grid]
        self._axes[1] = [math.prod(axes[:k]) for axes in (block, grid) for k in range(3)]
        words = (ctypes.c_uint64 * len(parameters))(*parameters)
        sizes = math.prod(grid), math.prod(block), _extent(kernel.shared)
        if self._launch(kernel.address, words, *sizes, GARBAGE, _is_backward()):
            raise DeviceError(f"in the kernel {kernel.name}, {self._describe_fault(ranges)}")

    def _describe_fault(self, ranges: list[tuple[int, int]]) -> str:
        report = dict(zip(REPORT.fields, self._report.tolist(), strict=True))
        fault, who = report["fault"], f"thread {report['thread']} of block {report['block']}"
        first, second = report["first_detail"], report["second_detail"]
        if fault in (Fault.DIVERGENT_BARRIER, Fault.DIVERGENT_SHUFFLE):
            what = "barrier" if fault == Fault.DIVERGENT_BARRIER else "shuffle"
            other = "has returned" if second == State.RETURNED else "waits at another place"
            return f"there is a divergent {what}: {who} waits at it, but thread {first} {other}"
        verb = _VERBS[report["third_detail"]]
        if fault == Fault.RACE:
            other = "other threads have" if second == MAX_THREADS else f"thread {second} has"
            return f"a barrier is missing: {who} {verb} shared memory that {other} just used"
        if fault == Fault.MISALIGNED:
            return f"{who} {verb} at {first:#x}, which is not aligned to {second} bytes"
        start, end = min(ranges, key=lambda r: max(r[0] - first, first - r[1]), default=(0, 0))
        space = "a shared array" if 0 <= start - self._shared < _SHARED_ARENA else "a buffer"
        return (
            f"{who} {verb} out of bounds: {second} bytes at offset {first - start} "
            f"of {space} of {end - start} bytes"
        )

    def _ranges_at(self, address: int) -> list[tuple[int, int]]:
        own = self._starts[: bisect.bisect_right(self._starts, address)][-1:]
        ranges = [(start, start + self._blocks[start][0]) for start in own] + self._borrowed
        return [(start, end) for start, end in ranges if start <= address < end]

    def allocate(self, length: int) -> Buffer:
        self._take_back()
        if self._used + length > self.memory_limit:
            raise MemoryError(f"{length} bytes cannot fit in the simulator's memory")
        memory = np.full(length + 3 * RED_ZONE, GARBAGE, np.uint8)
        address = (memory.ctypes.data // RED_ZONE + 2) * RED_ZONE
        self._blocks[address] = length, memory
        bisect.insort(self._starts, address)
        self._used += length
        return owned(address, self)

    def free(self, address: int, is_exported: bool) -> None:
        self._freed.append(address)

    def _take_back(self) -> None:
        """Nothing is reused: an earlier result could pass for one that was never written."""
        while self._freed:
            address = self._freed.popleft()
            self._starts.remove(address)  # First, as Ctrl-C must leave no start without a block.
            self._used -= self._blocks.pop(address)[0]

    def borrow(self, address: int, length: int, stream: int | None) -> None:
        if not (_is_readable(address) and _is_readable(address + length - 1)):
            raise ValueError(
                "the target 'cuda-sim' cannot read the memory of a real GPU; pass a NumPy array"
            )
        self._borrowed.append((address, address + length))

    def _checked(self, address: int, length: int) -> int:
        if not any(address + length <= end for _, end in self._ranges_at(address)):
            raise DeviceError(f"a copy of {length} bytes at {address:#x} is out of bounds")
        return address

    def upload(self, address: int, source: int, length: int) -> None:
        ctypes.memmove(self._checked(address, length), source, length)

    def download(self, target: int, address: int, length: int) -> None:
        ctypes.memmove(target, self._checked(address, length), length)

    def copy(self, address: int, source: int, length: int) -> None:
        self.upload(address, self._checked(source, length), length)

    def zero(self, address: int, length: int) -> None:
        ctypes.memset(self._checked(address, length), 0, length)


def _extent(arrays: list[list[int]]) -> int:
    return max((start + length for start, length in arrays), default=0)


def _check_limits(
    kernel: _Kernel, grid: Sequence[int], block: Sequence[int], parameters: Sequence[int]
) -> None:
    most = min(MAX_THREADS, math.prod(kernel.threads or [MAX_THREADS]))
    problem = None
    if not all(1 <= size <= limit for size, limit in zip(grid, MAX_GRID, strict=True)):
        problem = f"its grid must be from (1, 1, 1) to {MAX_GRID}, got {tuple(grid)}"
    elif not all(1 <= size <= limit for size, limit in zip(block, MAX_BLOCK, strict=True)):
        problem = f"its block must be from (1, 1, 1) to {MAX_BLOCK}, got {tuple(block)}"
    elif math.prod(block) > most:
        problem = f"its block can have {most} threads, got {math.prod(block)}"
    elif len(parameters) != kernel.parameters:
        problem = f"it takes {kernel.parameters} parameters, got {len(parameters)}"
    elif 8 * len(parameters) > MAX_PARAMETER_BYTES:
        problem = f"it can have {MAX_PARAMETER_BYTES // 8} parameters, got {len(parameters)}"
    if problem:
        raise DeviceError(f"the kernel {kernel.name} cannot be launched: {problem}")


_lock = threading.RLock()  # The scheduler's state is global.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_simulator: Simulator | None = None


def simulator() -> Simulator:
    global _simulator
    if _simulator is None:  # Without the lock, which a fork holds while it waits for a compilation.
        new = Simulator()
        _simulator = _simulator or new
    return _simulator
