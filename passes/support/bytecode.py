"""The container of MLIR's bytecode: its sections, and the blobs of `dense_resource` in them.

The bindings cannot read a blob, but they can write it as bytecode, whose layout is stable and
documented (https://mlir.llvm.org/docs/BytecodeFormat/). Everything else is left to MLIR's reader.
"""

import io
from collections.abc import Iterator
from typing import NamedTuple

from mlir import ir

from linfuse.passes.errors import InvalidIR

_MAGIC = b"ML\xefR"
_STRINGS, _DIALECTS, _RESOURCES, _RESOURCE_OFFSETS = 0, 1, 5, 6
_IS_ALIGNED = 0x80
_BLOB = 0
_PADDING = b"\xcb"

_MAX_ALIGNMENT = 8
"""MLIR refuses bytecode that lies in memory with less alignment than one of its blobs asks for.
Python's `bytes` promise this much, where producers ask for 64."""


class _Reader:
    def __init__(self, data: bytes | memoryview) -> None:
        self._data, self.position = memoryview(data), 0

    def __bool__(self) -> bool:
        return self.position < len(self._data)

    def take(self, count: int) -> memoryview:
        start, self.position = self.position, self.position + count
        if self.position > len(self._data):
            raise InvalidIR("it ends too early")
        return self._data[start : self.position]

    def number(self) -> int:
        """The trailing zeros of its first byte say how many more bytes it has."""
        if not (first := self.take(1)[0]):
            return int.from_bytes(self.take(8), "little")
        length = (first & -first).bit_length()
        return (first | int.from_bytes(self.take(length - 1), "little") << 8) >> length

    def align(self, alignment: int) -> None:
        self.take(-self.position % max(alignment, 1))

    def section(self) -> tuple[int, int, memoryview]:
        """Its kind, its alignment and its content."""
        kind, length = self.take(1)[0], self.number()
        self.align(alignment := self.number() if kind & _IS_ALIGNED else 1)
        return kind & ~_IS_ALIGNED, alignment, self.take(length)


def _encoded(*numbers: int) -> bytes:
    """In the longest form, which holds any number."""
    return b"".join(b"\0" + number.to_bytes(8, "little") for number in numbers)


class _Resource(NamedTuple):
    key: int
    kind: int
    alignment: int | None
    """None unless it is a blob that has been given."""
    data: memoryview


def is_bytecode(source: str | bytes) -> bool:
    return isinstance(source, bytes) and source.startswith(_MAGIC)


def written(module: ir.Operation) -> bytes:
    stream = io.BytesIO()
    module.write_bytecode(stream)
    return stream.getvalue()


def producer_of(bytecode: bytes) -> str:
    """Such as "MLIR22.1.8". It follows the format's version, which takes one byte."""
    return bytecode[len(_MAGIC) + 1 : 64].partition(b"\0")[0].decode(errors="replace")


class Container:
    """Bytecode, taken apart without a copy. If it is cut short, that is an InvalidIR."""

    def __init__(self, bytecode: bytes) -> None:
        self._bytecode, reader = bytecode, _Reader(bytecode)
        reader.take(len(_MAGIC))
        self._version = reader.number()
        while reader.take(1)[0]:  # The producer's name.
            pass
        self._head = bytecode[: reader.position]
        self._sections: list[tuple[int, int, memoryview]] = []
        while reader:
            self._sections.append(reader.section())

    def _reader(self, wanted: int) -> _Reader:
        return _Reader(next((data for kind, _, data in self._sections if kind == wanted), b""))

    def _groups(self) -> Iterator[tuple[int, list[_Resource]]]:
        """The resources of each owner."""
        offsets, contents = self._reader(_RESOURCE_OFFSETS), self._reader(_RESOURCES)
        if offsets:
            offsets.number()  # How many of the owners are not dialects.
        while offsets:
            owner, resources = offsets.number(), []
            for _ in range(offsets.number()):
                key, size, kind = offsets.number(), offsets.number(), offsets.take(1)[0]
                if kind != _BLOB or not size:
                    resources.append(_Resource(key, kind, None, contents.take(size)))
                    continue
                end = contents.position + size
                alignment, length = contents.number(), contents.number()
                contents.align(alignment)
                resources.append(_Resource(key, kind, alignment, contents.take(length)))
                if contents.position != end:
                    raise InvalidIR("a resource has two different lengths")
            yield owner, resources

    def blobs(self) -> list[memoryview]:
        groups = self._groups()
        return [each.data for _, group in groups for each in group if each.alignment is not None]

    def readable(self) -> bytes:
        """The bytecode, with no blob that asks for more alignment than `bytes` have."""
        groups = list(self._groups())
        alignments = {each.alignment for _, group in groups for each in group} - {None}
        if alignments <= {1, 2, 4, _MAX_ALIGNMENT}:
            return self._bytecode
        offsets = [_encoded(self._reader(_RESOURCE_OFFSETS).number())]
        contents: list[bytes | memoryview] = []
        length = 0
        for owner, group in groups:
            offsets.append(_encoded(owner, len(group)))
            for key, kind, alignment, data in group:
                head = b"" if alignment is None else _encoded(_MAX_ALIGNMENT, len(data))
                head += _PADDING * (-(length + len(head)) % _MAX_ALIGNMENT if head else 0)
                offsets += _encoded(key, len(head) + len(data)), bytes([kind])
                contents += head, data
                length += len(head) + len(data)
        sections = [(kind, data) for kind, _, data in self._sections if kind != _RESOURCES]
        start = self._head
        for kind, data in sections:
            new = b"".join(offsets) if kind == _RESOURCE_OFFSETS else data
            start += bytes([kind]) + _encoded(len(new)) + new
        start += bytes([_RESOURCES | _IS_ALIGNED]) + _encoded(length, _MAX_ALIGNMENT)
        return b"".join([start, _PADDING * (-len(start) % _MAX_ALIGNMENT), *contents])

    def strings(self) -> list[str]:
        """The bindings would abort at a name that is not UTF-8, so that is an InvalidIR."""
        reader = self._reader(_STRINGS)
        sizes = [reader.number() for _ in range(reader.number())]
        try:
            return [str(reader.take(size)[:-1], "utf-8") for size in reversed(sizes)]
        except UnicodeDecodeError:
            raise InvalidIR("its strings must be valid UTF-8") from None

    def operation_names(self) -> Iterator[str]:
        """Of all kinds of operation in it. Versions before 5, of MLIR 16, give none."""
        if self._version < 5:
            return
        strings = self.strings()
        reader, dialects = self._reader(_DIALECTS), []
        try:
            for _ in range(reader.number()):
                name, has_version = divmod(reader.number(), 2)
                dialects.append(strings[name])
                if has_version:
                    reader.section()
            reader.number()  # How many names follow.
            while reader:
                dialect = dialects[reader.number()]
                for _ in range(reader.number()):
                    yield f"{dialect}.{strings[reader.number() // 2]}"
        except IndexError:
            raise InvalidIR("it refers to a name that it does not have") from None
