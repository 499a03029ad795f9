"""Arrays that touch a guard page, so that a stray access ends the process."""

import ctypes
import mmap

import numpy as np

from linfuse.runtime.inputs.arrays import span_of

_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

FILLER = 0xA5
"""In every byte around and between the elements."""


def _protect(address, length, protection):
    if _mprotect(address, length, protection):
        raise OSError(ctypes.get_errno(), "mprotect failed")


def guarded(array, at_end, writable=False):
    """A copy with the same strides, whose last byte or else first one borders on a guard page."""
    start, length = span_of(array)
    page = mmap.PAGESIZE
    room = -(-length // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    memory[page:-page] = FILLER
    offset = page + (room - length if at_end else 0) - start
    copy = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
    copy[...] = array
    _protect(memory.ctypes.data, memory.size, 0)
    _protect(memory.ctypes.data + page, room, mmap.PROT_READ | mmap.PROT_WRITE * writable)
    copy.flags.writeable = writable
    return copy


def unguard(array):
    """Makes all the memory around a `guarded` array accessible."""
    _protect(array.base.ctypes.data, array.base.size, mmap.PROT_READ | mmap.PROT_WRITE)


def blank(shape, dtype, at_end):
    """A guarded array for `out=`, in which an element that is not written stands out."""
    filled = np.full((*shape, dtype.itemsize), FILLER, np.uint8).view(dtype).reshape(shape)
    return guarded(filled, at_end, writable=True)


def memory_around(array):
    """All bytes between the guard pages of a `guarded` array."""
    return array.base[mmap.PAGESIZE : -mmap.PAGESIZE]


def margins_are_intact(array):
    """Whether the bytes on the unguarded side of a `blank` are as they were."""
    memory, page = array.base, mmap.PAGESIZE
    start = array.ctypes.data - memory.ctypes.data
    margins = memory[page:start], memory[start + array.nbytes : -page]
    return all(np.all(margin == FILLER) for margin in margins)
