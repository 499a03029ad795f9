"""Whether two arrays share memory: by their addresses, or as two maps of one file.

The dispatcher compares addresses only. `Node.ONE_OWNER` makes it leave to Python each call in which
that may not be enough.
"""

import ctypes
import mmap
import os
import sys
import weakref
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, Strided, span_of

OVERLAP_WORK: Any = 100_000
"""Steps of NumPy's search for a shared element, about a millisecond. Slices take a few."""

MAPS, PAGES = "/proc/self/maps", "/proc/self/pagemap"

_PRESENT, _OF_A_FILE = 1 << 63, 1 << 61
"""Bits of a page's entry in PAGES."""


class _Mapping(NamedTuple):
    file: Hashable
    origin: int
    """The address that the file's first byte would have."""
    addresses: range
    writes_through: bool
    """False if it is copy-on-write. Such a map still shows what others write to the file."""


_known = weakref.WeakKeyDictionary[mmap.mmap, _Mapping]()
"""Reading MAPS takes a millisecond."""


def may_share_memory(a: Array, b: Array) -> bool:
    """Whether writing to either may change the other. Exact, unless that takes too long."""
    return may_change(a, b) or may_change(b, a)


def may_change(written: Array, read: Array) -> bool:
    """Whether writing to the first may change the second."""
    try:
        return bool(np.shares_memory(*comparable(written, read), max_work=OVERLAP_WORK))
    except np.exceptions.TooHardError:
        return True


def comparable(written: Array, read: Array) -> tuple[Array, Array]:
    """Two arrays whose addresses meet where writing to the first changes the second.

    For two maps of one file those are positions in the file, so they must never be read.
    """
    if (owner := owner_of(written)) is None or (other := owner_of(read)) is None or owner is other:
        return written, read
    if not (written.size and read.size):
        return written, read
    if not (_may_be_in_a_file(written, owner) and _may_be_in_a_file(read, other)):
        return written, read
    first, second = _mapping_of(written, owner), _mapping_of(read, other)
    if first is None or second is None or first.file != second.file or not first.writes_through:
        return written, read
    return (  # A page further on, as the address 0 is none.
        at_address(written, written.ctypes.data - first.origin + mmap.PAGESIZE),
        at_address(read, read.ctypes.data - second.origin + mmap.PAGESIZE),
    )


def at_address(array: Strided, address: int) -> Array:
    """One that is laid out like `array` from that address, and must never be read."""
    first: Any = (ctypes.c_char * array.itemsize).from_address(address)
    start: Array = np.frombuffer(first, f"V{array.itemsize}")
    return np.lib.stride_tricks.as_strided(start, array.shape, array.strides, writeable=False)


def owner_of(array: Any) -> Any:
    """What an array has its memory from. None if NumPy has allocated that."""
    return _lenders(array)[-1]


def _lenders(value: Any) -> list[Any]:
    chain = [value]
    while True:
        if isinstance(value, memoryview):
            value = value.obj
        elif isinstance(value, np.ndarray):
            value = value.base
        elif len(chain) > 1 and isinstance(base := getattr(value, "base", None), np.ndarray):
            value = base  # `as_strided` puts a plain object between two arrays.
        else:
            return chain
        chain.append(value)


def _may_be_in_a_file(array: Array, owner: Any) -> bool:
    """Other libraries' memory seldom is, which PAGES tells a hundred times as fast as MAPS."""
    if isinstance(owner, mmap.mmap):
        return True
    # A copy-on-write map has pages of its own where it was written, so both ends are looked at.
    low, length = span_of(array)
    pages = ((array.ctypes.data + low + end) // mmap.PAGESIZE for end in (0, length - 1))
    with suppress(OSError), open(PAGES, "rb", buffering=0) as file:
        entries = (os.pread(file.fileno(), 8, 8 * page) for page in pages)
        flags = (int.from_bytes(entry, sys.byteorder) for entry in entries)
        return any(each & (_PRESENT | _OF_A_FILE) != _PRESENT for each in flags)
    return True


def _mapping_of(array: Array, owner: Any) -> _Mapping | None:
    address, is_map = array.ctypes.data, isinstance(owner, mmap.mmap)
    if is_map and (known := _known.get(owner)) and address in known.addresses:
        return known
    try:
        found = _by_kernel(address)
    except OSError:
        found = _by_name(array)
    if is_map and found:
        _known[owner] = found
    return found


def _by_kernel(address: int) -> _Mapping | None:
    """It knows a file that has since been renamed or deleted, and maps that NumPy did not make."""
    with open(MAPS, "rb") as lines:
        for line in lines:
            span, modes, offset, device, inode, *_ = line.split(maxsplit=5)
            start, stop = (int(end, 16) for end in span.split(b"-"))
            if start <= address < stop and int(inode):
                origin = start - int(offset, 16)
                return _Mapping((device, inode), origin, range(start, stop), modes.endswith(b"s"))
    return None


def _by_name(array: Array) -> _Mapping | None:
    """For a system without MAPS. Only the first of a memmap's views has a true `offset`."""
    whole = _lenders(array)[-2]
    if isinstance(whole, np.memmap) and whole.filename is not None:
        with suppress(OSError):
            status, start = os.stat(whole.filename), whole.ctypes.data
            file, addresses = (status.st_dev, status.st_ino), range(start, start + whole.nbytes)
            return _Mapping(file, start - whole.offset, addresses, whole.mode != "c")
    return None
