"""Finds a model's two files, and says what a file is that is neither of them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from linfuse._support.files import KINDS, PICKLES, opened

PROGRAM, PARAMETERS = ".json", ".pdiparams"

_OLD = (
    "a program in the protobuf format of Paddle 2; save the model again with paddle.jit.save of "
    "Paddle 3"
)
_APART = "its parameters have a file each; save the model again without separate_parameters"
_PICKLE = "a pickle, as paddle.save writes, which is never loaded; use paddle.jit.save"
_KINDS = KINDS | dict.fromkeys(PICKLES, _PICKLE)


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
def reading(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    """The open file and its length, unless it is plainly no part of a model."""
    with opened(path, kinds=_KINDS) as (file, start):
        # A ProgramDesc starts with its first block, which has the number 0 and the parent -1.
        if start.startswith(b"\n") and b"\x08\x00\x10\xff" in start[:12]:
            raise ValueError(f"it is {_OLD}")
        yield file, os.fstat(file.fileno()).st_size
