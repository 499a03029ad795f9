"""Lists the functions of a 64-bit ELF object file.

LLVM's C API has a reader too, but `LLVMGetSymbolSize` aborts the process for a function.
"""

import struct
from typing import NamedTuple

_HEADER = struct.Struct("=40xQ12xH")  # Where the sections are described, and their number.
_SECTION = struct.Struct("=4xI16xQQI20x")  # Its type, start and size, and its table of strings.
_SYMBOL = struct.Struct("=IBxHQQ")  # Its name, type, section, offset and size.
_SYMBOL_TABLE = _FUNCTION = 2


class Function(NamedTuple):
    name: str
    offset: int
    """In bytes, from the function that was asked about."""
    size: int


def functions_beside(object_file: bytes, name: str) -> list[Function]:
    """Those in the section of the function `name`, which a linker moves as one piece."""
    first, count = _HEADER.unpack_from(object_file)
    sections = list(_SECTION.iter_unpack(object_file[first : first + count * _SECTION.size]))
    _, start, length, strings = next(each for each in sections if each[0] == _SYMBOL_TABLE)
    found = {}
    for label, kind, section, offset, size in _SYMBOL.iter_unpack(object_file[start:][:length]):
        if kind & 0xF == _FUNCTION:
            at = sections[strings][1] + label
            own = object_file[at : object_file.index(0, at)].decode(errors="replace")
            found[own] = section, offset, size
    home, origin, _ = found[name]
    return [
        Function(own, offset - origin, size)
        for own, (section, offset, size) in found.items()
        if section == home
    ]
