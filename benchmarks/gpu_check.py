"""Checks linfuse's kernels on a GPU, and times them beside PyTorch and a copy on the device.

`gpu_kit.py` writes the folder that this runs in. It needs NumPy and cuda-bindings, and uses
PyTorch if that is installed. It exits with 1 if a result is wrong, and with 2 without a GPU.
"""

import argparse
import functools
import importlib
import json
import math
import re
import statistics
import sys
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from launching import cuda
from launching.driver import DeviceError
from launching.executor import CheckFailed, Executor, View
from workloads import NUMPY, Array, Workload, is_within, workloads

PROGRAMS = Path(__file__).parent / "programs"
KIT_VERSION = 1


class Watched(cuda.Cuda):  # type: ignore[misc]
    """Notes which kernels are launched, and while `events` is a list, when each starts and ends."""

    def __init__(self, ordinal: int) -> None:
        super().__init__(ordinal)
        self.spoils = False
        """Whether new buffers get garbage. A reused one may hold the right answer already."""
        self.launched: set[int] = set()
        self.events: list[Any] | None = None

    def allocate(self, length: int) -> Any:
        buffer = super().allocate(length)
        if self.spoils:
            cuda.call("cuMemsetD8Async", buffer, 0xCB, length, cuda.LEGACY_STREAM)
        return buffer

    def mark(self) -> None:
        if self.events is not None:
            self.events.append(cuda.call("cuEventCreate", 0))
            cuda.call("cuEventRecord", self.events[-1], cuda.LEGACY_STREAM)

    def launch(self, kernel: Any, *arguments: Any) -> None:
        self.launched.add(int(kernel))
        self.mark()
        super().launch(kernel, *arguments)
        self.mark()

    def device_seconds(self, work: Callable[[], Any]) -> float:
        events = self.events = []
        with self.in_use():
            work()
            cuda.call("cuStreamSynchronize", cuda.LEGACY_STREAM)
            pairs = zip(events[::2], events[1::2], strict=True)
            milliseconds = sum(cuda.call("cuEventElapsedTime", *pair) for pair in pairs)
            for event in events:
                cuda.call("cuEventDestroy", event)
        self.events = None
        return float(milliseconds) / 1e3


class Program:
    def __init__(self, name: str, driver: Watched) -> None:
        self.name, self._driver = name, driver
        self.described = json.loads((PROGRAMS / f"{name}.json").read_text("utf-8"))
        if (version := self.described["version"]) != KIT_VERSION:
            raise ValueError(f"{name}.json must have version {KIT_VERSION}, got {version}")
        ptx = (PROGRAMS / f"{name}.ptx").read_text("utf-8")
        with driver.in_use():
            self.executor = Executor(self.described["plan"], ptx, driver)
        self.texts = {
            kernel: re.sub(rf"{kernel}|\$L__BB\d+", "", text)
            for kernel, text in re.findall(r"\.entry (\w+)(.*?)^}$", ptx, re.DOTALL | re.MULTILINE)
        }
        """Each kernel's PTX without its name: programs share kernels."""
        self._buffers: list[int] = []

    def placed(self, arrays: Sequence[Array], shift: int = 0) -> list[View]:
        """On the device, `shift` elements past an aligned address."""
        views, self._buffers = [], []
        with self._driver.in_use():
            for array in arrays:
                self._buffers.append(self._driver.allocate(array.nbytes + 8 * (shift + 1)))
                address = self._buffers[-1] + shift * array.itemsize
                self._driver.upload(address, array.ctypes.data, array.nbytes)
                views.append(
                    View(address, array.shape, [s // array.itemsize for s in array.strides])
                )
        return views

    def result(self, views: Sequence[View], dtype: np.dtype[Any], shift: int = 0) -> Array:
        def provide(number: int, shape: tuple[int, ...]) -> int:
            self._buffers.append(self._driver.allocate((math.prod(shape) + 2) * dtype.itemsize))
            return self._buffers[-1] + shift * dtype.itemsize

        self._driver.spoils = True
        try:
            with self._driver.in_use():
                [(buffer, shape)] = self.executor.run(views, provide)
                array = np.empty(shape, dtype)
                self._driver.download(array.ctypes.data, buffer, array.nbytes)
        finally:
            self._driver.spoils = False
        return array

    def passes(self) -> bool:
        """On its stored inputs, both where 16-byte accesses can be used and where they cannot."""
        stored = dict(np.load(PROGRAMS / f"{self.name}.npz"))
        wanted, failure = stored.pop("wanted"), self.described["failure"]
        for shift in (0, 1):
            try:
                got = self.result(self.placed(list(stored.values()), shift), wanted.dtype, shift)
            except CheckFailed as error:
                if list(error.args) != failure:
                    return False
            else:
                if failure or not agree(got, wanted, self.described["tolerance"]):
                    return False
        return True


def agree(got: Array, wanted: Array, tolerance: float) -> bool:
    if tolerance:
        return is_within(got, wanted, tolerance)
    if got.shape != wanted.shape or wanted.dtype.kind != "f":
        return bool(np.array_equal(got, wanted))
    same = (got == wanted) & (np.signbit(got) == np.signbit(wanted))
    return bool((same | (np.isnan(got) & np.isnan(wanted))).all())


def median_seconds(call: Callable[[], Any], rounds: int) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=rounds + 1)[1:])


