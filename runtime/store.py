"""The disk cache's directory: bytes by key, bounded, and private because they are code.

An entry is one file: MAGIC, FORMAT_VERSION in four bytes, a checksum over the key and the content,
and the content. Nothing is locked: an entry appears by a rename, and is checked when it is read.
"""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MAGIC, FORMAT_VERSION = b"linfuse\0", 1

MAX_BYTES = 256 << 20
"""Some twenty thousand functions. Beyond it, the least recently used quarter goes."""

ABANDONED_SECONDS = 3600
"""A temporary file of this age has lost its writer."""

_DIGEST_BYTES = 32
_BLOCK = 4096
_USAGE = "linfuse-usage"
_ENTRY = re.compile(r"[0-9a-f]{64}\.linfuse")
_TEMPORARY = re.compile(r"[0-9a-f]{64}\.linfuse\.[0-9a-f]{16}")


class Refused(OSError):
    """A directory or an entry is damaged, or not to be trusted."""


def digest(*parts: bytes) -> bytes:
    hasher = hashlib.blake2b(digest_size=_DIGEST_BYTES)
    for part in parts:
        hasher.update(len(part).to_bytes(8, "little"))
        hasher.update(part)
    return hasher.digest()


def pack(key: bytes, content: bytes) -> bytes:
    return MAGIC + FORMAT_VERSION.to_bytes(4, "little") + digest(key, content) + content


def unpack(key: bytes, entry: bytes) -> bytes:
    start = len(MAGIC) + 4
    if not entry.startswith(MAGIC) or len(entry) < start:
        raise Refused("it is not an entry")
    if (version := int.from_bytes(entry[len(MAGIC) : start], "little")) != FORMAT_VERSION:
        raise Refused(f"its format has version {version}, not {FORMAT_VERSION}")
    content = entry[start + _DIGEST_BYTES :]
    if entry[start : start + _DIGEST_BYTES] != digest(key, content):
        raise Refused("its checksum is wrong")
    return content


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError:
        return os.devnull  # It is gone, and nothing can be made in it.


_START = _working_directory()
"""What a relative path is relative to. Following `chdir` would leave a cache in each place."""


def directory() -> str | None:
    """Where the environment puts the cache, if anywhere."""
    if given := os.environ.get("LINFUSE_CACHE_DIR"):
        return None if given == os.devnull else os.path.join(_START, os.path.expanduser(given))
    if os.path.isabs(caches := os.environ.get("XDG_CACHE_HOME", "")):
        return os.path.join(caches, "linfuse")
    home = os.path.expanduser("~")
    if not (os.path.isabs(home) and os.path.isdir(home)):
        return None
    if os.geteuid() == 0 and os.stat(home).st_uid != 0:
        return None  # Under sudo, a new ~/.cache would lock its user out.
    return os.path.join(home, ".cache", "linfuse")


class Store:
    """Keys come from `digest`. Whatever goes wrong is an OSError."""

    def __init__(self, path: str) -> None:
        self._path = path

    def path_of(self, key: bytes) -> str:
        return os.path.join(self._path, _name_of(key))

    def read(self, key: bytes) -> bytes | None:
        try:
            with self._folder() as folder, _opened(folder, _name_of(key), os.O_RDONLY) as file:
                if os.fstat(file).st_size > MAX_BYTES:
                    raise Refused("it is too large")
                with open(file, "rb", closefd=False) as stream:
                    content = unpack(key, stream.read())
                with suppress(OSError):
                    os.utime(file)  # The time of last use. Many file systems keep no atime.
                return content
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, key: bytes, content: bytes) -> None:
        entry, name = pack(key, content), _name_of(key)
        if len(entry) > MAX_BYTES // 4:
            raise Refused("it is too large")
        os.makedirs(self._path, 0o700, exist_ok=True)
        with self._folder() as folder:
            _make_room(folder, len(entry))
            temporary = f"{name}.{os.urandom(8).hex()}"
            try:
                with _opened(folder, temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
                    _write_all(file, entry)
                # No fsync: an entry that a crash leaves incomplete fails its checksum.
                os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with suppress(OSError):
                    os.unlink(temporary, dir_fd=folder)
                raise

    def sizes(self) -> list[int]:
        """The bytes of each entry."""
        with suppress(FileNotFoundError), self._folder() as folder:
            return [status.st_size for name, status in _own_files(folder) if _ENTRY.fullmatch(name)]
        return []

    def clear(self) -> None:
        """Deletes what a store writes, and nothing else. A write that is under way is lost."""
        with suppress(FileNotFoundError), self._folder() as folder:
            for name, _ in _own_files(folder):
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=folder)

    @contextmanager
    def _folder(self) -> Iterator[int]:
        """Files are opened through this descriptor, so none can swap the directory once checked."""
        folder = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            _require_private(os.fstat(folder), "the directory")
            yield folder
        finally:
            os.close(folder)


def _name_of(key: bytes) -> str:
    return f"{key.hex()}.linfuse"


def _require_private(status: os.stat_result, what: str) -> None:
    if status.st_uid != os.geteuid():
        raise Refused(f"another user owns {what}")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise Refused(f"other users may write {what}")


@contextmanager
def _opened(folder: int, name: str, flags: int) -> Iterator[int]:
    # Without O_NONBLOCK, opening a FIFO would wait for its other end.
    file = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, 0o600, dir_fd=folder)
    try:
        status, what = os.fstat(file), _USAGE if name == _USAGE else "the file"
        if not stat.S_ISREG(status.st_mode):
            raise Refused(f"{what} is not a regular one")
        _require_private(status, what)
        yield file
    finally:
        os.close(file)


def _write_all(file: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(file, rest) :]


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)


def _make_room(folder: int, size: int) -> None:
    """Counts a new entry, and scans the directory only if the count is new or over the bound.

    The count is the length of a file, a byte for each block: appending is atomic without a lock.
    """
    needed, most = _blocks(size), MAX_BYTES // _BLOCK
    with _opened(folder, _USAGE, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as usage:
        counted = os.fstat(usage).st_size
        if not counted or counted + needed > most:
            os.ftruncate(usage, 0)  # First, so that what others add during the scan still counts.
            needed += _evict(folder, most * 3 // 4)
        _write_all(usage, bytes(needed))


def _own_files(folder: int) -> Iterator[tuple[str, os.stat_result]]:
    for name in os.listdir(folder):
        if _ENTRY.fullmatch(name) or _TEMPORARY.fullmatch(name) or name == _USAGE:
            with suppress(FileNotFoundError):  # Another process may be deleting too.
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                if stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid():
                    yield name, status


def _evict(folder: int, wanted: int) -> int:
    """Deletes abandoned files, and entries until `wanted` blocks are left. Gives how many are."""
    entries, used = [], 0
    for name, status in _own_files(folder):
        if _ENTRY.fullmatch(name):
            entries.append((status.st_mtime_ns, name, _blocks(status.st_size)))
        elif name == _USAGE:
            continue
        elif time.time() - status.st_mtime > ABANDONED_SECONDS:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
            continue
        used += _blocks(status.st_size)
    for _, name, blocks in sorted(entries):
        if used <= wanted:
            break
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        used -= blocks
    return used
