"""A stand-in for the functions of `cuda.bindings.driver`, which runs kernels on the simulator.

It holds its caller to the rules of NVIDIA's manual that linfuse relies on. Each call also goes to
the real bindings, which convert and so check its arguments before they miss the driver.
"""

import contextlib
import ctypes
import itertools
import re
import threading

from cuda.bindings import driver as real
from mlir import ir

from linfuse.passes.gpu.emit_ptx import PTX, emit_ptx
from linfuse.passes.gpu.simulate_kernels import simulate_kernels
from linfuse.passes.input.parsing import snapshot
from linfuse.runtime.gpu.simulator import Code, simulator

STATUS = real.CUresult
_NEED_NO_CONTEXT = r"cu(Init|Driver|Device|CtxPushCurrent|CtxGetCurrent|Pointer)"


class Refused(Exception):
    """Ends a call with a status."""


class FakeCuda:
    def __init__(self):
        self.calls, self.failing, self.log = [], {}, b""
        self.devices, self.capability, self.version, self.memory = 2, 9, 12040, 1 << 30
        self.buffers, self.modules = {}, {}
        self._sources, self._kernels, self._numbers = {}, {}, itertools.count(1000)
        self._stacks, self._simulator = threading.local(), simulator()

    def __getattr__(self, name):
        function = getattr(type(self), f"_{name}", None)
        if function is None:
            assert not name.startswith("cu"), f"the stand-in lacks {name}"
            return getattr(real, name)

        def call(*arguments):
            with contextlib.suppress(RuntimeError):
                getattr(real, name)(*arguments)
            self.calls.append((name, *(int(x) if isinstance(x, int) else x for x in arguments)))
            if name in self.failing:
                return (self.failing[name],)
            if not self.stack and not re.match(_NEED_NO_CONTEXT, name):
                return (STATUS.CUDA_ERROR_INVALID_CONTEXT,)
            try:
                result = function(self, *arguments)
            except Refused as refusal:
                return (refusal.args[0], None)
            return (STATUS.CUDA_SUCCESS,) if result is None else (STATUS.CUDA_SUCCESS, result)

        return call

    @property
    def stack(self):
        return self._stacks.__dict__.setdefault("contexts", [])

    def count(self, name):
        return sum(call[0] == name for call in self.calls)

    def emit_ptx(self, module):
        """The pass, which also notes the NVVM that this PTX stands for."""
        source = snapshot(module)
        emit_ptx(module)
        self._sources[module.attributes[PTX].value] = source

    def _nothing(self, *arguments):
        pass

    _cuInit = _cuCtxSynchronize = _cuStreamSynchronize = _cuEventRecord = _cuEventDestroy = _nothing

    def _cuDriverGetVersion(self):
        return self.version

    def _cuDeviceGetCount(self):
        return self.devices

    def _cuDeviceGet(self, ordinal):
        return real.CUdevice(ordinal)

    def _cuDeviceGetAttribute(self, attribute, device):
        assert attribute.name.endswith("COMPUTE_CAPABILITY_MAJOR")
        return self.capability

    def _cuDeviceGetName(self, length, device):
        return b"A stand-in".ljust(length, b"\0")

    def _cuDeviceTotalMem(self, device):
        return self.memory

    def _cuDevicePrimaryCtxRetain(self, device):
        return real.CUcontext(int(device) + 1)

    def _cuCtxPushCurrent(self, context):
        self.stack.append(int(context))

    def _cuCtxPopCurrent(self):
        return real.CUcontext(self.stack.pop())

    def _cuCtxGetCurrent(self):
        return real.CUcontext(self.stack[-1] if self.stack else 0)

    def _cuCtxGetDevice(self):
        return real.CUdevice(self.stack[-1] - 1)

    def _cuPointerGetAttribute(self, attribute, address):
        assert attribute.name.endswith("DEVICE_ORDINAL")
        for start, (_, length, context) in self.buffers.items():
            if start <= address < start + length:
                return context - 1
        raise Refused(STATUS.CUDA_ERROR_INVALID_VALUE)

    def _cuMemAlloc(self, length):
        if length == 0:
            raise Refused(STATUS.CUDA_ERROR_INVALID_VALUE)
        if length + sum(held[1] for held in self.buffers.values()) > self.memory:
            raise Refused(STATUS.CUDA_ERROR_OUT_OF_MEMORY)
        buffer = self._simulator.allocate(length)
        self.buffers[int(buffer)] = buffer, length, self.stack[-1]
        return real.CUdeviceptr(int(buffer))

    def _cuMemFree(self, address):
        del self.buffers[address]

    def _cuMemcpyHtoD(self, *arguments):
        self._simulator.upload(*arguments)

    def _cuMemcpyDtoH(self, *arguments):
        self._simulator.download(*arguments)

    def _cuMemcpyDtoDAsync(self, target, source, length, stream):
        self._simulator.copy(target, source, length)

    def _cuMemsetD8Async(self, address, byte, length, stream):
        self._simulator.zero(address, length)
        ctypes.memset(address, byte, length)

    def _cuModuleLoadDataEx(self, image, count, options, values):
        assert image.endswith(b"\0") and count == len(options) == len(values)
        if self.log:
            values[0][: len(self.log)] = self.log
            raise Refused(STATUS.CUDA_ERROR_INVALID_PTX)
        ptx, number = image[:-1].decode(), next(self._numbers)
        with ir.Context(), ir.Location.unknown():
            module = ir.Module.parse(self._sources[ptx])
            simulate_kernels(module.operation)
            self.modules[number] = ptx, Code(module), self.stack[-1]
        return real.CUmodule(number)

    def _cuModuleUnload(self, module):
        del self.modules[int(module)]

    def _cuModuleGetFunction(self, module, name):
        ptx, code, context = self.modules[int(module)]
        entry = re.search(rf"\.entry {name.decode()}\((.*?)\)", ptx, re.DOTALL)
        if entry is None:
            raise Refused(STATUS.CUDA_ERROR_NOT_FOUND)
        sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", entry[1])]
        self._kernels[number := next(self._numbers)] = code.kernels[name.decode()], sizes, context
        return real.CUfunction(number)

    def _cuLaunchKernel(self, function, *arguments):
        *extents, shared, _, pointers, extra = arguments
        kernel, sizes, context = self._kernels[int(function)]
        if context != self.stack[-1]:
            raise Refused(STATUS.CUDA_ERROR_INVALID_HANDLE)
        assert (shared, extra) == (0, 0)
        slots = (ctypes.c_void_p * len(sizes)).from_address(pointers) if sizes else ()
        words = map(ctypes.string_at, slots, sizes)
        parameters = [int.from_bytes(word, "little") for word in words]
        self._simulator.launch(kernel, extents[:3], extents[3:], parameters)

    def _cuEventCreate(self, flags):
        return real.CUevent(next(self._numbers))

    def _cuEventElapsedTime(self, start, end):
        return float(int(end) - int(start))
