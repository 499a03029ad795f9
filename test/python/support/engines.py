"""Calls a module from the pipeline "cpu-memref" with nothing but upstream's ExecutionEngine."""

import ctypes

import numpy as np
import reference
from mlir import ir, runtime
from mlir.execution_engine import ExecutionEngine

import linfuse as lf

libc = ctypes.CDLL(None)


def engine_for(text, opt_level=2):
    with ir.Context():
        module = ir.Module.parse(text)
        lf.passes.run(module, "cpu-memref")
        return ExecutionEngine(module, opt_level=opt_level)


def descriptor_type(rank, dtype):
    element = runtime.as_ctype(np.dtype(dtype))
    if rank:
        return runtime.make_nd_memref_descriptor(rank, element)
    return runtime.make_zero_d_memref_descriptor(element)


def passed(value):
    """An array, a descriptor or a scalar of ctypes, as `invoke` takes it."""
    if isinstance(value, np.ndarray):
        value = runtime.get_ranked_memref_descriptor(value)
    pointer = ctypes.pointer(value)
    return ctypes.pointer(pointer) if isinstance(value, ctypes.Structure) else pointer


def error_of(engine, name="main"):
    message = ctypes.c_char_p()
    engine.invoke(f"{name}_error", ctypes.pointer(message))
    return message.value and message.value.decode()


def taken(descriptor, dtype):
    """A copy of a result, whose memory goes to libc's `free`."""
    shape = tuple(getattr(descriptor, "shape", ()))
    length = int(np.prod(shape)) * np.dtype(dtype).itemsize
    array = np.frombuffer(ctypes.string_at(descriptor.aligned, length), dtype).reshape(shape)
    libc.free(ctypes.c_void_p(descriptor.allocated))
    return array


def record_of(results):
    """The struct of descriptors r0, r1 and so on, for these ranks and dtypes."""
    fields = [(f"r{k}", descriptor_type(*result)) for k, result in enumerate(results)]
    return type("Results", (ctypes.Structure,), {"_fields_": fields})()


def invoke(engine, results, *arguments, name="main"):
    """`results` has the rank and the dtype of each. Gives the arrays, and the error or None."""
    record = record_of(results)
    engine.invoke(name, *map(passed, [record] * bool(results) + list(arguments)))
    arrays = [taken(getattr(record, f"r{k}"), dtype) for k, (_, dtype) in enumerate(results)]
    return arrays, error_of(engine, name)


def assert_arrays(got, wanted):
    for each, other in zip(got, wanted, strict=True):
        reference.assert_same(each, other)
