"""Finds the elements of large constants in text, so that no screen has to read them.

They may be hundreds of megabytes, and are skipped with `str.find`. What is left stands for the
same program, as if it had been printed with its large constants elided.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from linfuse.passes.errors import InvalidIR

from .text_limits import MAX_DIGITS, MAX_NESTING, line_at

LARGE = 1000
"""Characters. The attributes that verifiers read, such as a convolution's strides, are shorter."""

MAX_ALIGNMENT = 1 << 16
"""Of a resource, in bytes. MLIR pads its bytecode by up to this much."""

_START = re.compile(r'dense<(?P<dense>"0x|\[)|: *(?P<blob>"0x)|(?P<resources>\{-#)')
_BOOLS = re.compile(r'">\s*:\s*(?:tensor|vector)<((?:\d{1,18}x){1,64})i1>')
_IN_NUMBERS, _BETWEEN_NUMBERS = b"0123456789abcdefABCDEFx.+-truls", b"[], \t\r\n"
_KINDS = bytes.maketrans(_IN_NUMBERS, b"0" * len(_IN_NUMBERS))

Edit = tuple[int, int, str]
"""From where to where, and what stands there instead."""


def without_payloads(text: str) -> str:
    """Line numbers stay the same."""
    return _edited(text, _elisions(text))


def with_packed_bools(text: str) -> str:
    """Later versions of MLIR print a byte for each bool, where this one reads a bit."""
    return _edited(text, _packings(text))


def _edited(text: str, edits: Iterator[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for start, end, new in edits:
        parts += text[position:start], new
        position = end
    return "".join([*parts, text[position:]]) if parts else text


def _payloads(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """The start of each, and the position of the quote or the `>` that closes it."""
    position, in_resources = 0, False
    while found := _START.search(text, position):
        position, in_resources = found.end(), in_resources or bool(found["resources"])
        if found["dense"] or (found["blob"] and in_resources):
            is_list = found["dense"] == "["
            if (end := text.find(">" if is_list else '"', position)) < 0:
                return
            if is_list or all(text.find(sign, position, end) < 0 for sign in "\\\r\n"):
                yield found, end
            position = end


def _elisions(text: str) -> Iterator[Edit]:
    for found, end in _payloads(text):
        start = found.end()
        if found["blob"]:
            _check_alignment(text, start)
        if end - start < LARGE:
            continue
        if found["blob"]:
            yield start + 8, end, ""
        elif found["dense"] != "[":
            yield found.start(), end + 1, "dense_resource<__elided__"
        elif _is_plain(text[start - 1 : end]):
            yield (
                found.start(),
                end,
                "dense_resource<__elided__" + "\n" * text.count("\n", start, end),
            )


def _check_alignment(text: str, start: int) -> None:
    """A blob's first four bytes say how MLIR is to allocate it."""
    try:
        alignment = int.from_bytes(bytes.fromhex(text[start : start + 8]), "little")
    except ValueError:
        return  # The parser reports that.
    if alignment.bit_count() != 1 or alignment > MAX_ALIGNMENT:
        rule = f"a resource must start with its alignment, a power of 2 up to {MAX_ALIGNMENT:,}"
        raise InvalidIR(f"{rule}, such as 0x04000000; got {alignment:,}", line_at(text, start))


def _is_plain(elements: str) -> bool:
    """Whether it has only numbers and bools in lists, and keeps the limits on those."""
    kinds = elements.encode().translate(_KINDS)
    if kinds.translate(None, b"0" + _BETWEEN_NUMBERS) or b"0" * MAX_DIGITS in kinds:
        return False
    opens = np.frombuffer(kinds.translate(None, b"0, \t\r\n"), np.uint8) == ord("[")
    depths = np.cumsum(opens * np.int8(2) - np.int8(1), dtype=np.int32)
    return bool(depths[-1] == 0 and depths.max() < MAX_NESTING // 2)


def _packings(text: str) -> Iterator[Edit]:
    for found, end in _payloads(text):
        if found["dense"] and (type := _BOOLS.match(text, end)):
            count = math.prod(map(int, type[1].split("x")[:-1]))
            if count > 1 and end - found.end() == 2 * count:
                with suppress(ValueError):  # The parser reports what is not hexadecimal.
                    bools = np.frombuffer(bytes.fromhex(text[found.end() : end]), np.uint8)
                    yield found.end(), end, np.packbits(bools, bitorder="little").tobytes().hex()
