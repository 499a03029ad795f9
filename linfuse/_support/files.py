"""Users' files: opens one so that errors name it, and replaces one whole or not at all."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

_START_BYTES = 64
"""Enough for the head of each format that is read here."""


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
def opened(path: Path) -> Iterator[tuple[BinaryIO, bytes]]:
    """The open file and its first bytes. A ValueError inside gets the file's name."""
    with blaming(path):
        if _is_special(path):  # A pipe would block.
            raise ValueError("it is not a regular file")
        with path.open("rb") as file:
            if not (start := file.read(_START_BYTES)):
                raise ValueError("it is empty")
            file.seek(0)
            yield file, start


def wrong_kind(wanted: str, start: bytes) -> ValueError:
    """For a file of another format. Its first bytes often tell which, as for Git LFS's pointers."""
    return ValueError(f"it is not {wanted}; it starts with {start[:24]!r}")


def as_text(content: bytes) -> str:
    """Decodes UTF-8 or UTF-16 by the rule of `json.loads`. A stray byte becomes U+FFFD."""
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
