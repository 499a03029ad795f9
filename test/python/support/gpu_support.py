"""Checks that every program of a GPU test gets: both thread orders, and NVIDIA's assembler."""

import importlib.util
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from linfuse.passes.gpu.emit_ptx import PTX, emit_ptx
from linfuse.passes.pipelines import PIPELINES
from linfuse.passes.rewriting import walk
from linfuse.runtime.gpu.program import DeviceProgram

CHIPS = ("sm_80", "sm_90")

_assembled = set()


class OnDevice:
    """Host memory that the simulator takes for another library's device array."""

    def __init__(self, array, **changes):
        if os.environ.get("LINFUSE_TARGET") == "cuda":
            pytest.skip("a real GPU cannot read the host's memory")
        self.array, self.__cuda_array_interface__ = array, array.__array_interface__ | changes


def ptxas():
    """None where NVIDIA has no wheel."""
    spec = importlib.util.find_spec("nvidia")
    folders = spec.submodule_search_locations if spec else []
    return next((path for top in folders for path in Path(top).glob("*/bin/ptxas")), None)


def assemble(ptx):
    """Fails if ptxas does, or if it spills a register."""
    if ptxas() is None:
        pytest.skip("NVIDIA's ptxas is not installed")
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "kernels.ptx").write_text(ptx)
        for chip in CHIPS:
            command = [ptxas(), "--verbose", f"--gpu-name={chip}", "kernels.ptx"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            spills = re.findall(r"(\d+) bytes spill", done.stderr)
            assert len(spills) >= 2 * ptx.count(".entry") > 0, done.stderr
            assert set(spills) == {"0"}, f"spills for {chip}:\n{done.stderr}"


def assemble_new_kernels(module):
    """A pass on NVVM. Many programs share kernels, such as the check of boundaries."""
    copy = module.clone(ip=False)
    kernels = [op for op in walk(copy, "llvm.func") if "nvvm.kernel" in op.attributes]
    is_new = False
    for kernel in kernels:
        text = re.sub(r"@\w+?_\d+", "@", kernel.get_asm(use_local_scope=True))
        if text in _assembled:
            kernel.erase()
        else:
            is_new = True
            _assembled.add(text)
    if is_new:
        emit_ptx(copy)
        assemble(copy.attributes[PTX].value)


def _memory_of(array):
    return array if isinstance(array, np.ndarray) else array._origin.owner.array


def simulate(monkeypatch):
    """Makes `cuda-sim` the target, with both checks."""
    monkeypatch.setenv("LINFUSE_TARGET", "cuda-sim")
    stages, launch = PIPELINES["cuda-sim"], DeviceProgram.launch
    if ptxas():
        monkeypatch.setitem(stages, "simulated", [assemble_new_kernels, *stages["simulated"]])

    def in_both_orders(program, arrays, out, *more):
        written = [_memory_of(arrays[number]) for number in program._signature.written]
        before = list(map(np.copy, written))
        monkeypatch.setenv("LINFUSE_SIM_ORDER", "backward")
        try:
            backward = list(map(np.array, [*written, *launch(program, arrays, None)]))
        except Exception as error:
            backward = error
        for array, old in zip(written, before, strict=True):
            array[...] = old
        monkeypatch.setenv("LINFUSE_SIM_ORDER", "forward")
        try:
            forward = launch(program, arrays, out, *more)
        except Exception as error:
            assert out is not None or type(backward) is type(error), backward
            raise
        assert not isinstance(backward, Exception), backward
        for a, b in zip(backward, [*written, *(forward if out is None else ())], strict=False):
            assert a.tobytes() == np.asarray(b).tobytes(), "the order of the threads matters"
        return forward

    monkeypatch.setattr(DeviceProgram, "launch", in_both_orders)
