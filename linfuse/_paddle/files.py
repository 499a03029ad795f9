"""Finds a model's two files, and says what a file is that is neither of them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PROGRAM, PARAMETERS = ".json", ".pdiparams"

_OLD = (
    "a program in the protobuf format of Paddle 2; save the model again with paddle.jit.save of "
    "Paddle 3"
)
_APART = "its parameters have a file each; save the model again without separate_parameters"
_PICKLE = "a pickle, as paddle.save writes, which is never loaded; use paddle.jit.save"
_BY_START = {
    **{bytes([0x80, protocol]): _PICKLE for protocol in range(2, 6)},
    b"PK\x03\x04": "a zip archive; unpack it",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"version https://git-lfs": "a pointer of Git LFS; fetch its content with git lfs pull",
    b"\x93NUMPY": "an array of NumPy",
}


def locate(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    """The program and the parameters that `path` stands for. The second need not exist."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str):
        raise TypeError(f"path must be a str or an os.PathLike, got {type(path).__name__}")
    stem, suffix = os.path.splitext(name)
    prefix = (
        stem if suffix in (PROGRAM, PARAMETERS) and not os.path.exists(name + PROGRAM) else name
    )
    program, parameters = Path(prefix + PROGRAM), Path(prefix + PARAMETERS)
    if program.exists():
        return program, parameters
    for old in (prefix + ".pdmodel", name):
        if old.endswith(".pdmodel") and os.path.isfile(old):
            raise ValueError(f"{old}: it is {_OLD}")
    if (apart := program.with_name("__model__.json")).is_file():
        raise ValueError(f"{apart}: {_APART}")
    if os.path.isdir(name):
        found = sorted(str(file.with_suffix("")) for file in Path(name).glob("*" + PARAMETERS))
        example = found[0] if found else os.path.join(name, "model")
        raise IsADirectoryError(f"{name} is a folder; give the prefix of a model, as in {example}")
    if prefix == name and os.path.exists(name):
        return Path(name), Path(stem + PARAMETERS)  # Its content will say what it is.
    if os.path.isfile(prefix + ".pdparams"):
        raise FileNotFoundError(f"{program} does not exist, and {prefix}.pdparams is {_PICKLE}")
    raise FileNotFoundError(f"{program} does not exist; paddle.jit.save writes the program there")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Puts the file's name before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


@contextmanager
def reading(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    """The open file and its length, unless it is plainly no part of a model."""
    with blaming(path):
        if path.exists() and not path.is_file() and not path.is_dir():  # A pipe would block.
            raise ValueError("it is not a regular file")
        with path.open("rb") as file:
            start = file.read(64)
            if not start:
                raise ValueError("it is empty")
            for magic, kind in _BY_START.items():
                if start.startswith(magic):
                    raise ValueError(f"it is {kind}")
            # A ProgramDesc starts with its first block, which has the number 0 and the parent -1.
            if start.startswith(b"\n") and b"\x08\x00\x10\xff" in start[:12]:
                raise ValueError(f"it is {_OLD}")
            file.seek(0)
            yield file, os.fstat(file.fileno()).st_size
