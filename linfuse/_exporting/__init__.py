"""`export` and `load`: a function in a file, which docs/using/export.md describes.

What `load` needs comes with the package: where Python keeps no bytecode, importing it takes longer
than all the rest of a first answer. What only `export` needs is imported on use.
"""

import os

from .container import read
from .loaded import Loaded


def load(path: str | os.PathLike[str], *, target: str | None = None) -> Loaded:
    """The function that `export` wrote to `path`. It needs no Python source.

    It runs the file's machine code, or compiles the file's IR where none fits this machine or the
    `target`. A file that is damaged, foreign or of a newer version is a ValueError.

    The file is code: load only one that you would trust as a shared library.
    """
    return Loaded(read(path), os.fspath(path), target)
