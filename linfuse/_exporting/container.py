"""The bytes of an exported file: a head, a description in JSON, blocks, and a checksum."""

import hashlib
import json
import os
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO, TypeAlias

from linfuse._support.files import as_path, opened, wrong_kind

MAGIC = b"\x89linfuse"
VERSION = 2

MAX_DESCRIPTION_BYTES = 16 << 20
"""The description of a typical encoder has a few thousand."""

ALIGNMENT = 64
"""Each block starts at a multiple of this, so that an array is used where it lies."""

Block: TypeAlias = bytes | memoryview

_HEAD = struct.Struct("<8sIIQ")  # MAGIC, the version, and the lengths of description and file.
_CHECKSUM_BYTES = 32


def _aligned(position: int) -> int:
    return position + -position % ALIGNMENT


def write(file: BinaryIO, description: dict[str, Any], blocks: Sequence[Block]) -> None:
    text = json.dumps(description | {"blocks": list(map(len, blocks))}, separators=(",", ":"))
    if len(text) > MAX_DESCRIPTION_BYTES:
        raise ValueError(f"a description can have {MAX_DESCRIPTION_BYTES} bytes, got {len(text)}")
    parts: list[Block] = [text.encode()]
    end = _HEAD.size + len(text)
    for block in blocks:
        parts += bytes(_aligned(end) - end), block
        end = _aligned(end) + len(block)
    checksum = hashlib.sha256()
    for part in (_HEAD.pack(MAGIC, VERSION, len(text), end + _CHECKSUM_BYTES), *parts):
        checksum.update(part)
        file.write(part)
    file.write(checksum.digest())


def read(path: Any) -> bytes:
    """The content, which is read only if the head agrees with the file."""
    with opened(as_path(path)) as (file, start):
        _check_head(start, os.fstat(file.fileno()).st_size)
        return file.read()


def _check_head(start: bytes, length: int) -> int:
    """Gives the length of the description."""
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise wrong_kind("an exported function", start)
    if len(start) < _HEAD.size:
        raise ValueError(f"it is truncated: it has only {length} bytes")
    _, version, described, promised = _HEAD.unpack_from(start)
    if version > VERSION:
        raise ValueError(
            f"its format has version {version}, which is newer than the version {VERSION} that "
            "this linfuse reads; upgrade linfuse, unless the file is damaged"
        )
    if length != promised:
        state = "truncated or damaged" if length < promised else "damaged"
        raise ValueError(f"it is {state}: it has {length} bytes, and should have {promised}")
    if version < 1 or described > MAX_DESCRIPTION_BYTES:
        raise ValueError("it is damaged: its head is not valid")
    return int(described)


def unpack(content: bytes) -> tuple[dict[str, Any], list[memoryview]]:
    """The description, and views of the blocks."""
    end = _HEAD.size + _check_head(content[: _HEAD.size], len(content))
    body = memoryview(content)[:-_CHECKSUM_BYTES]
    if hashlib.sha256(body).digest() != content[-_CHECKSUM_BYTES:]:
        raise ValueError("it is damaged: its checksum is wrong")
    try:
        description = json.loads(str(body[_HEAD.size : end], "ascii"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its description is not JSON: {error}") from None
    lengths = description.get("blocks") if isinstance(description, dict) else None
    if not isinstance(lengths, list) or not all(type(n) is int and n >= 0 for n in lengths):
        raise ValueError("its description must list the lengths of its blocks")
    blocks = []
    for length in lengths:
        end = _aligned(end) + length
        blocks.append(body[end - length : end])
    if end != len(body):
        raise ValueError("its description and its blocks do not add up to its length")
    return description, blocks