def torch_seconds(workload: Workload, inputs: Sequence[Array], rounds: int) -> float | None:
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    if not torch.cuda.is_available():
        return None

    def one_hot(ids: Any, depth: int) -> Any:
        """`functional.one_hot` gives int64, which would need a second pass to convert."""
        return torch.zeros((len(ids), depth), device=ids.device).scatter_(1, ids[:, None], 1.0)

    xp = SimpleNamespace(
        bucketize=torch.bucketize,
        one_hot=one_hot,
        repeat=torch.repeat_interleave,
        sum=lambda x, axis: torch.sum(x, axis),
        max=lambda x, axis: torch.amax(x, axis),
        exp=torch.exp,
        log=torch.log,
    )
    tensors = [torch.from_numpy(array).cuda() for array in inputs]
    return median_seconds(
        lambda: (workload.program(xp, *tensors), torch.cuda.synchronize()), rounds
    )


def timed_row(program: Program, workload: Workload, driver: Watched, rounds: int) -> list[str]:
    inputs = workload.inputs()
    wanted, views = workload.program(NUMPY, *inputs), program.placed(inputs)
    is_right = workload.agrees(program.result(views, wanted.dtype), wanted)

    def call() -> None:
        with driver.in_use():
            program.executor.run(views)

    def on_device(work: Callable[[], Any]) -> float:
        return statistics.median(driver.device_seconds(work) for _ in range(rounds))

    # A copy that reads and writes as many bytes as the program must.
    half = (wanted.nbytes + sum(array.nbytes for array in inputs)) // 2
    with driver.in_use():
        source, target = driver.allocate(half), driver.allocate(half)

    def copy() -> None:
        driver.mark()
        driver.copy(target, source, half)
        driver.mark()

    whole, kernels = (
        median_seconds(call, rounds),
        on_device(functools.partial(program.executor.run, views)),
    )
    peer = torch_seconds(workload, inputs, rounds)
    return [
        program.name,
        "right" if is_right else "WRONG",
        f"{1e6 * whole:.0f}",
        f"{1e6 * kernels:.0f}",
        "" if peer is None else f"{peer / whole:.2f}",
        f"{on_device(copy) / kernels:.0%}",
    ]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=int, default=0, help="the number of the GPU")
    parser.add_argument("--rounds", type=int, default=30, help="of each timing; 0 only checks")
    parser.add_argument("--shrink", type=int, default=1, help="divides the timed sizes")
    options = parser.parse_args(arguments)
    try:
        driver = Watched(options.device)
    except DeviceError as error:
        print(error, file=sys.stderr)
        return 2
    programs, wrong = {}, []
    for name in sorted(path.stem for path in PROGRAMS.glob("*.json")):
        try:
            programs[name] = Program(name, driver)
            verdict = "right" if programs[name].passes() else "WRONG"
        except (DeviceError, MemoryError) as error:
            verdict = f"FAILED: {error}"
        print(f"{name}: {verdict}", flush=True)
        wrong += [] if verdict == "right" else [name]
    kernels = [
        (f"{name}:{kernel}", program.texts[kernel], int(handle) in driver.launched)
        for name, program in programs.items()
        for kernel, handle in program.executor.kernels.items()
    ]
    checked = {text for _, text, was_launched in kernels if was_launched}
    wrong += [f"{name} (never launched)" for name, text, _ in kernels if text not in checked]
    print(f"{driver.name}: {len(checked)} different kernels were checked.")
    if options.rounds and not wrong:
        print("\n| program | result | call, µs | kernels, µs | PyTorch / call | copy / kernels |")
        print("|---|---|--:|--:|--:|--:|")
        for name, workload in workloads(0, options.shrink).items():
            row = timed_row(programs[name], workload, driver, options.rounds)
            print("|", " | ".join(row), "|", flush=True)
            wrong += [name] if "WRONG" in row else []
    if wrong:
        print("Wrong:", ", ".join(dict.fromkeys(wrong)))
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
