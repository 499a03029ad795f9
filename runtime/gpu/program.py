"""A module that was lowered for a GPU, run on arrays that are on the host or on the device."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from mlir import ir

from linfuse.runtime.inputs.arrays import Array, span_of
from linfuse.runtime.signature import ArraySpec, Signature

from . import cuda, simulator
from .arrays import DeviceArray, Origin, download
from .driver import Driver
from .executor import CheckFailed, Executor, View
from .outputs import DeviceOutputs

MAX_SPAN = 2
"""A strided array is copied with its gaps up to this many times its size, and else without."""


def is_for_gpu(module: ir.Operation) -> bool:
    return "linfuse.chip" in module.attributes


class DeviceProgram:
    """`captured` are the last arguments of every call, and are copied to a device once."""

    def __init__(self, module: ir.Module, signature: Signature, captured: Sequence[Array]) -> None:
        attributes = module.operation.attributes
        self._is_simulated = "linfuse.simulated" in attributes
        if "linfuse.plan" not in attributes or not (
            self._is_simulated or "linfuse.ptx" in attributes
        ):
            raise ValueError(
                "module must be lowered to the end, with passes.run(module, 'cuda') or 'cuda-sim'"
            )
        self._signature, self._captured = signature, captured
        self._plan = json.loads(attributes["linfuse.plan"].value)
        self._code = (
            simulator.Code(module) if self._is_simulated else attributes["linfuse.ptx"].value
        )
        self._loaded: dict[Driver, tuple[Executor, list[DeviceArray]]] = {}

    def launch(
        self, arrays: Sequence[Any], out: Sequence[Any] | None, sites: Sequence[str] = ()
    ) -> list[Any]:
        specs = self._signature
        outputs = None if out is None else DeviceOutputs(out, specs.results)
        on_device = [x for x in arrays if isinstance(x, DeviceArray)]
        on_device += outputs.on_device if outputs else []
        driver = self._driver_for(on_device)
        with driver.in_use():
            for array in on_device:
                low, length = array._layout.span
                if array._origin and length:
                    driver.borrow(array._address + low, length, array._origin.stream)
            executor, captured = self._load(driver)
            placed = [
                _place(x, spec, driver) for x, spec in zip(arrays, specs.arguments, strict=False)
            ]
            placed += captured
            try:
                provide = partial(outputs.address_for, placed) if outputs else None
                buffers = executor.run(list(map(_view, placed)), provide)
            except CheckFailed as failure:
                raise specs.error(sites, *failure.args) from None
            for number in specs.written:
                if not isinstance(arrays[number], DeviceArray):
                    _fetch(arrays[number], placed[number], driver)
            results = [
                DeviceArray(buffer, shape, spec.dtype, driver=driver)
                for (buffer, shape), spec in zip(buffers, specs.results, strict=True)
            ]
            if outputs:
                return outputs.deliver(results, driver)
            return results if on_device else [download(result, driver) for result in results]

    def _driver_for(self, arrays: Sequence[DeviceArray]) -> Driver:
        is_simulated = self._is_simulated
        if any(
            x._driver and isinstance(x._driver, simulator.Simulator) != is_simulated for x in arrays
        ):
            raise ValueError(
                "the targets 'cuda' and 'cuda-sim' cannot read each other's arrays; "
                "convert them with numpy.asarray"
            )
        if is_simulated:
            return simulator.simulator()
        ordinals = {number for number in map(_ordinal_of, arrays) if number is not None}
        if len(ordinals) > 1:
            raise ValueError(
                f"the arrays must be on one GPU, got those numbered {sorted(ordinals)}"
            )
        return cuda.cuda(*ordinals)

    def _load(self, driver: Driver) -> tuple[Executor, list[DeviceArray]]:
        if driver not in self._loaded:
            captured = [_upload(array, driver) for array in self._captured]
            self._loaded[driver] = Executor(self._plan, self._code, driver), captured
        return self._loaded[driver]


def _ordinal_of(array: DeviceArray) -> int | None:
    if array._origin is None:
        return array.__dlpack_device__()[1]
    known = array._origin.ordinal
    return cuda.ordinal_at(array._address) if known is None and array.size else known


def _view(array: DeviceArray) -> View:
    return View(array._address, array.shape, array._layout.steps)


def _place(array: Array | DeviceArray, spec: ArraySpec, driver: Driver) -> DeviceArray:
    if isinstance(array, DeviceArray):
        return array
    if span_of(array)[1] > MAX_SPAN * array.nbytes and spec.reads(dense := np.array(array)):
        array = dense
    return _upload(array, driver)


def _fetch(array: Array, placed: DeviceArray, driver: Driver) -> None:
    """Brings an update back to the host. The gaps of a strided array stay as they are."""
    low, length = span_of(placed)
    if length and array.flags.forc:
        driver.download(array.ctypes.data, placed._address, length)
    elif length:
        span = np.empty(length, np.uint8)
        driver.download(span.ctypes.data, placed._address + low, length)
        array[...] = np.ndarray(array.shape, array.dtype, span, -low, placed.strides)


def _upload(array: Array, driver: Driver) -> DeviceArray:
    low, length = span_of(array)
    buffer = driver.allocate(length) if length else 0
    if length:
        driver.upload(buffer, array.ctypes.data + low, length)
    origin = Origin(buffer, is_writable=False)
    return DeviceArray(buffer - low, array.shape, array.dtype, array.strides, origin=origin)
