"""TVM: TOPI's operators, with the outer loop parallel.

It runs the rows of one operator only. The others need hours of tuning or a schedule written by
hand, and without either they would say nothing about TVM. It refuses arrays that are not aligned to
64 bytes, so its inputs are copied before the clock starts, which is in its favour.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import tvm
from tvm import te, topi

from . import Case, Ways


def _one_hot(indices: Any, depth: int) -> Any:
    on, off = (tvm.runtime.const(value, "float32") for value in (1, 0))
    return topi.one_hot(indices, on, off, depth, axis=-1, dtype="float32")


TOPI = SimpleNamespace(
    bucketize=lambda x, edges: topi.searchsorted(edges, x), one_hot=_one_hot, repeat=topi.repeat
)


def _in_parallel(function: Any) -> Any:
    schedule = tvm.s_tir.Schedule(function)
    [block] = schedule.get_child_blocks(schedule.get_sblock("root"))
    outer, *_ = schedule.get_loops(block)
    schedule.parallel(outer)
    return schedule.mod


def ways(case: Case) -> Ways:
    operator = case.name.partition("-")[0]
    if not hasattr(TOPI, operator):
        return
    parameters = [te.placeholder(array.shape, array.dtype.name) for array in case.inputs]
    module = te.create_prim_func([*parameters, case.program(TOPI, *parameters)])
    if operator != "bucketize":  # TOPI writes that as finished loops, which take no schedule.
        module = _in_parallel(module)
    host = {"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()}
    kernel = tvm.compile(module, target=host).jit()["main"]
    aligned = [tvm.runtime.tensor(array) for array in case.inputs]
    shape, dtype = case.wanted.shape, case.wanted.dtype.name

    def way() -> Any:
        out = tvm.runtime.empty(shape, dtype)
        kernel(*aligned, out)
        return np.from_dlpack(out)

    yield way
