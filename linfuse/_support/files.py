"""Users' files: says what one is when it is not what was asked for, and replaces one whole."""

import errno
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

EXPORTED, NUMPY, MLIR_BYTECODE = b"\x89linfuse", b"\x93NUMPY", b"ML\xefR"
PICKLES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))

KINDS = {
    **dict.fromkeys(PICKLES, "a pickle, which is never loaded"),
    b"PK\x03\x04": "a zip archive; unpack it",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"version https://git-lfs": "a pointer of Git LFS; fetch its content with git lfs pull",
    b"\x7fELF": "a program or a library in the ELF format",
    b"linfuse\0": "an entry of linfuse's disk cache",
    NUMPY: "an array of NumPy",
    MLIR_BYTECODE: "MLIR bytecode; print it as text",
    EXPORTED: "an exported function, which linfuse.load opens",
}
"""What a file is, by how it starts."""


def as_path(path: Any) -> Path:
    if not isinstance(os.fspath(path) if isinstance(path, os.PathLike) else path, str):
        raise TypeError(f"path must be a string or a path, got {path!r:.60}")
    return Path(path)


@contextmanager
def blaming(path: str | Path) -> Iterator[None]:
    """Puts the file's name before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _is_special(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


@contextmanager
def opened(
    path: Path, wanted: bytes = b"", kinds: Mapping[bytes, str] = KINDS
) -> Iterator[tuple[BinaryIO, bytes]]:
    """The file and its first bytes, unless it is empty or one of the `kinds` but the `wanted`."""
    with blaming(path):
        if _is_special(path):  # A pipe would block.
            raise ValueError("it is not a regular file")
        with path.open("rb") as file:
            start = file.read(64)
            if not start:
                raise ValueError("it is empty")
            for magic, kind in kinds.items():
                if start.startswith(magic) and magic != wanted:
                    raise ValueError(f"it is {kind}")
            file.seek(0)
            yield file, start


def as_text(content: bytes) -> str:
    """UTF-8, or what a byte order mark says."""
    return content.decode(json.detect_encoding(content), errors="replace")


@contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """A file to write. An older one is replaced whole at the end, or else stays as it was."""
    target, name = Path(os.path.realpath(as_path(path))), os.fspath(path)
    if _is_special(as_path(path)):
        raise ValueError(f"path must be a regular file, got {name!r}")
    if target.is_dir() or name.endswith(os.sep):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    temporary = target.with_name(f".{os.urandom(16).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary), str(target)):
            raise
        raise type(error)(error.errno, error.strerror, name) from None
    finally:
        with suppress(OSError):
            temporary.unlink()
