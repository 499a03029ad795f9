"""Lets unsigned arrays in `out=` take results whose integers have no sign in the IR."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .cpu.program import HostProgram
from .gpu.arrays import DeviceArray
from .gpu.outputs import DeviceOutputs
from .gpu.program import DeviceProgram
from .outputs import Outputs
from .signature import ArraySpec


def as_results(
    outputs: Sequence[Any], specs: Sequence[ArraySpec], program: HostProgram | DeviceProgram
) -> list[Any]:
    """`outputs`, with a signed view in the place of each such array. The launch checks them all."""
    as_target = (Outputs if isinstance(program, HostProgram) else DeviceOutputs)._target
    targets = list(outputs)
    for number, (value, spec) in enumerate(zip(outputs, specs, strict=False)):
        if spec.dtype.kind != "i":
            continue
        array = as_target(value, f"out[{number}]" if len(outputs) > 1 else "out")
        if isinstance(array, np.ndarray | DeviceArray) and spec.is_signed_form_of(array.dtype):
            targets[number] = _view(array, spec.dtype)
    return targets


def _view(array: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(array, np.ndarray):
        return array.view(dtype.newbyteorder(array.dtype.byteorder))
    owners = {"driver": array._driver, "origin": array._origin}
    return DeviceArray(array._address, array.shape, dtype, array.strides, **owners)
