"""The memory limit: all cores read the inputs once, and write the output once into warm memory.

It computes nothing and allocates nothing, so its result is not checked.
"""

import numpy as np
from numba import njit, prange
from workloads import Array

from . import Case, Ways

NOT_BOUND_BY_MEMORY = ("matmul-1024", "call-64")


@njit(parallel=True)
def _stream(inputs: tuple[Array, ...], out: Array) -> Array:
    # What is written depends on all that is read, so that LLVM can drop neither.
    checksum = 0
    for words in inputs:
        for n in prange(len(words)):
            checksum += words[n]
    for n in prange(len(out)):
        out[n] = checksum
    return out


def ways(case: Case) -> Ways:
    if case.name not in NOT_BOUND_BY_MEMORY:
        inputs = tuple(array.ravel().view(np.int32) for array in case.inputs)
        out = case.wanted.flatten().view(np.int32)
        yield lambda: _stream(inputs, out)
