"""Finds a model's two files, and explains by their names when Paddle saved it in another way."""

import os
from pathlib import Path

PROGRAM, PARAMETERS = ".json", ".pdiparams"
OLD_PROGRAM, _PICKLED = ".pdmodel", ".pdparams"

_OLD = (
    "a program in the protobuf format of Paddle 2; save the model again with paddle.jit.save of "
    "Paddle 3"
)
_APART = "its parameters have a file each; save the model again without separate_parameters"
_PICKLE = "a pickle, as paddle.save writes, which is never loaded; use paddle.jit.save"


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
    for old in (prefix + OLD_PROGRAM, name):
        if old.endswith(OLD_PROGRAM) and os.path.isfile(old):
            raise ValueError(f"{old}: it is {_OLD}")
    if suffix == _PICKLED and os.path.isfile(name):
        raise ValueError(f"{name}: it is {_PICKLE}")
    if (apart := program.with_name("__model__.json")).is_file():
        raise ValueError(f"{apart}: {_APART}")
    if os.path.isdir(name):
        found = sorted(str(file.with_suffix("")) for file in Path(name).glob("*" + PARAMETERS))
        example = found[0] if found else os.path.join(name, "model")
        raise IsADirectoryError(f"{name} is a folder; give the prefix of a model, as in {example}")
    if prefix == name and os.path.exists(name):
        return Path(name), Path(stem + PARAMETERS)  # Its content will say what it is.
    if os.path.isfile(prefix + _PICKLED):
        raise FileNotFoundError(f"{program} does not exist, and {prefix}{_PICKLED} is {_PICKLE}")
    raise FileNotFoundError(f"{program} does not exist; paddle.jit.save writes the program there")
